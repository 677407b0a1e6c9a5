//! While a bundle cannot be opened, its clients are told why, and other bundles serve on.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use swarmlog_broker::Bundle;
use swarmlog_model::store::StoreError;
use swarmlog_model::{Command, Refusal, RefusalKind};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, timeout_at};

use super::{Audience, Message, Post};
use crate::broker::Broker;
use crate::cluster::Cluster;
use crate::port::CommandBatch;

/// On a single node, and in a cluster, whose stores come back by themselves.
const REOPEN_AFTER: [Duration; 2] = [Duration::from_secs(5), Duration::from_millis(500)];
/// Without a client it is tried less often, but it has data to archive all the same.
const REOPEN_UNASKED_AFTER: [Duration; 2] = [Duration::from_secs(60), Duration::from_secs(10)];

const SALVAGE: &str = "; `swarmlog salvage` shows what can be saved";

/// What arrives meanwhile is kept in `early`. `None` if it is told to stop first.
pub async fn open(
    broker: &Arc<Broker>,
    post: &Post,
    messages: &mut UnboundedReceiver<Message>,
    (audience, early): (&mut Audience, &mut Vec<Message>),
) -> Option<Bundle> {
    let (id, is_clustered, first_tried) = (post.bundle, broker.cluster.is_some(), Instant::now());
    loop {
        let began = Instant::now();
        let mut attempt = pin!(try_opening(broker, post));
        let error = loop {
            tokio::select! {
                opened = &mut attempt => match opened {
                    Ok(bundle) => {
                        if is_clustered {
                            tracing::info!(bundle = %id, millis = began.elapsed().as_millis(), "took a bundle over");
                        }
                        return Some(bundle);
                    }
                    Err(error) => break error,
                },
                message = messages.recv() => match message? {
                    Message::Abandon => return None,
                    message => early.push(message),
                },
            }
        };
        if !matches!(error, StoreError::Conflict(_)) {
            tracing::error!(bundle = %id, %error, "cannot open a bundle");
        }
        let has_waited = |cluster: &Cluster| first_tried.elapsed() > cluster.patience();
        if matches!(error, StoreError::Io(_)) && broker.cluster.as_ref().is_some_and(has_waited) {
            tokio::spawn(broker.clone().give_up(post.clone()));
        }
        let kind = if matches!(error, StoreError::Conflict(_)) {
            RefusalKind::NotOwner
        } else {
            RefusalKind::Storage
        };
        let remedy = if matches!(error, StoreError::Damaged(_)) { SALVAGE } else { "" };
        let refusal = kind.because(format!("bundle {id} cannot be opened: {error}{remedy}"));
        let (failed_at, mut waiting) = (Instant::now(), std::mem::take(early).into_iter());
        let retry_at = failed_at + REOPEN_AFTER[usize::from(is_clustered)];
        loop {
            let (message, is_fresh) = match waiting.next() {
                Some(message) => (message, false),
                None => match timeout_at(
                    failed_at + REOPEN_UNASKED_AFTER[usize::from(is_clustered)],
                    messages.recv(),
                )
                .await
                {
                    Ok(message) => (message?, true),
                    Err(_) => break,
                },
            };
            match message {
                Message::Commands(_) if is_fresh && Instant::now() >= retry_at => {
                    break early.push(message);
                }
                Message::Commands(batch) if is_clustered && appends(&batch) => audience
                    .refuse(batch, &Refusal { kind: RefusalKind::NotOwner, ..refusal.clone() }),
                Message::Commands(batch) => audience.refuse(batch, &refusal),
                Message::Close(_) | Message::Abandon => {
                    return {
                        early.extend(waiting);
                        None
                    };
                }
                _ => {}
            }
        }
    }
}

async fn try_opening(broker: &Arc<Broker>, post: &Post) -> Result<Bundle, StoreError> {
    let _turn = match &broker.cluster {
        Some(cluster) => cluster.openings.acquire().await.ok(),
        None => None,
    };
    let (broker, post) = (broker.clone(), post.clone());
    let opening = tokio::task::spawn_blocking(move || {
        // Opening fences the owner, so it must not rest on an old view.
        let confirm = || broker.cluster.as_ref().map_or(Ok(()), |_| broker.confirm_tenure(&post));
        Bundle::take_over(post.bundle, broker.config.bundle.clone(), &broker.stores, confirm)
    });
    opening.await.unwrap_or_else(|error| Err(StoreError::Io(error.to_string())))
}

/// Whether a client that is refused could still get a later entry in ahead of this one.
fn appends(batch: &CommandBatch) -> bool {
    batch.commands.iter().any(|command| matches!(command, Command::Append { .. }))
}
