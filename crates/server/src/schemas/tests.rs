//! The registry and the catalog, within a broker that has real stores and no listener.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use swarmlog_archive::{Archive, ArchiveOptions};
use swarmlog_broker::Stores;
use swarmlog_bucket::DirectoryBucket;
use swarmlog_disk::{Directory, JournalOptions, LocalMetadata, LocalStore};
use swarmlog_model::store::{MetadataStore, Pairs, StoreError, Version};
use swarmlog_model::{
    Answer, Deletion, NamespaceName, RefusalKind, Schema, SchemaVersion, TenantName, TopicName,
    TopicPolicy, UnixMillis,
};
use swarmlog_schema::{History, Kind, Strategy};
use tempfile::TempDir;

use super::registry::TENANT_BYTES_MAX;
use super::{SchemaPolicy, stored};
use crate::access::Access;
use crate::broker::Broker;
use crate::rules::{Rules, Subject};
use crate::{Config, Translator};

enum Mishap {
    Failure,
    LostReply,
    /// Another broker stores this first.
    Rival(Schema),
}

/// Counts the reads of schemas, and lets the next write of one go wrong.
struct Watched {
    store: LocalMetadata,
    reads: AtomicUsize,
    mishap: Mutex<Option<Mishap>>,
}

impl MetadataStore for Watched {
    fn get(&self, key: &str) -> Result<Option<(Vec<u8>, Version)>, StoreError> {
        self.reads.fetch_add(key.starts_with("schemas/").into(), Relaxed);
        self.store.get(key)
    }

    fn put(&self, key: &str, value: &[u8], expected: Option<Version>) -> Result<(), StoreError> {
        let (mishap, failure) = (
            self.mishap.lock().take_if(|_| key.starts_with("schemas/")),
            Err(StoreError::Io("no answer".into())),
        );
        match mishap {
            Some(Mishap::Failure) => return failure,
            Some(Mishap::LostReply) => return self.store.put(key, value, expected).and(failure),
            Some(Mishap::Rival(schema)) => add_behind_its_back(&self.store, &schema),
            None => {}
        }
        self.store.put(key, value, expected)
    }

    fn delete(&self, key: &str) -> Result<(), StoreError> {
        self.store.delete(key)
    }

    fn list(&self, prefix: &str) -> Result<Pairs, StoreError> {
        self.store.list(prefix)
    }
}

fn add_behind_its_back(store: &dyn MetadataStore, schema: &Schema) {
    let (history, expected) = stored::get(store, &topic("t")).unwrap().unzip();
    let mut history = history.unwrap_or_default();
    history.push(schema, UnixMillis(0)).unwrap();
    assert!(stored::put(store, &topic("t"), &history, expected).unwrap());
}

struct Node {
    broker: Arc<Broker>,
    metadata: Arc<Watched>,
    ledgers: Arc<LocalStore>,
    _folder: TempDir,
}

impl Node {
    fn start(config: Config) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let directory = Arc::new(Directory::open(folder.path()).unwrap());
        let (store, (reads, mishap)) =
            (LocalMetadata::open(&directory).unwrap(), Default::default());
        let metadata = Arc::new(Watched { store, reads, mishap });
        let options = JournalOptions::for_disk(&*directory).unwrap();
        let (ledgers, writer) = LocalStore::open(directory, options).unwrap();
        std::thread::spawn(move || writer.run());
        let bucket = Arc::new(DirectoryBucket::new(&folder.path().join("archive"), 0).unwrap());
        let archive = Archive::new(bucket, ArchiveOptions::default(), Box::new(|work| work()));
        archive.claim(&*metadata, 1).unwrap();
        let stores = Stores {
            ledgers: ledgers.clone(),
            metadata: metadata.clone(),
            archive: Arc::new(archive),
            converter: Arc::new(Translator::new(config.message_bytes_max)),
        };
        let access = Access::new(&config.security).unwrap();
        let broker = Broker::new(config, stores, None, access, Vec::new()).unwrap();
        Self { broker, metadata, ledgers, _folder: folder }
    }

    async fn produce(&self, name: &str, schema: Schema) -> Answer<u64> {
        Ok(self.broker.schema_for_producer(&topic(name), Some(schema)).await?.unwrap().0)
    }

    async fn consume(&self, name: &str, schema: Schema) -> Answer {
        self.broker.check_consumer_schema(&topic(name), schema).await
    }

    async fn set(&self, subject: &str, policy: SchemaPolicy) {
        let subject = Subject::parse(subject).unwrap();
        let changed = self.broker.change_rules(subject, move |rules| {
            rules.schemas = policy;
            Ok(())
        });
        changed.await.unwrap();
    }

    fn stored_topics(&self) -> usize {
        stored::list(&*self.metadata).unwrap().len()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.ledgers.close();
    }
}

fn topic(name: &str) -> TopicName {
    TopicName::parse(name).unwrap()
}

fn primitive(kind: Kind) -> Schema {
    Schema { kind: kind as i32, name: String::new(), data: "".into(), properties: Vec::new() }
}

