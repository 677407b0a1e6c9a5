//! `produce`, `consume` and `bench`.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use crate::broker::{Broker, run, swarmlog};
use crate::traffic::parse;

fn without_stamps(lines: &str) -> Vec<Value> {
    let mut messages = parse(lines);
    for (message, offset) in messages.iter_mut().zip(0..) {
        let fields = message.as_object_mut().unwrap();
        assert_eq!(fields.remove("offset"), Some(json!(offset)));
        assert!(fields.remove("id").unwrap().is_string());
        assert!(fields.remove("publish_time").unwrap().as_u64().unwrap() > 0);
    }
    messages
}

#[test]
fn what_consume_prints_produce_reads() {
    let broker = Broker::start(&[]);
    let lines = r#"{"key":"k","value":"ü\n\"","properties":{"agent":"a"},"event_time":1700000000000}
{"key":null,"value_base64":"/wA="}
{"key_base64":"/w==","value":null}
{"key":"","value":""}"#;
    broker.run("produce one --jsonl", lines).output();
    let printed = broker.run("consume one -n 4 --jsonl", "").output();
    broker.run("produce two --jsonl --file -", printed).output();
    assert_eq!(without_stamps(&broker.run("consume two -n 4 --jsonl", "").output()), parse(lines));
    let found = parse(&broker.run("replay two --key-base64 /w== --jsonl", "").output());
    assert_eq!(Vec::from_iter(found.iter().map(|message| &message["offset"])), [&json!(2)]);
}

