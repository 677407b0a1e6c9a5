use std::cell::Cell;
use std::fmt;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

thread_local! {
    /// Whether this thread is one of a bus's runtime.
    pub static SERVES_A_BUS: Cell<bool> = const { Cell::new(false) };
}

/// A result that is on its way. A thread calls [`Self::wait`], and a task of any runtime awaits it.
#[must_use = "wait for it, or await it"]
pub struct Pending<T>(Pin<Box<dyn Future<Output = T> + Send>>);

impl<T> Pending<T> {
    /// `result` may only wait for work that runs elsewhere.
    pub(crate) fn new(result: impl Future<Output = T> + Send + 'static) -> Self {
        Self(Box::pin(result))
    }

    /// Blocks this thread until the result is there.
    pub fn wait(self) -> T {
        // An encoder is dropped there with all that it owns, and the work needs a thread to run on.
        match SERVES_A_BUS.get() {
            true => tokio::task::block_in_place(|| self.park_until_ready()),
            false => self.park_until_ready(),
        }
    }

    fn park_until_ready(self) -> T {
        struct Unpark(Thread);
        impl Wake for Unpark {
            fn wake(self: Arc<Self>) {
                self.0.unpark();
            }
        }

        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        // Within a Tokio task, its budget would run out and not be renewed while we block.
        let mut result = pin!(tokio::task::unconstrained(self));
        loop {
            match result.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(result) => return result,
                Poll::Pending => thread::park(),
            }
        }
    }
}

impl<T> Future for Pending<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<T> {
        self.0.as_mut().poll(context)
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Pending")
    }
}
