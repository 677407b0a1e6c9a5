//! Cuts an answer into the pieces that were asked for, and hands each on as it is complete.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use swarmlog_model::store::TakePiece;

use super::failure::Failure;

/// Far above the rate at which a request counts as stalled.
const BYTES_PER_SECOND_MIN: u64 = 16 << 20;

struct Progress {
    lengths: Vec<usize>,
    /// These are not handed on again if the request is repeated.
    taken: usize,
    take: TakePiece,
}

/// It travels with its request.
#[derive(Clone)]
pub struct Pieces {
    progress: Arc<Mutex<Progress>>,
    bytes_per_second: Option<u64>,
}

impl Pieces {
    pub fn new(lengths: Vec<usize>, bytes_per_second: Option<u64>, take: TakePiece) -> Self {
        Self {
            progress: Arc::new(Mutex::new(Progress { lengths, taken: 0, take })),
            bytes_per_second,
        }
    }

    /// The least time that so much of the answer may take.
    pub fn time_for(&self, bytes: usize) -> Duration {
        let time = |bytes_per_second: u64| {
            Duration::from_secs_f64(
                bytes as f64 / bytes_per_second.max(BYTES_PER_SECOND_MIN) as f64,
            )
        };
        self.bytes_per_second.map(time).unwrap_or_default()
    }

    /// Takes the next bytes of the answer, whose piece of this `index` so far holds `piece`.
    pub fn feed(
        &self,
        (index, piece): &mut (usize, Vec<u8>),
        mut bytes: &[u8],
    ) -> Result<(), Failure> {
        let progress = &mut *self.progress.lock().unwrap_or_else(PoisonError::into_inner);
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
        let progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        progress.taken == progress.lengths.len()
    }
}

#[test]
fn a_pace_never_stretches_a_request_towards_its_deadline() {
    let seconds = |bytes_per_second| {
        Pieces::new(Vec::new(), bytes_per_second, Box::new(drop)).time_for(64 << 20).as_secs()
    };
    assert_eq!([None, Some(u64::MAX), Some(32 << 20), Some(0)].map(seconds), [0, 0, 2, 4]);
}
