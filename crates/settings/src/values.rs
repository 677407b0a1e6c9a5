//! The kinds of value that settings have.

use std::fmt::Display;
use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use swarmlog_schema::Strategy;

pub fn is_off(text: &str) -> bool {
    text.is_empty() || text.eq_ignore_ascii_case("false")
}

pub fn number<N: FromStr + PartialOrd + Display>(
    text: &str,
    range: RangeInclusive<N>,
) -> anyhow::Result<N> {
    let parsed = text.parse().ok().filter(|number| range.contains(number));
    parsed.with_context(|| {
        format!("expected a whole number from {} to {}, found {text:?}", range.start(), range.end())
    })
}

pub fn megabytes(text: &str, least: u64) -> anyhow::Result<u64> {
    number(text, least..=u32::MAX.into()).map(|megabytes| megabytes << 20)
}

pub fn duration(text: &str, unit_seconds: u64) -> anyhow::Result<Duration> {
    number(text, 1..=1_000_000).map(|count: u64| Duration::from_secs(count * unit_seconds))
}

pub fn port(text: &str) -> anyhow::Result<Option<u16>> {
    (!text.is_empty()).then(|| number(text, 0..=u16::MAX)).transpose()
}

/// Pulsar's 0 is no limit; here that is the highest limit.
pub fn connections(text: &str) -> anyhow::Result<usize> {
    const HIGHEST: usize = 10_000_000;
    number(text, 0..=HIGHEST).map(|limit| if limit == 0 { HIGHEST } else { limit })
}

/// The time between two events at a rate per second, where 0 is no limit.
pub fn period(text: &str) -> anyhow::Result<Duration> {
    match text.parse::<f64>() {
        Ok(0.0) => Ok(Duration::ZERO),
        Ok(rate @ 0.001..) => Ok(Duration::from_secs_f64(1.0 / rate)),
        _ => bail!("expected 0, or a rate per second of at least 0.001, found {text:?}"),
    }
}

pub fn flag(text: &str) -> anyhow::Result<bool> {
    let parsed = text.to_ascii_lowercase().parse().ok();
    parsed.with_context(|| format!("expected true or false, found {text:?}"))
}

pub fn topic_type(text: &str) -> anyhow::Result<bool> {
    match text.to_ascii_lowercase().replace('_', "-").as_str() {
        "partitioned" => Ok(true),
        "non-partitioned" => Ok(false),
        _ => bail!("expected partitioned or non-partitioned, found {text:?}"),
    }
}

/// Whether an inactive topic goes with its subscriptions.
pub fn delete_mode(text: &str) -> anyhow::Result<bool> {
    let modes = ["delete_when_no_subscriptions", "delete_when_subscriptions_caught_up"];
    let found = modes.iter().position(|mode| mode.eq_ignore_ascii_case(text));
    Ok(found.with_context(|| format!("expected {}, found {text:?}", modes.join(" or ")))? == 1)
}

pub fn count(text: &str) -> anyhow::Result<u32> {
    number(text, 0..=i32::MAX.unsigned_abs())
}

pub fn copies(text: &str) -> anyhow::Result<usize> {
    number(text, 1..=64)
}

pub fn ip_address(text: &str) -> anyhow::Result<IpAddr> {
    let parsed =
        if text == "localhost" { Some(Ipv4Addr::LOCALHOST.into()) } else { text.parse().ok() };
    parsed.with_context(|| format!("expected an IP address, found {text:?}"))
}

pub fn host(text: &str) -> anyhow::Result<String> {
    let is_name = text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    ensure!(
        text.len() <= 253 && (is_name || text.parse::<IpAddr>().is_ok()),
        "expected a name of letters, digits and ._- or an IP address, found {text:?}"
    );
    Ok(text.into())
}

/// A number of `unit`s, where -1 is no bound.
pub fn bound(text: &str, unit: u64) -> anyhow::Result<Option<u64>> {
    let count = number(text, -1..=i64::MAX)?;
    Ok(u64::try_from(count).ok().map(|count| count.saturating_mul(unit)))
}

pub fn age_bound(text: &str, unit_seconds: u64) -> anyhow::Result<Option<Duration>> {
    Ok(bound(text, unit_seconds)?.map(Duration::from_secs))
}

pub fn delay(text: &str, unit_millis: u64) -> anyhow::Result<Duration> {
    number(text, 0..=u64::MAX / unit_millis).map(|count| Duration::from_millis(count * unit_millis))
}

pub fn some<T: for<'a> From<&'a str>>(text: &str) -> anyhow::Result<Option<T>> {
    Ok(Some(text.into()))
}

pub fn list<C: FromIterator<String>>(text: &str) -> anyhow::Result<C> {
    Ok(text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect())
}

pub fn origins(text: &str) -> anyhow::Result<Vec<String>> {
    let origin = |text: String| {
        let origin = text.trim_end_matches('/').to_ascii_lowercase();
        let is_bare = origin.split_once("://").is_some_and(|(_, host)| !host.contains(['/', '*']));
        ensure!(
            is_bare || origin == "*",
            "expected * or one like https://app.example.com, found {text:?}"
        );
        Ok(origin)
    };
    list::<Vec<_>>(text)?.into_iter().map(origin).collect()
}

/// Whether it is JSON.
pub fn log_format(text: &str) -> anyhow::Result<bool> {
    ensure!(matches!(text, "text" | "json"), "expected text or json, found {text:?}");
    Ok(text == "json")
}

pub fn strategy(text: &str) -> anyhow::Result<Strategy> {
    Ok(Strategy::parse(text).map_err(anyhow::Error::msg)?.unwrap_or_default())
}
