//! A whole broker on loopback. An input is what one connection sends it, in pieces.

pub mod http;
pub mod kafka;
pub mod pulsar;

use std::cell::RefCell;
use std::time::{Duration, Instant};

use swarmlog_disk::Writer;
use swarmlog_server::{Config, Door, Server};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};

use crate::machine;

/// Between pieces, whose lengths are added for them: a fuzzer would rarely get one right.
const SEPARATOR: &[u8] = b"\xfe\xfd\xfc";
/// An input that starts with it goes out as it is.
const VERBATIM: &[u8] = b"\xfb";
const INPUTS_PER_BROKER: usize = 400;
/// For each piece. A request may have no answer.
const TURNS: usize = 12;
const LAST_ANSWER_TIME: Duration = Duration::from_millis(if cfg!(fuzzing) { 2 } else { 30_000 });

thread_local!(static BROKER: RefCell<Option<Broker>> = const { RefCell::new(None) });

struct Broker {
    server: Server,
    writer: Writer,
    runtime: Runtime,
    inputs: usize,
}

fn join(pieces: &[&[u8]]) -> Vec<u8> {
    pieces.join(SEPARATOR)
}

fn split(mut input: &[u8]) -> Vec<&[u8]> {
    let mut pieces = Vec::new();
    while let Some(at) = input.windows(SEPARATOR.len()).position(|bytes| bytes == SEPARATOR) {
        pieces.push(&input[..at]);
        input = &input[at + SEPARATOR.len()..];
    }
    pieces.push(input);
    pieces
}

fn with_sizes(pieces: &[&[u8]]) -> Vec<Vec<u8>> {
    pieces.iter().map(|piece| [&(piece.len() as u32).to_be_bytes(), *piece].concat()).collect()
}

/// Returns whether the last request was answered.
fn talk(door: Door, input: &[u8], frame: fn(&[&[u8]]) -> Vec<Vec<u8>>) -> bool {
    let requests =
        input.strip_prefix(VERBATIM).map_or_else(|| frame(&split(input)), |all| vec![all.into()]);
    let mut broker = BROKER.take().unwrap_or_else(Broker::start);
    let is_answered = broker.send(door, &requests);
    match broker.inputs < INPUTS_PER_BROKER {
        true => BROKER.set(Some(broker)),
        false => broker.stop(),
    }
    is_answered
}

async fn take_turn(writer: &mut Writer) {
    tokio::task::yield_now().await;
    writer.commit_group().expect("the disk is sound");
}

impl Broker {
    fn start() -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().expect("no runtime");
        let (stores, writer) = machine::open_stores(&machine::empty()).expect("the disk is sound");
        let mut config = Config { namespace_bundles: 1, ..Config::default() };
        config.close_ports();
        [config.pulsar_port, config.kafka_port, config.http_port, config.otlp_grpc_port] =
            [Some(0); 4];
        let server =
            runtime.block_on(async { Server::start(config, stores) }).expect("cannot start");
        Self { server, writer, runtime, inputs: 0 }
    }

    fn send(&mut self, door: Door, requests: &[Vec<u8>]) -> bool {
        let Self { server, writer, runtime, inputs } = self;
        let (_, address) =
            server.addresses().iter().find(|(own, _)| own.door == door).expect("it is open");
        *inputs += 1;
        runtime.block_on(async {
            let mut socket = TcpStream::connect(address).await.expect("the broker listens");
            socket.set_nodelay(true).and(socket.set_zero_linger()).expect("it is a socket");
            let (mut answer, mut is_answered) = ([0; 16 << 10], false);
            for (request, left) in requests.iter().zip((0..requests.len()).rev()) {
                let (sent, mut turns) = (Instant::now(), 0);
                is_answered = false;
                if socket.write_all(request).await.is_err() {
                    break;
                }
                while !is_answered
                    && (turns < TURNS || (left == 0 && sent.elapsed() < LAST_ANSWER_TIME))
                {
                    take_turn(writer).await;
                    turns += 1;
                    match socket.try_read(&mut answer) {
                        Ok(0) => return false,
                        Ok(_) => is_answered = true,
                        Err(_) => std::thread::yield_now(),
                    }
                }
            }
            is_answered
        })
    }

    /// A bundle that an input has wedged never stops, which the fuzzer reports as a hang.
    fn stop(self) {
        let Self { server, mut writer, runtime, .. } = self;
        runtime.block_on(async {
            let stopped = tokio::spawn(server.stop());
            while !stopped.is_finished() {
                take_turn(&mut writer).await;
            }
        });
    }
}
