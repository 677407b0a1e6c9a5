//! The console's files, which are part of the binary.

use hyper::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, HeaderValue, REFERRER_POLICY};

use super::call::{Call, Failure, Outcome, content};

/// Even markup that slipped into a page could run nothing, and load nothing.
const POLICY: &str = "default-src 'self'; object-src 'none'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../console/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = files![
    "api.js",
    "brokers.js",
    "chart.js",
    "conversation.js",
    "dom.js",
    "format.js",
    "guides.js",
    "icon.svg",
    "index.html",
    "links.js",
    "login.js",
    "main.js",
    "message.js",
    "messages.css",
    "messages.js",
    "namespaces.js",
    "overview.js",
    "pulse.js",
    "shell.css",
    "step.js",
    "stream.js",
    "theme.css",
    "theme.js",
    "topic.js",
    "topics.js",
    "trace.css",
    "trace.js",
    "traces.js",
    "waterfall.js",
    "widgets.css",
    "widgets.js",
];

pub async fn page(_: Call) -> Outcome {
    serve("index.html")
}

pub async fn file(call: Call) -> Outcome {
    serve(call.segment("file").unwrap_or_default())
}

fn serve(name: &str) -> Outcome {
    let found = FILES.iter().find(|(own, _)| *own == name);
    let (_, text) = found.ok_or_else(|| Failure::missing("the console has no such file"))?;
    let kind = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    let mut response = content(kind, *text);
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (CACHE_CONTROL, "no-cache"),
        (REFERRER_POLICY, "no-referrer"),
    ];
    response.headers_mut().extend(headers.map(|(name, it)| (name, HeaderValue::from_static(it))));
    Ok(response)
}
