use super::*;

fn read(variables: &[(&str, &str)]) -> Result<Config, String> {
    let get = |name: &str| variables.iter().find(|(own, _)| *own == name).map(|it| it.1.into());
    Config::from_variables(get).map_err(|error| error.to_string())
}

const COZE: [(&str, &str); 5] = [
    ("COZE_MQ_TYPE", "pulsar"),
    ("MQ_NAME_SERVER", "pulsar://127.0.0.1:6650"),
    ("PULSAR_JWT_TOKEN", "e30.e30.x"),
    ("RMQ_ACCESS_KEY", "ak"),
    ("RMQ_SECRET_KEY", "sk"),
];

#[test]
fn coze_s_names_are_read_and_no_secret_is_shown() {
    let config = read(&COZE).unwrap();
    assert_eq!((config.token.as_deref(), &config.login), (Some("e30.e30.x"), &None));
    let shown = r#"Config { kind: Pulsar, address: "pulsar://127.0.0.1:6650", .. }"#;
    assert_eq!(format!("{config:?}"), shown);
}

#[test]
fn our_names_win_and_each_back_end_gets_only_its_own_secrets() {
    let with = |kind| read(&[&COZE[..], &[("SWARMLOG_BUS", kind)]].concat()).unwrap();
    let (kafka, rmq) = (with("kafka"), with("rmq"));
    assert_eq!((kafka.kind, kafka.token, kafka.login), (Kind::Kafka, None, None));
    assert_eq!((rmq.token, rmq.login), (None, Some(Login::new("ak", "sk"))));
    assert_eq!(format!("{:?}", Login::new("ak", "sk")), r#"Login { user: "ak", .. }"#);
    assert_eq!(with("").kind, Kind::Pulsar);
}

#[test]
fn quotes_spaces_line_ends_and_capitals_do_not_matter() {
    for kind in ["nsq", "\"nsq\"", "'nsq'\r", " NSQ "] {
        let config = read(&[("COZE_MQ_TYPE", kind), ("MQ_NAME_SERVER", "\"a:1\"\r")]).unwrap();
        assert_eq!((config.kind, config.address.as_str()), (Kind::Nsq, "a:1"));
    }
}

#[test]
fn what_is_wrong_or_missing_is_named() {
    let valid = "memory, embedded, pulsar, kafka, nsq, rmq";
    assert_eq!(
        read(&[("COZE_MQ_TYPE", "nats")]).unwrap_err(),
        format!("COZE_MQ_TYPE: \"nats\" is no back end; the valid ones are {valid}")
    );
    assert_eq!(
        read(&[]).unwrap_err(),
        format!("neither SWARMLOG_BUS nor COZE_MQ_TYPE is set; give one of {valid}")
    );
    assert!(read(&[("SWARMLOG_BUS", "kafka")]).unwrap_err().contains("MQ_NAME_SERVER"));
    let half = [("SWARMLOG_BUS", "memory"), ("SWARMLOG_BUS_USER", "u")];
    assert!(read(&half).unwrap_err().contains("SWARMLOG_BUS_SECRET"));
}

#[test]
fn embedded_takes_no_name_server_for_its_directory() {
    let error = read(&[("SWARMLOG_BUS", "embedded"), ("MQ_NAME_SERVER", "a:1")]).unwrap_err();
    assert_eq!(error, "SWARMLOG_BUS_ADDRESS is not set; give a data directory");
}

#[test]
fn a_password_in_an_address_is_never_shown() {
    for kind in Kind::ALL.into_iter().filter(|kind| *kind != Kind::Memory) {
        for address in ["pulsar://me:secret@host:1", "tcp://me:secret,a@secret;b@host:1"] {
            let config = Config::new(kind, address);
            let error = crate::Bus::new(config.clone()).unwrap_err();
            assert!(!format!("{config:?} {error:?}").contains("secret"), "{config:?} {error}");
        }
    }
}
