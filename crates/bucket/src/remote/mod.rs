//! A bucket behind the S3 protocol.
//!
//! It sends only what every such store accepts: one plain PUT with the content's SHA-256 in its
//! signature, ranged GETs, listings and single DELETEs. `object_store` builds and signs these and
//! parses listings; `transport` sends them, and `answer` judges what comes back.

mod answer;
mod failure;
mod keys;
mod options;
mod pieces;
mod transport;
mod worker;

use std::cell::Cell;
use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::Instant;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt, PutPayload};
use swarmlog_model::store::{Bucket, StoreError, TakePiece};

use self::failure::Failure;
use self::options::without_slash;
pub use self::options::{Credentials, Dialect, RemoteOptions};
use self::pieces::Pieces;
use self::transport::Transport;
use self::worker::{REQUEST_TIME_MAX, Worker, next_patience, with_deadline};
use crate::key::{check_folder, check_key, check_range, cut_short, is_name, missing};
use crate::line::one_line;

const DELETES_AT_ONCE: usize = 16;
const PAGE_KEYS_MAX: usize = 1000;
/// A token goes into a URL, and `object_store` panics on one that is too long.
const PAGE_TOKEN_BYTES_MAX: usize = 8 << 10;

/// Its methods block, so they must not be called from a task.
pub struct RemoteBucket {
    store: AmazonS3,
    worker: Worker,
    place: String,
    /// Multiplies the time that an upload is allowed for its bytes.
    patience: AtomicUsize,
}

impl RemoteBucket {
    /// Sends nothing. `on_thread_start` runs on each thread that the bucket starts.
    pub fn new(options: RemoteOptions, on_thread_start: fn()) -> Result<Self, StoreError> {
        let address = options.address()?;
        let place = format!("bucket {} at {}", options.bucket, without_slash(&address.endpoint));
        let store = AmazonS3Builder::new()
            .with_credentials(keys::provider(&options, &address.region)?)
            .with_http_connector(Transport::new(&address.bucket)?)
            .with_bucket_name(options.bucket)
            .with_region(address.region)
            // This makes it add nothing to the URL, which names the bucket in either style.
            .with_virtual_hosted_style_request(true)
            .with_endpoint(without_slash(&address.bucket))
            .with_disable_bulk_delete(true)
            .build()
            .map_err(|error| StoreError::Denied(format!("cannot use {place}: {error}")))?;
        let worker = Worker::start(on_thread_start).map_err(|error| {
            StoreError::Io(format!("cannot start a thread for {place}: {error}"))
        })?;
        Ok(Self { store, worker, place, patience: AtomicUsize::new(1) })
    }

    /// Once the store has confirmed nothing for a request's whole time, the remaining keys fail
    /// unsent. Otherwise a store that hangs would cost that time over and over.
    async fn delete_one(&self, key: &str, confirmed: &Cell<Instant>) -> Result<(), StoreError> {
        check_key(key)?;
        let outcome = if confirmed.get().elapsed() >= REQUEST_TIME_MAX {
            Err(Failure::Other("the store has stopped answering".into()))
        } else {
            with_deadline(0, self.store.delete(&Path::from(key))).await
        };
        if let Ok(()) | Err(Failure::Missing | Failure::Denied { .. }) = outcome {
            confirmed.set(Instant::now());
        }
        match outcome {
            Ok(()) | Err(Failure::Missing) => Ok(()),
            Err(failure) => Err(self.error("delete", key, &failure)),
        }
    }

    fn error(&self, verb: &str, key: &str, failure: &Failure) -> StoreError {
        let text = format!("cannot {verb} {key} in {self}: {failure}");
        match failure {
            Failure::Denied { .. } => StoreError::Denied(text),
            _ => StoreError::Io(text),
        }
    }
}

impl fmt::Display for RemoteBucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.place)
    }
}

impl fmt::Debug for RemoteBucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.place)
    }
}

