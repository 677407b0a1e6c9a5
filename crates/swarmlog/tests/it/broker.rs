//! Starts the binary on free loopback ports, and runs its client commands.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};
use tempfile::TempDir;

pub const DEADLINE: Duration = Duration::from_secs(60);

/// Every broker runs under it, so a runaway allocation fails even if it is never touched.
const MEMORY_BYTES_MAX: Option<u64> = Some(2 << 30);

pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(started.elapsed() < DEADLINE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn swarmlog() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_swarmlog"));
    command.env_clear().stdin(Stdio::null());
    command
}

/// Killed when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn wait(&mut self) -> ExitStatus {
        wait_for("a process to end", || self.0.try_wait().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}

#[derive(Debug)]
pub struct Ran {
    pub is_success: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn output(self) -> String {
        assert!(self.is_success, "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub fn failed_with(&self, words: &str) {
        assert!(!self.is_success && self.stderr.contains(words), "{self:?}");
    }
}

pub fn run(command: &mut Command, input: &[u8]) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let [stdin, stdout, stderr] = ["in", "out", "err"].map(|name| folder.path().join(name));
    fs::write(&stdin, input).unwrap();
    command.stdin(File::open(stdin).unwrap());
    command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
    let is_success = Process(command.spawn().unwrap()).wait().success();
    let [stdout, stderr] = [stdout, stderr].map(|path| fs::read_to_string(path).unwrap());
    Ran { is_success, stdout, stderr }
}

pub struct Broker {
    process: Process,
    folder: TempDir,
    pub pulsar: String,
    pub http: String,
    pub kafka: String,
}

impl Broker {
    pub fn start(settings: &[&str]) -> Self {
        Self::start_in(tempfile::tempdir().unwrap(), settings)
    }

    pub fn start_in(folder: TempDir, settings: &[&str]) -> Self {
        let mut command = serve(&folder);
        command.args(settings.iter().flat_map(|setting| ["--set", setting]));
        Self::spawn(command, folder)
    }

    pub fn spawn(mut command: Command, folder: TempDir) -> Self {
        let log = folder.path().join("log");
        command.stdout(Stdio::piped()).stderr(File::create(&log).unwrap());
        let mut process = Process(command.spawn().unwrap());
        let cap = Rlimit { current: MEMORY_BYTES_MAX, maximum: MEMORY_BYTES_MAX };
        prlimit(Some(Pid::from_child(&process.0)), Resource::Data, cap).unwrap();
        let mut lines = BufReader::new(process.0.stdout.take().unwrap()).lines();
        let mut next_address = || {
            let line = lines.next().unwrap_or_else(|| panic!("{:?}", fs::read_to_string(&log)));
            line.unwrap().split_once("://").unwrap().1.to_owned()
        };
        let (pulsar, http) = (next_address(), next_address());
        // With a port turned off there may be no third line to wait for.
        let lacks_one =
            command.get_args().any(|word| word.as_encoded_bytes().ends_with(b"ServicePort="));
        let kafka = if lacks_one { String::new() } else { next_address() };
        Self { process, folder, pulsar, http, kafka }
    }

    pub fn folder(&self) -> &TempDir {
        &self.folder
    }

    pub fn kill(self) -> TempDir {
        self.folder
    }

    pub fn stop(mut self) -> TempDir {
        kill_process(Pid::from_child(&self.process.0), Signal::TERM).unwrap();
        assert_eq!(self.process.wait().code(), Some(0));
        self.folder
    }

    /// Returns the log.
    pub fn await_log(&self, words: &str) -> String {
        let read = || fs::read_to_string(self.folder.path().join("log")).unwrap();
        wait_for(words, || Some(read()).filter(|log| log.contains(words)))
    }

    pub fn resident_megabytes(&self) -> usize {
        self.megabytes("VmRSS:")
    }

    pub fn peak_megabytes(&self) -> usize {
        self.megabytes("VmHWM:")
    }

    fn megabytes(&self, field: &str) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.0.id())).unwrap();
        let kibibytes =
            status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
        kibibytes.unwrap().trim().parse::<usize>().unwrap() / 1024
    }

    pub fn open_files(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.process.0.id())).unwrap().count()
    }

    /// Runs a client command, whose words are separated by spaces.
    pub fn run(&self, words: &str, input: impl AsRef<[u8]>) -> Ran {
        let url = format!("pulsar://{}", self.pulsar);
        run(swarmlog().args(words.split(' ')).args(["--url", &url]), input.as_ref())
    }

    /// Asks Pulsar's admin API. Returns the status and the body.
    pub fn request(&self, method: &str, path: &str, body: &str) -> (u16, String) {
        answer(self.send_request(method, &format!("admin/v2/{path}"), body))
    }

    pub fn send_request(&self, method: &str, path: &str, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.http).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        let headers = format!("Host: test\r\nConnection: close\r\nContent-Length: {}", body.len());
        write!(stream, "{method} /{path} HTTP/1.1\r\n{headers}\r\n\r\n{body}").unwrap();
        stream
    }

    #[track_caller]
    pub fn partition(&self, topic: &str, count: u32) {
        let path = format!("persistent/public/default/{topic}/partitions");
        assert_eq!(self.request("PUT", &path, &count.to_string()).0, 204);
    }

    #[track_caller]
    pub fn flush(&self) {
        let flushed = answer(self.send_request("POST", "api/v1/archive/flush", ""));
        assert_eq!(flushed, (204, String::new()));
    }

    /// The name is without `swarmlog_`.
    pub fn metric(&self, name: &str) -> u64 {
        let (_, page) = answer(self.send_request("GET", "metrics", ""));
        let prefix = format!("swarmlog_{name} ");
        page.lines().find_map(|line| line.strip_prefix(&prefix)).unwrap().parse().unwrap()
    }

    pub fn await_metric(&self, name: &str, is_reached: impl Fn(u64) -> bool) -> u64 {
        wait_for(name, || Some(self.metric(name)).filter(|value| is_reached(*value)))
    }
}

pub fn answer(mut stream: TcpStream) -> (u16, String) {
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.into())
}

pub fn serve(folder: &TempDir) -> Command {
    let mut command = swarmlog();
    command.args(["serve", "--set", "brokerServicePort=0", "--set", "webServicePort=0"]);
    command.args([
        "--set",
        "kafkaServicePort=0",
        "--set",
        "otlpGrpcPort=",
        "--set",
        "otlpHttpPort=",
    ]);
    command.arg("--data-dir").arg(data(folder, ""));
    command
}

pub fn data(folder: &TempDir, path: &str) -> PathBuf {
    folder.path().join("data").join(path)
}
