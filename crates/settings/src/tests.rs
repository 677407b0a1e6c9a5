use std::time::Duration;

use super::*;

fn load(file: &[u8], variables: &[(&str, &str)], overrides: &[&str]) -> Result<Settings, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("broker.conf");
    std::fs::write(&path, file).unwrap();
    let environment = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let overrides: Vec<_> = overrides.iter().map(ToString::to_string).collect();
    Settings::load(Some(&path), &environment, &overrides).map_err(|error| format!("{error:#}"))
}

#[test]
fn a_file_is_read_as_people_type_it() {
    let utf16: Vec<u8> =
        "\u{feff}brokerServicePort=7000\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in [
        "brokerServicePort=7000".as_bytes(),
        "\u{feff}# 端口\r\n\r\n  brokerServicePort = 7000 # 注释\r\n".as_bytes(),
        b"! caf\xe9\rbrokerServicePort: \"7000\"  # quoted\r",
        b"brokerServicePort=1\nexport brokerServicePort=70\\\n  00\n",
        b"brokerServicePort=${FIRST}00",
        &utf16,
    ] {
        let settings = load(file, &[("FIRST", "70")], &[]).unwrap();
        assert_eq!(settings.server.pulsar_port, Some(7000), "{}", file.escape_ascii());
        assert_eq!(settings.warnings, Vec::<String>::new());
    }
}

#[test]
fn later_sources_win_and_hide_earlier_mistakes() {
    let file = b"clusterName=file\nmaxMessageSize=oops\nwebServicePort=1\nbindAddress=";
    let variables =
        [("PULSAR_PREFIX_maxMessageSize", "2048"), ("PULSAR_PREFIX_webServicePort", "2")];
    let server = load(file, &variables, &["webServicePort="]).unwrap().server;
    assert_eq!((&*server.cluster_name, server.message_bytes_max), ("file", 2048));
    assert_eq!(server.http_port, None);
    assert!(server.bind_address.is_loopback());
}

#[test]
fn a_rate_limit_becomes_a_delay() {
    let settings = load(b"managedLedgerDefaultMarkDeleteRateLimit=10.0", &[], &[]).unwrap();
    assert_eq!(settings.server.bundle.ack_delay_max, Duration::from_millis(100));
}

#[test]
fn a_mistake_names_its_line_and_cause() {
    for (line, cause) in [
        ("brokerServicePort=66500", "brokerServicePort: expected a whole number from 0 to 65535"),
        ("journalSyncData=yes", "journalSyncData: expected true or false"),
        ("managedLedgerDefaultMarkDeleteRateLimit=NaN", "expected 0, or a rate"),
        ("advertisedAddress=pulsar://host:6650", "expected a name"),
        ("clusterName=${CLUSTER}", "variable \"CLUSTER\" is not set"),
        ("just some words", "expected KEY=VALUE"),
        ("authorizationProvider=com.example.Own", "only Pulsar's own provider"),
    ] {
        let error = load(format!("# first\n{line}").as_bytes(), &[], &[]).unwrap_err();
        assert!(error.contains("broker.conf line 2: ") && error.contains(cause), "{error}");
    }
    assert!(load(b"authenticationEnabled=true", &[], &[]).unwrap_err().contains("tokenSecretKey"));
}

#[test]
fn other_keys_are_listed_once_and_near_misses_get_a_suggestion() {
    let file = b"numHttpServerThreads=8\nbrokerServcePort=1\nauthenticationEnabled=false";
    let warnings = load(file, &[], &[]).unwrap().warnings;
    assert_eq!(warnings.len(), 2);
    assert!(warnings[0].ends_with("did you mean brokerServicePort?"), "{warnings:?}");
    assert!(warnings[1].ends_with(": brokerServcePort, numHttpServerThreads"), "{warnings:?}");
}

const BUCKET: &[u8] = b"managedLedgerOffloadDriver=aws-s3\ns3ManagedLedgerOffloadBucket=events
s3ManagedLedgerOffloadServiceEndpoint=http://127.0.0.1:1";
const BUCKET_KEYS: &[(&str, &str)] = &[("AWS_ACCESS_KEY_ID", "id"), ("AWS_SECRET_ACCESS_KEY", "s")];

#[test]
fn spellings_of_one_setting_override_each_other_in_order() {
    let usual = [
        "managedLedgerOffloadAutoTriggerSizeThresholdBytes=1",
        "managedLedgerOffloadThresholdInSeconds=1",
        "managedLedgerOffloadMaxThreads=1",
    ];
    let other = [
        "managedLedgerOffloadThresholdInBytes=2",
        "managedLedgerOffloadTimeInMinutes=2",
        "managedLedgerMaxActiveOffloadOperations=2",
    ];
    for (earlier, later, expected) in [(usual, other, (2, 120, 2)), (other, usual, (1, 1, 1))] {
        let one_file = load([earlier, later].concat().join("\n").as_bytes(), &[], &[]);
        for settings in [one_file, load(earlier.join("\n").as_bytes(), &[], &later)] {
            let Settings { server, warnings, .. } = settings.unwrap();
            let hot = server.bundle.hot;
            let found = (hot.bytes.unwrap(), hot.age.unwrap().as_secs(), server.uploads_max);
            assert_eq!((found, warnings), (expected, Vec::new()));
        }
    }
}

