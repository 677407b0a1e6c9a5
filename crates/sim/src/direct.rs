//! A simulated client that appends idempotently, reads by offset and commits. It outlives its
//! sessions, and on each new one sends again whatever was not answered.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;
use swarmlog_model::{
    Answer, Appended, Bookmark, Bookmarks, Command, Entry, Event, Format, GroupChange, Hits,
    Layout, Offset, Parcel, PartRead, Piece, Query, Read, ReadPart, RefusalKind, Reply, RequestId,
    Sequel, Sequence, SessionId, TermHash, TopicId, Use,
};

use crate::history::{CursorHistory, TopicHistory};
use crate::producer::{KEYS, random_entry};
use crate::{Node, Violation, require};

const IN_FLIGHT_MAX: usize = 5;
/// Look-ups are numbered from here, and commits from 1.
const FIRST_FIND: u64 = 1 << 32;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Reading {
    #[default]
    Idle,
    Asked,
    Watching,
}

#[derive(Default)]
pub struct DirectClient {
    pub session: Option<SessionId>,
    topic: Option<TopicId>,
    /// Oldest first, each with its sequence. The first `sent` are with the bundle.
    unanswered: VecDeque<(u32, Entry)>,
    sent: usize,
    /// Answers to those behind a refused one, which must be refusals too.
    doomed: usize,
    next_sequence: u32,
    last_end: Offset,
    position: Offset,
    reading: Reading,
    /// Only excuses what may have expired.
    pub cursor: CursorHistory,
    commits_sent: i64,
    commit_confirmed: i64,
    queries: usize,
    producer: u64,
    /// The key and the offset of each look-up under way.
    finds: BTreeMap<RequestId, (u8, Offset)>,
    last_find: u64,
}

impl DirectClient {
    pub fn connect(&mut self, node: &mut Node, session: SessionId, history: &TopicHistory) {
        (self.session, self.topic, self.reading) = (Some(session), None, Reading::Idle);
        (self.sent, self.doomed, self.queries) = (0, 0, 0);
        self.finds.clear();
        self.ask(node, history, 0, Query::Topic { name: history.name.clone(), create: true });
        let group = Query::Groups { name: Some(history.name.as_str().into()) };
        self.ask(node, history, self.commit_confirmed, group);
    }

    /// After a salvage that has lost messages, or with `lacks_changes` perhaps commits too.
    pub fn start_over(&mut self, lacks_changes: bool) {
        self.unanswered.clear();
        (self.producer, self.next_sequence) = (self.producer + 1, 0);
        if lacks_changes {
            self.commit_confirmed = 0;
        }
    }

    fn send(&self, node: &mut Node, history: &TopicHistory, command: Command) {
        node.command(history.bundle, self.session.expect("it is connected"), command);
    }

    fn ask(&mut self, node: &mut Node, history: &TopicHistory, tag: i64, query: Query) {
        self.queries += 1;
        self.send(
            node,
            history,
            Command::Query { request: RequestId(tag as u64), query: query.into() },
        );
    }

    pub fn act(
        &mut self,
        node: &mut Node,
        random: &mut Rng,
        history: &mut TopicHistory,
        next_id: &mut u64,
    ) {
        let Some(topic) = self.topic else { return };
        match random.u8(..20) {
            0..8 if self.unanswered.len() < IN_FLIGHT_MAX => {
                let entry = random_entry(node, random, history, next_id);
                let entry = Entry { format: Format::Kafka, layout: Layout::Batch, ..entry };
                let first = self.next_sequence;
                self.next_sequence += entry.count;
                self.unanswered.push_back((first, entry));
                self.send_unsent(node, history, *next_id);
            }
            8 | 9 => {
                self.commits_sent += 1;
                let bookmark =
                    Bookmark { topic, offset: self.commits_sent, epoch: 0, note: "".into() };
                let by_partition = [(("t".into(), 0), bookmark)].into();
                let change = GroupChange::Commit(Bookmarks { kind: "".into(), by_partition });
                let name = history.name.as_str().into();
                self.ask(node, history, self.commits_sent, Query::ChangeGroup { name, change });
            }
            10 if self.reading != Reading::Asked => {
                (self.position, self.reading) =
                    (Offset(random.u64(..=self.position.0)), Reading::Idle);
            }
            11 => {
                let (key, from) = (random.u8(..KEYS), Offset(random.u64(..=self.position.0)));
                self.last_find += 1;
                let (tag, term) = (FIRST_FIND + self.last_find, TermHash::of_key(&[key]));
                self.finds.insert(RequestId(tag), (key, from));
                self.ask(node, history, tag as i64, Query::Find { topic, term, from });
            }
            _ => self.go_on(node, history, random.usize(1..50_000), *next_id),
        }
    }

    /// Sends what is due, and reads on.
    pub fn go_on(
        &mut self,
        node: &mut Node,
        history: &mut TopicHistory,
        bytes_max: usize,
        next_id: u64,
    ) {
        self.send_unsent(node, history, next_id);
        if let Some(topic) = self.topic.filter(|_| self.reading == Reading::Idle) {
            let parts = vec![ReadPart { topic, from: self.position, bytes_max }];
            self.reading = Reading::Asked;
            self.send(
                node,
                history,
                Command::Read(Read { format: Format::Kafka, usage: Use::Send, bytes_max, parts }),
            );
        }
    }

