//! A consumer. Brokers assign nothing: each member works out its share from the list of members,
//! and reads a queue only while it has the queue's lock.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::Rmq;
use super::frame::Command;
use super::group::{Group, Identity};
use super::holdings::{Holdings, Ticket};
use super::link::Brokers;
use super::name_servers::NameServers;
use super::route::{Queue, Route};
use crate::Error;
use crate::inbox::{Inbox, News};

/// For the route, the heartbeat and the locks.
const REFRESH_INTERVAL: Duration = Duration::from_secs(10);
/// Nobody tells us when a topic is created or a lock is released.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const COMMIT_INTERVAL: Duration = Duration::from_millis(50);
/// For the handler to finish what was pulled from a queue that is now another member's.
const HANDOVER_TIME_MAX: Duration = Duration::from_secs(1);
/// A broker keeps a lock for 60 s.
const LOCK_TRUST_TIME: Duration = Duration::from_secs(45);

type Pulled = (Queue, Ticket, Result<Command, Error>);

enum Event {
    News(News),
    Pulled(Pulled),
    RefreshDue,
    RebalanceDue,
    CommitDue,
    HandoverOverdue,
}

pub struct Member {
    name_servers: NameServers,
    group: Group,
    route: Route,
    holdings: Holdings,
    pulls: JoinSet<Pulled>,
    locked_at: Instant,
    committed_at: Instant,
    refresh_at: Instant,
    /// While a part of the share is locked by another member.
    rebalance_at: Option<Instant>,
    handover_ends_at: Option<Instant>,
}

impl Member {
    pub fn new(rmq: &Rmq, me: Identity) -> Self {
        let now = Instant::now();
        Self {
            name_servers: rmq.name_servers(),
            group: Group { me, brokers: Brokers::new(rmq.login.clone()) },
            route: Route::default(),
            holdings: Holdings::default(),
            pulls: JoinSet::new(),
            locked_at: now,
            committed_at: now,
            refresh_at: now,
            rebalance_at: None,
            handover_ends_at: None,
        }
    }

    pub async fn run(mut self, inbox: &mut Inbox) -> Result<(), Error> {
        let ended = self.serve(inbox).await;
        // After an error the locks stay, for the next connection.
        self.holdings = Holdings::default();
        ended
    }

    async fn serve(&mut self, inbox: &mut Inbox) -> Result<(), Error> {
        self.route = self.name_servers.route(&self.group.me.topic).await?;
        self.refresh(inbox).await?;
        loop {
            self.start_pulls()?;
            let event = self.next_event(inbox).await;
            let is_last = matches!(event, Event::News(News::Stop));
            let handled = timeout_at(self.locked_at + LOCK_TRUST_TIME, self.handle(event, inbox));
            handled
                .await
                .map_err(|_| Error::unavailable("the locks were not renewed in time"))??;
            if is_last {
                return Ok(());
            }
        }
    }

    fn start_pulls(&mut self) -> Result<(), Error> {
        for (queue, offset, ticket) in self.holdings.start_pulls() {
            let pulled = self.group.pull(&queue, offset)?;
            self.pulls.spawn(async move { (queue, ticket, pulled.await) });
        }
        Ok(())
    }

    /// While the inbox is full, responses wait, and so no queue is pulled again.
    async fn next_event(&mut self, inbox: &mut Inbox) -> Event {
        async fn reach(time: Option<Instant>) -> Option<()> {
            sleep_until(time?).await;
            Some(())
        }
        let has_room = inbox.has_room();
        let commit_at =
            self.holdings.has_uncommitted().then(|| self.committed_at + COMMIT_INTERVAL);
        tokio::select! {
            news = inbox.news() => Event::News(news),
            Some(Ok(pulled)) = self.pulls.join_next(), if has_room => Event::Pulled(pulled),
            () = sleep_until(self.refresh_at) => Event::RefreshDue,
            () = self.group.brokers.changed.notified() => Event::RebalanceDue,
            Some(()) = reach(self.rebalance_at) => Event::RebalanceDue,
            Some(()) = reach(commit_at) => Event::CommitDue,
            Some(()) = reach(self.handover_ends_at) => Event::HandoverOverdue,
        }
    }

