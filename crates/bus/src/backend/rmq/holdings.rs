//! The queues that a member has locked, and how far each is pulled, handled and committed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::frame::{Command, Malformed, response};
use super::message::take_stored;
use super::route::Queue;
use crate::{Error, Message};

/// The rest of a pull that inflates to more is pulled again.
const UNPACKED_BYTES_MAX: usize = 8 << 20;

/// Tells a pull's response from that of one which was given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(u64);

#[derive(Default)]
struct Holding {
    pulled_end: u64,
    handled_end: u64,
    committed_end: u64,
    in_inbox: usize,
    pull: Option<Ticket>,
    /// It has become another member's, and is pulled no more.
    is_leaving: bool,
    /// Why the message at `pulled_end` cannot be read. It holds up this queue alone.
    obstacle: Option<Error>,
}

#[derive(Default)]
pub struct Holdings {
    queues: BTreeMap<Queue, Holding>,
    /// For each pull with messages in the inbox, its queue and the offset after each of them.
    unhandled: VecDeque<(Queue, VecDeque<u64>)>,
    tickets: u64,
}

impl Holdings {
    pub fn queues(&self) -> BTreeSet<Queue> {
        self.queues.keys().cloned().collect()
    }

    pub fn add(&mut self, queue: Queue, start: u64) {
        let (pulled_end, handled_end, committed_end) = (start, start, start);
        let holding = Holding { pulled_end, handled_end, committed_end, ..Holding::default() };
        self.queues.insert(queue, holding);
    }

    /// None of their messages may be in the inbox.
    pub fn remove(&mut self, queues: &BTreeSet<Queue>) {
        self.queues.retain(|queue, _| !queues.contains(queue));
    }

    pub fn keep_only(&mut self, wanted: &BTreeSet<Queue>) {
        for (queue, holding) in &mut self.queues {
            holding.is_leaving = !wanted.contains(queue);
            holding.pull.take_if(|_| holding.is_leaving);
        }
    }

    pub fn has_leavers(&self) -> bool {
        self.queues.values().any(|holding| holding.is_leaving)
    }

    /// The leaving queues that the handler has done with.
    pub fn drained_leavers(&self) -> BTreeSet<Queue> {
        let drained = self.queues.iter().filter(|(_, it)| it.is_leaving && it.in_inbox == 0);
        drained.map(|(queue, _)| queue.clone()).collect()
    }

    pub fn obstacle(&self) -> Option<Error> {
        self.queues.values().find_map(|holding| holding.obstacle.clone())
    }

    pub fn retry_obstacles(&mut self) {
        self.queues.values_mut().for_each(|holding| holding.obstacle = None);
    }

    /// The pulls to make now, with their offsets.
    pub fn start_pulls(&mut self) -> Vec<(Queue, u64, Ticket)> {
        let mut pulls = Vec::new();
        for (queue, holding) in &mut self.queues {
            if holding.pull.is_none() && !holding.is_leaving && holding.obstacle.is_none() {
                self.tickets += 1;
                holding.pull = Some(Ticket(self.tickets));
                pulls.push((queue.clone(), holding.pulled_end, Ticket(self.tickets)));
            }
        }
        pulls
    }

    /// Returns the messages, which must go into the inbox.
    pub fn pulled(
        &mut self,
        queue: Queue,
        ticket: Ticket,
        mut pulled: Command,
    ) -> Result<Vec<Message>, Malformed> {
        let Some(holding) = self.queues.get_mut(&queue).filter(|it| it.pull == Some(ticket)) else {
            return Ok(Vec::new());
        };
        holding.pull = None;
        let (from, to) = (holding.pulled_end, pulled.offset("nextBeginOffset")?);
        match pulled.code {
            response::SUCCESS if to <= from => return Err(Malformed("a pull that moves nothing")),
            response::PULL_OFFSET_MOVED => {
                tracing::warn!(?queue, from, to, "a broker has moved a group's offset");
            }
            _ => {}
        }
        let (mut messages, mut ends, mut bytes) = (Vec::new(), VecDeque::new(), 0);
        while !pulled.body.is_empty() && bytes < UNPACKED_BYTES_MAX && holding.obstacle.is_none() {
            match take_stored(&mut pulled.body) {
                Ok((message, end)) => {
                    (holding.pulled_end, bytes) = (end, bytes + message.weight());
                    messages.push(message);
                    ends.push_back(end);
                }
                Err(Malformed(what)) => {
                    let (Queue { broker, index }, offset) = (&queue, holding.pulled_end);
                    holding.obstacle = Some(Error::unavailable(format!(
                        "queue {index} of the broker {broker:?} is held up at offset {offset} by \
                         {what}"
                    )));
                }
            }
        }
        if pulled.body.is_empty() && holding.obstacle.is_none() {
            holding.pulled_end = to;
        }
        holding.in_inbox += ends.len();
        if holding.in_inbox == 0 {
            holding.handled_end = holding.pulled_end;
        }
        if !ends.is_empty() {
            self.unhandled.push_back((queue, ends));
        }
        Ok(messages)
    }

    pub fn handled(&mut self, count: usize) {
        for _ in 0..count {
            let (queue, ends) = self.unhandled.front_mut().expect("it was pushed");
            let holding = self.queues.get_mut(queue).expect("a queue is drained before it goes");
            holding.handled_end = ends.pop_front().expect("an empty pull is not kept");
            holding.in_inbox -= 1;
            self.unhandled.pop_front_if(|(_, ends)| ends.is_empty());
        }
    }

    /// The inbox was emptied, so what it held must be pulled again.
    pub fn rewind(&mut self) {
        self.unhandled.clear();
        for holding in self.queues.values_mut().filter(|holding| holding.in_inbox > 0) {
            (holding.pulled_end, holding.in_inbox) = (holding.handled_end, 0);
            (holding.pull, holding.obstacle) = (None, None);
        }
    }

    pub fn has_uncommitted(&self) -> bool {
        self.queues.values().any(|holding| holding.handled_end != holding.committed_end)
    }

    /// From now on they count as committed.
    pub fn take_uncommitted(&mut self) -> Vec<(Queue, u64)> {
        let moved = self.queues.iter_mut().filter(|(_, it)| it.handled_end != it.committed_end);
        let commit = |(queue, holding): (&Queue, &mut Holding)| {
            holding.committed_end = holding.handled_end;
            (queue.clone(), holding.handled_end)
        };
        moved.map(commit).collect()
    }
}
