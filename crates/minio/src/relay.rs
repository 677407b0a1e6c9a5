//! Stands between a client and an HTTP server, counts what passes, and misbehaves on demand.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use crate::request::Request;

const PIECE_BYTES: usize = 64 << 10;
const SLOW_PAUSE: Duration = Duration::from_millis(20);
const SLOW_DOWN: &str = "<Error><Code>SlowDown</Code><Message>The relay says no</Message></Error>";

/// What becomes of the next requests, also on connections that are open already.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Pass,
    /// Closes the connection without forwarding. The port stays ours, so that nobody else takes it.
    Refuse,
    /// Neither forwards nor answers, and closes the connection when the mode changes.
    Hang,
    /// Pauses for 20 ms before each piece of an answer, which has at most 64 KiB.
    Slow,
    /// Answers 503 without forwarding.
    Unavailable,
    /// Forwards the request, and closes the connection when the answer arrives.
    DropReply,
    /// Does that only to a PUT, so that a client gets as far as writing.
    DropPutReply,
}

#[derive(Default)]
struct State {
    mode: Mode,
    requests: BTreeMap<String, u64>,
    response_bytes: u64,
    closed: bool,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<State>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("nothing panics under this lock")
    }
}

pub struct Relay {
    port: u16,
    state: Shared,
}

impl Relay {
    /// Starts in front of this port of loopback.
    pub fn start(server_port: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("no port is free");
        let port = listener.local_addr().expect("it is bound").port();
        let relay = Self { port, state: Shared::default() };
        let state = relay.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().take_while(|_| !state.lock().closed).flatten() {
                let state = state.clone();
                thread::spawn(move || {
                    let _ = forward_requests(&client, server_port, &state);
                    let _ = client.shutdown(Shutdown::Both);
                });
            }
        });
        relay
    }

    pub fn endpoint(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn set_mode(&self, mode: Mode) {
        self.state.lock().mode = mode;
    }

    /// How many requests have arrived with this method, such as `GET`, in any mode.
    pub fn requests(&self, method: &str) -> u64 {
        self.state.lock().requests.get(method).copied().unwrap_or(0)
    }

    /// How much has been passed from the server to clients, with the headers.
    pub fn response_bytes(&self) -> u64 {
        self.state.lock().response_bytes
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.set_mode(Mode::Refuse);
        self.state.lock().closed = true;
        // Wakes the listener, so that it sees this.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

fn forward_requests(mut client: &TcpStream, server_port: u16, state: &Shared) -> io::Result<()> {
    client.set_nodelay(true)?;
    let mut reader = BufReader::new(client);
    let mut server = None;
    loop {
        let request = Request::read(&mut reader)?;
        let mode = {
            let mut state = state.lock();
            *state.requests.entry(request.method().to_owned()).or_default() += 1;
            state.mode
        };
        match mode {
            Mode::Refuse => return Ok(()),
            Mode::Hang => {
                while state.lock().mode == Mode::Hang {
                    thread::sleep(SLOW_PAUSE);
                }
                return Ok(());
            }
            Mode::Unavailable => {
                let head = format!("HTTP/1.1 503 Slow Down\r\nContent-Length: {}", SLOW_DOWN.len());
                client.write_all(format!("{head}\r\n\r\n{SLOW_DOWN}").as_bytes())?;
            }
            Mode::DropReply => return drop_reply(&request, server_port),
            Mode::DropPutReply if request.method() == "PUT" => {
                return drop_reply(&request, server_port);
            }
            Mode::Pass | Mode::Slow | Mode::DropPutReply => match &server {
                Some(server) => Server::send(server, &request)?,
                None => {
                    let server = server.insert(Server::connect(server_port)?);
                    let (from, to, state) =
                        (server.0.try_clone()?, client.try_clone()?, state.clone());
                    thread::spawn(move || {
                        let _ = forward_answers(&from, &to, &state);
                        let _ = to.shutdown(Shutdown::Both);
                    });
                    server.send(&request)?;
                }
            },
        }
    }
}

fn drop_reply(request: &Request, server_port: u16) -> io::Result<()> {
    let server = Server::connect(server_port)?;
    server.send(request)?;
    (&server.0).read_exact(&mut [0])
}

fn forward_answers(
    mut server: &TcpStream,
    mut client: &TcpStream,
    state: &Shared,
) -> io::Result<()> {
    let mut piece = vec![0; PIECE_BYTES];
    while let length @ 1.. = server.read(&mut piece)? {
        if state.lock().mode == Mode::Slow {
            thread::sleep(SLOW_PAUSE);
        }
        state.lock().response_bytes += length as u64;
        client.write_all(&piece[..length])?;
    }
    Ok(())
}

/// Dropping it also ends the thread that reads the connection.
struct Server(TcpStream);

impl Server {
    fn connect(port: u16) -> io::Result<Self> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        Ok(Self(stream))
    }

    fn send(&self, request: &Request) -> io::Result<()> {
        (&self.0).write_all(request.head.as_bytes())?;
        (&self.0).write_all(&request.body)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}
