//! Version 1 of every message. They travel under the names of their Rust fields and variants, and
//! brokers of two releases meet during an upgrade, so none of these may stop being understood.

use serde_json::{Value, json};
use swarmlog_model::{
    Answer, Bookmark, CursorChange, Deletion, Format, Query, RefusalKind, Reply, SubscriptionType,
};

use super::*;

const TOPIC: &str = "persistent://acme/agents/events";

/// `messages` is a list of `T`, each of which must be sent on as it has come.
fn assert_understood<T: Serialize + DeserializeOwned>(messages: Value) {
    let understood: Vec<T> = serde_json::from_value(messages.clone()).unwrap();
    let passed_on: Vec<T> = decode(&encode(&understood)).unwrap();
    assert_eq!(serde_json::to_value(passed_on).unwrap(), messages);
}

#[test]
fn requests() {
    let entry = [1, 0, 1, 1, 0, 9, 0, 0, 0, 5, 7, 1, 42];
    assert_understood::<Request>(json!([
        { "Obey": [[1, "Flush"], [2, { "Query": "Review" }], [3, { "Append": [4, entry] }]] },
        { "Obey": [[1, { "Delete": { "topic": TOPIC, "how": "Forced" } }]] },
        { "Inspect": { "topic": 1, "from": 2, "format": null, "bytes_max": 3, "waits": true } },
        { "Status": { "revision": 1, "wants_efforts": true } },
        { "Adopt": [1] }, "CatchUp", { "HandOver": [[1, 2]] },
    ]));
    assert_understood::<Format>(json!(["Pulsar", "Kafka"]));
    assert_understood::<Deletion>(
        json!(["Rehearsal", "IfUnused", { "IfInactive": { "is_rehearsal": true } }]),
    );
}

#[test]
fn queries() {
    assert_understood::<Query>(json!([
        "PlainTopics", "StoredBytes",
        { "Topic": { "name": TOPIC, "create": true } },
        { "Time": { "topic": 1, "time": 2 } },
        { "Find": { "topic": 1, "term": 2, "from": 3 } },
        { "Truncate": { "topic": 1, "before": 2 } },
        { "Terminate": { "topic": 1 } },
        { "Unload": { "topic": 1 } },
        { "Cursor": { "topic": 1, "subscription": "s", "change": { "Create": { "floor": 2 } } } },
        { "ClearBacklog": { "subscription": "s" } },
        { "Stats": { "topic": 1, "looks_up": true } },
        { "Summary": { "topics_max": 1 } },
        { "Sweep": { "part": 1, "parts": 2 } },
        { "Groups": { "name": "g" } },
        { "ChangeGroup": { "name": "g", "change": "Delete" } },
        { "ChangeGroup": { "name": "g", "change": { "Forget": [[["t", 1], 2]] } } },
        { "ChangeGroup": { "name": "g", "change": { "Commit": { "kind": "k", "by_partition": {} } } } },
    ]));
    assert_understood::<CursorChange>(json!([
        { "Delete": { "force": true } }, { "Reset": { "floor": 1 } }, { "Skip": { "messages": 1 } },
        { "SkipTo": { "floor": 1 } }, { "Inspect": { "runs_max": 1 } },
    ]));
    assert_understood::<Bookmark>(json!([{ "topic": 1, "offset": -1, "epoch": 2, "note": "n" }]));
}

#[test]
fn replies() {
    let span = json!({ "start": 1, "end": 2 });
    assert_understood::<Reply>(json!([
        { "Topic": {
            "id": 1, "kept": span, "next": 2, "last": { "span": span, "is_batch": true },
            "latest_time": 3, "is_terminated": false,
        } },
        { "Topics": [TOPIC] }, { "Offset": 1 }, { "Spans": [span] }, { "Bytes": 1 },
        { "Hits": { "spans": [span], "end": 3 } },
        { "Groups": [["g", { "kind": "k", "by_partition": {} }]] },
    ]));
    assert_understood::<Status>(
        json!([{ "is_ailing": true, "view": [1], "used": [["acme", [1, 2]]], "efforts": [[3, 4]] }]),
    );
    assert_understood::<Answer<Reply>>(
        json!([{ "Ok": "Done" }, { "Err": { "kind": "Fenced", "reason": "why" } }]),
    );
    assert_understood::<RefusalKind>(json!([
        "InvalidName",
        "NotAllowed",
        "Unsupported",
        "UnsupportedSchema",
        "BadChecksum",
        "TopicNotFound",
        "TopicExists",
        "TopicInUse",
        "ConsumerNotFound",
        "ProducerBusy",
        "ConsumerBusy",
        "KeysTaken",
        "Fenced",
        "OutOfSequence",
        "NoRoom",
        "Held",
        "OverQuota",
        "Terminated",
        "NotLoggedIn",
        "Forbidden",
        "NotOwner",
        "Interrupted",
        "Storage",
        "Damaged"
    ]));
}

#[test]
fn statistics() {
    let traffic =
        json!({ "messages": 1, "bytes": 2, "messages_per_second": 0.5, "bytes_per_second": 1.5 });
    let client = json!({
        "name": "c", "traffic": traffic, "permits": -1, "unacknowledged": 2,
        "about": { "address": "a", "version": "v", "since": 1, "metadata": [["k", "v"]] },
    });
    let subscription = json!({
        "name": "s", "is_durable": true, "kind": "Exclusive", "backlog": 1, "delayed": 2,
        "active": "c", "floor": 3, "floor_holder": "c", "backlog_bytes": 4, "oldest": [5, 6],
        "outflow": traffic, "consumers": [client],
    });
    let totals = json!({
        "topics": 1, "subscriptions": 2, "producers": 3, "consumers": 4, "inflow": traffic,
        "outflow": traffic, "stored_bytes": 5, "backlog": 6,
    });
    assert_understood::<Reply>(json!([
        { "Stats": {
            "inflow": traffic, "outflow": traffic, "stored_bytes": 1, "archived_bytes": 2,
            "producers": [client], "subscriptions": [subscription],
        } },
        { "Summary": { "totals": totals, "busiest": [[TOPIC, totals]] } },
    ]));
    assert_understood::<SubscriptionType>(json!(["Failover", "Shared", "KeyShared"]));
}
