//! Draws the charts of `docs/performance.md` from its own tables, so that the two cannot differ.

use std::fmt::Write;
use std::fs;

use anyhow::Result;

use crate::workspace::root;

const PAGE: &str = "docs/performance.md";
const PICTURE: &str = "docs/performance.svg";

/// The rows whose figure has these words make one chart.
struct Chart {
    title: &'static str,
    figure: &'static str,
    is_less_better: bool,
}

const CHARTS: [Chart; 5] = [
    Chart { title: "Rate", figure: "a second", is_less_better: false },
    Chart { title: "Messages per broker CPU-second", figure: "archived", is_less_better: false },
    Chart { title: "Median latency", figure: "P50", is_less_better: true },
    Chart { title: "P99 latency", figure: "P99", is_less_better: true },
    Chart { title: "Peak memory", figure: "Peak MB", is_less_better: true },
];

const WIDTH: u32 = 760;
const ROW_HEIGHT: u32 = 20;
/// Where a ratio of one lies, and how far a factor of ten is from it.
const PAR_X: f64 = 380.0;
const DECADE_WIDTH: f64 = 150.0;

#[derive(Debug, PartialEq)]
struct Row {
    label: String,
    figure: String,
    ours: f64,
    theirs: f64,
}

pub fn run() -> Result<()> {
    Ok(fs::write(root().join(PICTURE), draw(&fs::read_to_string(root().join(PAGE))?))?)
}

/// Of the tables whose columns are Workload, Figure, swarmlog and a peer.
fn rows_in(page: &str) -> Vec<Row> {
    let median = |cell: &str| cell.split(' ').next()?.replace(',', "").parse().ok();
    let (mut rows, mut peer, mut workload) = (Vec::new(), None, String::new());
    for line in page.lines() {
        match Vec::from_iter(line.split('|').map(str::trim))[..] {
            ["", "Workload", "Figure", "swarmlog", name, ..] => peer = Some(name),
            ["", subject, figure, ours, theirs, ..] => {
                if !subject.is_empty() {
                    workload = subject.replace('`', "");
                }
                if let (Some(peer), Some(ours), Some(theirs)) = (peer, median(ours), median(theirs))
                {
                    let label = format!("{workload}, beside {peer}");
                    rows.push(Row { label, figure: figure.into(), ours, theirs });
                }
            }
            _ => peer = None,
        }
    }
    rows
}

fn draw(page: &str) -> String {
    let (rows, mut body, mut y) = (rows_in(page), String::new(), 0);
    for Chart { title, figure, is_less_better } in CHARTS {
        y += 2 * ROW_HEIGHT;
        _ = writeln!(body, r#"<text x="16" y="{y}" font-weight="bold">{title}</text>"#);
        let top = y;
        for Row { label, ours, theirs, .. } in rows.iter().filter(|row| row.figure.contains(figure))
        {
            y += ROW_HEIGHT;
            let lead = if is_less_better { theirs / ours } else { ours / theirs };
            let (end, colour) = (
                PAR_X + DECADE_WIDTH * lead.log10(),
                if lead < 1.0 { "#c2410c" } else { "#2563eb" },
            );
            let (left, width, right) = (end.min(PAR_X), (end - PAR_X).abs(), end.max(PAR_X) + 6.0);
            _ = writeln!(
                body,
                r#"<text x="28" y="{y}">{label}</text><rect x="{left:.0}" y="{}" width="{width:.0}" height="13" fill="{colour}"/><text x="{right:.0}" y="{y}">{lead:.1}×</text>"#,
                y - 11
            );
        }
        _ = writeln!(body, r#"<path d="M{PAR_X} {}V{}" stroke="black"/>"#, top + 4, y + 6);
    }
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
<text x="16" y="18">How many times better swarmlog is, on a logarithmic scale. Left of the line, the peer wins.</text>
{body}</svg>
"#,
        y + ROW_HEIGHT
    )
}

#[test]
fn a_row_takes_its_workload_from_above_and_other_tables_are_left_out() {
    let page = "| Workload | Figure | swarmlog | Kafka | Ratio |\n|---|---|--:|--:|--:|\n\
        | `bulk` | MB a second | | | |\n| | Peak MB | 1,200 (9 to 10) | 3.5 | 2× |\n\n\
        | `other` | Peak MB | 1 | 2 |\n";
    let (label, figure) = ("bulk, beside Kafka".into(), "Peak MB".into());
    assert_eq!(rows_in(page), [Row { label, figure, ours: 1200.0, theirs: 3.5 }]);
}
