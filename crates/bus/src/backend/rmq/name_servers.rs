//! Asks the name servers for a topic's route, staying with one until it fails.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::frame::{Command, request, response};
use super::link::Link;
use super::route::{Route, TEMPLATE_TOPIC};
use crate::{Error, Login};

/// Short, so that one that is away leaves time for the others.
const LOOK_UP_TIME_MAX: Duration = Duration::from_secs(3);

pub struct NameServers {
    /// The first is the one in use.
    addresses: Vec<String>,
    login: Option<Login>,
    link: Option<Link>,
}

impl NameServers {
    pub fn new(addresses: Vec<String>, login: Option<Login>) -> Self {
        Self { addresses, login, link: None }
    }

    /// For a topic that does not exist yet, it is the route that the first sends will make.
    pub async fn route(&mut self, topic: &str) -> Result<Route, Error> {
        let mut causes = Vec::new();
        for _ in 0..self.addresses.len() {
            causes.push(match timeout(LOOK_UP_TIME_MAX, self.ask_first(topic)).await {
                Ok(Ok(route)) => return Ok(route),
                Ok(Err(error)) => error.to_string(),
                Err(_) => format!(
                    "the name server at {} has not answered within {LOOK_UP_TIME_MAX:?}",
                    self.addresses[0]
                ),
            });
            self.addresses.rotate_left(1);
        }
        Err(Error::unavailable(causes.join("; ")))
    }

    async fn ask_first(&mut self, topic: &str) -> Result<Route, Error> {
        let address = &self.addresses[0];
        let link = match self.link.take() {
            Some(link) => link,
            None => Link::open("name server", address, self.login.clone(), Arc::default()).await?,
        };
        let route = match look_up(&link, topic).await? {
            Some(route) => route,
            None => {
                look_up(&link, TEMPLATE_TOPIC).await?.map(Route::inherited).ok_or_else(|| {
                    Error::unavailable(format!(
                        "the name server at {address} knows neither the topic {topic} nor a broker \
                     that would create it"
                    ))
                })?
            }
        };
        self.link = Some(link);
        Ok(route)
    }
}

async fn look_up(link: &Link, topic: &str) -> Result<Option<Route>, Error> {
    let answer = link.ask(Command::new(request::ROUTE).with("topic", topic)).await?;
    if answer.command.code == response::TOPIC_NOT_EXIST {
        return Ok(None);
    }
    Ok(Some(Route::parse(&answer.success("a route")?.body)?))
}
