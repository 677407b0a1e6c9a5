//! What each crate must not know, as `docs/architecture.md` states it.

use std::process::Command;

fn dependencies_of(package: &str) -> Vec<String> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["tree", "--locked", "--edges", "normal", "--prefix", "none", "--package", package]);
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let lines = String::from_utf8(output.stdout).unwrap();
    lines.lines().filter_map(|line| line.split(' ').next()).map(Into::into).collect()
}

#[test]
fn crates_depend_only_on_what_they_may_know() {
    for (package, unknown) in [
        ("swarmlog-archive", &["tokio", "swarmlog-broker", "swarmlog-bucket"][..]),
        ("swarmlog-auth", &["tokio", "swarmlog-broker", "swarmlog-pulsar", "aws-lc-sys"]),
        ("swarmlog-bookkeeper", &["swarmlog-broker", "swarmlog-disk", "swarmlog-rig"]),
        ("swarmlog-broker", &["tokio", "prost", "swarmlog-pulsar", "swarmlog-disk"]),
        ("swarmlog-bucket", &["swarmlog-broker", "swarmlog-disk", "swarmlog-minio", "aws-lc-sys"]),
        ("swarmlog-disk", &["tokio", "swarmlog-broker"]),
        ("swarmlog-kafka", &["swarmlog-broker", "swarmlog-disk", "swarmlog-pulsar"]),
        ("swarmlog-otlp", &["tokio", "swarmlog-broker", "swarmlog-pulsar"]),
        ("swarmlog-pulsar", &["swarmlog-broker", "swarmlog-disk", "swarmlog-kafka"]),
        ("swarmlog-schema", &["tokio", "swarmlog-broker", "swarmlog-pulsar"]),
        ("swarmlog-server", &["swarmlog-disk", "swarmlog-bookkeeper"]),
        ("swarmlog-sim", &["tokio", "swarmlog-pulsar"]),
        ("swarmlog-zookeeper", &["swarmlog-broker", "swarmlog-bookkeeper"]),
    ] {
        let known = dependencies_of(package);
        assert!(known.iter().any(|name| name == "swarmlog-model"));
        for name in unknown {
            assert!(!known.iter().any(|known| known == name), "{package} depends on {name}");
        }
    }
}
