//! Which messages a request asks for.

use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::StatusCode;
use swarmlog_model::{Offset, Query, Reply, Span, Term, TopicFacts};

use super::call::{Call, Failure, Outcome};
use crate::catalog::Shape;
use crate::reading::{Cursor, Log, Part};
use crate::time::parse_at;

const LAST_EVENT_ID: &str = "last-event-id";

pub struct Selection {
    pub parts: Vec<Part>,
    pub term: Option<Term>,
    /// Before the first message.
    pub cursor: Cursor,
}

impl Call {
    /// An empty one counts as not given.
    pub fn given(&self, name: &str) -> Option<&str> {
        self.option(name).filter(|text| !text.is_empty())
    }

    pub fn count(&self, name: &str) -> Outcome<Option<u64>> {
        let wrong =
            |text| Failure::malformed(format!("{name} must be a whole number, not {text:.40?}"));
        self.given(name).map(|text| text.parse().map_err(|_| wrong(text))).transpose()
    }

    pub fn term(&self) -> Outcome<Option<Term>> {
        let text = |name| self.given(name).map(|text| text.to_owned().into());
        let binary =
            self.given("key_base64").map(|key| BASE64_STANDARD.decode(key.replace(' ', "+")));
        let binary =
            binary.transpose().map_err(|_| Failure::malformed("key_base64 is not base64"))?;
        match (text("key"), binary, text("session")) {
            (key, None, None) => Ok(key.map(Term::Key)),
            (None, Some(key), None) => Ok(Some(Term::Key(key.into()))),
            (None, None, session) => Ok(session.map(Term::Session)),
            _ => Err(Failure::malformed("give only one of key, key_base64 and session")),
        }
    }

    /// All that each partition keeps.
    pub async fn all_parts(&self) -> Outcome<Vec<Part>> {
        let (topic, facts) = (self.topic(), self.parts().await?);
        let is_whole =
            matches!(self.broker.catalog.read().shape_of(&topic)?, Shape::Partitioned(_));
        let part = |(facts, index): (TopicFacts, u32)| {
            let partition = topic.as_partition().map(|(_, own)| own).or(is_whole.then_some(index));
            Part { log: Log { topic: facts.id, partition }, span: facts.kept }
        };
        Ok(facts.into_iter().zip(0..).map(part).collect())
    }

    /// A cursor wins over all else that says where to start.
    pub async fn select(&self) -> Outcome<Selection> {
        let (term, mut parts) = (self.term()?, self.all_parts().await?);
        let resumed =
            self.headers.get(LAST_EVENT_ID).map(|id| String::from_utf8_lossy(id.as_bytes()));
        let mut cursor =
            match resumed.as_deref().filter(|id| !id.is_empty()).or(self.given("after")) {
                Some(text) => check_cursor(text, &parts)?,
                None => self.first_cursor(&parts).await?,
            };
        cursor.topic = Some(parts[0].log.topic);
        let ends = self.offsets_at("until", &parts).await?;
        let through = self.given("through").map(|text| check_cursor(text, &parts)).transpose()?;
        for (index, Part { span, .. }) in parts.iter_mut().enumerate() {
            let limits =
                [ends.as_ref().map(|ends| ends[index]), through.as_ref().map(|it| it.next(index))];
            let end = limits.into_iter().flatten().fold(span.end, Offset::min);
            *span = Span { start: span.start.max(cursor.next(index)), end };
        }
        Ok(Selection { parts, term, cursor })
    }

    async fn first_cursor(&self, parts: &[Part]) -> Outcome<Cursor> {
        let (mut cursor, last) = (Cursor::default(), self.count("last")?);
        let starts = self.offsets_at("since", parts).await?;
        for (index, Part { span, .. }) in parts.iter().enumerate() {
            let recent = last.map_or(0, |last| span.end.0.saturating_sub(last));
            cursor.advance(index, Offset(recent));
            starts.iter().for_each(|starts| cursor.advance(index, starts[index]));
        }
        Ok(cursor)
    }

    /// In each partition, of the first message that was published at or after the option's time.
    async fn offsets_at(&self, name: &str, parts: &[Part]) -> Outcome<Option<Vec<Offset>>> {
        let Some(text) = self.given(name) else { return Ok(None) };
        // An offset's plus sign that was not encoded has become a space.
        let now = SystemTime::now().into();
        let time = parse_at(text, now)
            .or_else(|cause| parse_at(&text.replace(' ', "+"), now).or(Err(cause)));
        let time = time
            .map_err(|cause| Failure::malformed(format!("{name}: {:.300}", cause.to_string())))?;
        let query = |Part { log, .. }: &Part| {
            Ok((log.topic.bundle(), Query::Time { topic: log.topic, time }))
        };
        let replies = self.broker.query(Vec::from_iter(parts.iter().map(query))).await;
        let offset = |(reply, part): (Result<Reply, _>, &Part)| {
            Ok(reply?.into_offset().unwrap_or(part.span.end))
        };
        replies.into_iter().zip(parts).map(offset).collect::<Outcome<_>>().map(Some)
    }
}

fn check_cursor(text: &str, parts: &[Part]) -> Outcome<Cursor> {
    let cursor = Cursor::parse(text, parts.len()).ok_or_else(|| {
        Failure::malformed(format!(
            "{text:.80?} is no cursor of this topic; give that of the last message"
        ))
    })?;
    let is_beyond = |(index, part): (usize, &Part)| cursor.next(index) > part.span.end;
    if cursor.topic.is_some_and(|topic| topic != parts[0].log.topic) {
        let reason = "the cursor is of another topic, or of one that has been deleted since";
        return Err(Failure(StatusCode::GONE, reason.into()));
    }
    if parts.iter().enumerate().any(is_beyond) {
        let reason = "the cursor lies beyond the topic's end";
        return Err(Failure(StatusCode::RANGE_NOT_SATISFIABLE, reason.into()));
    }
    Ok(cursor)
}
