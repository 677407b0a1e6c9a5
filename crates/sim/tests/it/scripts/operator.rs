//! The verbs for the archive, retention and deletion.

use std::fmt::Write;
use std::time::Duration;

use goldenscript::ArgumentConsumer;
use swarmlog_broker::Capacity;
use swarmlog_model::{Command, Deletion, Format, Query, Read, ReadPart, TopicName, Use};

use super::{Outcome, REQUEST, Script, next};

pub const VERBS: [&str; 8] =
    ["sweep", "read", "flush", "restore", "delete", "bucket", "hot", "limits"];

impl Script {
    pub fn act_as_operator(&mut self, verb: &str, words: &mut ArgumentConsumer) -> Outcome {
        match verb {
            "flush" => {
                let session = self.connect(verb, "");
                self.node.command(0, session, Command::Flush { request: REQUEST });
            }
            "sweep" => {
                let (session, query) =
                    (self.connect(verb, ""), Box::new(Query::Sweep { part: 0, parts: 1 }));
                self.node.command(0, session, Command::Query { request: REQUEST, query });
            }
            "read" => {
                let (session, topic) = (self.connect(verb, ""), next::<String>(words)?);
                let (id, bytes_max) = (self.id(&topic, next(words)?), 1 << 20);
                let parts = vec![ReadPart { topic: id.topic, from: id.offset, bytes_max }];
                let read = Read { format: Format::Kafka, bytes_max, usage: Use::Send, parts };
                self.node.command(0, session, Command::Read(read));
            }
            "delete" => {
                let (session, topic) =
                    (self.connect(verb, ""), TopicName::parse(&next::<String>(words)?)?);
                let how = words.lookup("force").map_or(Deletion::IfUnused, |_| Deletion::Forced);
                self.node.command(
                    0,
                    session,
                    Command::DeleteTopic { request: REQUEST, topic, how },
                );
            }
            "bucket" => match words.next_pos() {
                Some(state) => self.node.bucket.faults().is_down = state.value == "down",
                None => self.describe_bucket()?,
            },
            "hot" => {
                let stock = self.node.options.bundle.hot.inventory.stocktake();
                writeln!(
                    self.said,
                    "{} bytes hot, {} not archived",
                    stock.hot_bytes, stock.unarchived_bytes
                )?;
            }
            "restore" => {
                self.node.erase();
                for restored in self.node.restore()? {
                    writeln!(self.said, "restored {} messages", restored.messages)?;
                    for (topic, span) in restored.lost {
                        writeln!(self.said, "lost {span} of {topic}")?;
                    }
                }
                self.start_again()?;
            }
            _ => {
                self.node.stop()?;
                let options = &mut self.node.options;
                options.bundle.retention.topic_bytes = words.lookup_parse("bytes")?;
                options.bundle.consumer_unacked_max = words.lookup_parse("unacked")?.unwrap_or(0);
                options.bundle.subscription_unacked_max =
                    words.lookup_parse("all_unacked")?.unwrap_or(0);
                options.bundle.deduplicates = words.lookup("dedup").is_some();
                let Capacity { topics, subscriptions, timers } = &mut options.bundle.capacity;
                for (limit, key) in
                    [(topics, "topics"), (subscriptions, "subscriptions"), (timers, "timers")]
                {
                    *limit = words.lookup_parse(key)?.unwrap_or(*limit);
                }
                let mut seconds =
                    |key| Outcome::Ok(words.lookup_parse(key)?.map(Duration::from_secs));
                (options.bundle.retention.age, options.bundle.retention.ttl) =
                    (seconds("age")?, seconds("ttl")?);
                options.bundle.hot.age = seconds("hot_age")?;
                options.bundle.subscription_idle_max = seconds("idle")?.unwrap_or_default();
                let inactive = seconds("inactive")?;
                options.bundle.inactivity.deletes = inactive.is_some();
                options.bundle.inactivity.millis = inactive.unwrap_or_default().as_millis() as u64;
                options.archive.purge_delay = seconds("purge")?.unwrap_or_default();
                self.start_again()?;
            }
        }
        Ok(())
    }

    fn start_again(&mut self) -> Outcome {
        self.clients.clear();
        Ok(self.node.start()?)
    }

    /// How many messages each data object has, and how many no head leads to.
    fn describe_bucket(&mut self) -> Outcome {
        let (archive, mut sizes) = (self.node.archive(), Vec::new());
        for bundle in archive.bundles()? {
            let catalog = archive.newest_catalog(bundle)?.ok_or("no head")?;
            archive.visit_objects(&catalog, &mut |_, contents, _| sizes.push(contents.messages))?;
        }
        let orphans = self.node.bucket.keys("data/").len() - sizes.len();
        Ok(writeln!(self.said, "objects of {sizes:?} messages, {orphans} orphans")?)
    }
}
