//! One start without its settings file must not expire a year of history.

use swarmlog_model::encoding::{Reader, Writer, block};
use swarmlog_model::store::MetadataStore;

use crate::settings::{RETENTION_TIME, Settings};

const VERSION: u8 = 1;
/// It travels with a restore.
const KEY: &str = "retention";
const FOR_EVER: u64 = u64::MAX;

/// Notes the retention time, and refuses a default that is shorter than the last one noted.
pub fn guard(metadata: &dyn MetadataStore, settings: &Settings) -> anyhow::Result<()> {
    let minutes = settings.server.bundle.retention.age.map_or(FOR_EVER, |age| age.as_secs() / 60);
    let (stored, version) = metadata.get(KEY)?.unzip();
    let decode = |bytes: Vec<u8>| Reader::of_block(&bytes, VERSION)?.number::<u64>();
    let last = stored.map(decode).transpose();
    let last = last.map_err(|fault| fault.within(format_args!("metadata key {KEY}")))?;
    match last {
        Some(last) if last == minutes => Ok(()),
        Some(last) if last > minutes && !settings.sets_retention_time => {
            let last = if last == FOR_EVER { "-1".into() } else { last.to_string() };
            anyhow::bail!(
                "this data was kept with {RETENTION_TIME}={last}, and the default of {minutes} \
                 would delete some of it; set that key, to either value"
            )
        }
        _ => Ok(metadata.put(KEY, &block(VERSION, |out| out.put_number(minutes)), version)?),
    }
}
