//! Agents stream tokens through a ring to whichever back end the environment names, and a handler
//! puts their answers together.
//!
//! ```sh
//! SWARMLOG_BUS=memory cargo run -p swarmlog-bus --features memory --example tokens
//! ```

use std::collections::HashMap;
use std::error::Error;
use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use swarmlog_bus::{Bus, Header, Ring};

const PATIENCE: Duration = Duration::from_secs(30);
const ANSWERS: [&str; 3] =
    ["I will search first.", "The tool found two files.", "Both tests pass now."];

fn main() -> Result<(), Box<dyn Error>> {
    let bus = Bus::from_env()?;
    let (finished, answers) = channel();
    let mut texts = HashMap::<Vec<u8>, String>::new();
    let consumer = bus.subscribe("tokens", "printer", move |token| {
        let text = texts.entry(token.key.unwrap_or_default().into()).or_default();
        *text += &String::from_utf8_lossy(token.payload);
        if text.ends_with('.') {
            finished.send(std::mem::take(text))?;
        }
        Ok(())
    });
    let consumer = consumer.wait()?;

    let (publisher, [reader]) = Ring::with_slots(1 << 10).build()?;
    let feed = bus.forward(reader, "tokens", |event, key, payload| {
        key.extend(format!("agent-{}", event.header.sender).as_bytes());
        payload.extend(event.payload);
        true
    });
    let feed = feed.wait()?;
    thread::scope(|scope| {
        for (agent, answer) in (0..).zip(ANSWERS) {
            let mut publisher = publisher.clone();
            scope.spawn(move || {
                for token in answer.split_inclusive(' ') {
                    publisher.publish(Header::now(agent, 0), token.as_bytes()).expect("it is read");
                }
            });
        }
    });
    feed.close(PATIENCE).wait()?;

    for _ in ANSWERS {
        println!("{}", answers.recv_timeout(PATIENCE)?);
    }
    Ok(consumer.close(PATIENCE).wait()?)
}
