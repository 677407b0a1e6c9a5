//! What every back end must do, seen through the public API.
//!
//! With `SWARMLOG_BUS` set it tests the back end that [`swarmlog_bus::Config::from_env`] gives, on
//! new topics whose names begin with `conformance-`. The broker must make them on first use, and
//! they are left behind. Without it, it tests `memory` and `embedded`.
//!
//! `cargo xtask test bus` runs it against real servers, which it also stops and starts for the
//! test in `outage`.

mod allocations;
mod counting;
#[cfg(feature = "embedded")]
mod embedded;
mod endings;
mod groups;
#[cfg(feature = "kafka")]
mod kafka_mock;
mod letters;
mod login;
mod outage;
mod refusals;
mod sending;
mod stage;
#[cfg(any(feature = "pulsar", feature = "kafka", feature = "nsq", feature = "rmq"))]
mod unreachable;
