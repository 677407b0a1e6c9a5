//! Where threads and tasks sleep until something changes. It is off the path of a busy ring.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::task::{Context, Poll, Waker};

use super::sync::{AtomicBool, Condvar, Mutex, fence};

/// With more tasks waiting at once, the list grows.
const WAKERS_RESERVED: usize = 64;

pub struct Bell {
    has_listeners: AtomicBool,
    wakers: Mutex<VecDeque<Waker>>,
    threads: Condvar,
}

impl Bell {
    pub fn new() -> Self {
        let wakers = Mutex::new(VecDeque::with_capacity(WAKERS_RESERVED));
        Self { has_listeners: AtomicBool::new(false), wakers, threads: Condvar::new() }
    }

    /// Call it after the change.
    #[inline]
    pub fn ring(&self) {
        // Either this sees the listener, or the listener sees the change.
        fence(SeqCst);
        if self.has_listeners.load(Relaxed) {
            self.wake_all();
        }
    }

    #[cold]
    fn wake_all(&self) {
        let mut wakers = self.wakers.lock().unwrap_or_else(PoisonError::into_inner);
        self.has_listeners.store(false, Relaxed);
        self.threads.notify_all();
        // A waker may run its task at once, so each is woken without the lock.
        for _ in 0..wakers.len() {
            let waker = wakers.pop_front();
            drop(wakers);
            waker.into_iter().for_each(Waker::wake);
            wakers = self.wakers.lock().unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// Sleeps until the next ring, unless `is_ready`. It may return early.
    pub fn sleep_unless(&self, is_ready: impl FnOnce() -> bool) {
        let wakers = self.wakers.lock().unwrap_or_else(PoisonError::into_inner);
        if !self.listen(is_ready) {
            drop(self.threads.wait(wakers));
        }
    }

    /// As [`Self::poll`], until `is_ready`. A task that gives up leaves nothing behind.
    pub async fn wait_until(&self, is_ready: impl Fn() -> bool) {
        struct Waiter<'a>(&'a Bell, Option<Waker>);
        impl Drop for Waiter<'_> {
            fn drop(&mut self) {
                let Some(own) = &self.1 else { return };
                let mut wakers = self.0.wakers.lock().unwrap_or_else(PoisonError::into_inner);
                let listed = wakers.iter().position(|known| known.will_wake(own));
                let listed = listed.and_then(|index| wakers.remove(index));
                drop(wakers);
                // Another wait of the same task may have shared it, and then asks again.
                listed.into_iter().for_each(Waker::wake);
            }
        }
        let mut waiter = Waiter(self, None);
        poll_fn(|context| {
            let ready = self.poll(context, &is_ready);
            waiter.1 = ready.is_pending().then(|| context.waker().clone());
            ready
        })
        .await
    }

    /// As [`Self::sleep_unless`], for a task.
    pub fn poll(&self, context: &Context, is_ready: impl FnOnce() -> bool) -> Poll<()> {
        let mut wakers = self.wakers.lock().unwrap_or_else(PoisonError::into_inner);
        if self.listen(is_ready) {
            return Poll::Ready(());
        }
        if !wakers.iter().any(|known| known.will_wake(context.waker())) {
            wakers.push_back(context.waker().clone());
        }
        Poll::Pending
    }

    fn listen(&self, is_ready: impl FnOnce() -> bool) -> bool {
        self.has_listeners.store(true, Relaxed);
        fence(SeqCst);
        is_ready()
    }
}
