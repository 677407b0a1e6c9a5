//! A broker's values, keys and ports.

use std::fs;
use std::net::TcpListener;

use super::hub::secret_key;
use super::{doctor, doctor_with, web_site};
use crate::broker::{Broker, Ran, data, run, swarmlog};
use crate::site::new_folder;

const NO_PORTS: &str =
    "brokerServicePort=\nwebServicePort=\nkafkaServicePort=\notlpGrpcPort=\notlpHttpPort=\n";
const LOGINS: &str = "authenticationEnabled=true\n";

/// Every port that `settings` does not name is off.
pub fn check(settings: &str, variables: &[(&str, &str)]) -> Ran {
    doctor("broker.conf", &format!("{NO_PORTS}{settings}"), variables)
}

fn port_of(address: &str) -> &str {
    address.rsplit_once(':').unwrap().1
}

#[test]
fn sound_settings_pass_and_a_near_miss_is_a_warning() {
    let ran = check("brokerServicePort=0\nclusterNme=hub", &[]);
    ran.passes_with("a broker's").passes_with("did you mean clusterName?");
}

#[test]
fn every_unset_variable_and_bad_value_is_named_with_its_line() {
    let settings = "advertisedAddress=${HOST}.${DOMAIN}\nclusterName=${CLUSTER}\n\
        maxMessageSize=5MB\njournalSyncData=yes\nnumIOThreads=${REPLACED}\nnumIOThreads=1";
    check(settings, &[]).names(&[
        &["line 6", "\"HOST\", \"DOMAIN\" are not set", "export"],
        &["line 7", "\"CLUSTER\" is not set"],
        &["line 8", "maxMessageSize: expected a whole number"],
        &["line 9", "journalSyncData: expected true or false"],
    ]);
}

#[test]
fn a_foreign_store_and_a_file_that_cannot_be_read() {
    check("bookkeeperMetadataServiceUri=etcd://127.0.0.1", &[])
        .names(&[&["expected zk://HOST:PORT"]]);
    check("some words", &[]).names(&[&["line 6", "expected KEY=VALUE"]]);
    doctor("client.conf", "# nothing", &[]).names(&[&["holds no setting"]]);
    doctor("app.json", "{\"pulsar\": ", &[]).names(&[&["line 1"]]);
    let folder = new_folder();
    for file in [folder.path(), &folder.path().join("missing.conf")] {
        run(swarmlog().args(["doctor", "--config"]).arg(file), b"").names(&[&["--config"]]);
    }
}

#[test]
fn keys_that_cannot_be_used() {
    let folder = new_folder();
    let [missing, short] = ["missing", "short"].map(|name| folder.path().join(name));
    fs::write(&short, "too-short-a-key").unwrap();
    let with_key = |key: &str| check(&format!("{LOGINS}tokenSecretKey={key}"), &[]);
    with_key(missing.to_str().unwrap()).names(&[&["tokenSecretKey", "cannot read"]]);
    with_key(short.to_str().unwrap()).names(&[&["needs 32"]]).hides("too-short-a-key");
    with_key("data:;base64,c2hvcnQga2V5").names(&[&["tokenSecretKey"]]).hides("c2hvcnQga2V5");
    with_key("").names(&[&["tokenSecretKey"]]);
}

#[test]
fn a_certificate_that_cannot_be_used() {
    let files = "tlsCertificateFilePath=broker.conf\ntlsKeyFilePath=missing.pem";
    let ran = check(&format!("brokerServicePortTls=0\n{files}"), &[]);
    ran.names(&[&["tlsCertificateFilePath", "holds no certificate"]]);
}

/// With every port off, nothing is bound.
#[test]
fn a_public_address_without_logins() {
    check("bindAddress=0.0.0.0", &[]).names(&[&["without logins", "authenticationEnabled"]]);
    let key = secret_key('k');
    let guarded = format!("bindAddress=0.0.0.0\n{LOGINS}tokenSecretKey={key}\n");
    check(&guarded, &[]).passes_with("logins are on").hides(&key);
    check(&format!("{guarded}anonymousUserRole=guest"), &[]).names(&[&["anonymousUserRole"]]);
}

#[test]
fn ports_that_are_taken_by_something_else() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (silent, site) = (silent.local_addr().unwrap().port(), web_site());
    let ports = format!(
        "brokerServicePort={silent}\nwebServicePort={}\nkafkaServicePort={silent}",
        port_of(&site)
    );
    check(&ports, &[]).names(&[
        &["taken by another program", "change brokerServicePort"],
        &["taken by another program, which speaks HTTP", "change webServicePort"],
        &["kafkaServicePort", "is brokerServicePort too"],
    ]);
}

#[test]
fn the_ports_of_the_running_broker_are_no_fault() {
    let broker = Broker::start(&[]);
    let [pulsar, http] = [&broker.pulsar, &broker.http].map(|address| port_of(address));
    let ports = format!("brokerServicePort={pulsar}\nwebServicePort={http}");
    check(&ports, &[]).passes_with("if it is this one, give its --data-dir");
    let directory = data(broker.folder(), "");
    let flags = ["--data-dir", directory.to_str().unwrap(), "--set", "kafkaServicePort="];
    doctor_with("broker.conf", &ports, &[], &flags).passes_with("the running broker serves");
}

#[test]
fn an_archive_in_a_place_that_is_no_directory() {
    let ran = check("fileSystemURI=broker.conf/archive", &[]);
    ran.names(&[&["is not a directory", "choose another fileSystemURI"]]);
}
