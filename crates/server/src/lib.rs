//! Runs a broker: the listeners, one task for each connection, and one driver for each bundle.

mod broker;
mod budget;
mod catalog;
mod config;
mod connection;
mod driver;
mod governor;
mod http;
mod lanes;
mod metrics;
mod pool;
mod port;
mod server;
mod topics;

pub use catalog::{all_bundles, is_partitioned};
pub use config::Config;
pub use pool::{Pool, lower_priority};
pub use server::{Server, StartError};