/// A record with one optional field, so any two are compatible unless they differ only in `of`.
fn record(field: &str, of: &str) -> Schema {
    let field = format!(r#"{{"name":"{field}","type":["null","{of}"],"default":null}}"#);
    let data = format!(r#"{{"type":"record","name":"R","fields":[{field}]}}"#);
    Schema { data: data.into(), ..primitive(Kind::Avro) }
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(answer: Answer<T>, kind: RefusalKind, words: &str) {
    let refusal = answer.unwrap_err();
    assert!(refusal.kind == kind && refusal.reason.contains(words), "{refusal:?}");
}

#[track_caller]
fn assert_incompatible<T: std::fmt::Debug>(answer: Answer<T>, words: &str) {
    assert_refused(answer, RefusalKind::UnsupportedSchema, words);
}

#[tokio::test]
async fn partitions_share_their_versions_until_the_topic_is_deleted() {
    let node = Node::start(Config::default());
    node.broker.create_partitioned(topic("t"), 2, TopicPolicy::default()).await.unwrap();
    assert_refused(
        node.produce("t", record("a", "int")).await,
        RefusalKind::NotAllowed,
        "is partitioned",
    );
    assert_eq!(node.produce("t-partition-0", record("a", "int")).await, Ok(0));
    assert_eq!(node.produce("t-partition-1", record("b", "int")).await, Ok(1));
    assert_eq!(node.produce("t-partition-1", record("a", "int")).await, Ok(0));
    assert_incompatible(node.produce("t-partition-0", record("b", "long")).await, "field \"b\"");

    node.broker.delete_topic(topic("t-partition-1"), Deletion::Forced).await.unwrap();
    let latest = node.broker.find_schema(&topic("t-partition-1"), None).await;
    assert_eq!(latest, Ok((SchemaVersion(1), record("b", "int"))));
    node.broker.delete_topic(topic("t"), Deletion::Forced).await.unwrap();
    let gone = node.broker.find_schema(&topic("t"), Some(SchemaVersion(0))).await;
    assert_refused(gone, RefusalKind::TopicNotFound, "no schema of version 0");
    assert_eq!(node.stored_topics(), 0);
}

#[tokio::test]
async fn a_topic_that_may_not_be_created_gets_no_schema() {
    let node = Node::start(Config { creates_topics: false, ..Config::default() });
    for name in ["t", "t-partition-0", "no/such/t"] {
        assert_refused(
            node.produce(name, record("a", "int")).await,
            RefusalKind::TopicNotFound,
            "",
        );
        assert_refused(
            node.consume(name, record("a", "int")).await,
            RefusalKind::TopicNotFound,
            "",
        );
    }
    assert_eq!(node.stored_topics(), 0);
    node.broker.create_plain(topic("t")).await.unwrap();
    assert_eq!(node.produce("t", record("a", "int")).await, Ok(0));
}

#[tokio::test]
async fn only_a_new_version_reads_the_store() {
    let node = Node::start(Config::default());
    node.produce("t", record("a", "int")).await.unwrap();
    let reads = node.metadata.reads.load(Relaxed);
    for index in 0..1000 {
        let other = topic(&format!("t{index}"));
        assert_eq!(node.broker.schema_for_producer(&other, None).await, Ok(None));
        node.broker.find_schema(&other, None).await.unwrap_err();
    }
    let mut respelled = record("a", "int");
    respelled.data = [b" ", &*respelled.data].concat().into();
    assert_eq!(node.produce("t", respelled).await, Ok(0));
    assert_eq!(node.consume("t", record("a", "long")).await, Ok(()));
    assert_eq!(node.metadata.reads.load(Relaxed), reads);
}

#[tokio::test]
async fn only_the_first_consumer_of_an_unused_topic_sets_its_schema() {
    let node = Node::start(Config::default());
    for kind in [Kind::Bytes, Kind::AutoConsume] {
        assert_eq!(node.consume("t", primitive(kind)).await, Ok(()));
    }
    assert_eq!(node.stored_topics(), 0);
    assert_eq!(node.consume("t", record("a", "long")).await, Ok(()));
    assert_eq!(node.consume("t", record("b", "int")).await, Ok(()));
    assert_eq!(node.consume("t", primitive(Kind::Bytes)).await, Ok(()));
    assert_incompatible(node.consume("t", record("a", "int")).await, "long cannot be read");
    let latest = node.broker.find_schema(&topic("t"), None).await;
    assert_eq!(latest, Ok((SchemaVersion(0), record("a", "long"))));
}

#[tokio::test]
async fn a_topics_policy_wins_over_its_namespaces() {
    let node = Node::start(Config::default());
    node.produce("t", record("a", "int")).await.unwrap();
    let strict = SchemaPolicy {
        strategy: Some(Strategy::AlwaysIncompatible),
        updates_automatically: Some(false),
        is_enforced: Some(true),
    };
    node.set("public/default", strict).await;
    assert!(node.broker.admits_without_schema(&topic("other")));
    assert_incompatible(node.broker.schema_for_producer(&topic("t"), None).await, "without one");
    assert_eq!(node.produce("t", record("a", "int")).await, Ok(0));
    assert_incompatible(node.produce("t", record("b", "int")).await, "automatic updates are off");
    let upload =
        async || node.broker.upload_schema(&topic("t"), primitive(Kind::Int8).into()).await;
    assert_incompatible(upload().await, "no change is allowed");

    let strategy = Some(Strategy::AlwaysCompatible);
    let lax = SchemaPolicy { strategy, is_enforced: Some(false), ..SchemaPolicy::default() };
    node.set("public/default/t", lax).await;
    assert!(node.broker.admits_without_schema(&topic("t")));
    assert_eq!(upload().await, Ok(SchemaVersion(1)));
}

#[tokio::test(flavor = "multi_thread")]
async fn producers_that_come_at_once_agree_on_the_versions() {
    let (node, mut tasks) = (Arc::new(Node::start(Config::default())), tokio::task::JoinSet::new());
    for index in 0..50 {
        let (node, schema) = (node.clone(), record(&format!("f{}", index % 5), "int"));
        tasks.spawn(async move { (node.produce("t", schema.clone()).await.unwrap(), schema) });
    }
    for (version, schema) in tasks.join_all().await {
        let found = node.broker.find_schema(&topic("t"), Some(SchemaVersion(version))).await;
        assert!(version < 5 && found.unwrap().1 == schema);
    }
}

#[tokio::test]
async fn another_writers_version_is_kept_checked_against_and_found() {
    let node = Node::start(Config::default());
    *node.metadata.mishap.lock() = Some(Mishap::Rival(record("a", "int")));
    assert_eq!(node.produce("t", record("b", "int")).await, Ok(1));
    *node.metadata.mishap.lock() = Some(Mishap::Rival(record("c", "string")));
    assert_incompatible(node.produce("t", record("c", "int")).await, "with version 2");
    add_behind_its_back(&*node.metadata, &record("d", "int"));
    let found = node.broker.find_schema(&topic("t"), Some(SchemaVersion(3))).await;
    assert_eq!(found.unwrap().1, record("d", "int"));
}

#[tokio::test]
async fn a_version_is_given_out_only_if_it_is_stored() {
    let node = Node::start(Config::default());
    *node.metadata.mishap.lock() = Some(Mishap::Failure);
    assert_refused(node.produce("t", record("a", "int")).await, RefusalKind::Storage, "no answer");
    node.broker.find_schema(&topic("t"), None).await.unwrap_err();
    *node.metadata.mishap.lock() = Some(Mishap::LostReply);
    assert_eq!(node.produce("t", record("b", "int")).await, Ok(0));
}

fn history_of_a_mebibyte() -> Arc<History> {
    let (large, mut history) =
        (Schema { data: vec![0; 1 << 20].into(), ..primitive(Kind::Bytes) }, History::default());
    history.push(&large, UnixMillis(0)).unwrap();
    Arc::new(history)
}

#[tokio::test]
async fn a_tenant_that_is_full_leaves_room_for_others() {
    let node = Node::start(Config::default());
    let (registry, history) = (&node.broker.schemas, history_of_a_mebibyte());
    for index in 0..TENANT_BYTES_MAX >> 20 {
        registry.set(&topic(&format!("t{index}")), Some(history.clone()));
    }
    assert_refused(
        node.produce("t", record("a", "int")).await,
        RefusalKind::NotAllowed,
        "a tenant's",
    );
    assert_eq!(registry.check_room(&topic("other/space/t"), &history), Ok(()));
    registry.set(&topic("t0"), None);
    assert_eq!(node.produce("t", record("a", "int")).await, Ok(0));
}

#[tokio::test]
async fn four_full_tenants_fill_the_broker() {
    let node = Node::start(Config::default());
    let (registry, history) = (&node.broker.schemas, history_of_a_mebibyte());
    for index in 0..256 {
        registry.set(&topic(&format!("tenant{}/space/t{index}", index % 4)), Some(history.clone()));
    }
    let refused = node.produce("t", record("a", "int")).await;
    assert_refused(refused, RefusalKind::NotAllowed, "a broker's");
    registry.set(&topic("tenant0/space/t0"), None);
    assert_eq!(node.produce("t", record("a", "int")).await, Ok(0));
}

#[tokio::test]
async fn the_catalog_holds_ten_thousand_tenants_and_as_many_namespaces() {
    let Node { broker, .. } = &Node::start(Config::default());
    for index in 2..10_000 {
        let mut catalog = broker.catalog.write();
        let ranges = catalog.new_ranges(1).unwrap();
        catalog.add_namespace(&format!("tenant{index}/space"), ranges);
    }
    let tenant = |name| broker.create_tenant(TenantName::parse(name).unwrap(), Rules::default());
    let namespace =
        |name| broker.create_namespace(NamespaceName::parse(name).unwrap(), 1, Rules::default());
    assert_eq!((tenant("last").await, namespace("last/a").await), (Ok(()), Ok(())));
    assert_refused(tenant("more").await, RefusalKind::Unsupported, "the limit is 10000");
    assert_refused(namespace("last/b").await, RefusalKind::Unsupported, "the limit is 10000");
}
