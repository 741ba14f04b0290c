//! A database's members, in whichever clusters they run.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use futures::future::join_all;
use holdfast_protocol::Role;
use holdfast_reconciler::commands::SetInfo;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::ListParams;

use crate::database::Database;
use crate::member::{self, Member};
use crate::output::describe;
use crate::pagination::list_all;
use crate::sets;

/// The spec may be invalid, and ask for any number.
const MAX_LISTED_MEMBERS: u32 = 256;

#[derive(Clone, Debug, Default)]
pub struct Membership {
    pub sets: Vec<SetInfo>,
    /// Those that have a pod, by number.
    pub members: Vec<Member>,
    /// The member clusters whose pods could not be listed, each with the cause.
    unreachable: BTreeMap<String, String>,
    /// The names of the members in those clusters.
    pub unseen: Vec<String>,
}

impl Membership {
    /// The members as their pods' annotations describe them.
    pub async fn read(database: &Database) -> Result<Self> {
        let sets = sets::list(database).await.with_context(|| format!("cannot tell where {database} runs"))?;
        let listed = join_all(sets.iter().map(|set| list_members(database, set))).await;
        let mut membership = Self::default();
        for (set, listed) in sets.iter().zip(listed) {
            if let (Err(error), Some(cluster)) = (&listed, &set.cluster) {
                membership.unreachable.insert(cluster.clone(), describe(error));
                membership.unseen.extend(pod_names(set, sets::known_size(set, &database.object)));
            } else {
                membership.members.extend(listed.with_context(|| format!("cannot list the pods of {database}"))?);
            }
        }
        membership.members.sort_by_key(|it| (sets.iter().position(|set| set.part == it.part), it.number));
        Ok(Self { sets, ..membership })
    }

    /// The same, with the live status of each member that `to_ask` picks and whose agent answers.
    pub async fn read_live(database: &Database, to_ask: fn(&Member) -> bool) -> Result<Self> {
        let mut membership = Self::read(database).await?;
        let ask = async |member: &mut Member| match database.clusters.client(member.cluster.as_deref()).await {
            Ok(client) => member.ask(&client, &database.namespace()).await,
            Err(error) => member.error = Some(describe(&error)),
        };
        join_all(membership.members.iter_mut().filter(|member| to_ask(member)).map(ask)).await;
        Ok(membership)
    }

    /// Each replication group by itself. Most databases are one.
    pub fn parts(&self) -> Vec<Self> {
        let part = |sets: &[SetInfo]| {
            let members = self.members.iter().filter(|member| member.part == sets[0].part).cloned().collect();
            Self { sets: sets.into(), members, ..self.clone() }
        };
        self.sets.chunk_by(|one, other| one.part == other.part).map(part).collect()
    }

    /// The replication group that has this name, or else this pod. A database that is one needs neither.
    pub fn part(self, name: Option<&str>, pod: Option<&str>) -> Result<Self> {
        let mut names: Vec<_> = self.sets.iter().filter_map(|set| set.part.clone()).collect();
        names.dedup();
        if names.is_empty() {
            ensure!(name.is_none(), "--part is for a sharded cluster; leave it out");
            return Ok(self);
        }
        let of_pod = self.members.iter().find(|member| Some(&*member.name) == pod).and_then(|it| it.part.as_deref());
        let found = name.or(of_pod).and_then(|name| names.iter().position(|known| known == name));
        let found = found.with_context(|| {
            format!("a sharded cluster has several parts; pass --part with one of {}", names.join(", "))
        })?;
        let part = self.parts().swap_remove(found);
        ensure!(
            part.members.iter().all(|it| it.report.role != Role::Router),
            "{} are routers, and hold no data",
            names[found]
        );
        Ok(part)
    }

    /// The members that the spec asks for, and that have no pod.
    pub fn absent(&self) -> Vec<String> {
        let is_reachable = |set: &&SetInfo| set.cluster.as_ref().is_none_or(|it| !self.unreachable.contains_key(it));
        let wanted = self.sets.iter().filter(is_reachable).flat_map(|set| pod_names(set, set.replicas));
        wanted.filter(|name| self.members.iter().all(|member| member.name != *name)).collect()
    }

    /// Every member that has no live status.
    pub fn unresponsive(&self) -> Vec<String> {
        let with_pod = self.members.iter().filter(|member| member.live.is_none()).map(|member| member.name.clone());
        with_pod.chain(self.absent()).chain(self.unseen.clone()).collect()
    }

    /// A line for each unreachable cluster.
    pub fn cluster_errors(&self) -> impl Iterator<Item = String> {
        self.unreachable.iter().map(|(cluster, cause)| format!("the cluster {cluster} cannot be read: {cause}"))
    }

    /// For an error that an unreachable cluster may explain.
    pub fn with_cluster_errors(&self, error: anyhow::Error) -> anyhow::Error {
        self.cluster_errors().fold(error, |error, line| anyhow!("{error}; {line}"))
    }

    pub fn named(&self, name: &str) -> Result<&Member> {
        member::named(&self.members, name).map_err(|error| self.with_cluster_errors(error))
    }

    /// The pod of the member with this number, whether or not it still exists.
    pub fn name_of(&self, number: u32) -> String {
        let set = self.sets.iter().filter(|set| set.first_number <= number).max_by_key(|set| set.first_number);
        match set.filter(|set| number - set.first_number < MAX_LISTED_MEMBERS) {
            Some(set) => format!("{}-{}", set.name, number - set.first_number),
            None => format!("member {number}"),
        }
    }
}

fn pod_names(set: &SetInfo, count: u32) -> impl Iterator<Item = String> {
    (0..count.min(MAX_LISTED_MEMBERS)).map(|ordinal| format!("{}-{ordinal}", set.name))
}

async fn list_members(database: &Database, set: &SetInfo) -> Result<Vec<Member>> {
    let ours = ListParams::default().labels(&database.selector());
    let list = async |client| list_all(&Api::<Pod>::namespaced(client, &database.namespace()), ours).await;
    let pods = database.clusters.read(set.cluster.as_deref(), list).await?;
    Ok(pods.iter().filter_map(|pod| Member::from_pod(pod, set)).collect())
}

#[cfg(test)]
impl Membership {
    /// The database `pg`, whose spec asks for this many members.
    pub fn example(members: &[Member], replicas: u32) -> Self {
        let sets = vec![SetInfo { name: "pg".into(), replicas, ..SetInfo::default() }];
        Self { sets, members: members.into(), ..Self::default() }
    }

    /// Adds two members, `far-0` and `far-1`, in a cluster that does not answer.
    pub fn with_lost_cluster(mut self) -> Self {
        let cluster = Some("east".to_owned());
        let set = SetInfo { name: "far".into(), cluster, first_number: 1000, replicas: 2, ..SetInfo::default() };
        self.unseen.extend(pod_names(&set, set.replicas));
        self.sets.push(set);
        self.unreachable.insert("east".into(), "no answer within 4 s".into());
        self
    }
}
