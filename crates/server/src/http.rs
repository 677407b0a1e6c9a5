//! The web port: every request is matched to a route, and its right checked, before it is read.

mod bare;
mod body;
mod brokers;
mod call;
mod console;
mod events;
mod impatient;
mod messages;
mod namespaces;
mod origins;
mod otlp;
mod overview;
mod peek;
mod permissions;
mod policies;
mod quotas;
mod routes;
mod schema_policies;
mod schemas;
mod selection;
mod stats;
mod subscriptions;
mod tenants;
mod topics;
mod traces;
mod upload;

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::BoxFuture;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body as _, Incoming};
use hyper::header::{AUTHORIZATION, CONTENT_ENCODING, HeaderValue};
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Method, Request, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use swarmlog_model::{Answer, Proof, Right};
use swarmlog_pulsar::client::Socket;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio::time::timeout;

use self::call::{Call, Failure, Outcome, Response};
use self::impatient::Impatient;
pub use self::routes::routes;
use self::upload::{Encoding, Upload};
use crate::access::{Caller, Peer};
use crate::broker::Broker;
use crate::cluster::{MESSAGE_BYTES_MAX, PEER_PATH, answer_peer};
use crate::listener::Stream;

const READ_TIMEOUT: Duration = Duration::from_secs(30);
const HEAD_BYTES_MAX: usize = 128 << 10;
/// Those ports take far more connections.
const OTLP_HEAD_BYTES_MAX: usize = 32 << 10;
const BODY_BYTES_MAX: usize = 1 << 20;
/// Of HTTP/2.
const STREAMS_MAX: u32 = 100;

pub async fn serve(broker: Arc<Broker>, stream: Stream, peer: Peer) {
    match stream {
        Stream::Plain(socket) => serve_on(broker, socket, peer).await,
        Stream::Tls(socket) => serve_on(broker, socket, peer).await,
    }
}

async fn serve_on(broker: Arc<Broker>, socket: impl AsyncRead + AsyncWrite + Unpin, peer: Peer) {
    let endless = Box::pin(serve_requests(broker, Impatient::new(socket), peer)).await;
    if let Some((socket, response)) = endless
        && let Err(error) = bare::write(socket, response).await
    {
        tracing::debug!(%error, "an event stream has ended");
    }
}

