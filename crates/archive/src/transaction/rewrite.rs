//! Copies what is alive in neighbouring data objects into one.

use std::collections::BTreeMap;

use swarmlog_model::encoding::Malformed;
use swarmlog_model::store::StoreError;

use super::uploads::Uploads;
use crate::block::{Block, Standing};
use crate::data::DataWriter;
use crate::node::Branch;
use crate::snapshot::Snapshot;

/// Fails unless the output holds every live entry of the inputs, each topic's without a break.
pub(super) fn rewrite(
    uploads: &mut Uploads,
    snapshot: &Snapshot,
    inputs: &[Branch],
) -> Result<Branch, StoreError> {
    let objects = inputs.iter().map(|input| uploads.load_data(input));
    let objects = objects.collect::<Result<Vec<_>, _>>()?;
    let mut live = BTreeMap::<_, Vec<_>>::new();
    for (input, object) in inputs.iter().zip(&objects) {
        for (topic, row) in &input.rows {
            let start = snapshot.topics.get(topic).map(|saved| saved.start.offset);
            if let Some(start) = start.filter(|start| *start < row.extent.reach.end) {
                live.entry((*topic, start)).or_default().push((row, object));
            }
        }
    }
    let mut writer = DataWriter::default();
    for ((topic, start), rows) in live {
        let mut copied: Option<Standing> = None;
        for (row, object) in rows {
            let mut copy = |block: &Block| {
                if copied.is_some_and(|standing| standing != block.before) {
                    return Err(Malformed::invalid("a block in it does not follow the one before"));
                }
                let mut standing = block.before;
                block.visit(|stop| match stop.extent.reach.end <= start {
                    true => standing = stop.standing_after(standing),
                    false => writer.push(topic, &mut standing, &stop.entry),
                })?;
                copied = Some(standing).filter(|standing| standing.reach.end > start);
                Ok(())
            };
            let blame = uploads.archive.shelf.blame(uploads.bundle, row.place.object);
            object.visit_blocks(topic, row, &mut copy).map_err(blame)?;
        }
        writer.seal(topic);
    }
    drop(objects);
    uploads.put_data(&mut writer)
}
