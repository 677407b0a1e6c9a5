//! Fetch requests: waiting until there is enough, and sharing the answer's room among partitions.

mod session;
mod stock;

use std::time::Duration;

use swarmlog_model::limits::NARROW_WINDOW_BYTES;
use swarmlog_model::{Event, Piece, Use};
use tokio::time::{Instant, timeout_at};

use self::session::Session;
use self::stock::{Awaited, Stock};
use crate::batch::{PREFIX_BYTES, prefix};
use crate::hub::Link;
use crate::requests::Context;
use crate::wire::{Code, Fault, NO_THROTTLE, Part, Reader, Writer};

const ANSWER_BYTES_MAX: usize = 16 << 20;
/// What a fetch holds while it waits is in no budget.
const AWAITED_BYTES_MAX: usize = 1 << 20;
const WAIT_MAX: Duration = Duration::from_secs(300);
/// How long a fetch with nothing to show waits for the log or the archive to be read.
const READ_WAIT_MAX: Duration = Duration::from_secs(5);
/// How long one that has something does, for the reads that it has started.
const READ_GRACE: Duration = Duration::from_millis(20);
const FIRST_VERSION_WITH_BATCHES: i16 = 4;

#[derive(Default)]
pub struct Fetcher {
    session: Session,
    stock: Stock,
    /// The partition to serve first, so that none is starved.
    turn: usize,
}

/// A partition's part of an answer.
struct Served {
    code: Code,
    /// The log's start and end.
    offsets: (i64, i64),
    pieces: Vec<Piece>,
}

impl Fetcher {
    pub fn take(&mut self, event: Event) {
        self.stock.take(event);
    }

    pub fn stocked_bytes(&self) -> usize {
        self.stock.bytes()
    }

    /// Lets go of what was read for a client that has stopped fetching.
    pub fn rest(&mut self) {
        self.stock = Stock::default();
    }

    /// After a new login.
    pub fn forget_ids(&mut self) {
        self.session.directory_generation = 0;
    }

    pub async fn fetch(
        &mut self,
        context: &mut Context,
        link: &mut dyn Link,
        login_ends: Option<Instant>,
        request: &mut Reader<'_>,
        response: &mut Writer,
    ) -> Result<(), Fault> {
        let (_replica, wait_millis, bytes_min): (i32, i32, i32) = request.get()?;
        let is_crowded = context.door.options.buffers.is_crowded();
        let room = if is_crowded { NARROW_WINDOW_BYTES } else { ANSWER_BYTES_MAX };
        let bytes_max = size(request.get_in(3.., i32::MAX)?).min(room);
        let _isolation = request.get_in(4.., 0i8)?;
        let is_incremental = match self.session.update(&context.door, request)? {
            Ok(is_incremental) => is_incremental,
            Err(code) => {
                response.put((NO_THROTTLE, code, 0i32)).length(Some(0));
                return Ok(());
            }
        };
        let wait = Duration::from_millis(size(wait_millis) as u64).min(WAIT_MAX);
        let deadline = login_ends.into_iter().fold(Instant::now() + wait, Instant::min);
        self.stock.usage = Some(if context.takes_files { Use::SendFiles } else { Use::Send });
        loop {
            self.stock.is_in_doubt = false;
            self.session.resolve(&mut context.directory).await;
            if request.version < FIRST_VERSION_WITH_BATCHES {
                let wanted = self.session.wanted_mut();
                wanted.for_each(|wanted| wanted.refuse(Code::UnsupportedVersion));
            }
            self.wait(
                link,
                size(bytes_min).min(bytes_max).min(AWAITED_BYTES_MAX),
                bytes_max,
                deadline,
            )
            .await;
            // A right may have been revoked meanwhile. If none of these was, the wait goes on.
            let is_current = self.session.directory_generation == context.directory.generation();
            if is_current && !self.stock.is_in_doubt {
                break;
            }
        }
        let served = self.serve(bytes_max);
        if served.iter().any(|served| served.code == Code::UnknownTopicOrPartition) {
            context.directory.forget();
        }
        response.put_in(1.., NO_THROTTLE).put_in(7.., (Code::None, self.session.id()));
        self.write(response, served, is_incremental);
        Ok(())
    }