#[test]
fn with_a_bucket_messages_are_kept_for_ever_unless_a_time_is_set() {
    let minutes = |file, overrides: &[&str]| {
        let retention = load(file, BUCKET_KEYS, overrides).unwrap().server.bundle.retention;
        retention.age.map(|age| age.as_secs() / 60)
    };
    assert_eq!(minutes(b"", &[]), Some(7 * 24 * 60));
    assert_eq!(minutes(BUCKET, &[]), None);
    assert_eq!(minutes(BUCKET, &["defaultRetentionTimeInMinutes="]), None);
    assert_eq!(minutes(BUCKET, &["defaultRetentionTimeInMinutes=90"]), Some(90));
    let variables = [BUCKET_KEYS, &[("EMPTY", "")]].concat();
    let settings = load(BUCKET, &variables, &["defaultRetentionTimeInMinutes=${EMPTY}"]).unwrap();
    assert_eq!(settings.server.bundle.retention.age, None);
}

#[test]
fn changing_only_one_of_pulsars_two_zeros_is_refused() {
    let stock = b"defaultRetentionTimeInMinutes=0\ndefaultRetentionSizeInMB=0";
    for change in ["defaultRetentionTimeInMinutes=525600", "defaultRetentionSizeInMB=-1"] {
        assert!(load(stock, &[], &[change]).unwrap_err().contains("must both be 0 or neither"));
    }
}

#[test]
fn minus_one_is_no_bound_and_zero_is_one_except_for_the_ttl() {
    for (value, bound) in [("-1", None), ("0", Some(0))] {
        let keys = [
            "managedLedgerOffloadThresholdInBytes",
            "managedLedgerOffloadThresholdInSeconds",
            "defaultRetentionSizeInMB",
            "defaultRetentionTimeInMinutes",
            "ttlDurationDefaultInSeconds",
        ];
        let file = keys.map(|key| format!("{key}={value}\n")).concat();
        let bundle = load(file.as_bytes(), &[], &[]).unwrap().server.bundle;
        assert_eq!([bundle.hot.bytes, bundle.retention.topic_bytes], [bound; 2]);
        assert_eq!([bundle.hot.age, bundle.retention.age], [bound.map(Duration::from_secs); 2]);
        assert_eq!(bundle.retention.ttl, None);
    }
}

#[test]
fn a_bad_value_for_the_archive_is_refused() {
    for (line, cause) in [
        ("managedLedgerOffloadDriver=azureblob", "expected filesystem, aws-s3"),
        ("managedLedgerOffloadThresholdInBytes=10GB", "expected a whole number from -1"),
        ("defaultRetentionTimeInMinutes=-2", "expected a whole number from -1"),
        ("managedLedgerMaxActiveOffloadOperations=0", "expected a whole number from 1 to 256"),
        ("retentionCheckIntervalInSeconds=0", "expected a whole number from 1 "),
        ("s3ManagedLedgerOffloadMaxBlockSizeInBytes=1023", "expected a whole number from 1024"),
        ("archivePurgeDelaySeconds=-1", "expected a whole number from 0"),
        ("archivePrefix=a/../b", "expected folders of a-z"),
        ("fileSystemURI=hdfs://127.0.0.1/archive", "expected a path or file:///PATH"),
    ] {
        let (key, error) = (line.split('=').next().unwrap(), load(line.as_bytes(), &[], &[]));
        let error = error.unwrap_err();
        assert!(error.contains(&format!("line 1: {key}: {cause}")), "{error}");
    }
}

#[test]
fn a_driver_needs_a_bucket_and_both_keys() {
    let error = load(BUCKET, BUCKET_KEYS, &["s3ManagedLedgerOffloadBucket="]).unwrap_err();
    assert!(error.ends_with("needs a bucket; set s3ManagedLedgerOffloadBucket"), "{error}");
    for variables in [&[], &BUCKET_KEYS[..1], &BUCKET_KEYS[1..]] {
        let error = load(BUCKET, variables, &[]).unwrap_err();
        assert!(error.starts_with("there are no keys for the bucket \"events\""), "{error}");
    }
}

#[test]
fn a_bucket_that_would_keep_nothing_gets_a_warning() {
    let at_once = "a retention of 0 deletes acknowledged messages, from the archive too";
    let unused = "the bucket is not used, since managedLedgerOffloadDriver is not set to it";
    for (setting, warning) in [
        ("defaultRetentionTimeInMinutes=0", at_once),
        ("defaultRetentionSizeInMB=0", at_once),
        ("managedLedgerOffloadDriver=filesystem", unused),
    ] {
        assert_eq!(load(BUCKET, BUCKET_KEYS, &[setting]).unwrap().warnings, [warning]);
    }
}

#[test]
fn a_directory_gets_smaller_and_fewer_uploads_unless_they_are_set() {
    let uploads = |overrides: &[&str]| {
        let keys = [("AWS_ACCESS_KEY_ID", "id"), ("AWS_SECRET_ACCESS_KEY", "secret")];
        let Settings { archive, server, .. } = load(b"", &keys, overrides).unwrap();
        (archive.options.object_bytes_max >> 20, server.uploads_max)
    };
    assert!(matches!(uploads(&[]), (8, 1 | 2)));
    assert_eq!(
        uploads(&["managedLedgerMaxActiveOffloadOperations=4", &format!("{OBJECT_SIZE}=67108864")]),
        (64, 4)
    );
    let bucket = [
        "managedLedgerOffloadDriver=S3",
        "s3ManagedLedgerOffloadBucket=events",
        "s3ManagedLedgerOffloadServiceEndpoint=http://127.0.0.1:1",
    ];
    assert_eq!(uploads(&bucket), (64, 4));
}
