use std::fmt;

use crate::Refused;

/// What a caller can do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting or a name is wrong.
    Invalid,
    /// The broker cannot be reached, or refuses for now. That includes a login that it refuses.
    Unavailable,
    /// The ring is full. Send again later.
    Full,
    /// The back end will never take this message.
    Rejected,
    /// The producer has been closed.
    Closed,
}

/// It names its cause, and never a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    /// So that a full ring allocates nothing.
    cause: std::borrow::Cow<'static, str>,
}

impl Error {
    /// What to do about it.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn invalid(cause: impl ToString) -> Self {
        Self { kind: ErrorKind::Invalid, cause: cause.to_string().into() }
    }

    pub(crate) fn unavailable(cause: impl ToString) -> Self {
        Self { kind: ErrorKind::Unavailable, cause: cause.to_string().into() }
    }

    pub(crate) fn rejected(cause: impl ToString) -> Self {
        Self { kind: ErrorKind::Rejected, cause: cause.to_string().into() }
    }

    pub(crate) fn of_ring(refused: Refused) -> Self {
        match refused {
            Refused::Full => Self { kind: ErrorKind::Full, cause: "the ring is full".into() },
            Refused::NoReader => {
                Self { kind: ErrorKind::Closed, cause: "the producer is closed".into() }
            }
            Refused::TooLarge { .. } | Refused::ClaimUsedUp => Self::rejected(refused),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Error {}
