//! The entry to the back ends, and the threads that serve them.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};

use crate::backend::{self, Backend};
use crate::pending::SERVES_A_BUS;
use crate::{
    Config, Consumer, Delivery, Error, Event, Feed, HandlerError, NotForwarded, Pending, Producer,
    Reader,
};

/// For the first connection of a producer or a consumer.
pub const START_TIME_MAX: Duration = Duration::from_secs(30);
/// For one that is dropped without having been closed.
pub const DROP_TIME_MAX: Duration = Duration::from_secs(10);
const BATCH_BYTES_MAX: usize = 16 << 20;
const THREADS_MAX: usize = 256;

pub fn not_started() -> Error {
    Error::unavailable(format!("the broker has not answered within {START_TIME_MAX:?}"))
}

/// Topics on a back end that is chosen at run time. Clones share it, and it lasts until they and
/// their producers and consumers are dropped.
///
/// ```
/// # #[cfg(feature = "memory")] {
/// use std::sync::mpsc::channel;
/// use std::time::Duration;
/// use swarmlog_bus::{Bus, Config, Kind};
///
/// // Or `Bus::from_env()`.
/// let bus = Bus::new(Config::new(Kind::Memory, ""))?;
/// let (handled, texts) = channel();
/// let consumer = bus
///     .subscribe("tokens", "printer", move |message| {
///         Ok(handled.send(String::from_utf8(message.payload.to_vec())?)?)
///     })
///     .wait()?;
///
/// let mut producer = bus.producer("tokens").wait()?;
/// producer.send_batch(Some(b"agent-7"), &["The", " answer"])?;
/// producer.close(Duration::from_secs(10)).wait()?;
///
/// assert_eq!(texts.iter().take(2).collect::<String>(), "The answer");
/// consumer.close(Duration::from_secs(10)).wait()?;
/// # }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Bus(Arc<Engine>);

impl Bus {
    /// With [`Config::from_env`].
    pub fn from_env() -> Result<Self, Error> {
        Self::new(Config::from_env()?)
    }

    /// It starts its threads, and for `embedded` opens the directory. It connects to nothing yet.
    pub fn new(config: Config) -> Result<Self, Error> {
        for (name, value, limit) in [
            ("threads", config.threads, THREADS_MAX),
            ("batch_bytes", config.batch_bytes, BATCH_BYTES_MAX),
        ] {
            if !(1..=limit).contains(&value) {
                return Err(Error::invalid(format!("{name} is from 1 to {limit}, not {value}")));
            }
        }
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(config.threads).thread_name("swarmlog-bus").enable_all();
        builder.on_thread_start(|| SERVES_A_BUS.set(true));
        let threads = Threads(Some(builder.build().map_err(Error::unavailable)?));
        let runtime = threads.0.as_ref().expect("it was just made").handle().clone();
        let backend = {
            let _within = runtime.enter();
            backend::open(&config)?
        };
        Ok(Self(Arc::new(Engine { config, backend, runtime, _threads: threads })))
    }

    /// It fails if the first connection does. After that it reconnects by itself.
    pub fn producer(&self, topic: &str) -> Pending<Result<Producer, Error>> {
        Producer::start(&self.0, topic)
    }

    /// Makes a topic one of a ring's readers. For each event `encode` writes a key, if it wants
    /// one, and a payload into the two empty buffers, or returns false to skip it. It runs on the
    /// bus's threads, so it must not block. If it panics, the feed ends, and its
    /// flush says so.
    ///
    /// If the first connection fails, the error gives the reader back, with nothing read.
    ///
    /// ```
    /// # #[cfg(feature = "memory")] {
    /// # use std::time::Duration;
    /// # use swarmlog_bus::{Bus, Config, Header, Kind, Ring};
    /// # let bus = Bus::new(Config::new(Kind::Memory, ""))?;
    /// let (mut publisher, [for_the_screen, for_the_log]) = Ring::with_slots(1024).build()?;
    /// let feed = bus.forward(for_the_log, "tokens", |event, key, payload| {
    ///     key.extend(event.header.sender.to_be_bytes());
    ///     payload.extend(event.payload);
    ///     true
    /// });
    /// let feed = feed.wait()?;
    /// publisher.publish(Header::now(7, 1), b"The")?;
    /// feed.flush(Duration::from_secs(10)).wait()?;
    /// # }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn forward(
        &self,
        reader: Reader,
        topic: &str,
        mut encode: impl FnMut(Event, &mut Vec<u8>, &mut Vec<u8>) -> bool + Send + 'static,
    ) -> Pending<Result<Feed, NotForwarded>> {
        let (mut key, mut payload) = (Vec::new(), Vec::new());
        let encode = move |event: Event, bytes: &mut Vec<u8>| {
            key.clear();
            payload.clear();
            encode(event, &mut key, &mut payload).then(|| {
                bytes.extend_from_slice(&key);
                bytes.extend_from_slice(&payload);
                key.len()
            })
        };
        let started = Feed::start(&self.0, topic, (reader, false), Box::new(encode));
        Pending::new(async { started.await.map(|(feed, _)| feed) })
    }

    /// Calls `handler` for the topic's messages, one at a time, on a thread of its own. Each group
    /// gets every message at least once, and a new group starts at the oldest.
    ///
    /// If the handler fails or panics it gets the same message again, after a pause that doubles
    /// from 20 ms to 2 s, and the later ones wait. To give up on one, return `Ok`.
    ///
    /// It fails if the first connection does. After that it reconnects by itself.
    pub fn subscribe(
        &self,
        topic: &str,
        group: &str,
        handler: impl FnMut(Delivery) -> Result<(), HandlerError> + Send + 'static,
    ) -> Pending<Result<Consumer, Error>> {
        Consumer::start(&self.0, topic, group, Box::new(handler))
    }
}

impl fmt::Debug for Bus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Bus").field(&self.0.config).finish()
    }
}

/// No task may hold it, since dropping it waits for a task.
pub struct Engine {
    pub config: Config,
    pub backend: Arc<dyn Backend>,
    pub runtime: Handle,
    _threads: Threads,
}

impl Engine {
    /// `work` starts at once, and goes on if the result is not waited for.
    pub fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Pending<T> {
        let (task, engine) = (self.runtime.spawn(work), self.clone());
        Pending::new(async move {
            let done = task.await;
            drop(engine);
            done.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()))
        })
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let backend = self.backend.clone();
        _ = Pending::new(self.runtime.spawn(async move { backend.close().await })).wait();
    }
}

/// A bare runtime panics if it is dropped within another.
struct Threads(Option<Runtime>);

impl Drop for Threads {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
