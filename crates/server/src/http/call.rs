//! A request as a handler sees it, and the forms of its answer.

use std::fmt::Display;
use std::net::SocketAddr;
use std::str::FromStr;
use std::sync::Arc;

use bytes::Bytes;
use hyper::header::{
    CONTENT_TYPE, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS,
};
use hyper::{HeaderMap, StatusCode};
use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use swarmlog_model::{Answer, NamespaceName, Refusal, RefusalKind, Right, TenantName, TopicName};

use super::body::Body;
use super::otlp::DEFAULT_TOPIC;
use super::routes::{Route, TRACES};
use crate::access::{Caller, Peer, Resource};
use crate::allowance::Held;
use crate::broker::Broker;
use crate::places::Place;
use crate::rules::{Rules, Subject};

pub type Response = hyper::Response<Body>;
pub type Outcome<T = Response> = Result<T, Failure>;

pub struct Call {
    pub broker: Arc<Broker>,
    /// Where the client has reached us.
    pub local: SocketAddr,
    pub place: Place,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// What a large body takes of the broker's allowance.
    pub held: Option<Held>,
    /// Which kind of topics the route is for.
    pub is_persistent: bool,
    pub caller: Option<Caller>,
    subject: Option<Subject>,
    segments: Vec<(&'static str, String)>,
    options: Vec<(String, String)>,
}

impl Call {
    pub fn new(
        broker: Arc<Broker>,
        peer: &Peer,
        (route, segments): (&Route, &[(&'static str, &str)]),
        query: Option<&str>,
    ) -> Outcome<Self> {
        let has_topic = segments.iter().any(|(name, _)| *name == "topic");
        // As Pulsar's libraries encode them.
        let decoded = segments.iter().map(|&(name, text)| {
            let text = match name {
                "subscription" if has_topic => form_decode(&percent_decode(text)?),
                "subscription" | "topic" => form_decode(text),
                _ => percent_decode(text),
            };
            Ok((name, text?))
        });
        let segments = decoded.collect::<Outcome<Vec<_>>>()?;
        let options =
            form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned().collect();
        let mut call = Self {
            broker,
            local: peer.local,
            place: peer.place.clone(),
            headers: HeaderMap::new(),
            held: None,
            is_persistent: !route.path.contains("/non-persistent/"),
            body: Bytes::new(),
            caller: None,
            subject: None,
            segments,
            options,
        };
        if route.path.starts_with(TRACES) {
            call.segments.push(("topic", call.option("topic").unwrap_or(DEFAULT_TOPIC).into()));
        }
        Ok(call)
    }

    /// `None` for a route that is open to all.
    pub fn admit(&mut self, caller: Option<Caller>) -> Answer {
        (self.caller, self.subject) = (caller, self.parse_subject()?);
        Ok(())
    }

    fn parse_subject(&self) -> Answer<Option<Subject>> {
        let Some(tenant) = self.segment("tenant").map(TenantName::parse).transpose()? else {
            return Ok(None);
        };
        let Some(namespace) = self.segment("namespace") else {
            return Ok(Some(Subject::Tenant(tenant)));
        };
        let namespace = NamespaceName::parse(&format!("{tenant}/{namespace}"))?;
        Ok(Some(match self.segment("topic") {
            Some(topic) => {
                let domain = TopicName::DOMAINS[usize::from(!self.is_persistent)];
                Subject::Topic(TopicName::parse(&format!("{domain}://{namespace}/{topic}"))?)
            }
            None => Subject::Namespace(namespace),
        }))
    }

    pub fn check(&self, right: Right) -> Answer {
        let caller = self
            .caller
            .as_ref()
            .ok_or_else(|| RefusalKind::NotLoggedIn.because("this needs a login"))?;
        self.broker.access.check(&self.broker.catalog.read(), caller, right, self.resource())
    }

    pub fn resource(&self) -> Resource<'_> {
        self.subject.as_ref().map_or(Resource::Broker, Subject::resource)
    }

    pub fn subject(&self) -> Subject {
        self.subject.clone().expect("the route names a tenant")
    }

    pub fn topic(&self) -> TopicName {
        let Subject::Topic(topic) = self.subject() else { unreachable!("the route names a topic") };
        topic
    }

    pub async fn rules(&self) -> Answer<Rules> {
        self.broker.check_exists(&self.subject()).await?;
        Ok(self.broker.rules_of(self.resource()))
    }

    pub async fn change_rules(&self, change: impl FnOnce(&mut Rules) + Send + 'static) -> Outcome {
        if let Resource::Topic(topic) = self.resource()
            && topic.as_partition().is_some()
        {
            let reason =
                format!("a partition has its topic's rules: set them on {}", topic.whole());
            return Err(Failure(StatusCode::METHOD_NOT_ALLOWED, reason));
        }
        let change = |rules: &mut Rules| {
            change(rules);
            Ok(())
        };
        done(self.broker.change_rules(self.subject(), change).await)
    }

    pub fn segment(&self, name: &str) -> Option<&str> {
        self.segments.iter().find(|(own, _)| *own == name).map(|(_, text)| text.as_str())
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Outcome<T> {
        let text = self.segment(name).unwrap_or_default();
        text.parse().map_err(|_| Failure::malformed(format!("{text:.40?} is not a valid {name}")))
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.iter().rfind(|(own, _)| own == name).map(|(_, text)| text.as_str())
    }

    pub fn flag(&self, name: &str) -> Outcome<bool> {
        let text = self.option(name).unwrap_or("false").to_ascii_lowercase();
        text.parse().map_err(|_| Failure::malformed(format!("{name} must be true or false")))
    }

    /// An empty body reads as `null`.
    pub fn json<T: DeserializeOwned>(&self) -> Outcome<T> {
        let body = self.body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&self.body).trim_ascii();
        serde_json::from_slice(if body.is_empty() { b"null" } else { body })
            .map_err(Failure::bad_body)
    }

    pub fn check_clusters<'a>(
        &self,
        clusters: impl IntoIterator<Item = &'a String>,
    ) -> Outcome<()> {
        let own = &self.broker.config.cluster_name;
        match clusters.into_iter().find(|name| *name != own) {
            Some(name) => Err(Failure::refused(format!(
                "there is no cluster {name:.80?}: this one is {own:?}"
            ))),
            None => Ok(()),
        }
    }
}

fn percent_decode(text: &str) -> Outcome<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(Into::into).map_err(|_| Failure::malformed("the path is not UTF-8"))
}

fn form_decode(text: &str) -> Outcome<String> {
    percent_decode(&text.replace('+', " "))
}

pub fn content(kind: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(body.into().into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

pub fn show(value: impl Serialize) -> Outcome {
    Ok(content("application/json", serde_json::to_vec(&value).expect("its keys are text")))
}

pub fn done(answer: Answer) -> Outcome {
    answer?;
    let mut response = Response::default();
    *response.status_mut() = StatusCode::NO_CONTENT;
    Ok(response)
}

pub struct Failure(pub StatusCode, pub String);

impl Failure {
    pub fn malformed(reason: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, reason.into())
    }

    pub fn bad_body(cause: impl Display) -> Self {
        Self::malformed(format!("the body is not valid: {:.300}", cause.to_string()))
    }

    pub fn refused(reason: impl Into<String>) -> Self {
        Self(StatusCode::PRECONDITION_FAILED, reason.into())
    }

    pub fn missing(reason: impl Into<String>) -> Self {
        Self(StatusCode::NOT_FOUND, reason.into())
    }

    /// 503 is the one answer after which every exporter tries again.
    pub fn for_publisher(self) -> Self {
        match self.0 {
            StatusCode::NOT_ACCEPTABLE => Self(StatusCode::PAYLOAD_TOO_LARGE, self.1),
            StatusCode::INTERNAL_SERVER_ERROR => Self(StatusCode::SERVICE_UNAVAILABLE, self.1),
            _ => self,
        }
    }

    pub fn into_response(self) -> Response {
        self.with(content("application/json", json!({ "reason": self.1 }).to_string()))
    }

    /// Gives the response its status, and the headers that go with that.
    pub fn with(&self, mut response: Response) -> Response {
        *response.status_mut() = self.0;
        let header = match self.0 {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
            StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "1")),
            _ => None,
        };
        response
            .headers_mut()
            .extend(header.map(|(name, it)| (name, HeaderValue::from_static(it))));
        response
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        use RefusalKind as Kind;
        let status = match refusal.kind {
            Kind::InvalidName
            | Kind::TopicInUse
            | Kind::Unsupported
            | Kind::OverQuota
            | Kind::Terminated => StatusCode::PRECONDITION_FAILED,
            Kind::NotAllowed => StatusCode::NOT_ACCEPTABLE,
            Kind::BadChecksum => StatusCode::BAD_REQUEST,
            Kind::NotLoggedIn => StatusCode::UNAUTHORIZED,
            Kind::Forbidden => StatusCode::FORBIDDEN,
            Kind::TopicNotFound | Kind::ConsumerNotFound => StatusCode::NOT_FOUND,
            Kind::TopicExists
            | Kind::UnsupportedSchema
            | Kind::Fenced
            | Kind::OutOfSequence
            | Kind::KeysTaken
            | Kind::ProducerBusy
            | Kind::ConsumerBusy => StatusCode::CONFLICT,
            Kind::NoRoom | Kind::Held | Kind::NotOwner | Kind::Interrupted => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            Kind::Storage | Kind::Damaged => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, refusal.reason.into())
    }
}
