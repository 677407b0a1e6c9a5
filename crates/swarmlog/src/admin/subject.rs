//! What a verb acts on, and how a name becomes part of a path.

use anyhow::ensure;
use clap::Arg;
use swarmlog_model::{NamespaceName, TopicName};

/// The id of the argument. Its value is the encoded name, with a slash between its parts.
pub const NAME: &str = "name";
/// In a route, the kind of a topic.
pub const DOMAIN: &str = "domain";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Nothing,
    Cluster,
    /// Its name may be left out.
    AnyCluster,
    Tenant,
    Namespace,
    Topic,
}

impl Subject {
    pub fn argument(self) -> Option<Arg> {
        let (shown, help) = match self {
            Self::Nothing => return None,
            Self::Cluster | Self::AnyCluster => {
                ("CLUSTER", "The cluster's name, such as standalone")
            }
            Self::Tenant => ("TENANT", "The tenant's name"),
            Self::Namespace => ("NAMESPACE", "As tenant/namespace"),
            Self::Topic => ("TOPIC", "As [persistent://]tenant/namespace/topic, or just topic"),
        };
        let argument =
            Arg::new(NAME).value_name(shown).help(help).required(self != Self::AnyCluster);
        Some(argument.value_parser(move |name: &str| self.encode(name)))
    }

    /// The path of the subject itself.
    pub fn route(self) -> &'static str {
        match self {
            Self::Nothing => "/admin/v2",
            Self::Cluster | Self::AnyCluster => "/admin/v2/clusters/{name}",
            Self::Tenant => "/admin/v2/tenants/{name}",
            Self::Namespace => "/admin/v2/namespaces/{name}",
            Self::Topic => "/admin/v2/{domain}/{name}",
        }
    }

    fn encode(self, name: &str) -> anyhow::Result<String> {
        let path = match self {
            Self::Namespace => NamespaceName::parse(name)?.to_string(),
            Self::Topic => {
                let topic = TopicName::parse(name)?;
                format!("{}/{}", topic.namespace(), topic.local())
            }
            _ => return segment(name),
        };
        Ok(path.split('/').map(segment).collect::<anyhow::Result<Vec<_>>>()?.join("/"))
    }
}

pub fn segment(name: &str) -> anyhow::Result<String> {
    // However they are encoded, these would turn the request on what holds the name.
    ensure!(!["", ".", ".."].contains(&name), "a name cannot be empty, \".\" or \"..\"");
    Ok(crate::rest::encode(name))
}
