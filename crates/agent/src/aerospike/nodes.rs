//! Finds the cluster's nodes, and keeps a connection to each.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use hickory_resolver::TokioResolver;
use holdfast_protocol::aerospike::Member;

use super::dial::Dialer;
use super::stability::NodeState;
use super::wire::Connection;

pub struct Nodes {
    pod: String,
    finder: Finder,
    own: Link,
    /// By pod.
    others: BTreeMap<String, Link>,
}

#[derive(Default)]
pub struct Link {
    address: Option<IpAddr>,
    connection: Option<Connection>,
    /// Of the last login, as in [`Connection::is_stranger`].
    pub is_stranger: bool,
}

impl Link {
    pub async fn info<const N: usize>(&mut self, dialer: &Dialer, commands: [&str; N]) -> Result<[String; N]> {
        if let Some(mut connection) = self.connection.take() {
            match connection.info(commands).await {
                Ok(values) => {
                    self.connection = Some(connection);
                    return Ok(values);
                }
                Err(error) if error.is::<tokio::time::error::Elapsed>() => return Err(error),
                // An idle connection that was closed, or a login that ran out, says nothing about the node.
                Err(_) => {}
            }
        }
        let mut connection = dialer.dial(self.address.context("its name does not resolve")?).await?;
        let values = connection.info(commands).await?;
        self.is_stranger = connection.is_stranger;
        self.connection = Some(connection).filter(|_| !self.is_stranger);
        Ok(values)
    }

    async fn query(&mut self, dialer: &Dialer, member: &Member) -> Result<NodeState> {
        let [node, statistics] = self.info(dialer, ["node", "statistics"]).await?;
        NodeState::read(member, &node, &statistics).inspect_err(|_| self.connection = None)
    }
}

impl Nodes {
    pub fn new(pod: &str, address: IpAddr) -> Self {
        let resolver = TokioResolver::builder_tokio().ok().and_then(|mut builder| {
            let options = builder.options_mut();
            (options.cache_size, options.timeout, options.attempts) = (0, Duration::from_secs(1), 1);
            builder.build().ok()
        });
        let own = Link { address: Some(address), ..Link::default() };
        Self { pod: pod.into(), finder: Finder { resolver, ipv4: address.is_ipv4() }, own, others: BTreeMap::new() }
    }

    pub fn own(&mut self) -> &mut Link {
        &mut self.own
    }

    /// The other members' addresses, as far as they are known.
    pub fn seeds(&self) -> BTreeSet<IpAddr> {
        self.others.values().filter_map(|link| link.address).collect()
    }

    /// Looks up each member to which there is no connection. An address is kept while DNS is down.
    pub async fn locate(&mut self, members: &[Member]) {
        let hosts: BTreeMap<&str, &str> = members.iter().map(|member| (&*member.pod, &*member.host)).collect();
        self.others.retain(|pod, _| hosts.contains_key(&**pod));
        for member in members.iter().filter(|member| member.pod != self.pod) {
            self.others.entry(member.pod.clone()).or_default();
        }
        let (finder, hosts) = (&self.finder, &hosts);
        let lost = self.others.iter_mut().filter(|(_, link)| link.connection.is_none());
        join_all(
            lost.map(|(pod, link)| async move { link.address = finder.find(hosts[&**pod]).await.or(link.address) }),
        )
        .await;
    }

    pub async fn query_own(&mut self, dialer: &Dialer, member: &Member) -> Result<NodeState> {
        self.own.query(dialer, member).await
    }

    /// What the other members say, by pod. Those that do not answer are left out.
    pub async fn query_others(&mut self, dialer: &Dialer) -> BTreeMap<String, NodeState> {
        let members = &dialer.mounted.bundle.members;
        self.locate(members).await;
        let asking = self.others.iter_mut().map(|(pod, link)| async move {
            let member = members.iter().find(|member| member.pod == *pod)?;
            Some((pod.clone(), link.query(dialer, member).await.ok()?))
        });
        join_all(asking).await.into_iter().flatten().collect()
    }

    /// Only the principal acts on it, and any node may be that.
    pub async fn recluster(&mut self, dialer: &Dialer) {
        self.ask_all(dialer, "recluster:").await;
    }

    /// Sends a command to every node at once, and returns the replies of those that answer.
    pub async fn ask_all(&mut self, dialer: &Dialer, command: &str) -> Vec<String> {
        let links = self.others.values_mut().chain([&mut self.own]);
        join_all(links.map(|link| link.info(dialer, [command]))).await.into_iter().flatten().flatten().collect()
    }
}

struct Finder {
    resolver: Option<TokioResolver>,
    ipv4: bool,
}

impl Finder {
    async fn find(&self, host: &str) -> Option<IpAddr> {
        if let Ok(address) = host.parse() {
            return Some(address);
        }
        let found = self.resolver.as_ref()?.lookup_ip(host).await.ok()?;
        found.iter().max_by_key(|address| address.is_ipv4() == self.ipv4)
    }
}
