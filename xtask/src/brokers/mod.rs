//! Brokers under measurement, each a process of its own that listens on loopback.

pub mod archive;
pub mod jvm;
pub mod kafka;
pub mod metrics;
pub mod pulsar;
pub mod swarmlog;

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Signal;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::deadline::wait_for;
use crate::process::Process;
use crate::usage::Usage;

const START_TIME_MAX: Duration = Duration::from_secs(180);
const STOP_TIME_MAX: Duration = Duration::from_secs(60);
const REQUEST_TIME_MAX: Duration = Duration::from_secs(10);
const LOG_LINES_SHOWN: usize = 30;

/// A running broker. Dropping it kills it.
pub struct Broker {
    pulsar_url: Option<String>,
    http: Option<SocketAddr>,
    kafka_url: Option<String>,
    server: Server,
}

/// A broker's process and its log, which goes with the data directory and so must be quoted in
/// any error.
struct Server {
    process: Process,
    log: PathBuf,
}

impl Broker {
    /// Starts one that speaks neither protocol, and waits for the port that it opens last.
    pub fn listening_on(
        address: SocketAddr,
        command: &mut Command,
        directory: &Path,
    ) -> Result<Self> {
        let mut server = Server::spawn(command, directory)?;
        server.wait_for_port(address)?;
        Ok(Self { pulsar_url: None, http: None, kafka_url: None, server })
    }

    pub fn pid(&self) -> u32 {
        self.server.process.pid()
    }

    pub fn pulsar_url(&self) -> Result<&str> {
        self.pulsar_url.as_deref().context("this broker does not speak Pulsar's protocol")
    }

    pub fn kafka_url(&self) -> Result<&str> {
        self.kafka_url.as_deref().context("this broker does not speak Kafka's protocol")
    }

    pub fn http(&self) -> Result<SocketAddr> {
        self.http.context("this broker serves no HTTP")
    }

    /// What tells a load generator of each door that the broker has.
    pub fn address_flags(&self) -> impl Iterator<Item = &str> {
        let doors = [("--url", &self.pulsar_url), ("--kafka-url", &self.kafka_url)];
        doors.into_iter().filter_map(|(flag, url)| Some([flag, url.as_deref()?])).flatten()
    }

    /// As `swarmlog serve` prints them.
    pub fn address_lines(&self) -> String {
        let http = self.http.map(|http| format!("http://{http}"));
        let doors = [("pulsar", &self.pulsar_url), ("http", &http), ("kafka", &self.kafka_url)];
        doors
            .iter()
            .filter_map(|(door, url)| Some(format!("{door}: {}\n", url.as_ref()?)))
            .collect()
    }

    /// Makes a change through the REST API.
    pub fn administer(&self, token: &str, method_and_route: &str, body: &Value) -> Result<()> {
        let headers =
            format!("Authorization: Bearer {token}\r\nContent-Type: application/json\r\n");
        request(self.http()?, method_and_route, &headers, &body.to_string()).map(drop)
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        self.server.ensure_running()
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        self.server.process.signal(signal)
    }

    pub fn log(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.server.log)?)
    }

    pub fn end_of_log(&self) -> String {
        self.server.end_of_log()
    }

    /// Sends SIGTERM, and expects a clean exit.
    pub fn terminate(mut self) -> Result<()> {
        self.server.process.signal(Signal::TERM)?;
        let status = self.server.process.wait(STOP_TIME_MAX)?;
        ensure!(status.success(), "SIGTERM gave {status}:\n{}", self.server.end_of_log());
        Ok(())
    }

    pub fn kill(self) {
        drop(self);
    }

    pub fn cpu_seconds(&self) -> Result<f64> {
        Ok(Usage::of(self.pid())?.cpu_seconds)
    }

    pub fn resident_megabytes(&self) -> Result<f64> {
        Ok(Usage::of(self.pid())?.resident_mb)
    }

    pub fn peak_resident_megabytes(&self) -> Result<f64> {
        Ok(Usage::of(self.pid())?.peak_mb)
    }

    fn wait_for_route(&mut self, route: &str) -> Result<()> {
        let http = self.http()?;
        self.server.wait_for(route, || Ok(get(http, route).ok().map(drop)))
    }
}

impl Server {
    /// Its output goes into a log in `directory`.
    fn spawn(command: &mut Command, directory: &Path) -> Result<Self> {
        let log = directory.join("log");
        let output = File::create(&log)?;
        let process = Process::spawn(command.stdout(output.try_clone()?).stderr(output))?;
        Ok(Self { process, log })
    }

    fn ensure_running(&mut self) -> Result<()> {
        match self.process.exit_status()? {
            Some(status) => bail!("the broker ended with {status}:\n{}", self.end_of_log()),
            None => Ok(()),
        }
    }

    /// Waits for a stage of start-up, but not on a broker that has died.
    fn wait_for<T>(&mut self, what: &str, poll: impl Fn() -> Result<Option<T>>) -> Result<T> {
        wait_for(what, START_TIME_MAX, || {
            self.ensure_running()?;
            poll()
        })
    }

    fn wait_for_port(&mut self, address: SocketAddr) -> Result<()> {
        self.wait_for("the broker's port", || Ok(TcpStream::connect(address).ok().map(drop)))
    }

    fn end_of_log(&self) -> String {
        end_of(&self.log)
    }
}

pub fn free_address() -> SocketAddr {
    (Ipv4Addr::LOCALHOST, swarmlog_rig::free_port()).into()
}

pub fn end_of(log: &Path) -> String {
    let log = fs::read_to_string(log).unwrap_or_else(|error| error.to_string());
    let lines: Vec<_> = log.lines().collect();
    lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n")
}

pub fn get_json<T: DeserializeOwned>(address: SocketAddr, route: &str) -> Result<T> {
    let answer = io::read_to_string(get(address, route)?)?;
    let body = answer.split_once("\r\n\r\n").unwrap_or_default().1;
    serde_json::from_str(body).with_context(|| format!("GET {route} answered {body:?}"))
}

pub fn post(address: SocketAddr, route: &str) -> Result<()> {
    request(address, &format!("POST {route}"), "", "").map(drop)
}

fn get(address: SocketAddr, route: &str) -> Result<BufReader<TcpStream>> {
    request(address, &format!("GET {route}"), "", "")
}

/// The rest of the answer, if its status is a success. Each of `headers` ends with its line break.
fn request(
    address: SocketAddr,
    method_and_route: &str,
    headers: &str,
    body: &str,
) -> Result<BufReader<TcpStream>> {
    let mut stream = TcpStream::connect_timeout(&address, REQUEST_TIME_MAX)?;
    stream.set_read_timeout(Some(REQUEST_TIME_MAX))?;
    let request = format!(
        "{method_and_route} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\
         Content-Length: {}\r\n{headers}\r\n{body}",
        body.len()
    );
    stream.write_all(request.as_bytes())?;
    let (mut answer, mut status_line) = (BufReader::new(stream), String::new());
    answer.read_line(&mut status_line)?;
    let is_success = matches!(status_line.split(' ').nth(1), Some("200" | "204"));
    ensure!(is_success, "{method_and_route} answered {status_line:?}");
    Ok(answer)
}
