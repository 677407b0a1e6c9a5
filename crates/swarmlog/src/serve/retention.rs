//! One start without its settings file must not expire a year of history.

use swarmlog_model::store::MetadataStore;
use swarmlog_server::retention::{FOR_EVER, minutes_of, note_minutes, noted_minutes};

use swarmlog_settings::{RETENTION_TIME, Settings};

/// Notes the retention time, and refuses a default that is shorter than the last one noted.
pub fn guard(metadata: &dyn MetadataStore, settings: &Settings) -> anyhow::Result<()> {
    let minutes = minutes_of(settings.server.bundle.retention.age);
    match noted_minutes(metadata)? {
        Some(last) if last > minutes && !settings.sets_retention_time => {
            let last = if last == FOR_EVER { "-1".into() } else { last.to_string() };
            anyhow::bail!(
                "this data was kept with {RETENTION_TIME}={last}, and the default of {minutes} \
                 would delete some of it; set that key, to either value"
            )
        }
        _ => Ok(note_minutes(metadata, minutes)?),
    }
}
