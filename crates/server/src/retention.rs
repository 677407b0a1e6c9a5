//! The retention time of the last start. One start without its settings must not expire a year of
//! history.

use std::time::Duration;

use swarmlog_model::encoding::{Reader, Writer, block};
use swarmlog_model::store::{MetadataStore, StoreError};

const VERSION: u8 = 1;
/// It travels with a restore.
const KEY: &str = "retention";
pub const FOR_EVER: u64 = u64::MAX;

pub fn minutes_of(age: Option<Duration>) -> u64 {
    age.map_or(FOR_EVER, |age| age.as_secs() / 60)
}

pub fn noted_minutes(metadata: &dyn MetadataStore) -> Result<Option<u64>, StoreError> {
    let decode = |(bytes, _): (Vec<u8>, _)| Reader::of_block(&bytes, VERSION)?.number::<u64>();
    let noted = metadata.get(KEY)?.map(decode).transpose();
    noted.map_err(|fault| fault.within(format_args!("metadata key {KEY}")))
}

pub fn note_minutes(metadata: &dyn MetadataStore, minutes: u64) -> Result<(), StoreError> {
    let (block, (stored, version)) =
        (block(VERSION, |out| out.put_number(minutes)), metadata.get(KEY)?.unzip());
    match stored.is_some_and(|stored| stored[..] == block[..]) {
        true => Ok(()),
        false => metadata.put(KEY, &block, version),
    }
}
