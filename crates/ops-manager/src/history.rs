//! What must be remembered about an Ops Manager for as long as its database's volumes live.

use std::collections::BTreeMap;

use holdfast_reconciler::{Attempt, Identity, Inputs, Issue, Reason, catch};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::ResourceExt;
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::json_record::JsonRecord;
use crate::model::{Installation, Role};
use crate::render::SetLayout;
use crate::versions;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct History {
    /// The uid of the last resource whose application was deployed.
    #[serde(rename = "life")]
    pub deployed_uid: Option<String>,
    /// The member clusters that may hold that resource's objects, with their indexes.
    pub clusters: BTreeMap<String, u32>,
    pub spans_clusters: bool,
    /// A digest of the gen.key that the application was given.
    pub gen_key: Option<String>,
    /// The version in the pod templates.
    pub offered: Option<String>,
    /// The newest version whose container has started, and so may have migrated the database.
    pub started: Option<String>,
    /// The last version that was ready everywhere.
    pub served: Option<String>,
    /// The database was found blank, and no API key has worked on it since.
    pub awaits_first_user: bool,
    #[serde(skip_serializing_if = "Access::is_open")]
    pub access: Access,
}

/// Whether anybody but the operator can reach the application, which takes its first caller as its administrator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Access {
    Closed,
    /// It has a user, and some cluster may still have the NetworkPolicy.
    Opening,
    #[default]
    Open,
}

impl Access {
    fn is_open(&self) -> bool {
        *self == Self::Open
    }
}

pub fn parsed(version: &Option<String>) -> Option<Version> {
    version.as_ref()?.parse().ok()
}

impl History {
    pub fn config_map(identity: &Identity) -> String {
        identity.suffixed("history")
    }

    /// With the failure of this reconcile's write, if there was one. The manifest is then still checked against the
    /// stored history, so that the Application Database can go on.
    pub fn read(inputs: &Inputs, identity: &Identity) -> Attempt<(JsonRecord<Self>, Option<Issue>)> {
        let name = Self::config_map(identity);
        let (found, failure) = match catch(inputs.config_map(&name))? {
            Ok(found) => (found.cloned(), None),
            Err(failure) => (inputs.get::<ConfigMap>(None, identity.key.sibling(&name))?, Some(failure)),
        };
        Ok((JsonRecord::read(identity, &name, found.as_ref())?, failure))
    }

    /// This resource's application has been deployed, which waited for its database to be Running.
    pub fn is_deployed(&self, identity: &Identity) -> bool {
        identity.owner.as_ref().is_some_and(|owner| self.deployed_uid.as_ref() == Some(&owner.uid))
    }

    /// Records a version once its container has started. One whose image cannot be pulled can thus be taken back.
    pub fn observe_started(&mut self, inputs: &Inputs, identity: &Identity) -> Attempt<()> {
        if self.deployed_uid.is_none() {
            return Ok(());
        }
        let members = self.clusters.iter().map(|(name, index)| (Some(name.as_str()), Some(*index)));
        for (cluster, index) in members.chain((!self.spans_clusters).then_some((None, None))) {
            let Ok(state) = inputs.cluster(cluster)? else { continue };
            let layout = SetLayout::new(identity, Role::Application, index, state.is_own);
            for pod in state.children(&layout.identity, layout.name()).pods {
                if parsed(&pod.data_format) <= parsed(&self.started) {
                    continue;
                }
                let live = inputs.get::<Pod>(cluster, identity.key.sibling(&pod.name))?;
                let live = live.filter(|live| live.uid().as_ref() == Some(&pod.uid));
                let containers = live.and_then(|live| live.status?.container_statuses).unwrap_or_default();
                if containers.iter().any(|it| it.name == layout.role.container() && it.container_id.is_some()) {
                    self.started.clone_from(&pod.data_format);
                }
            }
        }
        Ok(())
    }

    /// Whether the manifest may follow what has run.
    pub fn check(&self, inputs: &Inputs, identity: &Identity, model: &Installation) -> Attempt<()> {
        if self.is_deployed(identity) && self.spans_clusters != model.spans_clusters() {
            let message = "spec.topology: cannot change while the application runs; set it back, or delete the \
                           resource and apply it again, which keeps the database's volumes and the keys";
            return Err(Issue::new(Reason::TopologyChangeRefused, message).into());
        }
        let (started, served) = (parsed(&self.started), parsed(&self.served));
        let series = model.database.version.series;
        versions::check_change(&model.version, series, started.as_ref(), served.as_ref(), &Self::config_map(identity))?;
        let named = model.placements.iter().filter_map(|placement| placement.cluster.as_deref());
        for name in named.filter(|name| !self.clusters.contains_key(*name)) {
            if let Some(issue) = inputs.cluster(Some(name))?.err().and_then(|why| why.refusal("spec", name)) {
                return Err(issue.into());
            }
        }
        Ok(())
    }
}