#[test]
fn lines_are_read_as_other_tools_write_them() {
    let broker = Broker::start(&[]);
    let lines =
        "\u{feff}{\"key\": 7, \"value\": {\"b\": 1.50, \"a\": []}}\r\n\r\n {\"value\": \"x\"}";
    let utf16: Vec<u8> = lines.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (topic, input) in [("utf8", lines.as_bytes()), ("utf16", &utf16)] {
        broker.run(&format!("produce {topic} --jsonl --key default"), input).output();
        assert_eq!(
            without_stamps(&broker.run(&format!("consume {topic} -n 2 --jsonl"), "").output()),
            [
                json!({"key": "7", "value": r#"{"b": 1.50, "a": []}"#}),
                json!({"key": "default", "value": "x"})
            ]
        );
    }
}

#[test]
fn a_bad_line_is_named_and_all_before_it_is_stored() {
    let broker = Broker::start(&[]);
    for bad in [r#"{"value": "#, r#"{"vaule": "x"}"#, r#"["x"]"#, r#"{"value_base64": "?"}"#] {
        let ran = broker.run(
            "produce t --jsonl",
            format!("{{\"value\":\"good\"}}\n{bad}\n{{\"value\":\"late\"}}"),
        );
        ran.failed_with(
            "1 message stored in persistent://public/default/t: standard input line 2: ",
        );
    }
    broker.run("produce t --messages last", "").output();
    assert_eq!(broker.run("consume t -n 5", "").output(), "good\n".repeat(4) + "last\n");
}

#[test]
fn a_subscription_resumes_within_a_batch() {
    let broker = Broker::start(&[]);
    let numbers = |range: std::ops::Range<u32>| range.map(|n| format!("{n}\n")).collect::<String>();
    broker.run("produce t", numbers(0..2500)).output();
    for range in [0..1, 1..70, 70..1500, 1500..2500] {
        let words = format!("consume t -s s -n {}", range.len());
        assert_eq!(broker.run(&words, "").output(), numbers(range));
    }
}

#[test]
fn each_key_keeps_its_order_over_partitions() {
    let broker = Broker::start(&[]);
    broker.request("PUT", "persistent/public/default/t/partitions", "3");
    let lines: String =
        (0..3000).map(|n| format!("{}\n", json!({"key": n % 10, "value": n}))).collect();
    broker.run("produce t --jsonl", lines).output();
    let mut by_key = BTreeMap::<u32, Vec<u32>>::new();
    for message in parse(&broker.run("consume t -n 3000 --jsonl", "").output()) {
        let [key, value]: [u32; 2] =
            ["key", "value"].map(|field| message[field].as_str().unwrap().parse().unwrap());
        // Java's hash of one digit is its code point.
        let partition = message["id"].as_str().unwrap().split(':').nth(2).unwrap();
        assert_eq!(partition, ((48 + key) % 3).to_string());
        by_key.entry(key).or_default().push(value);
    }
    assert_eq!(by_key, (0..10).map(|key| (key, (key..3000).step_by(10).collect())).collect());
}

#[test]
fn the_broker_is_found_through_the_environment_or_a_file() {
    let broker = Broker::start(&[]);
    let (url, file) =
        (format!("pulsar://{}", broker.pulsar), broker.folder().path().join("client"));
    let produce = |variables: &[(&str, &str)]| {
        let mut command = swarmlog();
        run(command.args(["produce", "t", "--config"]).arg(&file).envs(variables.to_vec()), b"x")
    };
    fs::write(&file, format!("brokerServiceUrl={url}/\nauthParams=token:unchecked\n")).unwrap();
    produce(&[]).output();
    let section = json!({"brokerServiceUrl": url, "authParams": "token:${TOKEN}"});
    fs::write(&file, json!({"pulsar": section, "gateway": {"apiKey": "${UNUSED}"}}).to_string())
        .unwrap();
    produce(&[]).failed_with("\"TOKEN\" is not set");
    produce(&[("TOKEN", "t")]).output();
    let web = format!("http://{}", broker.http);
    produce(&[("TOKEN", "t"), ("SWARMLOG_URL", &web)])
        .failed_with("of the form pulsar://HOST:PORT");
    produce(&[("TOKEN", "t"), ("SWARMLOG_URL", &web.replace("http", "pulsar"))])
        .failed_with("speaks HTTP");
}

#[test]
fn without_a_broker_the_error_names_the_remedy() {
    let broker = Broker::start(&[]);
    // The port of a connection of ours, on which nothing can be listening.
    let connection = std::net::TcpStream::connect(&broker.pulsar).unwrap();
    let url = format!("pulsar://{}", connection.local_addr().unwrap());
    run(swarmlog().args(["consume", "t", "--url", &url]), b"")
        .failed_with("start one with `swarmlog serve`");
}

#[test]
fn every_workload_runs_to_its_count() {
    let broker = Broker::start(&[]);
    for (workload, messages) in [
        ("batched", 8000),
        ("single", 9000),
        ("latency", 200),
        ("topics --topics 300", 9000),
        ("bulk", 300),
    ] {
        let report = &parse(
            &broker.run(&format!("bench {workload} --messages {messages} --json"), "").output(),
        )[0];
        assert_eq!(report["messages"], json!(messages));
        assert_eq!(report["latency_ms"].is_object(), workload == "latency");
    }
    broker.run("bench subscribe --topics 1500", "").output();
    let broker = Broker::start_in(broker.kill(), &[]);
    broker.run("bench subscribe --topics 1500 --existing", "").output();
    broker.run("bench subscribe --topics 1501 --existing", "").failed_with("does not exist");
}

#[test]
fn a_benchmark_keeps_to_its_namespace() {
    let broker = Broker::start(&[]);
    broker.run("bench single --messages 10 --namespace acme/agents", "").failed_with("acme");
    broker.request("PUT", "tenants/acme", r#"{"allowedClusters": ["standalone"]}"#);
    broker.request("PUT", "namespaces/acme/agents", "{}");
    broker.run("bench single --messages 10 --namespace acme/agents", "").output();
    let topics = |namespace| broker.request("GET", &format!("persistent/{namespace}"), "").1;
    assert_eq!(topics("acme/agents").matches("bench-").count(), 4);
    assert_eq!(topics("public/default"), "[]");
}
