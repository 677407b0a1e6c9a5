//! What other servers send: bookies, ZooKeeper, other brokers, NSQ and RocketMQ.

use crate::{Target, tagged};

pub const TARGET: Target = Target { name: "peers", seeds, run };

const PARSERS: [fn(&[u8]) -> bool; 3] = [
    swarmlog_bookkeeper::fuzzing::parses,
    swarmlog_server::fuzzing::parses,
    swarmlog_bus::fuzzing::parses,
];

const BOOKIES_ANSWER: &[u8] =
    b"\0\0\0\x14\x0a\x02\x08\x03\x10\0\xa2\x06\x0b\x08\0\x10\x01\x18\0\x22\x03abc";
const LEDGER: &[u8] =
    b"BookieMetadataFormatVersion\t3\n\x15\x08\x01\x10\x01\x18\0\x20\0\x28\x03\x32\x07\x0a\x03b:1\x10\0\x38\x03";
const BROKERS_REQUESTS: [&[u8]; 3] = [
    b"\x67CatchUp",
    b"\xa1\x68HandOver\x81\x82\x01\x02",
    b"\xa1\x66Status\xa2\x68revision\x01\x6dwants_efforts\xf5",
];
const NSQ_MESSAGE: &[u8] = b"\0\0\0\x1f\0\0\0\x02timestam\0\x010123456789abcdef!";
const ROCKETMQ_HEADER: &str =
    r#"{"code":0,"opaque":1,"flag":1,"remark":"r","extFields":{"a":"1"}}"#;
const ROCKETMQ_ROUTE: &str = r#"{"brokerDatas":[{"brokerName":"a","brokerAddrs":{0:"b:1"}}],
"queueDatas":[{"brokerName":"a","perm":6,"readQueueNums":4,"writeQueueNums":4}]}"#;

fn seeds() -> Vec<Vec<u8>> {
    let sizes = [4, 0].map(|extra| (ROCKETMQ_HEADER.len() as u32 + extra).to_be_bytes());
    let command = [sizes.as_flattened(), ROCKETMQ_HEADER.as_bytes()].concat();
    let mut seeds = vec![tagged(0, BOOKIES_ANSWER), tagged(0, LEDGER)];
    seeds.extend(BROKERS_REQUESTS.map(|request| tagged(1, request)));
    seeds.extend([tagged(2, NSQ_MESSAGE), tagged(2, command), tagged(2, ROCKETMQ_ROUTE)]);
    seeds
}

fn run(input: &[u8]) -> bool {
    input.split_first().is_some_and(|(tag, rest)| PARSERS[usize::from(*tag) % PARSERS.len()](rest))
}
