//! Which web pages may call the broker. Any page that a user visits can send it requests.

use hyper::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, HOST, HeaderValue, ORIGIN, VARY,
};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};

use super::call::{Failure, Outcome, Response, done};

const HEADERS: &str =
    "authorization, content-type, content-encoding, last-event-id, swarmlog-topic";

/// Runs `answer` unless the request is from a page elsewhere that is not allowed.
pub async fn guard(
    allowed: &[String],
    head: &Parts,
    answer: impl Future<Output = Response>,
) -> Response {
    let origin = match foreign_origin(allowed, head) {
        Ok(Some(origin)) => origin,
        Ok(None) => return answer.await,
        Err(failure) => return failure.into_response(),
    };
    let is_preflight = head.method == Method::OPTIONS;
    let mut response = if is_preflight { done(Ok(())).unwrap_or_default() } else { answer.await };
    let headers = response.headers_mut();
    headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
    let fixed = [
        (VARY, "origin"),
        (ACCESS_CONTROL_ALLOW_METHODS, "GET, POST"),
        (ACCESS_CONTROL_ALLOW_HEADERS, HEADERS),
        (ACCESS_CONTROL_EXPOSE_HEADERS, "retry-after, swarmlog-end"),
        (ACCESS_CONTROL_MAX_AGE, "600"),
    ];
    headers.extend(fixed.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn foreign_origin<'a>(allowed: &[String], head: &'a Parts) -> Outcome<Option<&'a HeaderValue>> {
    let Some(origin) = head.headers.get(ORIGIN) else { return Ok(None) };
    let text = String::from_utf8_lossy(origin.as_bytes());
    let host = text.split_once("://").map(|(_, host)| host.as_bytes());
    // Behind a proxy, only the browser knows.
    let is_own = head.headers.get("sec-fetch-site").is_some_and(|site| site == "same-origin")
        || head.headers.get(HOST).is_some_and(|own| Some(own.as_bytes()) == host);
    if is_own || allowed.iter().any(|one| one == "*" || *one == text) {
        return Ok(Some(origin).filter(|_| !is_own));
    }
    let reason = format!("pages of {text:.200?} may not call this broker; see corsAllowedOrigins");
    Err(Failure(StatusCode::FORBIDDEN, reason))
}
