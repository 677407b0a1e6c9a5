//! Sizes and counts for people.

/// In powers of 1,000.
pub fn bytes(count: f64) -> String {
    let units = ["B", "kB", "MB", "GB", "TB", "PB", "EB"];
    let power = (1..units.len()).take_while(|&power| count >= 1e3f64.powi(power as i32)).count();
    format!("{:.*} {}", usize::from(power > 0), count / 1e3f64.powi(power as i32), units[power])
}

pub fn count(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}