/// It stops at an endless response, and returns that with the socket.
async fn serve_requests<S: AsyncRead + AsyncWrite + Unpin>(
    broker: Arc<Broker>,
    socket: S,
    peer: Peer,
) -> Option<(S, Response)> {
    let (address, (hand_over, mut handed)) = (peer.address, mpsc::channel(1));
    let service = service_fn(move |request: Request<Incoming>| {
        let hand_over = (request.method() == Method::GET).then(|| hand_over.clone());
        let answer = respond(broker.clone(), peer.clone(), request, false);
        async move {
            let Ok(response) = answer.await;
            let Some(hand_over) = hand_over.filter(|_| bare::is_endless(&response)) else {
                return Ok::<_, Infallible>(response);
            };
            drop(hand_over.send(Box::new(response)).await);
            std::future::pending().await
        }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(READ_TIMEOUT).max_buf_size(HEAD_BYTES_MAX);
    let mut connection = builder.serve_connection(TokioIo::new(socket), service);
    tokio::select! {
        Some(response) = handed.recv() => Some((connection.into_parts().io.into_inner(), *response)),
        served = &mut connection => {
            if served.is_err_and(|error| error.is_parse()) {
                tracing::warn!(peer = %address, "closing a connection: this port takes only HTTP/1");
            }
            None
        }
    }
}

/// Both of OTLP's ports take both of its transports.
pub async fn serve_otlp(broker: Arc<Broker>, stream: Stream, peer: Peer) {
    let socket: Box<dyn Socket> = match stream {
        Stream::Plain(socket) => Box::new(socket),
        Stream::Tls(socket) => socket,
    };
    let has_asked = Arc::new(AtomicBool::new(false));
    let asks = has_asked.clone();
    let service = service_fn(move |request| {
        asks.store(true, Ordering::Relaxed);
        respond(broker.clone(), peer.clone(), request, true)
    });
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(READ_TIMEOUT)
        .max_buf_size(OTLP_HEAD_BYTES_MAX);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(READ_TIMEOUT)
        .max_concurrent_streams(STREAMS_MAX);
    let mut serving = pin!(builder.serve_connection(TokioIo::new(Impatient::new(socket)), service));
    // Hyper waits without limit for the bytes that tell the two transports apart.
    let served = match timeout(READ_TIMEOUT, &mut serving).await {
        Ok(served) => served,
        Err(_) if has_asked.load(Ordering::Relaxed) => serving.await,
        Err(_) => return,
    };
    if let Err(error) = served {
        tracing::debug!(%error, "an OTLP connection has ended");
    }
}

/// Boxed, so that a connection does not carry the room for it between requests.
fn respond(
    broker: Arc<Broker>,
    peer: Peer,
    request: Request<Incoming>,
    is_otlp: bool,
) -> BoxFuture<'static, Result<Response, Infallible>> {
    peer.place.settle();
    Box::pin(async move {
        let (head, mut body) = request.into_parts();
        let path = head.uri.path().trim_end_matches('/');
        let is_otlp = is_otlp || path == otlp::PATH;
        let answer = async {
            if is_otlp {
                return otlp::answer(&broker, &peer, &head, &mut body).await;
            }
            answer(&broker, &peer, &head, &mut body).await.unwrap_or_else(Failure::into_response)
        };
        let response = origins::guard(&broker.config.allowed_origins, &head, answer).await;
        if !body.is_end_stream() {
            match is_otlp || path.ends_with("/messages") {
                // A client that is still writing much may not look at an answer.
                true => upload::discard(body).await,
                false => drop(tokio::spawn(upload::discard(body))),
            }
        }
        Ok(response)
    })
}

async fn answer(broker: &Arc<Broker>, peer: &Peer, head: &Parts, body: &mut Incoming) -> Outcome {
    if let Some(cluster) = broker.cluster.as_ref().filter(|_| head.uri.path() == PEER_PATH) {
        if !head.headers.get(AUTHORIZATION).is_some_and(|pass| cluster.admits_peer(pass.as_bytes()))
        {
            return Err(Failure(StatusCode::FORBIDDEN, "this is for the cluster's brokers".into()));
        }
        let request = read(body, MESSAGE_BYTES_MAX).await?;
        return Ok(call::content("application/cbor", answer_peer(broker.clone(), &request).await));
    }
    let (route, segments) = routes::find(&head.method, head.uri.path())?;
    let is_open = route.right == Right::Open
        || (route.path == routes::METRICS && !broker.config.security.guards_metrics);
    let (is_get, is_for_messages) = (
        head.method == Method::GET || head.method == Method::HEAD,
        route.path.ends_with("/messages"),
    );
    let mut call = Call::new(broker.clone(), peer, (route, &segments), head.uri.query())?;
    // A browser's EventSource can send no header.
    let token = call.option("access_token").filter(|_| is_get && is_for_messages);
    let caller = (!is_open).then(|| log_in(broker, peer, &head.headers, token)).transpose()?;
    call.admit(caller.clone())?;
    if !is_open {
        call.check(route.right)?;
    }
    if is_get {
        call.headers = head.headers.clone();
        return (route.handle)(call).await;
    }
    if is_for_messages {
        let encoding = Encoding::named(head.headers.get(CONTENT_ENCODING))?;
        let upload = Upload::receive(broker, body).await?;
        let Upload { bytes, held } = upload.expand(broker, encoding).await?;
        (call.body, call.held) = (bytes, Some(held));
    } else {
        call.body = read(body, BODY_BYTES_MAX).await?;
    }
    // The client decides how long the body takes.
    call.check(route.right)?;
    let response = (route.handle)(call).await?;
    // These two questions about a schema are posted only because they have a body.
    if !is_for_messages
        && !route.path.ends_with("/version")
        && !route.path.ends_with("/compatibility")
    {
        let role = caller.as_ref().map(|caller| caller.role());
        tracing::info!(role, peer = %peer.address, method = %head.method, path = head.uri.path(), "carried out a change");
    }
    Ok(response)
}

/// Credentials of another scheme count as a bad token, and not as none.
fn log_in(
    broker: &Broker,
    peer: &Peer,
    headers: &HeaderMap,
    spare: Option<&str>,
) -> Answer<Caller> {
    let given = headers.get(AUTHORIZATION).map(HeaderValue::as_bytes);
    let after = |scheme: &str| {
        let (own, rest) = given?.split_at_checked(scheme.len())?;
        own.eq_ignore_ascii_case(scheme.as_bytes()).then_some(rest)
    };
    let password = after("Basic ").and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
    let token = given.map(|_| Proof::Token(after("Bearer ").unwrap_or_default()));
    let token = token.or(spare.map(|token| Proof::Token(token.as_bytes())));
    broker.access.log_in(peer, password.as_deref().map(Proof::Password).or(token), None)
}

async fn read(body: &mut Incoming, bytes_max: usize) -> Result<bytes::Bytes, Failure> {
    match timeout(READ_TIMEOUT, Limited::new(body, bytes_max).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(Failure(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body is over {bytes_max} bytes"),
        )),
        Ok(Err(error)) => Err(Failure::malformed(format!("cannot read the body: {error}"))),
        Err(_) => Err(Failure(StatusCode::REQUEST_TIMEOUT, "the body did not arrive".into())),
    }
}
