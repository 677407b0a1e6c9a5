//! Sessions that read topics by offset. None of this is stored, and they hold no data back.
//!
//! A session follows a topic while it waits at the end, and for a moment after each read. That
//! keeps the topic's tail in memory for it, and lets the archive read ahead.

use rustc_hash::{FxHashMap, FxHashSet};
use swarmlog_archive::Streak;
use swarmlog_model::{
    Answer, Event, Format, Offset, Parcel, PartRead, Piece, Read, ReadPart, Sequel, SessionId,
    Span, TopicId, UnixMillis, Use,
};

use super::assembly::Assembly;
use super::fetch::{Allowance, Client, Fetch, Fetched, Found, Source};
use super::tail::{CACHE_AGE_MAX, TailCache};
use crate::job::{Lane, Work};
use crate::lookup::Shape;
use crate::meter::Amount;
use crate::turn::{Effect, Turn};

/// Of one session in each lane.
const FETCHES_MAX: usize = 4;
/// A look-up that asks for less has no use for what follows.
const READ_AHEAD_FROM_BYTES: usize = 1 << 20;

#[derive(Default)]
struct Follower {
    position: Offset,
    active_at: UnixMillis,
    is_waiting: bool,
    is_fetching: bool,
    /// Offsets before this are read from the archive.
    archived_end: Offset,
    streak: Streak,
}

#[derive(Default)]
struct Reader {
    topics: FxHashSet<TopicId>,
    fetches: [usize; Lane::Upload as usize],
}

#[derive(Default)]
pub(super) struct Followers {
    by_topic: FxHashMap<TopicId, FxHashMap<SessionId, Follower>>,
    by_session: FxHashMap<SessionId, Reader>,
    /// Topics whose followers wait for their dispatch rate.
    pub throttled: FxHashSet<TopicId>,
}

impl Followers {
    pub fn is_empty(&self) -> bool {
        self.by_topic.is_empty()
    }

    pub fn are_on(&self, topic: TopicId) -> bool {
        self.by_topic.contains_key(&topic)
    }

    /// How far each has come, and when.
    pub fn positions(&self, topic: TopicId) -> impl Iterator<Item = (Offset, UnixMillis)> {
        let followers = self.by_topic.get(&topic).into_iter().flat_map(FxHashMap::values);
        followers.map(|follower| (follower.position, follower.active_at))
    }

    pub fn read(&mut self, turn: &mut Turn, tail: &TailCache, session: SessionId, mut read: Read) {
        let parts = std::mem::take(&mut read.parts).into_iter();
        let parts = parts.map(|part| (part, self.read_part(turn, tail, session, part, &mut read)));
        let parts = parts.collect();
        turn.send(session, Event::Read(parts));
    }

    fn read_part(
        &mut self,
        turn: &mut Turn,
        tail: &TailCache,
        session: SessionId,
        part: ReadPart,
        read: &mut Read,
    ) -> Answer<PartRead> {
        turn.live_topic(part.topic)?;
        let rationed =
            if read.usage.is_traffic() { turn.allowance(part.topic) } else { Amount::ALL };
        let topic = &turn.state.topics[&part.topic];
        let (kept, from) = (topic.kept(), topic.skip_gaps(part.from));
        let nothing = |sequel| Ok(PartRead { kept, pieces: Vec::new(), sequel });
        if from < kept.start || from > topic.skip_gaps(kept.end) {
            return nothing(Sequel::Outside);
        }
        let reader = self.by_session.entry(session).or_default();
        let follower =
            self.by_topic.entry(part.topic).or_default().entry(session).or_insert_with(|| {
                reader.topics.insert(part.topic);
                Follower::default()
            });
        let follows = std::mem::replace(&mut follower.position, from) == from;
        (follower.active_at, follower.is_waiting) = (turn.now, from >= kept.end);
        if follower.is_waiting {
            return nothing(Sequel::Watched);
        }
        if !Amount::default().is_below(rationed) {
            follower.is_waiting = true;
            self.throttled.insert(part.topic);
            return nothing(Sequel::Watched);
        }
        let bytes_max = part.bytes_max.min(read.bytes_max);
        if bytes_max == 0 || follower.is_fetching {
            return nothing(Sequel::More);
        }
        let tail = tail.of(part.topic);
        let cached = || tail.and_then(|tail| tail.from(from));
        let mut allowance = Allowance::new(Span { start: from, end: kept.end }, rationed.messages)
            .within(bytes_max.min(rationed.bytes as usize));
        let shape =
            Shape { format: (read.usage != Use::Scan).then_some(read.format), cuts_by_key: false };
        let is_ready =
            |parcel: &&Parcel| shape.fits(&parcel.entry) && allowance.admit_parcel(parcel);
        let ready = cached().into_iter().flatten().take_while(is_ready);
        let pieces: Vec<_> = ready.cloned().map(Piece::Memory).collect();
        if let Some(last) = pieces.last() {
            follower.position = last.span().end;
            follower.is_waiting = follower.position == kept.end;
            read.bytes_max =
                read.bytes_max.saturating_sub(pieces.iter().map(Piece::body_bytes).sum());
            let sequel = if follower.is_waiting { Sequel::Watched } else { Sequel::More };
            turn.sent(part.topic, traffic_in(&pieces, read.usage));
            return Ok(PartRead { kept, pieces, sequel });
        }
        let lane = Source::lane_for(cached().is_some(), from, follower.archived_end);
        if reader.fetches[lane as usize] >= FETCHES_MAX {
            return nothing(Sequel::More);
        }
        let source = match cached() {
            Some(cached) => Source::of_cache(cached, allowance),
            None if lane == Lane::Archive => {
                let wants_more = read.usage.is_traffic() || bytes_max >= READ_AHEAD_FROM_BYTES;
                Source::Archive(from, follower.streak.next(follows && wants_more, turn.now))
            }
            None => Source::of_log(turn.state, part.topic, allowance.before(tail)),
        };
        reader.fetches[lane as usize] += 1;
        follower.is_fetching = true;
        let has_no_files = read.usage == Use::SendFiles && !topic.holds(read.format);
        let client = Client::Follower {
            session,
            part,
            usage: if has_no_files { Use::Send } else { read.usage },
        };
        turn.run(Work::Fetch(Fetch::new(turn.state, part.topic, client, source, shape)));
        nothing(Sequel::Later)
    }

