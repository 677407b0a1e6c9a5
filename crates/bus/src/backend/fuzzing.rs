//! The fuzzer's way to the back ends' parsers. It is no part of the interface.

use bytes::{Bytes, BytesMut};

use super::nsq::link::split_frame;
use super::rmq::frame::Command;
use super::rmq::message::take_stored;
use super::rmq::route::Route;

/// Whether the bytes are something that NSQ or RocketMQ sends.
pub fn parses(bytes: &[u8]) -> bool {
    let outcomes = [
        matches!(split_frame(&mut BytesMut::from(bytes)), Ok(Some(_))),
        matches!(Command::decode(&mut BytesMut::from(bytes)), Ok(Some(_))),
        take_stored(&mut Bytes::copy_from_slice(bytes)).is_ok(),
        Route::parse(bytes).is_ok(),
    ];
    outcomes.contains(&true)
}
