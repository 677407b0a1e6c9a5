//! Turns the runs of a workload into rows of a Markdown table.

use super::contender::OWN_NAME;
use super::load::{Measurement, Workload};
use super::spread::{Spread, figure};

/// A row's title, and how to get its value from one run.
pub type Figure = (&'static str, fn(&Measurement) -> Option<f64>);

pub const RATE: Figure = ("Messages a second", |run| Some(run.messages_per_second));
const BANDWIDTH: Figure = ("MB a second", |run| Some(run.megabytes_per_second));
pub const EFFICIENCY: Figure =
    ("Messages per broker CPU-second", |run| run.messages_per_broker_cpu_second);
/// A peer has no archive to catch up.
const ARCHIVED: Figure =
    ("The same, once all is archived", |run| run.archived_per_cpu_second.or(EFFICIENCY.1(run)));
const MEMORY: Figure = ("Peak MB", |run| run.broker_peak_mb);
const P50: Figure = ("P50, ms", |run| Some(run.latency_ms?.p50));
const P99: Figure = ("P99, ms", |run| Some(run.latency_ms?.p99));

/// Every run of one workload on one broker.
pub struct Series {
    pub broker: &'static str,
    pub runs: Vec<Measurement>,
}

impl Series {
    /// A run counts only if its consumer kept up.
    fn counted(&self) -> impl Iterator<Item = &Measurement> {
        self.runs.iter().filter(|run| run.consumer_kept_up)
    }

    pub fn spread(&self, value: fn(&Measurement) -> Option<f64>) -> Option<Spread> {
        Spread::of(self.counted().filter_map(value))
    }
}

/// Every run of one workload.
pub struct Runs {
    pub workload: Workload,
    /// swarmlog comes first, unless it was left out.
    pub brokers: Vec<Series>,
    /// Megabytes a second by `fio`.
    pub disk: Vec<f64>,
}

/// A column for each broker, and one for swarmlog's ratio to each peer.
pub fn header(brokers: &[&str]) -> String {
    let peers = brokers.strip_prefix(&[OWN_NAME]).unwrap_or_default();
    let ratios = peers.iter().map(|peer| format!("{OWN_NAME} ÷ {peer}"));
    let titles = brokers.iter().map(|&broker| broker.to_owned()).chain(ratios);
    let rule = "--:|".repeat(brokers.len() + peers.len());
    table_row("Workload", "Figure", titles.map(Some)) + "|---|---|" + &rule
}

pub fn table_row(
    subject: &str,
    title: &str,
    cells: impl Iterator<Item = Option<String>>,
) -> String {
    let cells: Vec<_> = cells.map(Option::unwrap_or_default).collect();
    format!("| {subject} | {title} | {} |\n", cells.join(" | "))
}

impl Runs {
    pub fn is_complete(&self) -> bool {
        self.brokers.iter().all(|series| series.counted().next().is_some())
    }

    pub fn rows(&self) -> String {
        let figures: &[Figure] = match self.workload {
            Workload::Latency => &[P50, P99, RATE, EFFICIENCY, MEMORY],
            Workload::Bulk => &[BANDWIDTH, EFFICIENCY, MEMORY],
            _ => &[RATE, EFFICIENCY, ARCHIVED, MEMORY],
        };
        let mut rows = String::new();
        let archives = self
            .brokers
            .iter()
            .flat_map(|series| &series.runs)
            .any(|run| run.archived_per_cpu_second.is_some());
        for &(title, value) in figures.iter().filter(|(title, _)| archives || *title != ARCHIVED.0)
        {
            let cell = |series: &Series| Some(series.spread(value)?.to_string());
            rows += &self.row(title, cell, |series| Some(series.spread(value)?.median));
        }
        if let Some(disk) = Spread::of(self.disk.iter().copied()) {
            let title = "MB a second by `fio`: 1 MiB appends with `fdatasync`";
            rows += &self.row(title, |_| Some(disk.to_string()), |_| None);
        }
        if self.brokers.iter().any(|series| series.counted().count() < series.runs.len()) {
            let cell = |it: &Series| Some(format!("{} of {}", it.counted().count(), it.runs.len()));
            rows += &self.row("Runs whose consumer kept up", cell, |_| None);
        }
        rows
    }

    /// The ratios are those of what `compared` gives.
    fn row(
        &self,
        title: &str,
        cell: impl Fn(&Series) -> Option<String>,
        compared: impl Fn(&Series) -> Option<f64>,
    ) -> String {
        let sides = self.brokers.split_first().filter(|(first, _)| first.broker == OWN_NAME);
        let pairs =
            sides.into_iter().flat_map(|(ours, peers)| peers.iter().map(move |peer| (ours, peer)));
        let ratios =
            pairs.map(|(ours, peer)| Some(figure(compared(ours)? / compared(peer)?) + "×"));
        table_row(
            &format!("`{}`", self.workload),
            title,
            self.brokers.iter().map(cell).chain(ratios),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(messages_per_second: f64, consumer_kept_up: bool) -> Measurement {
        Measurement {
            messages_per_second,
            consumer_kept_up,
            messages_per_broker_cpu_second: Some(2.0 * messages_per_second),
            broker_peak_mb: Some(100.0),
            ..Default::default()
        }
    }

    fn rows<const N: usize>(brokers: [(&'static str, Vec<Measurement>); N]) -> String {
        let brokers = brokers.map(|(broker, runs)| Series { broker, runs }).into();
        Runs { workload: Workload::Single, brokers, disk: Vec::new() }.rows()
    }

    #[test]
    fn a_run_whose_consumer_fell_behind_does_not_count() {
        let ours = vec![run(400.0, true), run(9_000.0, false), run(600.0, true)];
        assert_eq!(
            rows([(OWN_NAME, ours), ("Pulsar", vec![run(200.0, true)])]),
            "| `single` | Messages a second | 500 (400 to 600) | 200 | 2.50× |\n\
             | `single` | Messages per broker CPU-second | 1,000 (800 to 1,200) | 400 | 2.50× |\n\
             | `single` | Peak MB | 100 | 100 | 1.00× |\n\
             | `single` | Runs whose consumer kept up | 2 of 3 | 1 of 1 |  |\n"
        );
    }

    #[test]
    fn swarmlog_has_a_ratio_to_each_peer_and_peers_have_none() {
        let side = |broker, rate| (broker, vec![run(rate, true)]);
        let all = rows([side(OWN_NAME, 400.0), side("A", 200.0), side("B", 100.0)]);
        assert!(all.contains("| Messages a second | 400 | 200 | 100 | 2.00× | 4.00× |\n"));
        let peers = rows([side("A", 200.0), side("B", 100.0)]);
        assert!(peers.starts_with("| `single` | Messages a second | 200 | 100 |\n"));
        assert_eq!(header(&["A", "B"]), "| Workload | Figure | A | B |\n|---|---|--:|--:|");
    }
}