impl Bucket for RemoteBucket {
    fn put(&self, key: &str, content: Vec<Bytes>) -> Result<(), StoreError> {
        check_key(key)?;
        let (path, payload) = (Path::from(key), PutPayload::from_iter(content));
        let (started, patience) = (Instant::now(), self.patience.load(Ordering::Relaxed));
        let weight = payload.content_length().saturating_mul(patience);
        let request = with_deadline(weight, self.store.put(&path, payload));
        // On the worker, hashing the content would stall every read.
        let outcome = self.worker.run_here(request);
        self.patience.store(next_patience(patience, weight, started.elapsed()), Ordering::Relaxed);
        outcome.map(drop).map_err(|failure| self.error("write", key, &failure))
    }

    fn get(&self, key: &str, range: Range<u64>) -> Result<Bytes, StoreError> {
        let (length, (sender, receiver)) = (check_range(key, &range)?, mpsc::channel());
        self.get_pieces(
            key,
            range.start,
            vec![length],
            None,
            Box::new(move |all| drop(sender.send(all))),
        )?;
        receiver.try_recv().map_err(|_| cut_short(key, self))
    }

    fn get_pieces(
        &self,
        key: &str,
        start: u64,
        lengths: Vec<usize>,
        bytes_per_second: Option<u64>,
        take: TakePiece,
    ) -> Result<(), StoreError> {
        check_key(key)?;
        let range = start..lengths.iter().fold(start, |end, one| end.saturating_add(*one as u64));
        let length = check_range(key, &range)?;
        // No store has an object this large, and some cannot parse the number.
        if i64::try_from(range.end).is_err() {
            return Err(cut_short(key, self));
        }
        let (store, path) = (self.store.clone(), Path::from(key));
        let mut options = GetOptions::new().with_range(Some(range));
        options.extensions.insert(Pieces::new(lengths, bytes_per_second, take));
        let request =
            with_deadline(length, async move { store.get_opts(&path, options).await.map(drop) });
        self.worker.run_there(request).map_err(|failure| match failure {
            Failure::Missing => missing(key, self),
            Failure::CutShort => cut_short(key, self),
            _ => self.error("read", key, &failure),
        })
    }

    fn list(
        &self,
        folder: &str,
        after: Option<&str>,
        visit: &mut dyn FnMut(&str, u64),
    ) -> Result<(), StoreError> {
        check_folder(folder)?;
        let prefix = format!("{folder}/");
        let mut options = PaginatedListOptions {
            // Any other `after` is left to the filter below.
            offset: after.filter(|after| is_name(after)).map(|after| format!("{prefix}{after}")),
            delimiter: Some("/".into()),
            // OSS sends a tenth of this unless it is asked.
            max_keys: Some(PAGE_KEYS_MAX),
            ..PaginatedListOptions::default()
        };
        let failed = |failure| self.error("list", folder, &failure);
        loop {
            let request = self.store.list_paginated(Some(&prefix), options.clone());
            let page = self.worker.run_here(with_deadline(0, request)).map_err(failed)?;
            for object in &page.result.objects {
                let name = object.location.as_ref().strip_prefix(&prefix).unwrap_or_default();
                if is_name(name) && name > after.unwrap_or_default() {
                    visit(name, object.size);
                }
            }
            let Some(token) = page.page_token.filter(|token| !token.is_empty()) else {
                return Ok(());
            };
            if token.len() > PAGE_TOKEN_BYTES_MAX || options.page_token.as_ref() == Some(&token) {
                let token = one_line(&token);
                return Err(failed(Failure::Other(format!("the listing is stuck at `{token}`"))));
            }
            options.page_token = Some(token);
        }
    }

    fn delete(&self, keys: &[String]) -> Vec<Result<(), StoreError>> {
        let confirmed = &Cell::new(Instant::now());
        // Out of order, so that one slow key does not hold up the others.
        let deletes = stream::iter(keys.iter().enumerate())
            .map(|(index, key)| async move { (index, self.delete_one(key, confirmed).await) })
            .buffer_unordered(DELETES_AT_ONCE);
        let mut results: Vec<_> = self.worker.run_here(deletes.collect());
        results.sort_unstable_by_key(|&(index, _)| index);
        results.into_iter().map(|(_, result)| result).collect()
    }
}
