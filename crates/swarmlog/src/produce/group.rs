//! Messages that are at hand go together. A group becomes one batch for each partition.

use anyhow::ensure;
use swarmlog_pulsar::message::Message;

const GROUP_BYTES_MAX: usize = 128 << 10;
const GROUP_MESSAGES_MAX: usize = 1000;

pub struct Group {
    message_bytes_max: usize,
    messages: Vec<Message>,
    bytes: usize,
}

impl Group {
    pub fn new(message_bytes_max: usize) -> Self {
        Self { message_bytes_max, messages: Vec::new(), bytes: 0 }
    }

    pub fn message_bytes_max(&self) -> usize {
        self.message_bytes_max
    }

    /// If not, the message belongs in the next group, which it may fill alone.
    pub fn has_room_for(&self, message: &Message) -> bool {
        self.messages.len() < GROUP_MESSAGES_MAX
            && self.bytes + message.size() <= GROUP_BYTES_MAX.min(self.message_bytes_max)
    }

    pub fn add(&mut self, message: Message) -> anyhow::Result<()> {
        let (size, limit) = (message.size(), self.message_bytes_max);
        ensure!(
            size.max(message.value.len() + 1024) <= limit + 1024,
            "a message of {size} bytes is over the broker's maxMessageSize of {limit}"
        );
        self.bytes += size;
        self.messages.push(message);
        Ok(())
    }

    /// Empties the group; `None` if it was empty.
    pub fn take(&mut self) -> Option<Vec<Message>> {
        self.bytes = 0;
        Some(std::mem::take(&mut self.messages)).filter(|messages| !messages.is_empty())
    }
}