    fn send_unsent(&mut self, node: &mut Node, history: &mut TopicHistory, next_id: u64) {
        let Some(topic) = self.topic.filter(|_| self.doomed == 0) else { return };
        for (first, entry) in self.unanswered.iter().skip(self.sent).cloned() {
            history.note_sent(next_id..next_id, node.now, entry.body.len());
            let sequence = Some(Sequence { producer: self.producer, epoch: 0, first });
            let request = RequestId(first.into());
            self.send(node, history, Command::Append { request, topic, entry, sequence });
        }
        self.sent = self.unanswered.len();
    }

    pub fn unfinished(&self, history: &TopicHistory) -> Option<Violation> {
        let is_at_end = self.reading == Reading::Watching
            && history.skip_lost(self.position).0 >= history.stored.len() as u64;
        let is_done = is_at_end && self.unanswered.is_empty() && self.queries == 0;
        (!is_done)
            .then(|| format!("the direct client of {} is stuck at {}", history.name, self.position))
    }

    pub fn hear(&mut self, event: Event, history: &mut TopicHistory) -> Result<(), Violation> {
        match event {
            Event::Answered { request, answer } => {
                self.queries -= 1;
                match (self.finds.remove(&request), answer) {
                    (Some(find), Ok(reply)) => self.found(find, reply.into_hits(), history),
                    (Some(_), Err(_)) => Ok(()),
                    (_, answer) => {
                        self.answered(request.0 as i64, *answer.map_err(|it| it.to_string())?)
                    }
                }
            }
            Event::Appended { request, answer } => self.appended(request, answer, history),
            Event::Read(mut parts) => {
                let read = parts.pop().ok_or("a read had no answer")?.1;
                self.read(read.map_err(|refusal| refusal.to_string())?, history)
            }
            Event::ReadLater { answer, .. } => {
                self.reading = Reading::Idle;
                self.receive(answer.unwrap_or_default(), history)
            }
            Event::Changed { .. } if self.reading == Reading::Watching => {
                self.reading = Reading::Idle;
                Ok(())
            }
            Event::Changed { .. } => Ok(()),
            other => Err(format!("a direct client was sent {other:?}")),
        }
    }

    fn answered(&mut self, tag: i64, reply: Reply) -> Result<(), Violation> {
        match reply {
            Reply::Topic(facts) => self.topic = Some(facts.id),
            Reply::Groups(groups) => {
                let bookmarks = groups.iter().flat_map(|(_, group)| group.by_partition.values());
                let stored = bookmarks.map(|bookmark| bookmark.offset).max().unwrap_or(0);
                require!(stored >= tag, "a group lost its commit {tag}, and has {stored}");
            }
            _ => self.commit_confirmed = tag,
        }
        Ok(())
    }

    /// The index may give too much, but never too little.
    fn found(
        &self,
        (key, from): (u8, Offset),
        hits: Hits,
        history: &TopicHistory,
    ) -> Result<(), Violation> {
        let known = history.stored.iter().zip(0..hits.end.0).skip(from.0 as usize);
        for (_, offset) in
            known.filter(|(stored, _)| stored.is_some_and(|it| it.message.key == key))
        {
            let is_hit = hits.spans.iter().any(|span| span.contains(Offset(offset)));
            require!(
                is_hit || self.cursor.may_skip(history, offset),
                "the index lacks offset {offset}"
            );
        }
        Ok(())
    }

    fn appended(
        &mut self,
        request: RequestId,
        answer: Answer<Appended>,
        history: &mut TopicHistory,
    ) -> Result<(), Violation> {
        let offset = match answer {
            _ if self.doomed > 0 => {
                self.doomed -= 1;
                require!(answer.is_err(), "an entry overtook one that was refused");
                return Ok(());
            }
            Err(refusal) if refusal.kind == RefusalKind::NoRoom => {
                self.doomed = std::mem::take(&mut self.sent) - 1;
                return Ok(());
            }
            answer => answer.map_err(|refusal| refusal.to_string())?.offset,
        };
        let oldest = self.unanswered.pop_front_if(|(first, _)| u64::from(*first) == request.0);
        let parcel = Parcel { offset, entry: oldest.ok_or("an answer came out of order")?.1 };
        require!(offset >= self.last_end, "an idempotent producer's entries changed places");
        (self.sent, self.last_end) = (self.sent - 1, parcel.span().end);
        history.witness(self.topic.expect("it has sent"), &parcel)?;
        history.entries.push(parcel.span());
        Ok(())
    }

    fn read(&mut self, read: PartRead, history: &mut TopicHistory) -> Result<(), Violation> {
        self.reading = match read.sequel {
            Sequel::Later => Reading::Asked,
            Sequel::Watched => Reading::Watching,
            Sequel::More | Sequel::Outside => Reading::Idle,
        };
        if read.sequel == Sequel::Outside {
            require!(self.position < read.kept.start, "{} lost its end", history.name);
            let mut passed = self.position.0..read.kept.start.0.min(history.stored.len() as u64);
            let may_go = passed.all(|offset| self.cursor.may_skip(history, offset));
            require!(may_go, "{} starts too late, at {}", history.name, read.kept.start);
            self.position = read.kept.start;
        }
        self.receive(read.pieces, history)
    }

    fn receive(&mut self, pieces: Vec<Piece>, history: &mut TopicHistory) -> Result<(), Violation> {
        for piece in pieces {
            let Piece::Memory(parcel) = piece else { return Err("there are no files here".into()) };
            let span = parcel.span();
            require!(
                span.contains(history.skip_lost(self.position)),
                "a read at {} gave {span}",
                self.position
            );
            require!(parcel.entry.format == Format::Kafka, "{span} was not converted");
            history.witness(self.topic.expect("it has read"), &parcel)?;
            self.position = span.end;
        }
        Ok(())
    }
}
