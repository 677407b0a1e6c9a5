//! Answers queries, each once the records before it are committed.

use swarmlog_model::store::StoreError;
use swarmlog_model::{
    Answer, Event, Hits, Offset, Query, RefusalKind, Reply, RequestId, SessionId, Target, TermHash,
    TopicFacts, TopicId, UnixMillis,
};

use crate::bundle::Machines;
use crate::consume::Consumers;
use crate::job::{Finished, Lane, Stores, Work};
use crate::log::Record;
use crate::lookup::{Lookup, Shape, View};
use crate::stats::{self, Survey};
use crate::turn::{Step, Turn};

#[derive(Clone, Copy)]
pub(crate) struct Asker(pub SessionId, pub RequestId);

impl Asker {
    pub fn answer(self, turn: &mut Turn, answer: Answer<Reply>) {
        turn.send(self.0, self.event(answer));
    }

    fn event(self, answer: Answer<Reply>) -> Event {
        Event::Answered { request: self.1, answer: answer.map(Box::new) }
    }
}

impl Machines {
    pub fn answer(&mut self, turn: &mut Turn, asker: Asker, query: Query) {
        if let Some(answer) = perform(self, turn, asker, query).transpose() {
            asker.answer(turn, answer);
        }
    }
}

/// `None` is an answer that comes later.
fn perform(
    machines: &mut Machines,
    turn: &mut Turn,
    asker: Asker,
    query: Query,
) -> Answer<Option<Reply>> {
    let Machines { producers, consumers, tiering, .. } = machines;
    let again = |turn: &mut Turn, query| {
        turn.log.then(Step::Query(asker, Box::new(query)));
        None
    };
    let once_durable = |turn: &mut Turn, reply| {
        turn.send_in_order(asker.0, asker.event(Ok(reply)));
        None
    };
    Ok(match query {
        Query::Topic { ref name, create } => match turn.settled_topic(name, create)? {
            Some(id) => Some(facts(turn, id)),
            None => again(turn, query),
        },
        Query::PlainTopics => {
            let names = turn.state.topics.values().map(|topic| &topic.name);
            Some(Reply::Topics(
                names.filter(|name| name.as_partition().is_none()).cloned().collect(),
            ))
        }
        Query::Time { topic: id, time } => {
            let topic = turn.live_topic(id)?;
            let target = Target::Time { from: topic.kept().start, time };
            if let Some(mut rows) = topic.index.recent_from(target) {
                return Ok(Some(Reply::Offset(rows.next().map(|row| row.start))));
            }
            let lookup = Lookup::new(turn.state, id, vec![target], Shape::STORED);
            turn.run(Work::FindTime(FindTime { asker, time, lookup }));
            None
        }
        Query::Find { topic, term, from } => {
            // A stream that is a little behind must not wait for the bucket.
            if turn.live_topic(topic)?.index.recent_from(Target::Offset(from)).is_some() {
                return Ok(Some(Reply::Hits(Hits { spans: Vec::new(), end: from })));
            }
            let view = View::of(turn.state, topic);
            turn.run(Work::FindTerm(FindTerm { asker, view, term, from }));
            None
        }
        Query::Truncate { topic, before } => {
            let kept = turn.live_topic(topic)?.kept();
            if before > kept.end {
                let reason = format!("the topic ends at offset {}", kept.end);
                return Err(RefusalKind::NotAllowed.because(reason));
            }
            if before <= kept.start {
                return Ok(Some(facts(turn, topic)));
            }
            turn.log.stage(Record::Truncated { topic, before }, turn.now);
            again(turn, query)
        }
        Query::Terminate { topic } if turn.live_topic(topic)?.is_terminated => {
            Some(facts(turn, topic))
        }
        Query::Terminate { topic } => {
            turn.state.topics.entry(topic).and_modify(|topic| topic.is_terminating = true);
            producers.unload(turn, topic);
            turn.log.stage(Record::Terminated { topic }, turn.now);
            again(turn, query)
        }
        Query::Unload { topic } => {
            for topic in
                topic.map_or_else(|| turn.state.topics.keys().copied().collect(), |one| vec![one])
            {
                producers.unload(turn, topic);
                consumers.unload(turn, topic);
            }
            once_durable(turn, Reply::Done)
        }
        Query::Cursor { topic, subscription, change } => {
            let reply = consumers.change_cursor(turn, topic, subscription, change)?;
            once_durable(turn, reply)
        }
        Query::ClearBacklog { subscription } => {
            Consumers::clear_backlog(turn, subscription.as_ref());
            once_durable(turn, Reply::Done)
        }
        Query::Stats { topic, looks_up } => {
            let stats = stats::of_topic(turn, producers, consumers, topic)?;
            if !looks_up {
                return Ok(Some(Reply::Stats(stats)));
            }
            turn.run(Work::Survey(Survey::new(turn, asker, topic, stats)));
            None
        }
        Query::Summary { topics_max } => {
            Some(Reply::Summary(stats::summary(turn, producers, consumers, topics_max)))
        }
        Query::StoredBytes => Some(Reply::Bytes(turn.state.stored_bytes)),
        Query::Sweep { part, parts } => Some(Reply::Topics(
            machines.sweep(turn, |id| id.serial().checked_rem(parts) == Some(part)),
        )),
        Query::Review => {
            tiering.review();
            Some(Reply::Done)
        }
        Query::Groups { name } => Some(Reply::Groups(turn.state.groups.select(name))),
        Query::ChangeGroup { name, change } => {
            turn.state.groups.check_room(&name, &change)?;
            turn.log.stage(Record::GroupChanged { name, change: Box::new(change) }, turn.now);
            once_durable(turn, Reply::Done)
        }
    })
}