    /// With no pieces and no error, the session reads again.
    pub fn fetched(
        &mut self,
        turn: &mut Turn,
        session: SessionId,
        (part, usage): (ReadPart, Use),
        done: Fetched,
    ) {
        let Some(reader) = self.by_session.get_mut(&session) else { return };
        reader.fetches[done.lane as usize] -= 1;
        let follower = self.by_topic.get_mut(&part.topic).and_then(|all| all.get_mut(&session));
        let follower = follower.expect("it stays while it is fetching");
        let answer = match done.result {
            Ok(Found::Parcels(parcels)) => Ok(parcels.into_iter().map(Piece::Memory).collect()),
            Ok(Found::Files(pieces)) => Ok(pieces),
            Ok(Found::Chunks(assembly)) => {
                let client = Client::Follower { session, part, usage: Use::Send };
                match fetch_chunk(turn, (client, part.topic), assembly, follower.archived_end) {
                    Ok(fetch) => {
                        reader.fetches[fetch.lane() as usize] += 1;
                        return turn.run(Work::Fetch(fetch));
                    }
                    Err(refusal) => Err(refusal),
                }
            }
            Ok(Found::Left(end)) => {
                follower.archived_end = end;
                Ok(Vec::new())
            }
            // What it was sent to read has been merged or trimmed since.
            Err(_) if done.head != turn.state.tiers.head_generation() => Ok(Vec::new()),
            Err(error) => {
                follower.archived_end = Offset(0);
                tracing::error!(topic = %part.topic, offset = %part.from, %error, "cannot read");
                Err(error.into())
            }
        };
        let last = answer.as_ref().ok().and_then(|pieces| pieces.last());
        follower.position = last.map_or(follower.position, |last| last.span().end);
        (follower.is_fetching, follower.active_at) = (false, turn.now);
        turn.sent(part.topic, traffic_in(answer.as_deref().unwrap_or_default(), usage));
        turn.send(session, Event::ReadLater { part, answer });
    }

    /// Tells those that wait. Returns whether the topic has followers.
    pub fn changed(&mut self, turn: &mut Turn, topic: TopicId) -> bool {
        let Some(followers) = self.by_topic.get_mut(&topic) else { return false };
        for (session, follower) in followers.iter_mut().filter(|(_, one)| one.is_waiting) {
            (follower.is_waiting, follower.active_at) = (false, turn.now);
            turn.effects.push(Effect::Send(*session, Event::Changed { topic }));
        }
        true
    }

    /// Forgets those that have stopped reading, and notes their topics in `left`.
    pub fn tend(&mut self, now: UnixMillis, left: &mut Vec<TopicId>) {
        self.by_topic.retain(|topic, followers| {
            let is_gone = |one: &Follower| {
                !one.is_waiting && !one.is_fetching && one.active_at + CACHE_AGE_MAX <= now
            };
            for (session, _) in followers.extract_if(|_, follower| is_gone(follower)) {
                self.by_session.get_mut(&session).map(|reader| reader.topics.remove(topic));
                left.push(*topic);
            }
            !followers.is_empty()
        });
    }

    pub fn disconnect(&mut self, session: SessionId, left: &mut Vec<TopicId>) {
        for topic in self.by_session.remove(&session).unwrap_or_default().topics {
            let followers = self.by_topic.get_mut(&topic).expect("it is listed on both sides");
            followers.remove(&session);
            if followers.is_empty() {
                self.by_topic.remove(&topic);
            }
            left.push(topic);
        }
    }
}

fn fetch_chunk(
    turn: &Turn,
    (client, topic): (Client, TopicId),
    mut assembly: Assembly,
    archived_end: Offset,
) -> Answer<Fetch> {
    let holder = turn.live_topic(topic)?;
    let is_kept = |offset| holder.kept().contains(offset) && holder.skip_gaps(offset) == offset;
    assembly.wanted.take_if(|wanted| !is_kept(*wanted));
    let source = match assembly.wanted {
        None => Source::Cached(Vec::new()),
        Some(wanted) if wanted < archived_end => Source::Archive(wanted, 0),
        Some(wanted) => Source::of_log(turn.state, topic, Allowance::new(Span::new(wanted, 1), 1)),
    };
    let shape = Shape { format: Some(Format::Kafka), cuts_by_key: false };
    Ok(Fetch::new(turn.state, topic, client, source, shape).continuing(assembly))
}

fn traffic_in(pieces: &[Piece], usage: Use) -> Amount {
    let mut amount = Amount::default();
    pieces
        .iter()
        .filter(|_| usage.is_traffic())
        .for_each(|piece| amount.add(Amount::of(piece.span().count(), piece.body_bytes())));
    amount
}
