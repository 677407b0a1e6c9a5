//! Installs a peer's jars and sets up its JVM, from its folder in `bench`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::toolchains::{Toolchain, install_jars};
use crate::workspace::{root, tools};

/// For tests, in place of a peer's own options: the simpler compiler alone, and one collector thread.
pub const QUICK_START: [&str; 3] = ["-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"];

/// A peer whose jars are installed.
#[derive(Clone, Copy)]
pub struct Project {
    name: &'static str,
}

impl Project {
    pub fn install(name: &'static str) -> Result<Self> {
        Toolchain::MAVEN.require()?;
        install_jars(&format!("bench/{name}"), name)?;
        Ok(Self { name })
    }

    pub fn path(self, file: &str) -> PathBuf {
        root().join("bench").join(self.name).join(file)
    }

    pub fn read(self, file: &str) -> Result<String> {
        Ok(fs::read_to_string(self.path(file))?)
    }

    /// The `key=value` lines of `tuning.conf`, and then those of a further file.
    pub fn tuning(self, further: Option<&str>) -> Result<Vec<String>> {
        let files = ["tuning.conf"].into_iter().chain(further);
        let text = files.map(|file| self.read(file)).collect::<Result<String>>()?;
        let settings = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        Ok(settings.map(str::to_owned).collect())
    }

    /// A JVM with the jars, which keeps its files in `directory`.
    pub fn java(self, directory: &Path) -> Command {
        let mut command = Command::new("java");
        command.current_dir(directory).arg("-classpath").arg(tools(self.name).join("*"));
        command.arg("-Djava.net.preferIPv4Stack=true");
        // Native libraries are unpacked there, and a killed JVM leaves them behind.
        command.arg(format!("-Djava.io.tmpdir={}", directory.display()));
        command
    }
}
