//! OpenTelemetry's traces, without any I/O.
//!
//! A request is transcoded by a table and never decoded into structs, so its memory is bounded by
//! its size. JSON becomes protobuf first, and protobuf one OTLP JSON document for each span.

mod from_json;
mod ids;
mod meaning;
mod schema;
mod split;
mod steps;
mod stored;
mod to_json;

pub use from_json::json_to_protobuf;
pub use ids::parse_trace_id;
pub use meaning::{Mapping, Meaning};
pub use split::{Span, split};
pub use steps::{Outline, Step, Story, Tokens, outlines};
pub use stored::Trace;
