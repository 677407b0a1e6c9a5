//! The outages of `embedded`, whose broker ends with its bus or with its process.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, process, thread};

use swarmlog_bus::{Bus, Config, Kind};

use crate::letters::{Repeats, numbered};
use crate::stage::{PATIENCE, Stage, eventually, within_time};

/// Set for the process that is to be killed.
const VICTIMS_DIRECTORY: &str = "SWARMLOG_BUS_VICTIMS_DIRECTORY";
const CONFIRMED: &str = "confirmed below ";

fn config(directory: &Path) -> Config {
    Config::new(Kind::Embedded, directory.to_str().unwrap())
}

fn open(directory: &Path) -> Stage {
    Stage::open(config(directory), "events")
}

#[test]
fn a_directory_keeps_its_messages_and_groups_for_the_next_bus() {
    within_time(|| {
        let (directory, letters) = (tempfile::tempdir().unwrap(), numbered(0..900));
        let stage = open(directory.path());
        stage.deliver(&letters[..300]);
        stage.join("early").expect(&letters[..300], Repeats::Forbidden);
        stage.deliver(&letters[300..600]);
        assert!(Bus::new(config(directory.path())).is_err(), "two buses share a directory");
        drop(stage);

        let stage = open(directory.path());
        stage.deliver(&letters[600..]);
        stage.join("early").expect(&letters[300..], Repeats::Forbidden);
        stage.join("late").expect(&letters, Repeats::Forbidden);
    });
}

struct Victim(Child);

impl Drop for Victim {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
fn what_a_flush_has_confirmed_outlives_a_killed_process() {
    if let Some(directory) = env::var_os(VICTIMS_DIRECTORY) {
        send_until_killed(directory.as_ref());
    }
    let name = thread::current().name().unwrap().to_owned();
    within_time(move || {
        let directory = tempfile::tempdir().unwrap();
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", &name, "--nocapture"]).env(VICTIMS_DIRECTORY, directory.path());
        let mut victim = Victim(command.stdout(Stdio::piped()).spawn().unwrap());
        let lines = BufReader::new(victim.0.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut ends = lines.filter_map(|line| line.split_once(CONFIRMED)?.1.parse::<u64>().ok());
        let seen = ends.nth(20).expect("the process has ended by itself");
        drop(victim);
        let confirmed = ends.last().unwrap_or(seen);

        // Behind it, all that the directory has kept has come.
        let last = numbered(u64::MAX - 1..u64::MAX);
        let stage = open(directory.path());
        stage.deliver(&last);
        let member = stage.join("all");
        assert!(eventually(|| member.mailbox.letters().ends_with(&last)));
        let kept = member.mailbox.count() as u64 - 1;
        assert!(kept >= confirmed, "{confirmed} were confirmed, and {kept} are kept");
        member.expect(&[numbered(0..kept), last].concat(), Repeats::Forbidden);
    });
}

/// If the test dies first, the closed pipe ends this too.
fn send_until_killed(directory: &Path) -> ! {
    const STEP: u64 = 100;
    let mut producer = open(directory).producer();
    for end in (STEP..1_000_000).step_by(STEP as usize) {
        numbered(end - STEP..end).iter().for_each(|letter| letter.send(&mut producer));
        producer.flush(PATIENCE).wait().unwrap();
        println!("{CONFIRMED}{end}");
    }
    process::exit(1)
}
