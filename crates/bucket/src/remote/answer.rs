//! Reads an answer whole, within a limit, and makes sure that it is S3's answer to the request.
//!
//! `object_store` would read a body of any size, and take any web page for an empty listing and
//! any 404 for a missing object.

use bytes::Bytes;
use futures_util::StreamExt;
use http::header::{CONTENT_LENGTH, CONTENT_RANGE, ETAG, RANGE};
use http::{HeaderMap, Method, StatusCode};
use object_store::client::{HttpRequest, HttpResponse, HttpResponseBody};
use tokio::time::{Instant, sleep_until};

use super::failure::Failure;
use super::pieces::Pieces;

const REFUSAL_BYTES_MAX: usize = 16 << 10;
/// A page has at most 1,000 keys of 1 KiB.
const LISTING_BYTES_MAX: usize = 8 << 20;

pub async fn read(request: &HttpRequest, answer: HttpResponse) -> Result<HttpResponse, Failure> {
    let (head, body) = answer.into_parts();
    if !head.status.is_success() {
        let mut text = Vec::new();
        fill(&mut text, body, REFUSAL_BYTES_MAX).await?;
        let mut text = String::from_utf8_lossy(&text).into_owned();
        // A server may quote the request. The token is the only secret in one.
        if let Some(token) = header(request.headers(), "x-amz-security-token") {
            text = text.replace(token, "(token)");
        }
        return Err(Failure::from_refusal(head.status, &text));
    }

    let mut content = Vec::new();
    let is_s3 = if let Some(((first, last), pieces)) =
        requested_range(request).zip(request.extensions().get())
    {
        check_range(head.status, &head.headers, first, last)?;
        read_pieces(body, pieces).await?;
        true
    } else if request.method() == Method::GET {
        if !fill(&mut content, body, LISTING_BYTES_MAX).await? {
            return Err(Failure::not_s3("too long for a listing"));
        }
        String::from_utf8_lossy(&content).contains("<ListBucketResult")
    } else if request.method() == Method::PUT {
        fill(&mut content, body, 0).await? && head.headers.contains_key(ETAG)
    } else {
        head.status == StatusCode::NO_CONTENT || has_request_id(&head.headers)
    };
    if !is_s3 {
        return Err(unexpected(head.status));
    }
    Ok(HttpResponse::from_parts(head, Bytes::from(content).into()))
}

fn requested_range(request: &HttpRequest) -> Option<(u64, u64)> {
    first_and_last(header(request.headers(), RANGE.as_str())?.strip_prefix("bytes=")?)
}

fn check_range(status: StatusCode, head: &HeaderMap, first: u64, last: u64) -> Result<(), Failure> {
    if status != StatusCode::PARTIAL_CONTENT {
        // To a range that passes the object's end, OSS answers with the whole object.
        let size = header(head, CONTENT_LENGTH.as_str()).and_then(|size| size.parse::<u64>().ok());
        return Err(match size {
            _ if !has_request_id(head) => unexpected(status),
            Some(size) if size <= last => Failure::CutShort,
            _ => Failure::Other("the store ignored the range".into()),
        });
    }
    let sent = header(head, CONTENT_RANGE.as_str()).and_then(|value| {
        let (range, size) = value.strip_prefix("bytes ")?.split_once('/')?;
        Some((first_and_last(range)?, size.parse::<u64>().ok()?))
    });
    match sent {
        Some((_, size)) if size <= last => Err(Failure::CutShort),
        Some((range, _)) if range == (first, last) => Ok(()),
        _ => Err(Failure::Other("the store sent another range than was asked for".into())),
    }
}

/// The store has said that it has these bytes, so their absence is no fault of the object.
async fn read_pieces(body: HttpResponseBody, pieces: &Pieces) -> Result<(), Failure> {
    let (mut chunks, mut current) = (body.bytes_stream(), Default::default());
    let (started, mut received) = (Instant::now(), 0);
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| Failure::from_connection(&error))?;
        pieces.feed(&mut current, &chunk)?;
        received += chunk.len();
        let due = started + pieces.time_for(received);
        if Instant::now() < due && !pieces.are_all_taken() {
            sleep_until(due).await;
        } else {
            // Low priority alone would let this thread finish its time slice while a publish waits.
            std::thread::yield_now();
        }
    }
    pieces.are_all_taken().then_some(()).ok_or(Failure::Passing("the answer broke off".into()))
}

/// Stops at the limit, and returns whether that was all of the body.
async fn fill(buffer: &mut Vec<u8>, body: HttpResponseBody, limit: usize) -> Result<bool, Failure> {
    let mut chunks = body.bytes_stream();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| Failure::from_connection(&error))?;
        let room = limit - buffer.len();
        buffer.extend_from_slice(&chunk[..chunk.len().min(room)]);
        if chunk.len() > room {
            return Ok(false);
        }
    }
    Ok(true)
}

fn first_and_last(range: &str) -> Option<(u64, u64)> {
    let (first, last) = range.split_once('-')?;
    Some((first.parse().ok()?, last.parse().ok()?))
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn has_request_id(headers: &HeaderMap) -> bool {
    headers.contains_key("x-amz-request-id") || headers.contains_key("x-oss-request-id")
}

fn unexpected(status: StatusCode) -> Failure {
    Failure::not_s3(&format!("HTTP {} with other content", status.as_u16()))
}
