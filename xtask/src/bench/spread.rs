//! One figure from several runs: the median, with the lowest and the highest.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub median: f64,
    lowest: f64,
    highest: f64,
}

impl Spread {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        let (&lowest, &highest) = (values.first()?, values.last()?);
        let median = values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]);
        Some(Self { median, lowest, highest })
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [median, lowest, highest] = [self.median, self.lowest, self.highest].map(figure);
        if lowest == highest {
            formatter.write_str(&median)
        } else {
            write!(formatter, "{median} ({lowest} to {highest})")
        }
    }
}

/// A table's cell, which is empty without values.
pub fn cell(values: impl IntoIterator<Item = f64>) -> String {
    Spread::of(values).map(|spread| spread.to_string()).unwrap_or_default()
}

/// Writes a number as the docs do: a few significant digits, and commas between thousands.
pub fn figure(value: f64) -> String {
    if value < 10.0 {
        return format!("{value:.2}");
    }
    if value < 100.0 {
        return format!("{value:.1}");
    }
    whole(value.round_ties_even() as u64)
}

/// Writes a count, with commas between thousands.
pub fn whole(count: u64) -> String {
    let mut digits = count.to_string();
    for position in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(position, ',');
    }
    digits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_is_the_middle_run_or_between_the_middle_two() {
        assert_eq!(Spread::of([900.0, 100.0, 200.0]).unwrap().to_string(), "200 (100 to 900)");
        assert_eq!(Spread::of([4.0, 1.0, 2.0, 9.0]).unwrap().median, 3.0);
        assert_eq!(Spread::of([5.0]).unwrap().to_string(), "5.00");
        assert_eq!(Spread::of([]), None);
    }

    #[test]
    fn figures_are_rounded_and_grouped() {
        let figures = [0.347, 15.26, 272.4, 999.6, 190_000.0, 1_234_567.0].map(figure);
        assert_eq!(figures, ["0.35", "15.3", "272", "1,000", "190,000", "1,234,567"]);
    }
}
