//! The requests that tell where consumers are in their topics, and that move them.

use std::collections::HashSet;

use swarmlog_model::{TopicName, UnixMillis};

use super::{Client, ClientError, Handle, Subscription};
use crate::proto::{self, Body, MessageIdData, SubType};

/// The part of a message id that orders the entries of one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub ledger: i64,
    pub entry: i64,
}

impl From<&MessageIdData> for Position {
    fn from(id: &MessageIdData) -> Self {
        Self { ledger: id.ledger_id, entry: id.entry_id }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// The topic's last entry; `None` if it never had one, or if all have expired.
    pub last: Option<Position>,
    /// Nothing up to and including this will be delivered any more.
    pub passed: Option<Position>,
}

impl Progress {
    /// Whether an entry up to and including `end` may still be delivered.
    pub fn has_more_through(&self, end: Position) -> bool {
        self.last.is_some_and(|last| self.passed < Some(last.min(end)))
    }
}

impl Client {
    pub async fn progress_of(
        &mut self,
        consumers: &[Handle],
    ) -> Result<Vec<Progress>, ClientError> {
        let request = |_, handle, request_id| {
            Body::GetLastMessageId(proto::HandleRequest { handle, request_id })
        };
        let progress = |response| match response {
            Body::LastMessageIdResponse(response) => Ok(Progress {
                last: Some(Position::from(&response.last_message_id))
                    .filter(|last| last.entry >= 0),
                passed: response.consumer_mark_delete_position.as_ref().map(Position::from),
            }),
            other => Err(ClientError::unexpected(Some(other))),
        };
        self.ask_for(consumers, request).await?.into_iter().map(progress).collect()
    }

    /// Moves each consumer to the first entry published at or after `time`. Takes what
    /// [`Self::subscribe`] took and returned, and must come before the first permits.
    pub async fn seek(
        &mut self,
        consumers: &[Handle],
        topics: &[TopicName],
        subscription: &Subscription<'_>,
        time: UnixMillis,
    ) -> Result<(), ClientError> {
        let request = |_, consumer_id, request_id| {
            let message_publish_time = Some(time.0);
            Body::Seek(proto::Seek {
                consumer_id,
                request_id,
                message_id: None,
                message_publish_time,
            })
        };
        self.ask_for(consumers, request).await?;
        // The broker closes a consumer before it answers, and keeps the cursor for its return.
        let sought: HashSet<_> = consumers.iter().map(|consumer| consumer.0 as u64).collect();
        self.put_aside.retain(|frame| {
            !matches!(&frame.command, Some(Body::CloseConsumer(close)) if sought.contains(&close.handle))
        });
        self.attach(consumers, topics, subscription, SubType::Exclusive).await
    }
}

#[cfg(test)]
mod tests;
