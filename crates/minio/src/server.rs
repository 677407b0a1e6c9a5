//! The MinIO process.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use tempfile::TempDir;

const START_TIME_MAX: Duration = Duration::from_secs(120);
/// Another process can take a port between our choosing it and MinIO's binding it.
const STARTS_MAX: usize = 5;
const NOT_FOUND: &str =
    "MinIO was not found; `cargo xtask test rust` installs it, or MINIO_BIN can name it";

/// Killed when dropped.
pub struct Minio {
    child: Option<Child>,
    port: u16,
    directory: PathBuf,
    _temporary: Option<TempDir>,
}

impl Minio {
    pub const KEY_ID: &str = "swarmlog-test";
    pub const SECRET: &str = "swarmlog-test-secret";

    /// Looks at `MINIO_BIN`, then in the workspace's `.tools`, then along `PATH`.
    pub fn program() -> Option<PathBuf> {
        if let Some(named) = env::var_os("MINIO_BIN").filter(|named| !named.is_empty()) {
            return std::path::absolute(named).ok();
        }
        let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2)?;
        let path = env::var_os("PATH").unwrap_or_default();
        let folders =
            [workspace.join(".tools/minio/bin")].into_iter().chain(env::split_paths(&path));
        folders.map(|folder| folder.join("minio")).find(|program| program.is_file())
    }

    /// For a test that is skipped without MinIO. Under CI, it fails instead.
    pub fn start_or_skip() -> Option<Self> {
        if Self::program().is_none() && env::var_os("CI").is_none() {
            // The test harness would hide what `eprintln!` prints.
            let test = thread::current().name().unwrap_or("a test").to_owned();
            let _ = writeln!(io::stderr(), "skipping {test}: {NOT_FOUND}");
            return None;
        }
        Some(Self::start())
    }

    /// Returns once it serves requests. Its data is deleted on drop.
    pub fn start() -> Self {
        let temporary = tempfile::tempdir().expect("cannot create a directory for MinIO");
        let mut minio = Self::start_in(temporary.path());
        minio._temporary = Some(temporary);
        minio
    }

    /// Keeps its data and its log in this directory, and leaves them there.
    pub fn start_in(directory: &Path) -> Self {
        fs::create_dir_all(directory.join("data")).expect("cannot create a directory for MinIO");
        let directory = directory.to_owned();
        let mut minio = Self { child: None, port: 0, directory, _temporary: None };
        minio.launch(free_port);
        minio
    }

    pub fn endpoint(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().expect("MinIO is stopped").id()
    }

    /// On a single drive a bucket is a folder, which spares us the signing of a request.
    pub fn create_bucket(&self, name: &str) {
        fs::create_dir_all(self.bucket_folder(name)).expect("cannot create a bucket");
    }

    /// In it, an object is a folder with the file `xl.meta`, and perhaps with parts beside that.
    pub fn bucket_folder(&self, name: &str) -> PathBuf {
        self.directory.join("data").join(name)
    }

    /// Kills it without warning.
    pub fn stop(&mut self) {
        if let Some(mut child) = self.child.take() {
            // Both fail only when there is nothing left to end.
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    /// Starts it again, on the same port and data.
    pub fn resume(&mut self) {
        let port = self.port;
        self.launch(|| port);
    }

    fn launch(&mut self, choose_port: impl Fn() -> u16) {
        let log = self.directory.join("minio.log");
        for _ in 0..STARTS_MAX {
            self.stop();
            self.port = choose_port();
            self.child = Some(self.spawn(&log).expect("cannot start MinIO"));
            if self.becomes_ready() {
                return;
            }
        }
        panic!("MinIO did not start:\n{}", fs::read_to_string(log).unwrap_or_default());
    }

    fn spawn(&self, log: &Path) -> io::Result<Child> {
        let log = File::create(log)?;
        Command::new(Self::program().expect(NOT_FOUND))
            .args(["server", "--quiet", "--address", &format!("127.0.0.1:{}", self.port)])
            .args(["--console-address", &format!("127.0.0.1:{}", free_port())])
            .arg("--certs-dir")
            .args([self.directory.join("certificates"), self.directory.join("data")])
            .env_clear()
            .env("HOME", &self.directory)
            .envs([("MINIO_ROOT_USER", Self::KEY_ID), ("MINIO_ROOT_PASSWORD", Self::SECRET)])
            .envs(
                ["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"]
                    .map(|name| (name, "off")),
            )
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
    }

    /// False if it exits first.
    fn becomes_ready(&mut self) -> bool {
        let start = Instant::now();
        while self.child.as_mut().is_some_and(|child| matches!(child.try_wait(), Ok(None))) {
            if is_healthy(self.port).unwrap_or(false) {
                return true;
            }
            assert!(
                start.elapsed() < START_TIME_MAX,
                "MinIO is not ready after {START_TIME_MAX:?}"
            );
            thread::sleep(Duration::from_millis(20));
        }
        false
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        self.stop();
    }
}

fn free_port() -> u16 {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    listener.and_then(|listener| listener.local_addr()).expect("no port is free").port()
}

/// The checks called `live` and `ready` pass before it can store anything.
fn is_healthy(port: u16) -> io::Result<bool> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.set_read_timeout(Some(Duration::from_secs(5)))?;
    stream.write_all(b"GET /minio/health/cluster HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    Ok(answer.split(' ').nth(1) == Some("200"))
}
