//! Cuts an answer into the pieces that were asked for, and hands each on as it is complete.

use std::sync::{Arc, Mutex, PoisonError};

use swarmlog_model::store::TakePiece;

use super::failure::Failure;

struct Progress {
    lengths: Vec<usize>,
    /// These are not handed on again if the request is repeated.
    taken: usize,
    take: TakePiece,
}

/// It travels with its request.
#[derive(Clone)]
pub struct Pieces(Arc<Mutex<Progress>>);

impl Pieces {
    pub fn new(lengths: Vec<usize>, take: TakePiece) -> Self {
        Self(Arc::new(Mutex::new(Progress { lengths, taken: 0, take })))
    }

    /// Takes the next bytes of the answer, whose piece of this `index` so far holds `piece`.
    pub fn feed(
        &self,
        (index, piece): &mut (usize, Vec<u8>),
        mut bytes: &[u8],
    ) -> Result<(), Failure> {
        let progress = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        while !bytes.is_empty() {
            let too_long = || Failure::Other("the store sent more than was asked for".into());
            let missing = progress.lengths.get(*index).ok_or_else(too_long)? - piece.len();
            piece.try_reserve_exact(missing).map_err(|error| Failure::Other(error.to_string()))?;
            let (now, later) = bytes.split_at(missing.min(bytes.len()));
            piece.extend_from_slice(now);
            bytes = later;
            if now.len() == missing {
                let whole = std::mem::take(piece);
                if *index == progress.taken {
                    progress.taken += 1;
                    (progress.take)(whole.into());
                }
                *index += 1;
            }
        }
        Ok(())
    }

    pub fn are_all_taken(&self) -> bool {
        let progress = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        progress.taken == progress.lengths.len()
    }
}
