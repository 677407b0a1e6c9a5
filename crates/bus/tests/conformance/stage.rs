//! Gives each test a bus and topics of its own, on each back end under test.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{PoisonError, RwLock};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{env, fs, panic, process, thread};

use swarmlog_bus::{Bus, Config, Consumer, Kind, Producer};
use tempfile::TempDir;

use crate::letters::{Letter, Mailbox, Repeats};

/// For any one wait.
pub const PATIENCE: Duration = Duration::from_secs(90);
/// For a whole test on one back end, since some calls take no deadline.
const TEST_TIME_MAX: Duration = Duration::from_secs(400);
const POLL_PAUSE: Duration = Duration::from_millis(10);

/// Tests share the broker, except for one that stops it.
static BROKER: RwLock<()> = RwLock::new(());

pub struct Stage {
    pub bus: Bus,
    pub config: Config,
    pub topic: String,
    _directory: Option<TempDir>,
}

/// Coze Studio's variables do not count, or a plain `cargo test` could write to a deployment.
pub fn named_back_end() -> Option<Config> {
    let is_named = env::var_os("SWARMLOG_BUS").is_some_and(|name| !name.is_empty());
    is_named.then(|| Config::from_env().unwrap())
}

pub fn on_each_back_end(test: fn(Stage)) {
    let _shared = BROKER.read().unwrap_or_else(PoisonError::into_inner);
    let configs = named_back_end().map(|config| vec![config]).unwrap_or_else(|| {
        let local = [
            (Kind::Memory, cfg!(feature = "memory")),
            (Kind::Embedded, cfg!(feature = "embedded")),
        ];
        let built = local.into_iter().filter(|(_, is_built)| *is_built);
        built.map(|(kind, _)| Config::new(kind, env::temp_dir().to_str().unwrap())).collect()
    });
    assert!(!configs.is_empty(), "set SWARMLOG_BUS, or turn on the feature memory or embedded");
    for config in configs {
        println!("on {}", config.kind);
        within_time(move || test(Stage::new(config)));
    }
}

pub fn alone_on_the_named_back_end(test: fn(Stage)) {
    let _alone = BROKER.write().unwrap_or_else(PoisonError::into_inner);
    let config = named_back_end().expect("set SWARMLOG_BUS");
    within_time(move || test(Stage::new(config)));
}

pub fn within_time(test: impl FnOnce() + Send + 'static) {
    let (running, ended) = channel::<()>();
    let thread = thread::spawn(move || {
        let _running = running;
        test();
    });
    assert_eq!(ended.recv_timeout(TEST_TIME_MAX), Err(RecvTimeoutError::Disconnected), "it hangs");
    thread.join().unwrap_or_else(|failure| panic::resume_unwind(failure));
}

/// False if it has not come to hold in time.
#[must_use]
pub fn eventually(mut holds: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(POLL_PAUSE);
    }
    true
}

fn new_topic() -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis();
    format!("conformance-{now:x}-{:x}-{}", process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}

impl Stage {
    fn new(mut config: Config) -> Self {
        let directory = (config.kind == Kind::Embedded).then(|| {
            fs::create_dir_all(&config.address).unwrap();
            tempfile::tempdir_in(&config.address).unwrap()
        });
        if let Some(directory) = &directory {
            config.address = directory.path().to_str().unwrap().into();
        }
        Self { _directory: directory, ..Self::open(config, &new_topic()) }
    }

    pub fn open(config: Config, topic: &str) -> Self {
        Self {
            bus: Bus::new(config.clone()).unwrap(),
            config,
            topic: topic.into(),
            _directory: None,
        }
    }

    /// The same stage, with another bus. Call it before anything is sent.
    pub fn with(self, change: impl FnOnce(&mut Config)) -> Self {
        let Self { bus, mut config, topic, _directory } = self;
        drop(bus);
        change(&mut config);
        Self { _directory, ..Self::open(config, &topic) }
    }

    pub fn on_another_topic(&self) -> Self {
        let (bus, config) = (self.bus.clone(), self.config.clone());
        Self { bus, config, topic: new_topic(), _directory: None }
    }

    pub fn kind(&self) -> Kind {
        self.config.kind
    }

    /// On Kafka and RocketMQ a group spans topics, so tests would disturb each other's.
    pub fn group(&self, name: &str) -> String {
        format!("{}-{name}", self.topic)
    }

    pub fn producer(&self) -> Producer {
        self.bus.producer(&self.topic).wait().unwrap()
    }

    /// Through a producer of their own. Returns once they are confirmed.
    pub fn deliver(&self, letters: &[Letter]) {
        let mut producer = self.producer();
        letters.iter().for_each(|letter| letter.send(&mut producer));
        producer.close(PATIENCE).wait().unwrap();
    }

    pub fn mailbox(&self) -> Mailbox {
        Mailbox::new(self.kind())
    }

    pub fn join(&self, group: &str) -> Member {
        let mailbox = self.mailbox();
        Member { consumer: self.subscribe(group, &mailbox), mailbox }
    }

    pub fn subscribe(&self, group: &str, mailbox: &Mailbox) -> Consumer {
        let own = mailbox.clone();
        let consumer = self.bus.subscribe(&self.topic, &self.group(group), move |delivery| {
            own.put(delivery);
            Ok(())
        });
        consumer.wait().unwrap()
    }
}

/// A consumer that keeps all that it gets.
pub struct Member {
    pub consumer: Consumer,
    pub mailbox: Mailbox,
}

impl Member {
    /// Waits for these, leaves the group, and checks that nothing else has come.
    #[track_caller]
    pub fn expect(self, letters: &[Letter], repeats: Repeats) {
        self.mailbox.wait_for(letters);
        self.consumer.close(PATIENCE).wait().unwrap();
        self.mailbox.check(letters, repeats);
    }
}
