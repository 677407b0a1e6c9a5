//! What an operator types or pastes: settings, digests, tokens and password files.

use std::collections::BTreeMap;
use std::path::Path;

use swarmlog_archive::{Attestation, Chain, digest};
use swarmlog_auth::{Passwords, Unverified};
use swarmlog_model::{Offset, TopicId, TopicName};
use swarmlog_settings::{Settings, conf};

use crate::{Target, tagged};

pub const TARGET: Target = Target { name: "settings", seeds, run };

const FILES: [&str; 3] = [
    "\u{feff}# a comment\r\nexport bindAddress = \"127.0.0.1\" # why\r\nbrokerServicePort: 66\\\n 50\nclusterName=${NAME}\n",
    "managedLedgerOffloadDriver=aws-s3\ns3ManagedLedgerOffloadBucket=events\narchivePrefix=a/b\n\
     s3ManagedLedgerOffloadServiceEndpoint=http://127.0.0.1:9000\n",
    "metadataStoreUrl=zk:127.0.0.1:2181,[::1]:2182/a\nbookkeeperMetadataServiceUri=zk://127.0.0.1:2181/l\n",
];
/// Each key is tried with one of these.
const VALUES: [&str; 4] = ["2", "2097152", "false", ""];
const TOKEN: &str = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhIiwiZXhwIjoxLjVlOX0.AAAA";
const PASSWORDS: &str = "agent:$apr1$saltsalt$0123456789012345678901\n";

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::from(FILES.map(|file| tagged(0, file)));
    for key in Settings::keys() {
        seeds.extend(
            VALUES.iter().map(|value| tagged(0, format!("{key}={value}"))).find(|seed| run(seed)),
        );
    }
    let (name, mut written) = (TopicName::parse("t").expect("it is valid"), Vec::new());
    let attestation = Attestation {
        topic: TopicId(1),
        name,
        start: Offset(0),
        end: Offset(9),
        chain: Chain([1; 32]),
    };
    digest::write(&[attestation], &mut written).expect("memory does not fail");
    seeds.extend([tagged(1, written), tagged(2, TOKEN), tagged(3, PASSWORDS)]);
    seeds
}

fn run(input: &[u8]) -> bool {
    let Some((tag, rest)) = input.split_first() else { return false };
    let text = String::from_utf8_lossy(rest);
    match tag % 4 {
        0 => {
            let names = ["NAME", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
            let environment = BTreeMap::from(names.map(|name| (name.into(), "word".into())));
            let assignments = conf::parse(&text, Path::new("broker.conf"));
            assignments.and_then(|all| Settings::from_assignments(all, &environment)).is_ok()
        }
        1 => digest::parse(&text).is_ok(),
        2 => Unverified::parse(&text).is_ok_and(|token| token.expires().is_ok()),
        _ => Passwords::parse(&text).inspect(|all| drop(all.verify(rest))).is_ok(),
    }
}
