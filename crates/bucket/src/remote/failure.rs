//! Why a request failed, and what the user can do about it.

use std::error::Error;
use std::{fmt, io, iter};

use http::StatusCode;

use super::options::{BUCKET_SETTING, ENDPOINT_SETTING, REGION_SETTING};
use crate::line::one_line;

/// Every text in here is one line of bounded length.
#[derive(Clone, Debug)]
pub enum Failure {
    Missing,
    CutShort,
    /// A setting is wrong.
    Denied {
        cause: String,
        remedy: Remedy,
    },
    /// Another try may succeed at once.
    Passing(String),
    Other(String),
}

#[derive(Clone, Copy, Debug)]
pub enum Remedy {
    Bucket,
    Region,
    Endpoint,
    Keys,
    Token,
    Permission,
    Clock,
    Dialect,
}

impl Failure {
    pub fn not_s3(answer: &str) -> Self {
        Self::Denied {
            cause: format!("the answer is not S3's ({answer})"),
            remedy: Remedy::Endpoint,
        }
    }

    /// Judges an answer whose status is not a success.
    pub fn from_refusal(status: StatusCode, body: &str) -> Self {
        let code = element(body, "Code").filter(|_| body.contains("<Error"));
        let message = element(body, "Message").unwrap_or_default();
        let cause = match &code {
            Some(code) if message.is_empty() => one_line(code),
            Some(code) => one_line(&format!("{code}: {}", message.trim_end_matches('.'))),
            None => format!("HTTP {}", status.as_u16()),
        };
        let remedy = match (status.as_u16(), code.as_deref()) {
            (404, Some("NoSuchKey")) => return Self::Missing,
            (416, _) => return Self::CutShort,
            (_, Some("NoSuchBucket" | "InvalidBucketName")) => Remedy::Bucket,
            (300..400, _)
            | (_, Some("AuthorizationHeaderMalformed" | "InvalidRegion"))
            | (_, Some("IllegalLocationConstraintException")) => Remedy::Region,
            // This is how OSS says that the bucket is in another region.
            (403, Some(_)) if body.contains("<Endpoint>") => Remedy::Region,
            // This is what the port of MinIO's console says.
            (400, Some(_)) if message.contains("API port") => Remedy::Endpoint,
            (_, Some("SecondLevelDomainForbidden")) => Remedy::Dialect,
            (_, Some("RequestTimeTooSkewed")) => Remedy::Clock,
            (_, Some("ExpiredToken" | "InvalidToken" | "InvalidTokenId")) => Remedy::Token,
            (_, Some("AccessDenied")) => Remedy::Permission,
            (401 | 403, Some(_)) => Remedy::Keys,
            (501, None) => return Self::not_s3(&cause),
            // A balancer in front of the store gives these in its own words.
            (408 | 429 | 500.., _) | (_, Some("RequestTimeout")) => return Self::Passing(cause),
            (_, None) => return Self::not_s3(&cause),
            (_, Some(_)) => return Self::Other(cause),
        };
        Self::Denied { cause, remedy }
    }

    /// Judges a request that got no answer, or only a part of one.
    pub fn from_connection(error: &(dyn Error + 'static)) -> Self {
        let innermost = one_line(&causes(error).last().unwrap_or(error).to_string());
        for cause in causes(error) {
            if cause.downcast_ref().is_some_and(hyper::Error::is_parse) {
                return Self::not_s3("not HTTP");
            }
            match cause.downcast_ref() {
                Some(rustls::Error::InvalidMessage(_)) => return Self::not_s3("not TLS"),
                Some(rustls::Error::InvalidCertificate(_)) => return Self::Other(innermost),
                _ => {}
            }
        }
        Self::Passing(innermost)
    }
}

/// Finds our own verdict again, under the layers that `object_store` has put around it.
impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Self {
        let ours = causes(&error).find_map(|cause| cause.downcast_ref().cloned());
        ours.unwrap_or_else(|| Self::Other(one_line(&error.to_string())))
    }
}

pub fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    // The `source` of an I/O error passes over the error that it wraps.
    iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}

/// The text of the first XML element of this name.
fn element(xml: &str, name: &str) -> Option<String> {
    let (_, rest) = xml.split_once(&format!("<{name}>"))?;
    let (text, _) = rest.split_once('<')?;
    let entities = [
        ("&#34;", "\""),
        ("&#39;", "'"),
        ("&quot;", "\""),
        ("&apos;", "'"),
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&amp;", "&"),
    ];
    Some(entities.iter().fold(text.trim().to_owned(), |text, (from, to)| text.replace(from, to)))
}

impl Error for Failure {}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => f.write_str("NoSuchKey"),
            Self::CutShort => f.write_str("InvalidRange"),
            Self::Denied { cause, remedy } => write!(f, "{cause}; {remedy}"),
            Self::Passing(cause) | Self::Other(cause) => f.write_str(cause),
        }
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const KEYS: &str = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
        match self {
            Self::Bucket => write!(f, "create the bucket, or correct {BUCKET_SETTING}"),
            Self::Region => write!(f, "check {REGION_SETTING} and {ENDPOINT_SETTING}"),
            Self::Endpoint => write!(f, "check {ENDPOINT_SETTING}"),
            Self::Keys => write!(f, "check {KEYS}"),
            Self::Token => write!(f, "renew AWS_SESSION_TOKEN with {KEYS}"),
            Self::Permission => write!(
                f,
                "check that {KEYS}, or the role, may put, get, list and delete in {BUCKET_SETTING}"
            ),
            Self::Clock => f.write_str("set this machine's clock"),
            Self::Dialect => write!(f, "{ENDPOINT_SETTING} is one of OSS, so choose that driver"),
        }
    }
}
