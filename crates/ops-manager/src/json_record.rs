//! A value that is stored as JSON in a ConfigMap with no owner, so that it lives as long as the volumes.

use holdfast_reconciler::{Identity, Issue, Reason};
use holdfast_runtime::Error;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

const KEY: &str = "record.json";

pub struct JsonRecord<T> {
    pub value: T,
    stored: T,
    config_map: ConfigMap,
}

impl<T: Clone + Default + PartialEq + Serialize + DeserializeOwned> JsonRecord<T> {
    pub fn read(identity: &Identity, name: &str, found: Option<&ConfigMap>) -> Result<Self, Issue> {
        let Some(found) = found else {
            let config_map = ConfigMap { metadata: identity.kept(name), ..ConfigMap::default() };
            return Ok(Self { value: T::default(), stored: T::default(), config_map });
        };
        if !identity.made(&found.metadata) {
            return Err(Issue::from(&Error::NotOurs { kind: "ConfigMap".into(), name: name.into() }));
        }
        let value = found.data.as_ref().and_then(|data| serde_json::from_str::<T>(data.get(KEY)?).ok());
        let damaged =
            || Issue::new(Reason::InvalidState, format!("ConfigMap {name} cannot be read; restore or delete it"));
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
