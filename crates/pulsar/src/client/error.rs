//! Why a client cannot go on.

use swarmlog_model::Refusal;

use crate::message::Unreadable;
use crate::proto::{self, Body, ServerError};
use crate::wire::{ChecksumMismatch, Fault};

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(
        "{0:?} is not a broker address of the form pulsar://HOST:PORT or pulsar+ssl://HOST:PORT"
    )]
    BadUrl(String),
    #[error("cannot reach a broker at {url}: {cause}")]
    Unreachable { url: String, cause: std::io::Error },
    #[error("the TLS handshake failed: {0}")]
    Handshake(std::io::Error),
    #[error("the broker closed the connection")]
    Disconnected,
    #[error("the broker did not answer in time")]
    TimedOut,
    #[error("the broker refused: {0}")]
    Refused(String),
    /// The same entry would be refused again. The connection goes on.
    #[error("the broker refused: {reason}")]
    EntryNotAllowed { producer_id: u64, sequence_id: u64, reason: String },
    #[error("the broker closed a producer or consumer")]
    Closed,
    #[error(transparent)]
    Name(#[from] Refusal),
    #[error(transparent)]
    Protocol(#[from] Fault),
    #[error(transparent)]
    Checksum(#[from] ChecksumMismatch),
    #[error("a message cannot be read: {0}")]
    Unreadable(#[from] Unreadable),
    #[error("the connection failed: {0}")]
    Io(#[from] std::io::Error),
}

impl ClientError {
    /// What precedes an `@` may be a password.
    pub(super) fn bad_url(url: &str) -> Self {
        Self::BadUrl(url.rsplit_once('@').map_or(url.into(), |(_, rest)| format!("***@{rest}")))
    }

    pub(super) fn unexpected(command: Option<Body>) -> Self {
        match command {
            Some(Body::SendError(refusal))
                if refusal.error == ServerError::NotAllowedError as i32 =>
            {
                let proto::SendError { producer_id, sequence_id, message: reason, .. } = refusal;
                Self::EntryNotAllowed { producer_id, sequence_id, reason }
            }
            Some(Body::Error(proto::Error { message, .. }))
            | Some(Body::SendError(proto::SendError { message, .. }))
            | Some(Body::LookupResponse(proto::LookupResponse {
                message: Some(message), ..
            }))
            | Some(Body::PartitionedMetadataResponse(proto::PartitionedMetadataResponse {
                message: Some(message),
                ..
            })) => Self::Refused(message),
            Some(Body::CloseProducer(_) | Body::CloseConsumer(_)) => Self::Closed,
            other => Fault::Unexpected(format!("the broker sent {other:?}")).into(),
        }
    }
}
