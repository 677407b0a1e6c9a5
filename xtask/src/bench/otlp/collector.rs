//! The OpenTelemetry Collector, from `bench/stock/collector`, writing spans to a file.

use std::fs::File;
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::process::Signal;
use swarmlog_rig::free_port;

use crate::bench::web::Transport;
use crate::brokers::end_of;
use crate::deadline::wait_for;
use crate::process::{Process, Run};
use crate::toolchains::go;
use crate::workspace::{root, tools};

const MODULE: &str = "bench/stock/collector";
const PROGRAM: &str = "go/collector";
const WAIT_TIME_MAX: Duration = Duration::from_secs(60);

pub struct Collector {
    process: Process,
    http_port: u16,
    grpc_port: u16,
}

pub fn build() -> Result<()> {
    eprintln!("building the Collector, which takes minutes the first time");
    go(MODULE).args(["build", "-buildvcs=false", "-o"]).arg(tools(PROGRAM)).run()
}

impl Collector {
    /// `heap_growth` is Go's `GOGC`. The log goes beside `file`.
    pub fn start(file: &Path, format: &str, heap_growth: u32) -> Result<Self> {
        let (http_port, grpc_port) = (free_port(), free_port());
        let log = file.with_extension("log");
        let mut process = Process::spawn(
            Command::new(tools(PROGRAM))
                .arg("--config")
                .arg(root().join(MODULE).join("config.yaml"))
                .env("HTTP_PORT", http_port.to_string())
                .env("GRPC_PORT", grpc_port.to_string())
                .env("SPANS_FILE", file)
                .env("SPANS_FORMAT", format)
                .env("GOGC", heap_growth.to_string())
                .stderr(File::create(&log)?),
        )?;
        wait_for("the Collector's ports", WAIT_TIME_MAX, || {
            ensure!(process.exit_status()?.is_none(), "the Collector ended:\n{}", end_of(&log));
            let listens = |port| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok();
            Ok((listens(http_port) && listens(grpc_port)).then_some(()))
        })?;
        Ok(Self { process, http_port, grpc_port })
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub fn url(&self, transport: Transport) -> String {
        let port = if transport == Transport::Grpc { self.grpc_port } else { self.http_port };
        format!("http://127.0.0.1:{port}")
    }

    /// It writes out its buffer on the way.
    pub fn terminate(mut self) -> Result<()> {
        self.process.signal(Signal::TERM)?;
        let status = self.process.wait(WAIT_TIME_MAX)?;
        ensure!(status.success(), "SIGTERM ended the Collector with {status}");
        Ok(())
    }
}