    async fn wait(
        &mut self,
        link: &mut dyn Link,
        bytes_min: usize,
        bytes_max: usize,
        deadline: Instant,
    ) {
        self.stock.begin(self.session.wanted());
        let started = Instant::now();
        loop {
            let before = self.stock.bytes();
            self.stock.replenish(link, self.session.wanted(), bytes_max).await;
            let (mut ready, mut is_due) = (0, self.session.wanted().next().is_none());
            is_due |= self.stock.is_in_doubt;
            for wanted in self.session.wanted() {
                match self.stock.ready_bytes(wanted) {
                    Ok(bytes) => ready += bytes,
                    Err(_) => is_due = true,
                }
            }
            let is_due = is_due || ready >= bytes_min;
            // The client's limits are on waiting for more, not on reading what is there.
            let patience = match self.stock.awaited() {
                _ if ready == 0 && self.stock.is_stirred => READ_WAIT_MAX,
                Awaited::Earlier | Awaited::Own if ready == 0 => READ_WAIT_MAX,
                Awaited::Own if ready < bytes_max => READ_GRACE,
                _ if is_due => return,
                _ => Duration::ZERO,
            };
            let until = if is_due { started + patience } else { deadline.max(started + patience) };
            let may_find_more = self.stock.is_stirred || (!is_due && self.stock.bytes() > before);
            if !may_find_more || until <= Instant::now() {
                let Ok(events) = timeout_at(until, link.events(false)).await else { return };
                events.into_iter().for_each(|event| self.stock.take(event));
            }
        }
    }

    fn serve(&mut self, bytes_max: usize) -> Vec<Served> {
        let wanted: Vec<_> = self.session.wanted().collect();
        let first = self.turn % wanted.len().max(1);
        let (mut served, mut total) = (Vec::with_capacity(wanted.len()), 0);
        for index in (first..wanted.len()).chain(0..first) {
            let mut own = 0;
            let one = self.stock.serve(wanted[index], |piece| {
                let bytes = PREFIX_BYTES + piece.body_bytes();
                let fits = (own == 0 || own + bytes <= wanted[index].bytes_max)
                    && (total == 0 || total + bytes <= bytes_max);
                if fits {
                    (own, total) = (own + bytes, total + bytes);
                }
                fits
            });
            served.push(one);
        }
        // A large batch fits only when its partition comes first, so each must get to.
        self.turn = (first..wanted.len())
            .chain(0..first)
            .zip(&served)
            .find(|(_, served)| !served.pieces.is_empty())
            .map_or(first, |(index, _)| index + 1);
        served.rotate_right(first);
        served
    }

    fn write(&mut self, response: &mut Writer, served: Vec<Served>, is_incremental: bool) {
        let (mut topics, mut partitions) = (Vec::<(&str, usize)>::new(), Vec::new());
        for ((topic, index, wanted), served) in self.session.named_mut().zip(served) {
            let is_news = wanted.told.replace(served.offsets) != Some(served.offsets)
                || served.code != Code::None
                || !served.pieces.is_empty();
            if is_news || !is_incremental {
                match topics.last_mut() {
                    Some((name, count)) if *name == topic => *count += 1,
                    _ => topics.push((topic, 1)),
                }
                partitions.push((index, served));
            }
        }
        response.by_topic(&topics, partitions, write_partition);
    }
}

fn size(number: i32) -> usize {
    number.max(0) as usize
}

fn write_partition(response: &mut Writer, (index, served): (i32, Served)) {
    let Served { code, offsets: (start, end), pieces } = served;
    let (last_stable, none_aborted, no_other_replica) = (end, &[] as &[i32], -1i32);
    response.put((index, code, end)).put_in(4.., last_stable).put_in(5.., start);
    response.put_in(4.., none_aborted).put_in(11.., no_other_replica);
    response.length(Some(pieces.iter().map(|piece| PREFIX_BYTES + piece.body_bytes()).sum()));
    for piece in pieces {
        let offset = piece.span().start;
        let (checksum, body) = match piece {
            Piece::Memory(parcel) => (parcel.entry.checksum, Part::Memory(parcel.entry.body)),
            Piece::File { checksum, body, .. } => (checksum, Part::File(body)),
        };
        response.put((prefix(offset, body.size(), checksum), body));
    }
}
