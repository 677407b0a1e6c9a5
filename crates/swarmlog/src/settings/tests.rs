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
        ("authenticationEnabled=true", "does not support logins"),
    ] {
        let error = load(format!("# first\n{line}").as_bytes(), &[], &[]).unwrap_err();
        assert!(error.contains("broker.conf line 2: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn other_keys_are_listed_once_and_near_misses_get_a_suggestion() {
    let file = b"numHttpServerThreads=8\nbrokerServcePort=1\nauthenticationEnabled=false";
    let warnings = load(file, &[], &[]).unwrap().warnings;
    assert_eq!(warnings.len(), 2);
    assert!(warnings[0].ends_with("did you mean brokerServicePort?"), "{warnings:?}");
    assert!(warnings[1].ends_with(": brokerServcePort, numHttpServerThreads"), "{warnings:?}");
}
