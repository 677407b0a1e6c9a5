//! Sends slices of 256 bytes of a file, under 10,000 keys, as fast as the environment's back end
//! confirms them. Then it reads them all back.
//!
//! ```sh
//! cargo run --release -p swarmlog-bus --features pulsar --example throughput FILE [SECONDS]
//! ```

use std::error::Error;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant, SystemTime};

use swarmlog_bus::Bus;

const SLICE_BYTES: usize = 256;
const KEYS: usize = 10_000;
const PATIENCE: Duration = Duration::from_secs(300);

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let text = std::fs::read(arguments.next().ok_or("give a file of text")?)?;
    let seconds: usize = arguments.next().map_or(Ok(30), |seconds| seconds.parse())?;
    if text.len() < SLICE_BYTES || seconds == 0 {
        return Err(format!("it takes {SLICE_BYTES} bytes and one second at least").into());
    }
    let keys = Vec::from_iter((0..KEYS).map(|key| format!("agent-{key}")));
    let mut events = keys.iter().cycle().zip(text.chunks_exact(SLICE_BYTES).cycle());
    let (bus, topic) =
        (Bus::from_env()?, format!("throughput-{}", SystemTime::UNIX_EPOCH.elapsed()?.as_millis()));
    let mut producer = bus.producer(&topic).wait()?;

    let (start, mut counts) = (Instant::now(), vec![0; seconds]);
    while let second = start.elapsed().as_secs() as usize
        && second < seconds
    {
        for (key, slice) in events.by_ref().take(1000) {
            producer.send(Some(key.as_bytes()), slice)?;
        }
        counts[second] += 1000;
    }
    producer.close(PATIENCE).wait()?;
    let (sent, slowest) = (counts.iter().sum::<u64>(), counts.iter().min().unwrap_or(&0));
    let rate = sent as f64 / start.elapsed().as_secs_f64();
    println!("{sent} confirmed: {rate:.0} a second, and {slowest} in the slowest second");

    let (start, (done, all_read), mut read) = (Instant::now(), channel(), 0);
    let count = move |_: swarmlog_bus::Delivery| {
        read += 1;
        if read == sent {
            done.send(())?;
        }
        Ok(())
    };
    let _consumer = bus.subscribe(&topic, "counter", count).wait()?;
    all_read.recv_timeout(PATIENCE)?;
    println!("all read back: {:.0} a second", sent as f64 / start.elapsed().as_secs_f64());
    Ok(())
}
