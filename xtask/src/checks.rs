//! `cargo xtask test`: every check, in one list, with one verdict.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;
use std::{env, thread};

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::process::Run;
use crate::toolchains::{Toolchain, bookkeeper, go, maven, maven_turn, minio, python_module};
use crate::workspace::{
    EVERYTHING, cargo, root, scratch_directory, swarmlog_binary, tested_binary,
};
use crate::{bus, cluster, corpus, deadline};

/// Those with code: `interop/nsqd` only pins a tool.
const GO_MODULES: [&str; 3] = ["interop/go", "interop/rocketmq", "bench/stock"];
const NO_MINIO: &str =
    "some tests need MinIO; install micromamba, mamba or conda, or set MINIO_BIN. The rest passed";
const NO_BOOKKEEPER: &str =
    "some tests need BookKeeper; install Maven, or set BOOKKEEPER_CLASSPATH. The rest passed";
const NO_MINIO_AT_ALL: &str = "needs MinIO; install micromamba, mamba or conda, or set MINIO_BIN";
const NO_NAMESPACE: &str =
    "needs a network namespace, but `unshare -rn ip link set lo up` fails on this system";

#[derive(Clone, Copy, ValueEnum)]
pub enum Step {
    /// Rust's formatting
    Fmt,
    /// Rust's lints
    Clippy,
    /// The tests of every crate
    Rust,
    /// Python's lints and formatting
    Ruff,
    /// Java's compiler warnings
    Javac,
    /// Go's lints and formatting
    Vet,
    /// 200 seeds of the simulator; `cargo xtask sim` runs more, in a faster build
    Sim,
    /// The stock Python client against the broker
    Python,
    /// The stock Go client against the broker, with fifty rounds of kill -9
    Go,
    /// The stock Java client against the broker
    Java,
    /// pulsar-client-go's own tests against the broker; UPSTREAM_TESTS selects by a regex
    Upstream,
    /// The bus's conformance suite against six servers; BUS_TARGETS=A,B selects
    Bus,
    /// Three brokers on real bookies: the clients' suites, and faults; CLUSTER_TESTS=A,B or all selects
    Cluster,
}

impl Step {
    fn name(self) -> String {
        self.to_possible_value().expect("no step is hidden").get_name().to_owned()
    }

    fn needs(self) -> &'static [Toolchain] {
        match self {
            Self::Fmt => &[Toolchain::RUSTFMT],
            Self::Clippy => &[Toolchain::CLIPPY],
            Self::Rust | Self::Sim => &[],
            Self::Ruff | Self::Python => &[Toolchain::PYTHON],
            Self::Vet | Self::Go | Self::Upstream => &[Toolchain::GO],
            Self::Javac | Self::Java => &[Toolchain::JDK, Toolchain::MAVEN],
            Self::Bus => &[Toolchain::JDK, Toolchain::MAVEN, Toolchain::GO],
            Self::Cluster => &[Toolchain::JDK, Toolchain::MAVEN, Toolchain::GO, Toolchain::PYTHON],
        }
    }

    fn uses_minio(self) -> bool {
        matches!(self, Self::Rust | Self::Python | Self::Go | Self::Java | Self::Cluster)
    }

    /// These mostly wait, so they run beside others.
    fn is_patient(self) -> bool {
        matches!(self, Self::Python | Self::Java | Self::Upstream)
    }

    /// The first build or install what the others use, and the cluster's sessions need the cores.
    fn runs_alone(self) -> bool {
        matches!(
            self,
            Self::Fmt | Self::Clippy | Self::Rust | Self::Ruff | Self::Javac | Self::Cluster
        )
    }

    /// A patient step writes to `log`, if there is one.
    fn run(self, minio: Option<&Path>, log: Option<&File>) -> Result<()> {
        let minio = minio.map(|program| ("MINIO_BIN", program));
        let logged = |mut command: Command| -> Result<Command> {
            if let Some(log) = log {
                command.stdout(log.try_clone()?).stderr(log.try_clone()?);
            }
            Ok(command)
        };
        match self {
            Self::Fmt => cargo(&["fmt", "--all", "--check"]).run(),
            Self::Clippy => cargo(&["clippy", "--all-targets"])
                .args(EVERYTHING)
                .args(["--", "-D", "warnings"])
                .run(),
            Self::Rust => {
                let mut tests = cargo(&["test", "--no-fail-fast"]);
                // With it, the bus's suite would leave `memory` and `embedded` untested.
                tests.args(EVERYTHING).env_remove("SWARMLOG_BUS").envs(minio).run()
            }
            Self::Sim => {
                Command::new(tested_binary("swarmlog-sim")?).args(["--seeds", "200"]).run()
            }
            Self::Ruff => {
                python_module("ruff")?.args(["check", "--no-cache"]).run()?;
                python_module("ruff")?.args(["format", "--no-cache", "--check"]).run()
            }
            Self::Vet => GO_MODULES.into_iter().try_for_each(vet),
            // The pom turns every warning on, and into an error.
            Self::Javac => maven("interop/java").args(["--quiet", "test-compile"]).run(),
            Self::Python => run_suite(logged(python_module("pytest")?)?.envs(minio)),
            Self::Go => run_suite(
                go("interop/go").args(["test", "-v", "-count=1", "-timeout=15m"]).envs(minio),
            ),
            Self::Java => {
                let _turn = maven_turn();
                run_suite(logged(maven("interop/java"))?.arg("test").envs(minio))
            }
            Self::Upstream => {
                let scratch = scratch_directory()?;
                logged(go("interop/go"))?
                    .args(["run", "./upstream"])
                    .env("SWARMLOG_BIN", swarmlog_binary("dev")?)
                    .env("TMPDIR", scratch.path())
                    .run()
            }
            Self::Bus => bus::test(),
            Self::Cluster => cluster::test(),
        }
    }
}

