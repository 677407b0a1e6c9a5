//! Reading the view from ZooKeeper, for brokers and for commands that run without one.

use swarmlog_model::store::StoreError;
use swarmlog_zookeeper::Keeper;

use super::{BROKERS, Fencing, VIEW, View};

/// With the version of its node, if there is one.
pub(super) async fn read_view(keeper: &Keeper) -> Result<(View, Option<i32>), StoreError> {
    let Some(node) = keeper.read(VIEW).await? else { return Ok(Default::default()) };
    Ok((View::decode(&node.data).map_err(|fault| fault.within(VIEW))?, Some(node.version)))
}

pub struct Survey {
    /// Whether a broker has ever joined.
    pub has_served: bool,
    /// Whether one still has its session.
    pub is_served: bool,
    /// Each by its host and web port.
    pub brokers: Vec<String>,
    pub fencings: Vec<Fencing>,
}

impl Survey {
    /// It blocks.
    pub fn take(keeper: &Keeper) -> Result<Self, StoreError> {
        let (view, version) = keeper.block_on(read_view(keeper))?;
        let brokers = view.members.values().map(|member| member.site.name()).collect();
        let is_served = !keeper.block_on(keeper.children(BROKERS))?.is_empty();
        Ok(Self { has_served: version.is_some(), is_served, brokers, fencings: view.fencings })
    }
}
