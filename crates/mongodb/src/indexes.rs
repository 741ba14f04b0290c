//! The index of each Kubernetes cluster. Names of pods and claims hold it, so it never changes and is never reused.

use std::collections::BTreeMap;

use holdfast_reconciler::{Identity, Issue, Reason, Record};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};

const KEY: &str = "state";
const MAPPING: &str = "clusterMapping";
/// Validation leaves room for two digits in names.
pub const LAST: u16 = 99;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterIndexes(pub BTreeMap<String, u16>);

impl ClusterIndexes {
    /// The ConfigMap that holds them. It has no owner, as the volumes outlive the resource.
    pub fn config_map(stem: &str) -> String {
        format!("{stem}-state")
    }

    pub fn read(found: Option<&ConfigMap>) -> Result<Self, Issue> {
        let Some((found, text)) = found.and_then(|found| Some((found, found.data.as_ref()?.get(KEY)?))) else {
            return Ok(Self::default());
        };
        let mapping = serde_json::from_str::<Value>(text)
            .and_then(|state| serde_json::from_value::<Option<_>>(state[MAPPING].clone()));
        let mapping: Option<BTreeMap<String, u16>> = mapping.ok().map(Option::unwrap_or_default);
        let is_sound = |mapping: &BTreeMap<String, u16>| {
            mapping
                .values()
                .all(|index| *index <= LAST && mapping.values().filter(|other| *other == index).count() == 1)
        };
        mapping.filter(is_sound).map(Self).ok_or_else(|| {
            let name = found.metadata.name.as_deref().unwrap_or_default();
            let remedy =
                format!("make its key {KEY} JSON whose {MAPPING} gives each cluster the number in its pods' names");
            Issue::new(Reason::InvalidState, format!("ConfigMap {name} cannot be read; {remedy}"))
        })
    }

    /// With an index for each new cluster, in the order given.
    pub fn with<'a>(mut self, clusters: impl IntoIterator<Item = &'a str>) -> Result<Self, Issue> {
        for cluster in clusters {
            let next = self.0.values().max().map_or(0, |last| last + 1);
            if *self.0.entry(cluster.into()).or_insert(next) > LAST {
                let message = format!("clusterSpecList: {} clusters have been named over time; reuse a name", LAST + 1);
                return Err(Issue::new(Reason::InvalidSpec, message));
            }
        }
        Ok(self)
    }

    /// Absent if `found` holds them already.
    pub fn record(&self, identity: &Identity, found: Option<&ConfigMap>) -> Option<Record> {
        if Self::read(found).is_ok_and(|stored| stored == *self) {
            return None;
        }
        let new = || ConfigMap { metadata: identity.kept(&Self::config_map(identity.name())), ..ConfigMap::default() };
        let mut config_map = found.cloned().unwrap_or_else(new);
        let state = config_map.data.get_or_insert_default().entry(KEY.into()).or_default();
        let mut fields: serde_json::Map<String, Value> = serde_json::from_str(state).unwrap_or_default();
        fields.insert(MAPPING.into(), json!(self.0));
        *state = Value::Object(fields).to_string();
        Some(Record::ConfigMap(config_map))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(state: &str) -> Result<ClusterIndexes, Issue> {
        ClusterIndexes::read(Some(&ConfigMap {
            data: Some([(KEY.into(), state.into())].into()),
            ..ConfigMap::default()
        }))
    }

    #[test]
    fn an_index_survives_reordering_and_removal_and_is_not_reused() {
        let indexes =
            stored(r#"{"clusterMapping":{"a":0,"gone":4},"other":1}"#).unwrap().with(["c", "a", "b"]).unwrap();
        assert_eq!(["a", "c", "b", "gone"].map(|name| indexes.0[name]), [0, 5, 6, 4]);
    }

    #[test]
    fn a_damaged_record_is_never_taken_for_an_empty_one() {
        for state in ["{", r#"{"clusterMapping":{"a":"x"}}"#, r#"{"clusterMapping":{"a":1,"b":1}}"#] {
            assert_eq!(stored(state).unwrap_err().reason, Reason::InvalidState, "{state}");
        }
    }
}
