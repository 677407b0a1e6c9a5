//! A simulated producer, on a session of its own.

use std::collections::VecDeque;

use fastrand::Rng;
use swarmlog_model::{
    Command, Entry, Event, Layout, Offset, OpenProducer, Parcel, ProducerId, RequestId, SessionId,
    Ticket, UnixMillis,
};

use crate::history::TopicHistory;
use crate::payload::{self, Message};
use crate::{Node, Violation, require};

pub const KEYS: u8 = 8;

pub struct Producer {
    pub topic: usize,
    pub is_gone: bool,
    session: SessionId,
    is_open: bool,
    in_flight: VecDeque<(u64, Entry)>,
    last_end: Offset,
}

impl Producer {
    pub fn connect(
        node: &mut Node,
        session: SessionId,
        topic: usize,
        history: &TopicHistory,
    ) -> Self {
        let open = OpenProducer {
            request: RequestId(0),
            producer: ProducerId(0),
            topic: history.name.clone(),
            create_topic: true,
            name: session.to_string().into(),
            initial_subscription: None,
            about: Default::default(),
            access: Default::default(),
            epoch: None,
            doubts: false,
        };
        node.command(history.bundle, session, Command::OpenProducer(Box::new(open)));
        let (in_flight, last_end) = Default::default();
        Self { topic, is_gone: false, session, is_open: false, in_flight, last_end }
    }

    pub fn publish(
        &mut self,
        node: &mut Node,
        random: &mut Rng,
        history: &mut TopicHistory,
        next_id: &mut u64,
    ) {
        if !self.is_open {
            return;
        }
        let sequence = *next_id;
        let mut entry = random_entry(node, random, history, next_id);
        if random.u8(..6) == 0 {
            entry.due =
                UnixMillis(node.wall_clock().0 + random.u64(..=1 << random.clone().u32(..14)));
            history.dues.extend((sequence..*next_id).map(|id| (id, entry.due)));
        }
        self.in_flight.push_back((sequence, entry.clone()));
        let ticket = Ticket { producer: ProducerId(0), sequence, highest_sequence: 0 };
        node.command(history.bundle, self.session, Command::Publish { ticket, entry });
    }

    pub fn is_waiting(&self) -> bool {
        !self.is_gone && !self.in_flight.is_empty()
    }

    pub fn hear(&mut self, event: Event, history: &mut TopicHistory) -> Result<(), Violation> {
        match event {
            Event::ProducerOpened { answer, .. } => {
                (self.is_open, self.is_gone) = (answer.is_ok(), answer.is_err());
            }
            Event::Published { ticket, answer: Ok(id) } => {
                let oldest =
                    self.in_flight.pop_front_if(|(sequence, _)| *sequence == ticket.sequence);
                let (_, entry) = oldest.ok_or("a receipt came out of order")?;
                require!(id.offset >= self.last_end, "a producer's entries changed places");
                let parcel = Parcel { offset: id.offset, entry };
                self.last_end = parcel.span().end;
                history.witness(id.topic, &parcel)?;
                history.entries.push(parcel.span());
            }
            Event::ProducerClosed { .. } => {
                self.is_gone = true;
                history.refused.extend(self.in_flight.drain(..).map(|(first_id, _)| first_id));
            }
            other => return Err(format!("a producer was sent {other:?}")),
        }
        Ok(())
    }
}

/// It is noted as sent.
pub fn random_entry(
    node: &Node,
    random: &mut Rng,
    history: &mut TopicHistory,
    next_id: &mut u64,
) -> Entry {
    let (layout, count) = match random.u8(..3) {
        0 => (Layout::Single, 1),
        _ if random.u8(..40) == 0 => (Layout::Batch, random.u64(60..140)),
        _ => (Layout::Batch, random.u64(1..6)),
    };
    let (one_key, sequence) = (random.bool().then(|| random.u8(..KEYS)), *next_id);
    *next_id += count;
    let message = |id| Message { id, key: one_key.unwrap_or_else(|| random.u8(..KEYS)) };
    let messages: Vec<_> = (sequence..*next_id).map(message).collect();
    let padding = match random.u32(..1500) {
        0 => random.usize(1 << 20..3 << 20),
        1 => (1 << 20) - random.usize(..120),
        2..100 => random.usize(..20_000),
        _ => random.usize(..200),
    };
    // Producers' clocks disagree, so publish times are not in order.
    let time = UnixMillis(node.now.0 - random.u64(..500));
    let entry = payload::entry(&messages, layout, time, padding);
    history.note_sent(sequence..*next_id, node.now, entry.body.len());
    entry
}
