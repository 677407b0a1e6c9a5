//! The rig does what its users count on.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;

use swarmlog_rig::{Options, Relay, Rig};

#[test]
fn a_bookie_takes_a_ledger_and_outlives_a_restart_of_zookeeper() {
    let Some(mut rig) = Rig::start_or_skip(Options { bookies: 1, ..Options::default() }) else {
        return;
    };
    assert_eq!(rig.writable_bookies(), [rig.bookies[0].address()]);
    let nodes = rig.zookeeper.node_count();
    rig.zookeeper.restart();
    assert_eq!(rig.zookeeper.node_count(), nodes);
    let output = rig.shell(&["simpletest", "-e", "1", "-w", "1", "-a", "1", "-n", "10"]);
    assert!(output.contains("10 entries written"), "{output}");
}

#[test]
fn a_cut_relay_holds_bytes_back_until_it_is_mended() {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let relay = Relay::start(listener.local_addr().unwrap().port());
    let mut client = TcpStream::connect(relay.address()).unwrap();
    let (mut server, _) = listener.accept().unwrap();

    relay.cut();
    client.write_all(b"x").unwrap();
    server.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    assert!(server.read(&mut [0]).is_err());

    relay.mend();
    server.set_read_timeout(None).unwrap();
    assert_eq!(server.read(&mut [0]).unwrap(), 1);

    relay.disconnect();
    assert_eq!(server.read(&mut [0]).unwrap(), 0);
}
