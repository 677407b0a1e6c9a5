//! Where things are in the checkout, and how its Rust is built.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use serde::Deserialize;
use tempfile::TempDir;

use crate::process::Run;

/// What every check builds. One set of features for all means that nothing is built twice.
pub const EVERYTHING: [&str; 2] = ["--workspace", "--all-features"];

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// A path in the ignored folder for all that is fetched or built.
pub fn tools(path: &str) -> PathBuf {
    root().join(".tools").join(path)
}

/// An empty directory, deleted on drop. It is on the checkout's disk, because the system's
/// temporary directory is often memory, where a sync costs nothing.
pub fn scratch_directory() -> Result<TempDir> {
    let parent = tools("scratch");
    fs::create_dir_all(&parent)?;
    Ok(tempfile::Builder::new().prefix("run-").tempdir_in(parent)?)
}

pub fn cargo(arguments: &[&str]) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(root()).args(arguments);
    command
}

pub fn simulator() -> Command {
    cargo(&["run", "--profile", "sim", "--package", "swarmlog-sim", "--"])
}

/// Builds `swarmlog` with a Cargo profile and returns its path, unless `SWARMLOG_BIN` names one.
pub fn swarmlog_binary(profile: &str) -> Result<PathBuf> {
    match (env::var_os("SWARMLOG_BIN"), profile) {
        (Some(binary), _) => Ok(std::path::absolute(binary)?),
        (None, "dev") => tested_binary("swarmlog"),
        (None, _) => build("bin", "swarmlog", &["--package", "swarmlog", "--profile", profile]),
    }
}

/// As the step `rust` builds it.
pub fn tested_binary(name: &str) -> Result<PathBuf> {
    build_as_tested("bin", name)
}

/// The program of an integration test, as the step `rust` builds it.
pub fn test_program(name: &str) -> Result<PathBuf> {
    build_as_tested("test", name)
}

fn build_as_tested(kind: &str, name: &str) -> Result<PathBuf> {
    build(kind, name, &[EVERYTHING, ["--bins", "--tests"]].concat())
}

fn build(kind: &str, name: &str, selection: &[&str]) -> Result<PathBuf> {
    build_with(cargo(&["build"]).args(selection), kind, name)
}

/// Runs this `cargo build`, and returns one of its programs.
pub fn build_with(command: &mut Command, kind: &str, name: &str) -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Artifact {
        executable: PathBuf,
        target: Target,
        profile: Profile,
    }
    #[derive(Deserialize)]
    struct Target {
        kind: Vec<String>,
        name: String,
    }
    #[derive(Deserialize)]
    struct Profile {
        test: bool,
    }

    let messages = command.args(["--message-format", "json-render-diagnostics"]).read()?;
    let mut artifacts = messages.lines().flat_map(serde_json::from_str::<Artifact>);
    // A binary is also built as the program of its unit tests.
    let found = artifacts.find(|Artifact { target, profile, .. }| {
        target.name == name && target.kind == [kind] && profile.test == (kind == "test")
    });
    found.map(|artifact| artifact.executable).with_context(|| format!("cargo built no {name}"))
}
