use std::time::Duration;

use crate::Settings;

const TIERED: &str = "# 归档
managedLedgerOffloadDriver = aws-s3
managedLedgerOffloadThresholdInBytes = 2147483648 # 2 GiB
managedLedgerOffloadTimeInMinutes = 90 # 一个半小时
s3ManagedLedgerOffloadBucket = events
s3ManagedLedgerOffloadServiceEndpoint = http://127.0.0.1:1
";

fn spellings(text: &str) -> Vec<String> {
    let each_line = |spell: &dyn Fn(&str, &str) -> String| {
        let pairs = text.lines().filter_map(|line| line.split(" #").next()?.split_once(" = "));
        pairs.map(|(key, value)| spell(key, value) + "\n").collect()
    };
    vec![
        text.into(),
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
        text.replace('\n', "\r"),
        text.replace(' ', "\u{a0}"),
        // Two files that an editor saved with a mark, joined by `cat`.
        format!("\u{feff}{text}\u{feff}{text}"),
        each_line(&|key, value| format!("{key}=\"{value}\" # quoted")),
        each_line(&|key, value| format!("\t{key}\t=\t'{value}'  ")),
        each_line(&|key, value| format!("{key}=${{STALE}}\n{key}={value}")),
        each_line(&|key, value| format!("{key}={value} # was C:\\old\\")),
        // As Java writes a properties file.
        each_line(&|key, value| format!("{key}={}", value.replace(':', "\\:"))),
    ]
}

fn load(text: &str) -> anyhow::Result<Settings> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, text)?;
    let keys = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|name| (name.into(), "k".into()));
    Settings::load(Some(file.path()), &keys.into(), &[])
}

#[test]
fn every_spelling_gives_the_same_values() {
    for text in spellings(TIERED) {
        let Settings { server, archive, warnings, .. } = load(&text).expect(&text);
        let (hot, remote) = (server.bundle.hot, archive.remote.expect(&text));
        assert_eq!(
            (hot.bytes, hot.age),
            (Some(2 << 30), Some(Duration::from_secs(5400))),
            "{text}"
        );
        let place = (&*remote.bucket, remote.endpoint.as_deref());
        assert_eq!(place, ("events", Some("http://127.0.0.1:1")), "{text}");
        assert!(warnings.is_empty(), "{warnings:?}");
    }
}

#[test]
fn a_cluster_is_found_in_every_spelling() {
    for text in spellings("webServicePort = 0\nbookkeeperMetadataServiceUri = zk://zoo:2181\n") {
        let (own, ledgers) = load(&text).expect(&text).cluster.places().expect(&text);
        assert_eq!((&*own.hosts, &*ledgers.path), ("zoo:2181", "/ledgers"), "{text}");
    }
}
