//! A database's members, in whichever clusters they run.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use futures::future::join_all;
use holdfast_members::Children;
use holdfast_runtime::{DATABASE_LABEL, ENGINE_LABEL};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, Client};

use super::Database;
use crate::cluster::promptly;
use crate::member::{self, Member};
use crate::output::describe;
use crate::pages::list_all;

/// The spec may be one that validation refuses.
const MAX_LISTED_MEMBERS: u32 = 256;

/// One of a database's StatefulSets.
#[derive(Clone, Debug, Default)]
pub struct Set {
    pub name: String,
    /// Absent for the cluster that holds the database object.
    pub cluster: Option<String>,
    /// Reports and requests name a member by this plus its ordinal.
    pub first_number: u32,
    pub replicas: u32,
    /// How many members the status lists, where that is known.
    pub last_seen: u32,
    /// Selects its pods and claims.
    pub selector: BTreeMap<String, String>,
}

impl Set {
    fn pods(&self, count: u32) -> impl Iterator<Item = String> {
        (0..count.min(MAX_LISTED_MEMBERS)).map(|ordinal| format!("{}-{ordinal}", self.name))
    }
}

#[derive(Debug, Default)]
pub struct Roster {
    pub sets: Vec<Set>,
    /// Those that have a pod, by number.
    pub members: Vec<Member>,
    /// The member clusters whose pods could not be listed, each with the cause.
    pub silent: BTreeMap<String, String>,
}

impl Roster {
    fn is_seen(&self, set: &Set) -> bool {
        set.cluster.as_ref().is_none_or(|cluster| !self.silent.contains_key(cluster))
    }

    /// The members that the spec asks for, and that have no pod.
    pub fn absent(&self) -> Vec<String> {
        let wanted = self.sets.iter().filter(|set| self.is_seen(set)).flat_map(|set| set.pods(set.replicas));
        wanted.filter(|name| self.members.iter().all(|member| member.name != *name)).collect()
    }

    /// The members in the silent clusters.
    pub fn unseen(&self) -> Vec<String> {
        let sets = self.sets.iter().filter(|set| !self.is_seen(set));
        sets.flat_map(|set| set.pods(set.replicas.max(set.last_seen))).collect()
    }

    /// Every member that gave no answer of its own.
    pub fn unheard(&self) -> Vec<String> {
        let silent = self.members.iter().filter(|member| member.live.is_none()).map(|member| member.name.clone());
        silent.chain(self.absent()).chain(self.unseen()).collect()
    }

    /// A line for each silent cluster.
    pub fn errors(&self) -> impl Iterator<Item = String> {
        self.silent.iter().map(|(cluster, cause)| format!("the cluster {cluster} cannot be read: {cause}"))
    }

    /// For an error that a silent cluster may explain.
    pub fn blind(&self, error: anyhow::Error) -> anyhow::Error {
        self.errors().fold(error, |error, silence| anyhow!("{error}; {silence}"))
    }

    pub fn named(&self, name: &str) -> Result<&Member> {
        member::named(&self.members, name).map_err(|error| self.blind(error))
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

impl Database {
    /// The members as their annotations describe them.
    pub async fn roster(&self) -> Result<Roster> {
        let sets = self.engine.sets(self).await.with_context(|| format!("cannot tell where {self} runs"))?;
        let listed = join_all(sets.iter().map(|set| self.list_members(set))).await;
        let mut roster = Roster::default();
        for (set, listed) in sets.iter().zip(listed) {
            match (listed, &set.cluster) {
                (Err(error), Some(cluster)) => _ = roster.silent.insert(cluster.clone(), describe(&error)),
                (listed, _) => {
                    roster.members.extend(listed.with_context(|| format!("cannot list the pods of {self}"))?)
                }
            }
        }
        roster.members.sort_by_key(|member| member.number);
        Ok(Roster { sets, ..roster })
    }

    /// The members, each brought up to date by its agent if that answers.
    pub async fn live_roster(&self) -> Result<Roster> {
        let mut roster = self.roster().await?;
        let ask = async |member: &mut Member| match self.clusters.client(member.cluster.as_deref()).await {
            Ok(client) => member.ask(&client, &self.namespace()).await,
            Err(error) => member.error = Some(describe(&error)),
        };
        join_all(roster.members.iter_mut().map(ask)).await;
        Ok(roster)
    }

    async fn list_members(&self, set: &Set) -> Result<Vec<Member>> {
        let selector = format!("{ENGINE_LABEL}={},{DATABASE_LABEL}={}", self.engine.name(), self.name());
        let list = async |client| {
            list_all(&Api::<Pod>::namespaced(client, &self.namespace()), ListParams::default().labels(&selector)).await
        };
        Ok(self.within(set, list).await?.iter().filter_map(|pod| Member::from_pod(pod, set)).collect())
    }

    /// The pods and claims of all its StatefulSets, and the first of those that exists.
    pub async fn children(&self) -> Result<Children> {
        let mut all = Children::default();
        for set in self.engine.sets(self).await? {
            let children = self.children_of(&set).await?;
            all.set = all.set.or(children.set);
            all.pods.extend(children.pods);
            all.claims.extend(children.claims);
        }
        Ok(all)
    }

    pub async fn children_of(&self, set: &Set) -> Result<Children> {
        let read = async |client| Children::read(&client, &self.namespace(), &set.name, &set.selector).await;
        let place = set.cluster.as_ref().map(|cluster| format!(" in the cluster {cluster}")).unwrap_or_default();
        self.within(set, read).await.with_context(|| format!("cannot read the members of {self}{place}"))
    }

    /// Reads from a set's cluster. A member cluster may be gone, so it gets little time.
    async fn within<T>(&self, set: &Set, read: impl AsyncFnOnce(Client) -> holdfast_runtime::Result<T>) -> Result<T> {
        let read = async { anyhow::Ok(read(self.clusters.client(set.cluster.as_deref()).await?).await?) };
        if set.cluster.is_some() { promptly(read).await } else { read.await }
    }

    /// The pods of the cluster that a member runs in.
    pub async fn pods_around(&self, member: &Member) -> Result<Api<Pod>> {
        Ok(Api::namespaced(self.clusters.client(member.cluster.as_deref()).await?, &self.namespace()))
    }
}

#[cfg(test)]
impl Roster {
    /// The database `pg`, whose spec asks for this many members.
    pub fn example(members: &[Member], replicas: u32) -> Self {
        let sets = vec![Set { name: "pg".into(), replicas, ..Set::default() }];
        Self { sets, members: members.into(), ..Self::default() }
    }

    /// Adds two members, `far-0` and `far-1`, in a cluster that does not answer.
    pub fn with_lost_cluster(mut self) -> Self {
        let cluster = Some("east".to_owned());
        self.sets.push(Set { name: "far".into(), cluster, first_number: 1000, replicas: 2, ..Set::default() });
        self.silent.insert("east".into(), "no answer within 4 s".into());
        self
    }
}
