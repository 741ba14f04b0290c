//! What must be remembered about an Ops Manager for as long as its database's volumes live.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_members::{Identity, Refusal};
use k8s_openapi::api::core::v1::ConfigMap;
use semver::Version;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::model::Installation;
use super::stores::{Collection, Record};
use super::versions;

const KEY: &str = "record.json";

pub trait Noted: Clone + Default + PartialEq + Serialize + DeserializeOwned {
    /// Ends the name of its ConfigMap.
    const SUFFIX: &str;
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct History {
    /// The uid of the last resource whose application was deployed.
    pub life: Option<String>,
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

/// What we have set up through Ops Manager's API.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Holdings {
    pub stores: BTreeMap<Collection, BTreeMap<String, Record>>,
    /// By host name.
    pub daemons: BTreeSet<String>,
}

impl Noted for History {
    const SUFFIX: &str = "history";
}

impl Noted for Holdings {
    const SUFFIX: &str = "stores";
}

pub fn parsed(version: &Option<String>) -> Option<Version> {
    version.as_ref()?.parse().ok()
}

impl History {
    /// Whether the manifest may follow what has run. `life` is the resource's uid.
    pub fn admits(&self, identity: &Identity, life: &str, wanted: &Installation) -> Result<(), Refusal> {
        if self.life.as_deref() == Some(life) && self.spans_clusters != wanted.is_spread() {
            let message = "spec.topology: cannot change while the application runs; set it back, or delete the \
                           resource and apply it again, which keeps the database's volumes and the keys";
            return Err(Refusal::new("TopologyChangeRefused", message));
        }
        let (started, served, record) = (parsed(&self.started), parsed(&self.served), identity.suffixed(Self::SUFFIX));
        versions::check_change(
            &wanted.version,
            wanted.database.version.series,
            started.as_ref(),
            served.as_ref(),
            &record,
        )
    }
}

/// A value in a ConfigMap that has no owner.
pub struct Note<T> {
    pub value: T,
    stored: T,
    config_map: ConfigMap,
}

impl<T: Noted> Note<T> {
    pub fn name(identity: &Identity) -> String {
        identity.suffixed(T::SUFFIX)
    }

    pub fn read(identity: &Identity, found: Option<&ConfigMap>) -> Result<Self, Refusal> {
        let name = Self::name(identity);
        let Some(found) = found else {
            let config_map = ConfigMap { metadata: identity.kept(&name), ..ConfigMap::default() };
            return Ok(Self { value: T::default(), stored: T::default(), config_map });
        };
        if !identity.made(&found.metadata) {
            return Err(Refusal::from(&holdfast_runtime::Error::NotOurs { kind: "ConfigMap".into(), name }));
        }
        let value = found.data.as_ref().and_then(|data| serde_json::from_str::<T>(data.get(KEY)?).ok());
        let damaged = || Refusal::new("InvalidState", format!("ConfigMap {name} cannot be read; restore or delete it"));
        let value = value.ok_or_else(damaged)?;
        Ok(Self { stored: value.clone(), value, config_map: found.clone() })
    }

    /// What to write, if the value has changed. It has the version that was read.
    pub fn unsaved(&self) -> Option<ConfigMap> {
        let data = || Some([(KEY.into(), serde_json::json!(self.value).to_string())].into());
        (self.value != self.stored).then(|| ConfigMap { data: data(), ..self.config_map.clone() })
    }

    pub fn saved(&mut self, written: ConfigMap) {
        (self.stored, self.config_map) = (self.value.clone(), written);
    }
}
