//! Keeps the head small, by moving its older children into nodes one level up.

use swarmlog_model::store::StoreError;

use super::uploads::Uploads;
use crate::node::Branch;

/// The head has at most this many children of each height, and keeps half when it packs.
const LOOSE_MAX: usize = 16;
/// The same where they have more rows than a node, since every commit writes the head anew.
const LOOSE_LARGE_MAX: usize = 4;
/// With many topics a node is full sooner, since it is rewritten in memory.
const NODE_ROWS_MAX: usize = 256 << 10;

pub(super) fn pack(uploads: &mut Uploads, children: &mut Vec<Branch>) -> Result<(), StoreError> {
    let fan_out = uploads.archive.options.fan_out;
    let mut height = 0;
    while children.first().is_some_and(|highest| highest.height >= height) {
        let mut start = children.partition_point(|child| child.height > height);
        let end = children.partition_point(|child| child.height >= height);
        let rows: usize = children[start..end].iter().map(|child| child.rows.len()).sum();
        let loose_max = fan_out.min(if rows > NODE_ROWS_MAX { LOOSE_LARGE_MAX } else { LOOSE_MAX });
        if end - start > loose_max {
            let moving: Vec<_> = children.drain(start..end - loose_max / 2).collect();
            let mut members = Vec::new();
            if let Some(open) = children[..start].last()
                && open.height == height + 1
                && !open.is_full
                && let Some(found) = reopen(uploads, open)?
            {
                members = found;
                start -= 1;
                uploads.released.push(children.remove(start).id());
            }
            let (mut nodes, mut rows) = (Vec::new(), members.iter().map(|m| m.rows.len()).sum());
            for member in moving {
                rows += member.rows.len();
                members.push(member);
                if members.len() >= fan_out || (rows >= NODE_ROWS_MAX && members.len() >= LOOSE_MAX)
                {
                    nodes.push(uploads.put_node(&std::mem::take(&mut members), true)?);
                    rows = 0usize;
                }
            }
            if !members.is_empty() {
                nodes.push(uploads.put_node(&members, false)?);
            }
            children.splice(start..start, nodes);
        }
        height += 1;
    }
    Ok(())
}

/// A damaged node is left as it is, so that it does not hold up all that follows.
fn reopen(uploads: &mut Uploads, node: &Branch) -> Result<Option<Vec<Branch>>, StoreError> {
    match uploads.load_node(node) {
        Err(error @ StoreError::Damaged(_)) => {
            tracing::error!(%error, "cannot add to a node of the archive's catalog");
            Ok(None)
        }
        loaded => loaded.map(Some),
    }
}
