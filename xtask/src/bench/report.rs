//! Turns the runs of a workload into rows of a Markdown table.

use super::load::{Measurement, Workload};
use super::spread::{Spread, figure};

pub const HEADER: &str =
    "| Workload | Figure | swarmlog | Pulsar | swarmlog ÷ Pulsar |\n|---|---|--:|--:|--:|";

/// A row's title, and how to get its value from one run.
type Figure = (&'static str, fn(&Measurement) -> Option<f64>);

const RATE: Figure = ("Messages a second", |run| Some(run.messages_per_second));
const BANDWIDTH: Figure = ("MB a second", |run| Some(run.megabytes_per_second));
const EFFICIENCY: Figure =
    ("Messages per broker CPU-second", |run| run.messages_per_broker_cpu_second);
const MEMORY: Figure = ("Peak MB", |run| run.broker_peak_mb);
const P50: Figure = ("P50, ms", |run| Some(run.latency_ms?.p50));
const P99: Figure = ("P99, ms", |run| Some(run.latency_ms?.p99));

/// Every run of one workload. A broker that was left out is `None`.
pub struct Runs {
    pub workload: Workload,
    pub ours: Option<Vec<Measurement>>,
    pub peer: Option<Vec<Measurement>>,
    /// Megabytes a second by `fio`.
    pub disk: Vec<f64>,
}

/// A run counts only if its consumer kept up.
fn counted(runs: &[Measurement]) -> impl Iterator<Item = &Measurement> {
    runs.iter().filter(|run| run.consumer_kept_up)
}

pub fn any_counts(runs: &[Measurement]) -> bool {
    counted(runs).next().is_some()
}

impl Runs {
    pub fn rows(&self) -> String {
        let figures: &[Figure] = match self.workload {
            Workload::Batched | Workload::Single | Workload::Topics => &[RATE, EFFICIENCY, MEMORY],
            Workload::Latency => &[P50, P99, RATE, EFFICIENCY, MEMORY],
            Workload::Bulk => &[BANDWIDTH, EFFICIENCY, MEMORY],
        };
        let sides = [&self.ours, &self.peer].map(|runs| runs.as_deref().unwrap_or_default());
        let cell = |spread: Option<Spread>| spread.map(|it| it.to_string()).unwrap_or_default();

        let mut rows = String::new();
        for &(title, value) in figures {
            let [ours, peer] = sides.map(|runs| Spread::of(counted(runs).filter_map(value)));
            let ratio = ours.zip(peer).map(|(ours, peer)| figure(ours.median / peer.median) + "×");
            rows += &self.row(title, [cell(ours), cell(peer), ratio.unwrap_or_default()]);
        }
        if let Some(disk) = Spread::of(self.disk.iter().copied()) {
            let title = "MB a second by `fio`: 1 MiB appends with `fdatasync`";
            rows += &self.row(title, [disk.to_string(), disk.to_string(), String::new()]);
        }
        if sides.iter().any(|runs| counted(runs).count() < runs.len()) {
            let [ours, peer] =
                sides.map(|runs| format!("{} of {}", counted(runs).count(), runs.len()));
            rows += &self.row("Runs whose consumer kept up", [ours, peer, String::new()]);
        }
        rows
    }

    fn row(&self, title: &str, cells: [String; 3]) -> String {
        format!("| `{}` | {title} | {} |\n", self.workload, cells.join(" | "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(messages_per_second: f64, consumer_kept_up: bool) -> Measurement {
        Measurement {
            messages_per_second,
            megabytes_per_second: 1.0,
            window_unix_ms: None,
            latency_ms: None,
            consumer_kept_up,
            messages_per_broker_cpu_second: Some(2.0 * messages_per_second),
            broker_peak_mb: Some(100.0),
        }
    }

    fn rows(ours: Vec<Measurement>, peer: Option<Vec<Measurement>>) -> String {
        Runs { workload: Workload::Single, ours: Some(ours), peer, disk: Vec::new() }.rows()
    }

    #[test]
    fn a_run_whose_consumer_fell_behind_does_not_count() {
        let ours = vec![run(400.0, true), run(9_000.0, false), run(600.0, true)];
        assert_eq!(
            rows(ours, Some(vec![run(200.0, true)])),
            "| `single` | Messages a second | 500 (400 to 600) | 200 | 2.50× |\n\
             | `single` | Messages per broker CPU-second | 1,000 (800 to 1,200) | 400 | 2.50× |\n\
             | `single` | Peak MB | 100 | 100 | 1.00× |\n\
             | `single` | Runs whose consumer kept up | 2 of 3 | 1 of 1 |  |\n"
        );
    }

    #[test]
    fn there_is_no_ratio_without_the_peer() {
        let rows = rows(vec![run(400.0, true)], None);
        assert_eq!(rows.lines().next(), Some("| `single` | Messages a second | 400 |  |  |"));
    }
}
