//! A real MinIO for tests, and a relay that puts faults in front of it. Both listen on loopback.
//!
//! Only tests and `xtask` use this crate, so it panics where others would return an error.

mod relay;
mod request;
mod server;

pub use relay::{Mode, Relay};
pub use request::Request;
pub use server::Minio;
