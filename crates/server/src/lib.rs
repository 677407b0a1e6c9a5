//! Runs a broker: the listeners, one task for each connection, and one driver for each bundle.

mod broker;
mod budget;
mod catalog;
mod config;
mod connection;
mod driver;
mod http;
mod port;
mod server;

pub use config::Config;
pub use server::{Server, StartError};
