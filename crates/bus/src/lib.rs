//! Passes small events between threads without allocating, and on to a broker that is chosen at
//! run time.
//!
//! The back ends are the features `memory`, `embedded`, `pulsar`, `kafka`, `nsq` and `rmq`. With
//! any of them there is a `Bus`, which makes producers and consumers and forwards rings to topics.
//! Without them the crate is the ring alone, and has no dependencies.
//!
//! A [`Ring`] has a fixed number of slots. Any number of [`Publisher`]s fill them, and each
//! [`Reader`] sees every event, in one order for all.
//!
//! ```
//! use swarmlog_bus::{Header, Ring, Wait};
//!
//! let (mut publisher, [mut reader]) = Ring::with_slots(1024).build()?;
//! let agent = std::thread::spawn(move || {
//!     for token in ["The", " answer"] {
//!         publisher.publish(Header::now(7, 1), token.as_bytes()).unwrap();
//!     }
//! });
//!
//! let mut text = Vec::new();
//! // This ends once every publisher is dropped, and all is read.
//! while reader.wait(Wait::Sleep) {
//!     reader.drain(usize::MAX, |event| text.extend_from_slice(event.payload));
//! }
//! assert_eq!(text, b"The answer");
//! # agent.join().unwrap();
//! # Ok::<(), swarmlog_bus::BadLayout>(())
//! ```

#![warn(missing_docs)]

#[cfg(feature = "topics")]
mod backend;
#[cfg(feature = "topics")]
mod batch;
#[cfg(feature = "topics")]
mod bus;
#[cfg(feature = "topics")]
mod config;
#[cfg(feature = "topics")]
mod consumer;
#[cfg(feature = "topics")]
mod error;
#[cfg(feature = "topics")]
mod feed;
#[cfg(feature = "topics")]
mod inbox;
#[cfg(feature = "topics")]
mod message;
#[cfg(feature = "topics")]
mod outbox;
#[cfg(feature = "topics")]
mod pending;
#[cfg(feature = "topics")]
mod producer;
mod ring;

pub use ring::{
    BadLayout, Claim, Counters, Event, Header, INLINE_BYTES, Publisher, Reader, Refused, Ring,
    SLAB_BYTES, Wait,
};

#[cfg(feature = "topics")]
pub use self::{
    bus::Bus,
    config::{Config, Kind, Login},
    consumer::{Consumer, Delivery, HandlerError},
    error::{Error, ErrorKind},
    feed::{Feed, NotForwarded, Undelivered},
    message::Message,
    pending::Pending,
    producer::Producer,
};

#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub use self::backend::fuzzing;
