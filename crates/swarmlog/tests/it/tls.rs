//! The commands over TLS, with and without a client certificate.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::broker::Broker;
use crate::operator::Operator;
use crate::tokens::LOGINS;

const BOTH_DOORS: [&str; 2] = ["tenants list", "produce t --messages x"];

/// Writes `NAME.pem` for an authority, and `.pem` and `.key` for each that it signs.
fn issue(user: &Operator, authority: &str, names: &[&str]) {
    let parameters = |name: &str| {
        let mut parameters = CertificateParams::new(["127.0.0.1".into()]).unwrap();
        parameters.distinguished_name.push(DnType::CommonName, name);
        parameters
    };
    let mut root = parameters(authority);
    root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let issuer = CertifiedIssuer::self_signed(root, KeyPair::generate().unwrap()).unwrap();
    user.write(&format!("{authority}.pem"), issuer.pem());
    for name in names {
        let key = KeyPair::generate().unwrap();
        user.write(
            &format!("{name}.pem"),
            parameters(name).signed_by(&key, &issuer).unwrap().pem(),
        );
        user.write(&format!("{name}.key"), key.serialize_pem());
    }
}

/// With the plain ports closed, the broker's two addresses are those of TLS.
pub fn start(more: &[&str]) -> (Broker, Operator) {
    let mut user = Operator::new();
    issue(&user, "ca", &["broker", "admin", "guest"]);
    issue(&user, "other", &["stranger"]);
    let files = [
        format!("tlsCertificateFilePath={}", user.path("broker.pem")),
        format!("tlsKeyFilePath={}", user.path("broker.key")),
        format!("tlsTrustCertsFilePath={}", user.path("ca.pem")),
    ];
    let mut settings = vec!["brokerServicePort=", "webServicePort=", "kafkaServicePort="];
    settings.extend(["brokerServicePortTls=0", "webServicePortTls=0"]);
    settings.extend(files.iter().map(String::as_str).chain(more.iter().copied()));
    let broker = Broker::start(&settings);
    user.turn_to(&broker, ["pulsar+ssl", "https"]);
    user.environment.insert("SWARMLOG_TLS_TRUST_CERTS", "ca.pem".into());
    (broker, user)
}

#[test]
fn messages_and_verbs_pass_through_tls() {
    let (broker, user) = start(&[]);
    // More than the sockets hold, so that TLS has to keep some back.
    let lines: String =
        (0..8).map(|line| format!("{}\n", line.to_string().repeat(1 << 20))).collect();
    user.run_words(&["produce", "t"], &lines).output();
    assert!(user.run("consume t -n 8").output() == lines);
    assert_eq!(user.ok("topics lookup t"), format!("pulsar+ssl://{}", broker.pulsar));
}

#[test]
fn a_broker_that_is_not_the_one_trusted_is_refused() {
    let (broker, mut user) = start(&[]);
    for line in BOTH_DOORS {
        user.run(&format!("{line} --tls-trust-certs other.pem")).failed_with("--tls-trust-certs");
    }
    user.environment.values_mut().for_each(|url| *url = url.replace("127.0.0.1", "localhost"));
    BOTH_DOORS.iter().for_each(|line| user.run(line).failed_with("use a host name that is in"));

    user.turn_to(&broker, ["pulsar", "http"]);
    user.run("produce t --messages x").failed_with("use pulsar+ssl://");
    user.run("tenants list").failed_with("https://");
    let plain = Broker::start(&[]);
    user.turn_to(&plain, ["pulsar+ssl", "https"]);
    user.run("produce t --messages x").failed_with("use pulsar://");
    user.run("tenants list").failed_with("use http://");
}

#[test]
fn a_certificate_is_a_login() {
    let (_broker, user) =
        start(&[&LOGINS[..], &["tlsRequireTrustedClientCertOnConnect=true"]].concat());
    user.write("client.conf", "authParams=tlsCertFile:admin.pem,tlsKeyFile:admin.key");
    user.write("json.conf", r#"authParams={"tlsCertFile":"admin.pem","tlsKeyFile":"admin.key"}"#);
    for line in BOTH_DOORS {
        let run = |name| user.run(&format!("{line} --tls-cert {name}.pem --tls-key {name}.key"));
        run("admin").output();
        user.ok(&format!("{line} --config client.conf"));
        user.ok(&format!("{line} --config json.conf"));
        assert!(!run("guest").is_success && !run("stranger").is_success);
        user.run(line).failed_with("--tls-cert");
    }
}
