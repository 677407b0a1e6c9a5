//! What lies inside requests: batches of both protocols, spans, schemas and JSON lines.

use bytes::Bytes;
use swarmlog_kafka::batch::{Batch, Codec};
use swarmlog_model::{Converter, Entry, Format, Layout, Offset, Parcel, Schema, TopicId};
use swarmlog_otlp::{Mapping, Span, Trace, json_to_protobuf, outlines, split};
use swarmlog_pulsar::jsonl;
use swarmlog_pulsar::message::Packed;
use swarmlog_schema::{History, Kind, Strategy, key_value, validate};
use swarmlog_server::Translator;

use crate::samples::{self, AVRO, JSON_LINE, SPANS, TIME};
use crate::{Target, tagged};

pub const TARGET: Target = Target { name: "payloads", seeds, run };

const PARSERS: [fn(&[u8]) -> bool; 7] =
    [kafka_batch, pulsar_batch, spans, spans_in_json, stored_span, schemas, json_line];
const MESSAGE_BYTES_MAX: usize = 1 << 10;

fn seeds() -> Vec<Vec<u8>> {
    let (mut seeds, protobuf) =
        (Vec::new(), json_to_protobuf(SPANS.as_bytes()).expect("it is valid"));
    let keep = |span: Span| {
        seeds.push(tagged(4, span.json));
        Ok(())
    };
    drop(split(&protobuf, &Mapping::default(), keep));
    seeds.extend(Codec::ALL.map(|codec| tagged(0, samples::kafka_batch(codec))));
    seeds.extend(samples::pulsar_bodies().into_iter().map(|body| tagged(1, body)));
    seeds.extend([tagged(2, protobuf), tagged(3, SPANS), tagged(6, JSON_LINE)]);
    for kind in [Kind::Avro, Kind::Json, Kind::Protobuf] {
        seeds.push(tagged(5, tagged(kind as usize, format!("{AVRO}\0{AVRO}"))));
    }
    seeds
}

fn run(input: &[u8]) -> bool {
    input.split_first().is_some_and(|(tag, rest)| PARSERS[usize::from(*tag) % PARSERS.len()](rest))
}

fn kafka_batch(mut bytes: &[u8]) -> bool {
    let Ok(batch) = Batch::split_off(&mut bytes) else { return false };
    if batch.check_closed().is_err() {
        return false;
    }
    // A compressed batch may be stored unopened.
    open(batch.to_entry(Bytes::copy_from_slice(batch.body), TIME), Format::Pulsar);
    batch.check_in_full().is_ok()
}

fn pulsar_batch(bytes: &[u8]) -> bool {
    let body = Bytes::copy_from_slice(bytes);
    let Ok(packed) = Packed::from_body(body.clone()) else { return false };
    let (count, is_batch) = (packed.count(), packed.metadata.num_messages_in_batch.is_some());
    let layout = if is_batch { Layout::Batch } else { Layout::Single };
    let is_counted = (1..=swarmlog_model::limits::ENTRY_MESSAGES_MAX).contains(&count);
    if is_counted {
        let entry = samples::kafka_entry(Codec::None);
        open(Entry { format: Format::Pulsar, layout, count, body, ..entry }, Format::Kafka);
    }
    is_counted
}

/// Whatever an entry holds, what is made of it must cover its offsets.
fn open(entry: Entry, other: Format) {
    let translator = Translator::new(MESSAGE_BYTES_MAX);
    translator.visit_terms(&entry, &entry.body, &mut drop);
    let whole = Parcel { offset: Offset(7), entry };
    let mut outcomes = vec![translator.convert(TopicId(1), whole.clone(), other)];
    if whole.entry.format == Format::Pulsar {
        drop(translator.join(&[whole.entry.clone(), whole.entry.clone()]));
        outcomes.push(translator.cut_by_key(whole.clone()));
    }
    for parcels in outcomes {
        let follow = |next, parcel: &Parcel| (parcel.offset == next).then(|| parcel.span().end);
        assert_eq!(parcels.iter().try_fold(whole.offset, follow), Some(whole.span().end));
    }
}

fn spans(request: &[u8]) -> bool {
    let mut trace = Trace::default();
    let taken = split(request, &Mapping::default(), |span| {
        trace.add(&span.json);
        Ok(())
    });
    tell(&trace) && matches!(taken, Ok(Ok(_)))
}

fn spans_in_json(json: &[u8]) -> bool {
    json_to_protobuf(json).is_ok_and(|request| spans(&request))
}

/// Any client may publish to a topic of spans.
fn stored_span(document: &[u8]) -> bool {
    let mut trace = Trace::default();
    trace.add(document);
    tell(&trace)
}

fn tell(trace: &Trace) -> bool {
    let mapping = &Mapping::default();
    drop((trace.story(mapping), outlines(trace, mapping), trace.to_json()));
    !trace.is_empty()
}

/// A kind, and then definitions with a zero between them.
fn schemas(bytes: &[u8]) -> bool {
    let Some((&kind, definitions)) = bytes.split_first() else { return false };
    let mut history = History::default();
    for data in [definitions].into_iter().chain(definitions.split(|byte| *byte == 0).take(3)) {
        let data = Bytes::copy_from_slice(data);
        drop((
            key_value::data_to_json(&data),
            str::from_utf8(&data).map(key_value::data_from_json),
        ));
        let schema =
            Schema { kind: kind.into(), name: String::new(), data, properties: Vec::new() };
        if validate(&schema).is_ok() {
            drop((
                history.find(&schema),
                history.check_successor(&schema, Strategy::FullTransitive),
            ));
            drop(history.push(&schema, TIME));
        }
    }
    !history.is_empty()
}

fn json_line(line: &[u8]) -> bool {
    drop(str::from_utf8(line).map(jsonl::Stamp::parse_id));
    jsonl::parse(line).is_ok()
}