fn facts(turn: &Turn, id: TopicId) -> Reply {
    let topic = &turn.state.topics[&id];
    let (next, latest_time) = (topic.skip_gaps(topic.end()), topic.index.reach().latest_time);
    Reply::Topic(TopicFacts {
        id,
        kept: topic.kept(),
        next,
        last: topic.last_kept(),
        latest_time,
        is_terminated: topic.is_terminated,
    })
}

/// The job that looks a time up in the stored index or the archive.
pub(crate) struct FindTime {
    asker: Asker,
    time: UnixMillis,
    lookup: Lookup,
}

impl FindTime {
    pub fn lane(&self) -> Lane {
        self.lookup.lane()
    }

    pub fn run(mut self, stores: &Stores) -> Finished {
        self.lookup.search(stores);
        match self.lookup.is_done() {
            true => Finished::FindTime(self),
            false => Finished::Continue(Work::FindTime(self)),
        }
    }

    pub fn finish(self, turn: &mut Turn) {
        let Self { asker, time, lookup } = self;
        let found = match lookup.extents() {
            Ok(mut found) => Ok(Reply::Offset(found.next().map(|(_, at)| at.start.offset))),
            Err(_) if lookup.is_outdated(turn.state) => {
                let query = Query::Time { topic: lookup.topic(), time };
                return turn.log.then(Step::Query(asker, Box::new(query)));
            }
            Err(error) => {
                tracing::error!(%error, "cannot read the index");
                Err(error.into())
            }
        };
        asker.answer(turn, found);
    }
}

/// The job that looks a term up in the archive's index.
pub(crate) struct FindTerm {
    asker: Asker,
    view: View,
    term: TermHash,
    from: Offset,
}

impl FindTerm {
    pub fn run(self, stores: &Stores) -> Finished {
        let found = self.view.find(stores, self.term, self.from);
        Finished::FindTerm(self, found)
    }

    pub fn finish(self, turn: &mut Turn, found: Result<Hits, StoreError>) {
        let Self { asker, view, term, from } = self;
        if found.is_err() && view.head_generation() != turn.state.tiers.head_generation() {
            let query = Query::Find { topic: view.index.topic, term, from };
            return turn.log.then(Step::Query(asker, Box::new(query)));
        }
        let found = found.inspect_err(|error| tracing::error!(%error, "cannot read the key index"));
        asker.answer(turn, found.map(Reply::Hits).map_err(Into::into));
    }
}
