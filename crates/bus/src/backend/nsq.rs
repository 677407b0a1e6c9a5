//! One nsqd, by its TCP protocol.

pub mod link;

use std::collections::VecDeque;
use std::convert::Infallible;

use async_trait::async_trait;
use bytes::BufMut;
use tokio::time::{Instant, interval_at, timeout};

use self::link::{Frame, Link, MessageId};
use super::{ANSWER_TIME_MAX, Backend, host_and_port};
use crate::inbox::{Inbox, News};
use crate::outbox::{Outbox, Terms};
use crate::{Config, Error, Message};

const NAME_BYTES_MAX: usize = 64;
/// A consumer holds no more, so that the group's other members get their share.
const IN_FLIGHT_MAX: u64 = 200;

pub struct Nsq {
    address: String,
    compresses: bool,
}

impl Nsq {
    pub fn new(config: &Config) -> Result<Self, Error> {
        let address = host_and_port(&config.address, "nsq")?.into();
        Ok(Self { address, compresses: config.compresses })
    }
}

/// A name is a word of a command's line, so nothing else may be written.
fn check_name(name: &str) -> Result<(), Error> {
    let stem = name.strip_suffix("#ephemeral").unwrap_or(name);
    super::check_name(stem, "._-", NAME_BYTES_MAX - (name.len() - stem.len()))
}

#[async_trait]
impl Backend for Nsq {
    async fn produce(&self, topic: &str, outbox: &mut Outbox) -> Result<Infallible, Error> {
        check_name(topic)?;
        let mut link = Link::open(&self.address, self.compresses).await?;
        outbox.begin(Terms { takes_empty_payloads: false, ..Terms::OPEN });
        loop {
            tokio::select! {
                batch = outbox.next() => {
                    let payloads = batch?.messages().map(|(_, payload)| payload);
                    let size = 4 + payloads.clone().map(|it| 4 + it.len()).sum::<usize>();
                    let size = i32::try_from(size).map_err(|_| Error::rejected("it is too large"))?;
                    link.command(&[b"MPUB", topic.as_bytes()]);
                    link.queued.put_i32(size);
                    link.queued.put_u32(payloads.len() as u32);
                    for payload in payloads {
                        link.queued.put_u32(payload.len() as u32);
                        link.queued.put_slice(payload);
                    }
                }
                frame = link.next() => match frame? {
                    Frame::Response(text) if text == "OK" => outbox.confirm()?,
                    Frame::Error(text) if is_rejection(&text) => {
                        return Err(Error::rejected(format!("nsqd rejects it: {text:?}")));
                    }
                    other => return Err(other.unexpected()),
                },
            }
        }
    }

    async fn consume(&self, topic: &str, group: &str, inbox: &mut Inbox) -> Result<(), Error> {
        [topic, group].into_iter().try_for_each(check_name)?;
        let mut link = Link::open(&self.address, self.compresses).await?;
        link.command(&[b"SUB", topic.as_bytes(), group.as_bytes()]);
        link.expect_ok().await?;
        let (in_flight_max, mut ready) = (link.ready_max.clamp(1, IN_FLIGHT_MAX), 0);
        let mut held = VecDeque::<MessageId>::new();
        let period = link.message_timeout / 3;
        let mut touches = interval_at(Instant::now() + period, period);
        inbox.begin();
        loop {
            let wanted = if inbox.has_room() { in_flight_max } else { 0 };
            if std::mem::replace(&mut ready, wanted) != wanted {
                link.command(&[b"RDY", wanted.to_string().as_bytes()]);
            }
            tokio::select! {
                news = inbox.news() => match news {
                    News::Handled(count) => {
                        held.drain(..count).for_each(|id| link.command(&[b"FIN", &id]));
                    }
                    News::Stop => break,
                },
                frame = link.next() => match frame? {
                    Frame::Message(..) if held.len() as u64 > 16 * IN_FLIGHT_MAX => {
                        return Err(Error::unavailable("nsqd sends more than was asked for"));
                    }
                    // After its longest timeout, nsqd sends again what we still hold.
                    Frame::Message(id, _) if held.contains(&id) => {}
                    Frame::Message(id, payload) => {
                        held.push_back(id);
                        inbox.push([Message { key: None, payload }]);
                    }
                    Frame::Error(text) if is_about_a_lapsed_message(&text) => {}
                    other => return Err(other.unexpected()),
                },
                _ = touches.tick() => held.iter().for_each(|id| link.command(&[b"TOUCH", id])),
            }
        }
        let left = timeout(ANSWER_TIME_MAX, leave(link, held)).await;
        left.map_err(|_| Error::unavailable("nsqd has not confirmed the close"))?
    }
}

/// Puts back what is held, which nsqd would otherwise keep for us until its timeout.
async fn leave(mut link: Link, mut held: VecDeque<MessageId>) -> Result<(), Error> {
    // Only commands that fail are answered, so one that must fail shows that the rest is done.
    const NO_MESSAGE: &str = "xxxxxxxxxxxxxxxx";
    link.command(&[b"CLS"]);
    loop {
        held.drain(..).for_each(|id| link.command(&[b"REQ", &id, b"0"]));
        link.command(&[b"TOUCH", NO_MESSAGE.as_bytes()]);
        loop {
            match link.next().await? {
                Frame::Message(id, _) => held.push_back(id),
                Frame::Error(text) if text.contains(NO_MESSAGE) => break,
                Frame::Error(text) if is_about_a_lapsed_message(&text) => {}
                Frame::Response(text) if text == "CLOSE_WAIT" => {}
                other => return Err(other.unexpected()),
            }
        }
        if held.is_empty() {
            return Ok(());
        }
    }
}

fn is_rejection(error: &str) -> bool {
    let is_about_size = ["too big", "invalid message"].iter().any(|words| error.contains(words));
    is_about_size && (error.starts_with("E_BAD_MESSAGE") || error.starts_with("E_BAD_BODY"))
}

fn is_about_a_lapsed_message(error: &str) -> bool {
    ["E_FIN_FAILED", "E_REQ_FAILED", "E_TOUCH_FAILED"].iter().any(|code| error.starts_with(code))
}
