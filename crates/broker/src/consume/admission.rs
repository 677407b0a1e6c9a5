//! Whether a consumer may join a subscription, and creating the subscription if need be.

use swarmlog_model::limits::SUBSCRIPTION_CONSUMERS_MAX;
use swarmlog_model::{Refusal, RefusalKind, Subscribe, SubscriptionType};

use super::group::Group;
use super::locate::Query;
use super::positions::{Known, Positions};
use crate::cursor::Cursor;
use crate::state::{Subscription, SubscriptionId};
use crate::turn::Turn;

pub(super) enum Finding {
    Exists(SubscriptionId),
    /// A durable subscription, which exists once its record is committed.
    Staged,
    /// Where it would start is in the stored index.
    Needs(Query),
}

pub(super) fn find_or_create(
    turn: &mut Turn,
    subscribe: &Subscribe,
    known: &Known,
) -> Result<Finding, Refusal> {
    let topic = turn.existing_topic(&subscribe.topic)?;
    let name = subscribe.subscription.clone();
    if let Some(id) = turn.state.subscription_named(topic, &name, subscribe.durable) {
        return Ok(Finding::Exists(id));
    }
    let positions = Positions::new(turn.state, topic, None, known);
    let Some(floor) = positions.start(subscribe.start) else {
        return Ok(Finding::Needs(positions.query_for_start(subscribe.start)));
    };
    if subscribe.durable {
        return turn.stage_subscription(topic, name, floor).map(|()| Finding::Staged);
    }
    let id = turn.next_subscription_id()?;
    let reader = Subscription { topic, name, durable: false, cursor: Cursor::at(floor) };
    turn.state.add_subscription(id, reader).expect("the topic exists");
    Ok(Finding::Exists(id))
}

pub(super) fn check_room(group: &Group, kind: SubscriptionType) -> Result<(), Refusal> {
    let reason = if group.kind != kind {
        format!("the subscription has consumers of type {:?}", group.kind)
    } else if kind == SubscriptionType::Exclusive {
        "an exclusive consumer is already connected".into()
    } else if group.members.len() >= SUBSCRIPTION_CONSUMERS_MAX {
        format!("the subscription has its limit of {SUBSCRIPTION_CONSUMERS_MAX} consumers")
    } else {
        return Ok(());
    };
    Err(RefusalKind::ConsumerBusy.because(reason))
}
