use std::cell::Cell;
use std::ops::Deref;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use holdfast_protocol::Role;
use serde_json::{Value, json};

use super::manifest::{PASSWORD, application_database, community, put_administrator};
use crate::member::{self, only_primary};
use crate::resource::{ensure_observed, true_condition};
use crate::{Incarnation, Lab, Member, Resource, wait_for};

/// A stall may outlast its cause by a reconcile or two. One that lasts longer will not end by itself.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// A handle on a replica set in a test's namespace.
pub struct ReplicaSet<'a> {
    resource: Resource<'a>,
    /// It is the Application Database of a `MongoDBOpsManager`.
    embedded: bool,
}

impl<'a> Deref for ReplicaSet<'a> {
    type Target = Resource<'a>;

    fn deref(&self) -> &Resource<'a> {
        &self.resource
    }
}

impl<'a> ReplicaSet<'a> {
    /// Applies [`community`], and waits until it is running.
    pub async fn create(lab: &'a Lab, name: &str, spec: Value) -> Self {
        let set = Self::apply(lab, name, spec).await;
        set.wait_running().await;
        set
    }

    /// Applies [`community`] and its user's password, and does not wait.
    pub async fn apply(lab: &'a Lab, name: &str, spec: Value) -> Self {
        lab.put_secret("root-password", json!({"password": PASSWORD})).await;
        lab.apply(&community(name, spec).to_string()).await;
        Self::named(lab, name)
    }

    pub fn named(lab: &'a Lab, name: &str) -> Self {
        let resource =
            Resource::new(lab, "mongodbcommunity.mongodb.com/v1", "MongoDBCommunity", "mongodbcommunity", name);
        Self { resource, embedded: false }
    }

    /// Applies [`application_database`] and its administrator's Secret, and does not wait.
    pub async fn apply_application_database(lab: &'a Lab, name: &str, database: Value) -> Self {
        put_administrator(lab).await;
        lab.apply(&application_database(name, database).to_string()).await;
        Self::of_ops_manager(lab, name)
    }

    pub fn of_ops_manager(lab: &'a Lab, name: &str) -> Self {
        Self {
            resource: Resource::new(lab, "mongodb.com/v1", "MongoDBOpsManager", "opsmanagers", name),
            embedded: true,
        }
    }

    /// The replica set's part of the spec or of the status.
    fn part<'v>(&self, whole: &'v Value) -> &'v Value {
        if self.embedded { &whole["applicationDatabase"] } else { whole }
    }

    pub async fn status(&self) -> Result<Value> {
        Ok(self.part(&self.get().await?["status"]).clone())
    }

    /// Lays a JSON merge patch over the replica set's part of the spec, and waits until that is running.
    pub async fn change(&self, patch: Value) {
        println!("{} {} changes: {patch}", jiff::Timestamp::now().strftime("%T%.3f"), self.name);
        self.edit(if self.embedded { json!({"applicationDatabase": patch}) } else { patch }).await;
        self.wait_running().await;
    }

    /// Waits until the operator has nothing left to do for the latest spec, and every member is in service.
    /// Gives up early if the replica set stays stalled.
    pub async fn wait_running(&self) {
        let stalled_since = Cell::new(None);
        wait_for(&format!("{} to be running", self.name), async || {
            let object = self.get().await?;
            ensure_observed(&object)?;
            let status = self.part(&object["status"]);
            // An Ops Manager's conditions also speak of its application.
            let holds = |kind| !self.embedded && true_condition(&object, kind).is_some();
            let stalled = status["phase"] == "Failed" || holds("Stalled");
            stalled_since.set(stalled.then(|| stalled_since.get().unwrap_or_else(Instant::now)));
            let stuck = stalled_since.get().is_some_and(|since| since.elapsed() > STALL_TIMEOUT);
            assert!(!stuck, "{} is stalled: {}", self.name, object["status"]);
            ensure!(
                status["phase"] == "Running" && !stalled && !holds("Reconciling"),
                "the status is {}",
                object["status"]
            );
            self.ensure_in_service(&object).await
        })
        .await;
    }

    /// Waits until every member is in service, going by the pods alone: the operator may be down.
    pub async fn wait_members(&self) {
        let what = format!("all members of {} to be in service", self.name);
        wait_for(&what, async || self.ensure_in_service(&self.get().await?).await).await;
    }

    async fn ensure_in_service(&self, object: &Value) -> Result<()> {
        let (spec, members) = (self.part(&object["spec"]), self.members().await?);
        let count = |value: &Value| value.as_u64().unwrap_or(0) as usize;
        let wanted = match spec["clusterSpecList"].as_array() {
            Some(clusters) => clusters.iter().map(|cluster| count(&cluster["members"])).sum(),
            None => count(&spec["members"]) + count(&spec["arbiters"]),
        };
        ensure!(members.len() == wanted, "{} of {wanted} pods exist", members.len());
        for Member { name, ready, primary, report, .. } in &members {
            let as_labelled = report.role != Role::Down && *primary == (report.role == Role::Primary);
            ensure!(*ready && as_labelled, "{name} reports {report:?}");
        }
        let Member { name, report, .. } = only_primary(members)?;
        let standbys = wanted - count(&spec["arbiters"]) - 1;
        ensure!(report.streaming.len() >= standbys, "{name} streams only to {:?}", report.streaming);
        Ok(())
    }

    /// Those in the clusters that are switched on, by cluster and name.
    pub async fn members(&self) -> Result<Vec<Member>> {
        let mut all = Vec::new();
        for cluster in self.lab.live_clusters() {
            all.extend(member::list(&cluster.api(), &format!("holdfast.dev/database={}", self.name)).await?);
        }
        all.retain(|member| member.pod.spec.iter().flat_map(|spec| &spec.containers).any(|it| it.name == "mongod"));
        Ok(all)
    }

    pub async fn member(&self, name: &str) -> Result<Member> {
        self.members().await?.into_iter().find(|member| member.name == name).with_context(|| format!("no pod {name}"))
    }

    /// Waits until exactly one member is labelled as the primary.
    pub async fn primary(&self) -> Member {
        wait_for(&format!("{} to have a primary", self.name), async || only_primary(self.members().await?)).await
    }

    /// The members that hold data and are not the primary.
    pub async fn secondaries(&self) -> Vec<Member> {
        let members = self.members().await.expect("the pods can be listed");
        members.into_iter().filter(|member| member.report.role == Role::Standby).collect()
    }

    /// Waits until a member has another pod, and that is ready.
    pub async fn wait_replaced(&self, old: &Member) -> Member {
        wait_for(&format!("a new {}", old.name), async || {
            let member = self.member(&old.name).await?;
            ensure!(member.uid != old.uid && member.ready, "it reports {:?}", member.report);
            Ok(member)
        })
        .await
    }

    pub async fn incarnations(&self) -> Vec<Incarnation> {
        self.incarnations_of(self.members().await.expect("the pods can be listed"), "^([^ ]*/)?mongod ").await
    }

    /// The connection string that the operator publishes: `root`'s, or Ops Manager's.
    pub async fn connection_string(&self) -> Result<String> {
        if self.embedded {
            self.lab.secret_text(&format!("{}-db-connection-string", self.name), "connectionString").await
        } else {
            self.lab.secret_text(&format!("{}-admin-root", self.name), "connectionString.standard").await
        }
    }
}
