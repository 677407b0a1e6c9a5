//! `swarmlog consume`. A message is acknowledged only once it has been written out.

use std::io;

use indicatif::ProgressBar;
use swarmlog_model::TopicName;
use swarmlog_pulsar::client::{Client, ClientError, Notice, Received, Subscription};
use swarmlog_pulsar::proto::{InitialPosition, MessageIdData};

use crate::endpoint::Endpoint;
use crate::{print, serve};

const PERMITS_MAX: u64 = 10_000;

#[derive(Clone, Copy, clap::ValueEnum)]
enum From {
    Earliest,
    Latest,
}

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_parser = TopicName::parse)]
    topic: TopicName,
    /// A durable subscription, which resumes where it stopped; without one, nothing is remembered
    #[arg(short, long)]
    subscription: Option<String>,
    /// Stop after this many messages, and not only when interrupted
    #[arg(short = 'n', long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Where to start, unless the subscription exists
    #[arg(long, value_enum, default_value = "earliest")]
    from: From,
    /// Print each message as JSON, with its key, properties, times and id
    #[arg(long)]
    jsonl: bool,
    #[command(flatten)]
    endpoint: Endpoint,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let mut client = arguments.endpoint.connect().await?;
    let partitions = client.partitions_of(&arguments.topic).await?;
    let reader_name = format!("reader-{:016x}", fastrand::u64(..));
    let subscription = Subscription {
        name: arguments.subscription.as_deref().unwrap_or(&reader_name),
        durable: arguments.subscription.is_some(),
        from: match arguments.from {
            From::Earliest => InitialPosition::Earliest,
            From::Latest => InitialPosition::Latest,
        },
        create_topic: true,
    };
    let consumers = client.subscribe(&partitions, &subscription).await?;
    let mut printer = Printer {
        out: Vec::new(),
        jsonl: arguments.jsonl,
        left: arguments.count.unwrap_or(u64::MAX),
        printed: print::counter(),
    };
    let permits = printer.left.min(PERMITS_MAX.div_ceil(consumers.len() as u64));
    consumers.iter().for_each(|&consumer| client.flow(consumer, permits as u32));

    let result = tokio::select! {
     result = print_all(&mut client, &mut printer) => result,
     () = serve::stop_signal()? => Ok(()),
    };
    let closed = client.close_consumers(&consumers).await;
    let Err(error) = result else { return Ok(closed?) };
    match (error.downcast_ref::<io::Error>(), error.downcast_ref()) {
        (Some(error), _) if error.kind() == io::ErrorKind::BrokenPipe => Ok(closed?),
        (_, Some(ClientError::Closed)) => {
            Err(client.why_closed(&partitions, &subscription).await.into())
        }
        _ => Err(error),
    }
}

async fn print_all(client: &mut Client, printer: &mut Printer) -> anyhow::Result<()> {
    let (mut stdout, mut joiner) = (tokio::io::stdout(), print::joiner());
    while printer.left > 0 {
        let Notice::Entry(received) = client.next().await? else { continue };
        let Received { consumer, id, pending, entry } = *received;
        let whole = joiner.add(&id, entry).map_err(|cause| print::unreadable(&id, &cause))?;
        let Some((entry, mut ids)) = whole else {
            client.flow(consumer, 1);
            continue;
        };
        let (id, printed) = printer.print(&Received { consumer, id, pending, entry })?;
        ids.push(id);
        // A reader such as a pager may take its time.
        tokio::select! {
            written = print::write(&mut stdout, &printer.out) => written?,
            Err(error) = client.idle() => return Err(error.into()),
        }
        printer.out.clear();
        client.acknowledge(consumer, ids);
        client.flow(consumer, printed.max(1));
    }
    Ok(())
}

struct Printer {
    /// What is yet to be written.
    out: Vec<u8>,
    jsonl: bool,
    left: u64,
    printed: ProgressBar,
}

impl Printer {
    /// Returns the acknowledgement of what it printed, and how many messages that was.
    fn print(&mut self, received: &Received) -> anyhow::Result<(MessageIdData, u32)> {
        let Received { id, entry, .. } = received;
        let unreadable = |cause| print::unreadable(id, &cause);
        let (mut left, mut printed) = (Vec::new(), 0);
        for (index, message) in entry.open().map_err(unreadable)?.enumerate() {
            let message = message.map_err(unreadable)?;
            if !received.is_due(index) {
                continue;
            }
            if self.left == 0 {
                left.push(index);
                continue;
            }
            let stamp = self.jsonl.then(|| print::stamp(id, entry, index));
            print::add_line(&mut self.out, &message, stamp)?;
            self.left -= 1;
            printed += 1;
        }
        self.printed.inc(printed.into());
        Ok((received.id_without(left), printed))
    }
}