    async fn handle(&mut self, event: Event, inbox: &mut Inbox) -> Result<(), Error> {
        match event {
            Event::News(News::Handled(count)) => self.holdings.handled(count),
            Event::News(News::Stop) => {
                self.release(&self.holdings.queues()).await?;
                return self.group.leave().await;
            }
            Event::Pulled((queue, ticket, pulled)) => {
                inbox.push(self.holdings.pulled(queue, ticket, pulled?)?);
                self.holdings.obstacle().into_iter().for_each(|fault| inbox.note(fault));
            }
            Event::RefreshDue => {
                // Brokers go on working while the name servers are away.
                if let Ok(route) = self.name_servers.route(&self.group.me.topic).await {
                    self.route = route;
                }
                self.refresh(inbox).await?;
            }
            Event::RebalanceDue => self.rebalance(inbox).await?,
            Event::CommitDue => self.commit().await?,
            Event::HandoverOverdue => self.recall(inbox),
        }
        self.hand_over().await
    }

    async fn refresh(&mut self, inbox: &mut Inbox) -> Result<(), Error> {
        self.group.brokers.follow(&self.route).await?;
        self.group.heartbeat().await?;
        self.rebalance(inbox).await?;
        match self.holdings.obstacle() {
            Some(fault) => tracing::warn!(topic = self.group.me.topic, "{fault}"),
            None => inbox.begin(),
        }
        self.holdings.retry_obstacles();
        let interval = if self.route.is_inherited { POLL_INTERVAL } else { REFRESH_INTERVAL };
        self.refresh_at = Instant::now() + interval;
        Ok(())
    }

    async fn rebalance(&mut self, inbox: &mut Inbox) -> Result<(), Error> {
        let Route { readable, masters, .. } = &self.route;
        let share = &readable[self.group.me.share(readable.len(), self.group.members().await?)];
        let has_master = |queue: &&Queue| masters.contains_key(&queue.broker);
        let wanted: BTreeSet<_> = share.iter().filter(has_master).cloned().collect();

        let (held, asked_at) = (self.holdings.queues(), Instant::now());
        let locked = self.group.lock(&(&held | &wanted)).await?;
        self.locked_at = asked_at;
        if !held.is_subset(&locked) {
            // Their offsets are no longer ours to commit.
            self.recall(inbox);
            self.holdings.remove(&(&held - &locked));
        }
        for queue in locked.difference(&held) {
            self.holdings.add(queue.clone(), self.group.start_of(queue).await?);
        }
        self.holdings.keep_only(&wanted);
        self.rebalance_at = (!wanted.is_subset(&locked)).then(|| Instant::now() + POLL_INTERVAL);
        Ok(())
    }

    async fn hand_over(&mut self) -> Result<(), Error> {
        let drained = self.holdings.drained_leavers();
        if !drained.is_empty() {
            self.release(&drained).await?;
        }
        let end = || self.handover_ends_at.unwrap_or_else(|| Instant::now() + HANDOVER_TIME_MAX);
        self.handover_ends_at = self.holdings.has_leavers().then(end);
        Ok(())
    }

    fn recall(&mut self, inbox: &mut Inbox) {
        self.holdings.handled(inbox.desk().recall());
        self.holdings.rewind();
    }

    async fn commit(&mut self) -> Result<(), Error> {
        self.committed_at = Instant::now();
        self.group.commit(self.holdings.take_uncommitted())?.await
    }

    /// The next owner reads the offset once it has the lock, so the commit comes first.
    async fn release(&mut self, queues: &BTreeSet<Queue>) -> Result<(), Error> {
        self.commit().await?;
        self.holdings.remove(queues);
        self.group.unlock(queues).await
    }
}

/// A close that has run out of time should not keep the queues from the group for a minute.
impl Drop for Member {
    fn drop(&mut self) {
        drop(self.group.commit(self.holdings.take_uncommitted()));
        drop(self.group.unlock(&self.holdings.queues()));
    }
}
