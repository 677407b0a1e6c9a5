//! Each piece is a request without its size.

use swarmlog_kafka::batch::Codec;
use swarmlog_kafka::wire::{Api, Part, Writer};
use swarmlog_server::Door;

use crate::{Target, samples};

pub const TARGET: Target = Target {
    name: "kafka",
    seeds,
    run: |input| super::talk(Door::Kafka, input, super::with_sizes),
};

/// As empty lists, empty names and zeros, they make a request of most kinds.
const BLANKS: [[u8; 48]; 2] = [[0; 48], [1; 48]];
const PARTITION: &[i32] = &[0];

fn request(api: Api, version: i16, fill: impl FnOnce(&mut Writer) -> &mut Writer) -> Vec<u8> {
    let (mut writer, mut bytes) = (Writer::request(api, version, 1, "c"), Vec::new());
    fill(&mut writer);
    writer.finish(|part| {
        if let Part::Memory(part) = part {
            bytes.extend(part);
        }
    });
    bytes.split_off(4)
}

/// The topic, with its first partition.
fn partition(writer: &mut Writer, fill: impl Fn(&mut Writer) -> &mut Writer) -> &mut Writer {
    writer.each(["t"], |writer, name| {
        _ = writer.put(name).each([0], |writer, index| _ = fill(writer.put(index)))
    })
}

fn produce(version: i16, codec: Codec) -> Vec<u8> {
    let batch = samples::kafka_batch(codec);
    request(Api::Produce, version, |it| {
        partition(it.put((None::<&str>, -1i16, 99)), |it| it.put(&batch[..]))
    })
}

fn seeds() -> Vec<Vec<u8>> {
    let create =
        request(Api::Metadata, 4, |it| it.each(["t"], |it, name| _ = it.put(name)).put(true));
    let stored = produce(3, Codec::None);
    let all =
        Codec::ALL.into_iter().map(|codec| produce(9, codec)).chain(on_topics()).chain(on_groups());
    let mut seeds = Vec::from_iter(all.map(|last| super::join(&[&create, &stored, &last])));
    for &api in
        Api::ALL.iter().filter(|api| ![Api::Produce, Api::Fetch, Api::JoinGroup].contains(api))
    {
        for (version, blank) in [0, *api.versions().end()].into_iter().zip(BLANKS) {
            seeds.extend(
                Some(request(api, version, |it| it.put(blank))).filter(|seed| (TARGET.run)(seed)),
            );
        }
    }
    seeds
}

fn on_topics() -> Vec<Vec<u8>> {
    let setting = |it: &mut Writer, key: &str| _ = it.put((key, "60000"));
    vec![
        request(Api::Fetch, 4, |it| {
            partition(it.put((-1, 0, 0)).put((9999, 0i8)), |it| it.put((0i64, 999)))
        }),
        request(Api::Fetch, 12, |it| {
            it.put((-1, 0, 0)).put((9999, 0i8)).put((0, 0));
            partition(it, |it| it.put((-1, 0i64, -1)).put((0i64, 999)));
            it.each(["u"], |it, name| _ = it.put((name, PARTITION))).put("")
        }),
        request(Api::ListOffsets, 1, |it| partition(it.put(-1), |it| it.put(5i64))),
        request(Api::OffsetForLeaderEpoch, 0, |it| partition(it, |it| it.put(0))),
        request(Api::DeleteRecords, 0, |it| partition(it, |it| it.put(0i64)).put(99)),
        request(Api::CreateTopics, 0, |it| {
            it.each(["u"], |it, name| {
                _ = it.put((name, 2, 1i16)).put(0).each(["retention.ms"], setting)
            })
            .put(99)
        }),
        request(Api::CreatePartitions, 0, |it| {
            it.each(["u"], |it, name| _ = it.put((name, 3, -1))).put((99, false))
        }),
        request(Api::DeleteTopics, 0, |it| it.each(["u"], |it, name| _ = it.put(name)).put(99)),
        request(Api::DescribeConfigs, 0, |it| {
            it.each(["t"], |it, name| _ = it.put((2i8, name, -1)))
        }),
        request(Api::AlterConfigs, 0, |it| {
            it.each(["t"], |it, name| _ = it.put((2i8, name)).each(["retention.ms"], setting))
                .put(false)
        }),
        request(Api::SaslHandshake, 1, |it| it.put("PLAIN")),
        request(Api::SaslHandshake, 1, |it| it.put("OAUTHBEARER")),
    ]
}

fn on_groups() -> Vec<Vec<u8>> {
    let (named, note) =
        (|it: &mut Writer, name: &str| _ = it.put(name), &b"n,,\x01auth=Bearer a\x01\x01"[..]);
    let handshake = request(Api::SaslHandshake, 1, |it| it.put("OAUTHBEARER"));
    vec![
        super::join(&[&handshake, &request(Api::SaslAuthenticate, 0, |it| it.put(note))]),
        request(Api::JoinGroup, 5, |it| {
            it.put(("j", 6000, 1))
                .put(("", "instance", "consumer"))
                .each(["range"], |it, name| _ = it.put((name, note)))
        }),
        request(Api::SyncGroup, 0, |it| {
            it.put(("j", 1, "m")).each(["m"], |it, member| _ = it.put((member, note)))
        }),
        request(Api::Heartbeat, 0, |it| it.put(("j", 1, "m"))),
        request(Api::LeaveGroup, 3, |it| {
            it.put("j").each([""], |it, member| _ = it.put((member, "instance")))
        }),
        request(Api::OffsetCommit, 2, |it| {
            partition(it.put(("g", -1, "")).put(-1i64), |it| it.put((1i64, "note")))
        }),
        request(Api::OffsetFetch, 1, |it| partition(it.put("g"), |it| it)),
        request(Api::OffsetDelete, 0, |it| partition(it.put("g"), |it| it)),
        request(Api::DescribeGroups, 0, |it| it.each(["g", "j"], named)),
        request(Api::DeleteGroups, 0, |it| it.each(["g"], named)),
    ]
}
