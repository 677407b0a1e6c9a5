//! Times as users type and read them.

use std::sync::LazyLock;
use std::time::SystemTime;

use anyhow::{anyhow, ensure};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use jiff::{Span, SpanRelativeTo, Timestamp};
use swarmlog_model::UnixMillis;

const FORMS: &str = "expected a time such as 2025-06-01T12:00:00+02:00, 2025-06-01T12:00 or \
    2025-06-01 (both UTC), milliseconds since 1970, or an age such as 90s, 2h or 7d";
const NANOS_PER_MILLI: u128 = 1_000_000;

/// For a command's flags. All ages count back from one moment, so equal ages are equal times.
pub fn parse(text: &str) -> anyhow::Result<UnixMillis> {
    static NOW: LazyLock<UnixMillis> = LazyLock::new(|| SystemTime::now().into());
    parse_at(text, *NOW)
}

/// RFC 3339 in UTC; the bare number for a time beyond the calendar.
pub fn format(time: UnixMillis) -> String {
    to_timestamp(time).map_or_else(|| time.to_string(), |timestamp| timestamp.to_string())
}

fn to_timestamp(time: UnixMillis) -> Option<Timestamp> {
    Timestamp::from_millisecond(time.0.try_into().ok()?).ok()
}

/// A time before 1970 becomes 0.
pub(crate) fn parse_at(text: &str, now: UnixMillis) -> anyhow::Result<UnixMillis> {
    let text = text.trim();
    let after_digits = text.trim_start_matches(|c: char| c.is_ascii_digit());
    ensure!(after_digits.len() < text.len(), FORMS);
    if after_digits.is_empty() {
        let time = text.parse().ok().map(UnixMillis).filter(|time| to_timestamp(*time).is_some());
        time.ok_or_else(|| anyhow!("as milliseconds since 1970, that is after the year 9999"))
    } else if after_digits.starts_with('-') {
        parse_date(text).map_err(|cause| anyhow!("{cause}; {FORMS}"))
    } else {
        let age = parse_age_millis(text).ok_or_else(|| anyhow!(FORMS))?;
        Ok(UnixMillis(now.0.saturating_sub(age)))
    }
}

fn parse_date(text: &str) -> anyhow::Result<UnixMillis> {
    let pieces = Pieces::parse(text)?;
    let offset = pieces.to_numeric_offset();
    ensure!(offset.is_some() || pieces.time_zone_annotation().is_none(), "a zone needs its offset");
    let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let nanos = offset.unwrap_or(Offset::UTC).to_timestamp(civil)?.as_nanosecond();
    // Rounding up keeps the meaning of "at or after".
    Ok(UnixMillis(nanos.max(0).unsigned_abs().div_ceil(NANOS_PER_MILLI).try_into()?))
}

fn parse_age_millis(text: &str) -> Option<u64> {
    // A span would also take a time of day, as that many hours and minutes.
    let span: Span = Some(text).filter(|text| !text.contains(':'))?.parse().ok()?;
    let age = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    age.unsigned_abs().as_millis().try_into().ok()
}

#[cfg(test)]
mod tests;
