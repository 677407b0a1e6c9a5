//! What can be told about a login without the broker, which alone can check a signature.

use std::time::SystemTime;

use swarmlog_auth::Unverified;
use swarmlog_server::time;

use super::known;
use crate::doctor::report::{JWT_START, Outcome, Problem, Report};
use crate::endpoint::{Credentials, Endpoint};

const MAKE_TOKEN: &str = "make one with `swarmlog tokens create`";

/// Returns whether the login is worth trying.
pub fn check(endpoint: &Endpoint, report: &mut Report) -> bool {
    let in_file = |key| endpoint.in_file(key).ok().flatten();
    let (parameters, credentials) = (in_file("authParams"), endpoint.credentials());
    if credentials.is_err() && parameters.as_ref().is_some_and(|text| !text.contains(':')) {
        let remedy = "write token:TOKEN, or file:PATH";
        report.fail("token", Problem::new("authParams lacks the `token:` prefix", remedy));
        return false;
    }
    let Some(Credentials { token, tls }) = known("token", credentials, report) else {
        return false;
    };
    if parameters.is_some() && in_file("authPlugin").is_none() {
        report.warn("authPlugin", "it is not set, so Pulsar's own tools would ignore authParams");
    }
    let outcome = match &token {
        Some(token) => {
            report.hide(token);
            inspect(token)
        }
        None if tls.certificate.is_some() => Ok("none; the login is a certificate".into()),
        None => Ok("none is given".into()),
    };
    let is_sound = outcome.is_ok();
    report.check("token", outcome);
    is_sound
}

fn inspect(token: &str) -> Outcome {
    let malformed = |error| Problem::from_error(error, MAKE_TOKEN);
    let parsed = match Unverified::parse(token) {
        Err(_) if !token.is_empty() && !token.contains(JWT_START) => {
            return Err(Problem::new("the token is a placeholder, not a JWT", MAKE_TOKEN));
        }
        parsed => parsed.map_err(malformed)?,
    };
    let role = parsed.claims.get("sub").map_or(String::new(), |role| format!(" for {role}"));
    match parsed.expires().map_err(malformed)? {
        None => Ok(format!("a JWT{role} that never expires")),
        Some(end) if end > SystemTime::now().into() => {
            Ok(format!("a JWT{role} that expires at {}", time::format(end)))
        }
        Some(end) => {
            Err(Problem::new(format!("the token expired at {}", time::format(end)), MAKE_TOKEN))
        }
    }
}
