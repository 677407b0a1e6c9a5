//! Other languages' tools, set up to keep their downloads and outputs in `.tools`.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use swarmlog_minio::Minio;
use swarmlog_rig::Jars;

use crate::process::Run;
use crate::workspace::{root, tools};

/// Something that the machine must provide, because we do not install it.
#[derive(Clone, Copy)]
pub struct Toolchain {
    pub name: &'static str,
    /// A program and its arguments, which succeed only where the toolchain works.
    probe: (&'static str, &'static [&'static str]),
}

impl Toolchain {
    pub const RUSTFMT: Self = Self { name: "rustfmt", probe: ("cargo", &["fmt", "--version"]) };
    pub const CLIPPY: Self = Self { name: "Clippy", probe: ("cargo", &["clippy", "--version"]) };
    pub const PYTHON: Self =
        Self { name: "Python 3 with venv", probe: ("python3", &["-c", "import ensurepip, venv"]) };
    pub const GO: Self = Self { name: "Go", probe: ("go", &["version"]) };
    pub const JDK: Self = Self { name: "a JDK", probe: ("javac", &["-version"]) };
    pub const MAVEN: Self = Self { name: "Maven", probe: ("mvn", &["--version"]) };
    pub const FIO: Self = Self { name: "fio", probe: ("fio", &["--version"]) };
    /// Any of these can install from conda-forge.
    const CONDAS: [Self; 3] = [
        Self { name: "micromamba", probe: ("micromamba", &["--version"]) },
        Self { name: "mamba", probe: ("mamba", &["--version"]) },
        Self { name: "conda", probe: ("conda", &["--version"]) },
    ];

    pub fn is_installed(self) -> bool {
        let (program, arguments) = self.probe;
        let mut probe = Command::new(program);
        probe.args(arguments).stdout(Stdio::null()).stderr(Stdio::null()).run().is_ok()
    }

    pub fn require(self) -> Result<()> {
        ensure!(self.is_installed(), "this needs {}, which is not installed", self.name);
        Ok(())
    }
}

/// Runs a module in the Python suite's directory, from an environment with the pinned packages.
pub fn python_module(module: &str) -> Result<Command> {
    let suite = root().join("interop/python");
    let environment = tools("python");
    let python = environment.join("bin/python");

    // The record is written last, so an install that was cut short starts again.
    let requirements = suite.join("requirements.txt");
    let record = environment.join("installed.txt");
    if !python.exists() || fs::read(&record).ok() != Some(fs::read(&requirements)?) {
        eprintln!("installing the Python client");
        Command::new("python3").args(["-m", "venv", "--clear"]).arg(&environment).run()?;
        Command::new(&python)
            .args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r"])
            .arg(&requirements)
            .run()?;
        fs::copy(&requirements, &record)?;
    }

    let mut command = Command::new(python);
    command.current_dir(suite).args(["-B", "-m", module]);
    Ok(command)
}

/// Finds MinIO, or else installs it. Gives `None` if there is nothing to install it with.
pub fn minio() -> Result<Option<PathBuf>> {
    if let Some(program) = Minio::program() {
        return Ok(Some(program));
    }
    let Some(conda) = Toolchain::CONDAS.into_iter().find(|conda| conda.is_installed()) else {
        return Ok(None);
    };
    eprintln!("installing MinIO");
    let environment = tools("minio");
    // An install that was cut short would stand in the way.
    if environment.exists() {
        fs::remove_dir_all(&environment)?;
    }
    Command::new(conda.name)
        .env("CONDA_PKGS_DIRS", tools("conda"))
        .args(["create", "--quiet", "-y", "-p"])
        .arg(&environment)
        .args(["--override-channels", "-c", "conda-forge", "minio-server"])
        .run()?;
    Minio::program().context("the package minio-server holds no bin/minio").map(Some)
}

/// Installs BookKeeper and ZooKeeper where the rig finds them, unless the environment names their
/// jars. False if there is nothing to install or run them with.
pub fn bookkeeper() -> Result<bool> {
    if env::var_os(Jars::VARIABLE).is_some_and(|named| !named.is_empty()) {
        return Ok(true);
    }
    if !Toolchain::MAVEN.is_installed() {
        return Ok(false);
    }
    install_jars("crates/rig", "bookkeeper")?;
    Jars::find().context("the rig does not find its jars")?.archive_classes();
    Ok(true)
}

/// Two runs of Maven must not fill one repository at once.
pub fn maven_turn() -> MutexGuard<'static, ()> {
    static MAVEN: Mutex<()> = Mutex::new(());
    MAVEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Puts the jars that the project at this path from the root names into this folder of `.tools`.
pub fn install_jars(project: &str, folder: &str) -> Result<()> {
    // The record is written last, so an install that was cut short starts again.
    let (pom, jars) = (fs::read(root().join(project).join("pom.xml"))?, tools(folder));
    let record = jars.join("installed.xml");
    let is_installed = || fs::read(&record).ok().as_ref() == Some(&pom);
    // Another may install them while this waits for its turn.
    let _turn = (!is_installed()).then(maven_turn);
    if is_installed() {
        return Ok(());
    }
    eprintln!("installing the jars of {project}");
    if jars.exists() {
        fs::remove_dir_all(&jars)?;
    }
    maven(project)
        .args(["--quiet", "dependency:copy-dependencies", "-DincludeScope=runtime"])
        .arg(format!("-DoutputDirectory={}", jars.display()))
        .stdout(std::io::stderr())
        .run()?;
    Ok(fs::write(record, pom)?)
}

/// `go`, in the module at this path from the root. It fetches what the module needs by itself.
pub fn go(module: &str) -> Command {
    // Go makes its module cache read-only by default, and `.tools` could then not be deleted.
    let flags = format!("{} -modcacherw", env::var("GOFLAGS").unwrap_or_default());
    let mut command = Command::new("go");
    command
        .current_dir(root().join(module))
        .env("GOFLAGS", flags.trim())
        .env("GOMODCACHE", tools("go/modules"))
        .env("GOCACHE", tools("go/build"))
        .env("CGO_ENABLED", "0");
    command
}

/// `mvn`, in the project at this path from the root. It fetches what the project needs by itself.
pub fn maven(project: &str) -> Command {
    let mut command = Command::new("mvn");
    command
        .current_dir(root().join(project))
        .args(["--batch-mode", "--no-transfer-progress"])
        .arg(format!("-Dmaven.repo.local={}", tools("maven").display()));
    command
}