fn vet(module: &str) -> Result<()> {
    let unformatted = Command::new("gofmt").current_dir(root()).args(["-l", module]).read()?;
    ensure!(unformatted.is_empty(), "gofmt would change:\n{unformatted}");
    go(module).args(["vet", "./..."]).run()
}

fn has_network_namespaces() -> bool {
    Command::new("unshare").args(["-rn", "ip", "link", "set", "lo", "up"]).run().is_ok()
}

/// Gives a client's suite the corpus, a place for its data and, unless `PULSAR_URL` names a broker
/// that is already running, the binary to start.
fn run_suite(suite: &mut Command) -> Result<()> {
    if env::var_os("PULSAR_URL").is_none() {
        suite.env("SWARMLOG_BIN", swarmlog_binary("dev")?);
    }
    let scratch = scratch_directory()?;
    suite.env("SWARMLOG_CORPUS", corpus::directory()?).env("TMPDIR", scratch.path()).run()
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Passed,
    Failed,
    Skipped,
}

/// Returns the verdict and, unless the step passed, the reason.
fn judge(step: Step, log: Option<&File>) -> (Verdict, String) {
    // CI must not turn green by losing a toolchain.
    let lacking = if env::var_os("CI").is_some() { Verdict::Failed } else { Verdict::Skipped };
    if let Some(missing) = step.needs().iter().find(|toolchain| !toolchain.is_installed()) {
        return (lacking, format!("needs {}, which is not installed", missing.name));
    }
    // Without one, somebody else's tests could reach other hosts, or a broker on the usual ports.
    if matches!(step, Step::Upstream) && !has_network_namespaces() {
        return (lacking, NO_NAMESPACE.to_owned());
    }
    match run_with_servers(step, log) {
        Ok(Some(lack)) => (lacking, lack.to_owned()),
        Ok(None) => (Verdict::Passed, String::new()),
        Err(error) => (Verdict::Failed, format!("{error:#}")),
    }
}

/// Most of a step's tests need no server, so they run without. Returns what was lacking.
fn run_with_servers(step: Step, log: Option<&File>) -> Result<Option<&'static str>> {
    let minio = if step.uses_minio() { minio()? } else { None };
    let lacks_minio = step.uses_minio() && minio.is_none();
    if lacks_minio && matches!(step, Step::Cluster) {
        return Ok(Some(NO_MINIO_AT_ALL));
    }
    let lacks_bookkeeper = matches!(step, Step::Rust) && !bookkeeper()?;
    step.run(minio.as_deref(), log)?;
    Ok(lacks_minio.then_some(NO_MINIO).or(lacks_bookkeeper.then_some(NO_BOOKKEEPER)))
}

/// Returns the verdict, and its line of the summary.
fn conduct(step: Step, log: Option<&File>) -> Result<(Verdict, String)> {
    let (name, start) = (step.name(), Instant::now());
    match log {
        Some(mut log) => writeln!(log, "\n=== {name}")?,
        None => println!("\n=== {name}"),
    }
    let (verdict, reason) = judge(step, log);
    ensure!(!deadline::interrupted(), "interrupted");
    let (word, seconds) = (format!("{verdict:?}").to_lowercase(), start.elapsed().as_secs());
    Ok((verdict, format!("{name:<8} {word:<7} {seconds:>4} s  {reason}").trim_end().to_owned()))
}

/// What the patient steps print is shown afterwards, so that it does not mix with the rest.
fn conduct_side_by_side(steps: &[Step]) -> Result<Vec<(Verdict, String)>> {
    let in_turn = |steps: Vec<Step>, log| -> Result<Vec<_>> {
        steps.into_iter().map(|step| conduct(step, log)).collect()
    };
    let (patient, others): (Vec<Step>, Vec<Step>) = steps.iter().partition(|it| it.is_patient());
    if patient.is_empty() || others.is_empty() {
        return in_turn(steps.into(), None);
    }
    // Both sides would install it. A failure shows again in the steps that need it.
    if steps.iter().any(|step| step.uses_minio()) {
        _ = minio();
    }
    let log = tempfile::tempfile()?;
    let (shown, logged) = thread::scope(|scope| {
        let logged = scope.spawn(|| in_turn(patient, Some(&log)));
        (in_turn(others, None), logged.join().expect("it does not panic"))
    });
    (&log).rewind()?;
    io::copy(&mut &log, &mut io::stdout())?;
    Ok([shown?, logged?].concat())
}

/// Runs these steps, or all if none is named. A failure does not stop the later ones.
pub fn run(steps: &[Step]) -> Result<ExitCode> {
    let steps = if steps.is_empty() { Step::value_variants() } else { steps };
    let mut outcomes = Vec::new();
    for together in steps.chunk_by(|step, next| !step.runs_alone() && !next.runs_alone()) {
        outcomes.extend(conduct_side_by_side(together)?);
    }
    let (verdicts, summary): (Vec<_>, Vec<_>) = outcomes.into_iter().unzip();
    let [passed, failed, skipped] = [Verdict::Passed, Verdict::Failed, Verdict::Skipped]
        .map(|wanted| verdicts.iter().filter(|&&verdict| verdict == wanted).count());
    println!("\n=== summary\n{}", summary.join("\n"));
    println!("{passed} passed, {failed} failed, {skipped} skipped");
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
