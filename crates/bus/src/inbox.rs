//! From a back end to a handler's thread: messages that are acknowledged once they are handled.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use crate::{Error, Message};

const MESSAGES_MAX: usize = 8192;
const BYTES_MAX: usize = 8 << 20;
/// While the handler has more to do, acknowledgements are gathered for this long.
const ACK_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Queue {
    /// The handler is at the first.
    pub messages: VecDeque<Message>,
    pub bytes: usize,
    /// Rises when the first message is taken back.
    pub generation: u64,
    /// Since the last [`News::Handled`].
    pub handled: usize,
    pub has_begun: bool,
    pub is_stopping: bool,
    pub handler_has_ended: bool,
    pub fault: Option<Error>,
    /// For the handler's thread, once the handler has ended.
    pub last_act: Option<Box<dyn FnOnce() + Send>>,
}

/// Where the connection's task and the handler's thread meet.
#[derive(Default)]
pub struct Desk {
    pub queue: Mutex<Queue>,
    pub for_handler: Condvar,
    pub for_connection: Notify,
    pub begun: Notify,
}

impl Desk {
    pub fn begin(&self) {
        let mut queue = self.queue.lock();
        (queue.has_begun, queue.fault) = (true, None);
        self.begun.notify_one();
    }

    /// Takes back all that is not handled, for when it may have become another member's. Returns
    /// what the next [`News::Handled`] would have. The handler may still be at one of the rest.
    #[must_use = "what is handled would come again"]
    pub fn recall(&self) -> usize {
        self.recall_where(std::iter::repeat(true))
    }

    /// As [`Self::recall`], for some. `is_lost` covers every message that no news has told of.
    #[must_use = "what is handled would come again"]
    pub fn recall_where(&self, is_lost: impl Iterator<Item = bool>) -> usize {
        let mut queue = self.queue.lock();
        let mut is_lost = is_lost.skip(queue.handled).peekable();
        queue.generation += u64::from(is_lost.peek() == Some(&true));
        queue.messages.retain(|_| is_lost.next() == Some(false));
        queue.bytes = queue.messages.iter().map(Message::weight).sum();
        self.for_handler.notify_one();
        std::mem::take(&mut queue.handled)
    }
}

pub enum News {
    /// So many more of the pushed messages are handled, from the oldest on.
    Handled(usize),
    /// The handler has ended, and all that it has handled has been told.
    Stop,
}

pub struct Inbox {
    desk: Arc<Desk>,
    last_news: Instant,
    /// Connections in a row that have ended with nothing handled.
    pub failures: u32,
}

impl Inbox {
    pub fn new(desk: Arc<Desk>) -> Self {
        Self { desk, last_news: Instant::now(), failures: 0 }
    }

    /// The group is joined, or a fault that was [noted](Self::note) is over.
    pub fn begin(&mut self) {
        self.desk.begin();
    }

    /// This is why nothing arrives.
    pub fn note(&self, fault: Error) {
        self.desk.queue.lock().fault = Some(fault);
    }

    /// Ask the broker for more only while this holds. News of handled ones, or a recall, makes room.
    pub fn has_room(&self) -> bool {
        let queue = self.desk.queue.lock();
        queue.messages.len() < MESSAGES_MAX && queue.bytes < BYTES_MAX
    }

    pub fn push(&mut self, messages: impl IntoIterator<Item = Message>) {
        let queue = &mut *self.desk.queue.lock();
        let weigh = |message: &Message| queue.bytes += message.weight();
        queue.messages.extend(messages.into_iter().inspect(weigh));
        self.desk.for_handler.notify_one();
    }

    pub fn desk(&self) -> &Arc<Desk> {
        &self.desk
    }

    /// It is safe to cancel.
    pub async fn news(&mut self) -> News {
        loop {
            let due = self.last_news + ACK_INTERVAL;
            let is_gathering = {
                let mut queue = self.desk.queue.lock();
                let is_idle = queue.messages.is_empty() || queue.handler_has_ended;
                match queue.handled {
                    0 if queue.handler_has_ended => return News::Stop,
                    0 => false,
                    _ if !is_idle && Instant::now() < due => true,
                    _ => {
                        (self.last_news, self.failures) = (Instant::now(), 0);
                        return News::Handled(std::mem::take(&mut queue.handled));
                    }
                }
            };
            tokio::select! {
                () = sleep_until(due), if is_gathering => {}
                () = self.desk.for_connection.notified() => {}
            }
        }
    }
}

#[test]
fn a_recall_of_some_disturbs_the_handler_only_if_its_message_is_lost() {
    let message = |payload: &'static str| Message { key: None, payload: payload.into() };
    let mut inbox = Inbox::new(Arc::default());
    inbox.push(["b", "c", "d"].map(message));
    inbox.desk.queue.lock().handled = 1;
    assert_eq!(inbox.desk.recall_where([true, false, true, false].into_iter()), 1);
    assert_eq!(inbox.desk.queue.lock().generation, 0);
    assert_eq!(inbox.desk.recall_where([true, false].into_iter()), 0);
    let queue = inbox.desk.queue.lock();
    assert_eq!((queue.generation, queue.bytes), (1, message("d").weight()));
    assert_eq!(queue.messages, [message("d")]);
}
