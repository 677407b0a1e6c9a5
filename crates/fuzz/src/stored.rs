//! A bundle with a history, of which an input replaces one file, metadata value or object.

mod life;

use std::sync::LazyLock;

use swarmlog_broker::{Salvage, listed_ledgers};
use swarmlog_disk::{Access, FileSystem, find_journal_faults, mend_journal};
use swarmlog_model::store::{MetadataStore, StoreError};
use swarmlog_sim::Node;

use self::life::{BUNDLE, Life};
use crate::samples::TIME;
use crate::{Target, machine, tagged};

macro_rules! target {
    ($name:literal, $kind:ident) => {
        Target { name: $name, seeds: || seeds(Kind::$kind), run: |input| run(Kind::$kind, input) }
    };
}

pub const SEGMENTS: Target = target!("segments", Journal);
pub const CHECKPOINTS: Target = target!("checkpoints", State);
pub const OBJECTS: Target = target!("objects", Object);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Journal,
    /// Checkpoints, their indexes, and the manifest that leads to them.
    State,
    Object,
}

enum Home {
    Disk,
    Metadata,
    Bucket,
}

struct Item {
    home: Home,
    name: String,
    content: Vec<u8>,
}

impl Item {
    fn kind(&self) -> Kind {
        match self.home {
            Home::Disk if self.name.starts_with("journal/") => Kind::Journal,
            Home::Disk | Home::Metadata => Kind::State,
            Home::Bucket => Kind::Object,
        }
    }

    fn put(&self, machine: &Node, content: &[u8]) {
        match self.home {
            Home::Disk => {
                let file = machine.disk.create(&self.name, Access::Cached);
                file.and_then(|file| file.write_at(content, 0)).expect("the disk is sound");
            }
            Home::Metadata => machine.metadata.put(&self.name, content, None).expect("it is new"),
            Home::Bucket => drop(
                machine
                    .bucket
                    .memory
                    .objects
                    .lock()
                    .insert(self.name.clone(), content.to_vec().into()),
            ),
        }
    }
}

static ITEMS: LazyLock<Vec<Item>> = LazyLock::new(|| {
    let (machine, mut items) = (machine::empty(), Vec::new());
    life::make_history(&machine).expect("the stores are sound");
    for name in machine.disk.paths() {
        let mut content = machine.disk.content(&name);
        // What is allocated ahead would only dilute the fuzzer's changes.
        let used = content.iter().rposition(|byte| *byte != 0).unwrap_or(0) + 1;
        content.truncate(used.next_multiple_of(4096).max(8192));
        items.push(Item { home: Home::Disk, name, content });
    }
    let values = machine.metadata.list("").expect("the store is sound");
    items.extend(values.into_iter().map(|(name, content)| Item {
        home: Home::Metadata,
        name,
        content,
    }));
    for (name, content) in machine.bucket.memory.objects.lock().clone() {
        items.push(Item { home: Home::Bucket, name, content: content.into() });
    }
    items
});

fn items_of(kind: Kind) -> Vec<&'static Item> {
    ITEMS.iter().filter(|item| item.kind() == kind).collect()
}

fn seeds(kind: Kind) -> Vec<Vec<u8>> {
    items_of(kind).iter().enumerate().map(|(index, item)| tagged(index, &item.content)).collect()
}

fn run(kind: Kind, input: &[u8]) -> bool {
    let Some((&tag, content)) = input.split_first() else { return false };
    let (machine, items) = (machine::empty(), items_of(kind));
    let replaced = items[usize::from(tag) % items.len()];
    for item in ITEMS.iter() {
        item.put(&machine, if std::ptr::eq(item, replaced) { content } else { &item.content });
    }
    if kind == Kind::Object {
        drop(machine.archive().verify(BUNDLE, Vec::new(), &mut drop));
    }
    let is_whole = Life::begin(&machine).and_then(|mut life| life.read_everything()) == Ok(true);
    if !is_whole {
        drop(salvage(&machine));
    }
    is_whole
}

fn salvage(machine: &Node) -> Result<(), StoreError> {
    let listed = listed_ledgers(&*machine.metadata)?;
    if !find_journal_faults(&*machine.disk, &listed)?.is_empty() {
        mend_journal(&*machine.disk, &listed, machine::JOURNAL)?;
    }
    let (stores, _writer) = machine::open_stores(machine)?;
    Salvage::examine(BUNDLE, &|_| None, TIME, &stores)?
        .map_or(Ok(()), |salvage| salvage.carry_out(&stores))
}
