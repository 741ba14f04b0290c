//! Which of an edit's changes restart members. Each is tried by itself on the engine's own rules.

use std::collections::BTreeSet;

use anyhow::Result;
use holdfast_reconciler::{Catalog, Clients, MemberSet};
use holdfast_runtime::Deadline;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::proposal::{LAST_APPLIED, Surroundings};
use crate::database::Database;

/// Says what changed, as the end of a step's message. Absent if the live manifest is refused, or there is none.
pub async fn of_restarts(
    clients: &Clients,
    proposed: &Database,
    surroundings: &Surroundings,
) -> Result<Option<String>> {
    let Surroundings { secrets, live_catalog, catalog } = surroundings;
    let Some(object) = proposed.api().get_opt(&proposed.name()).deadline().await? else { return Ok(None) };
    let before = json!(object);
    let after = json!(proposed.object);
    let sets_in = async |object: &Value, catalog: &Catalog, secrets: &[Secret]| {
        let preview =
            proposed.engine.preview(clients, &serde_json::from_value(object.clone())?, catalog, secrets).await?;
        anyhow::Ok(preview.ok().map(|preview| preview.groups.concat()))
    };
    let sets = async |object: &Value, secrets: &[Secret]| sets_in(object, catalog, secrets).await;
    let (Some(live), Some(with_secrets)) = (sets(&before, &[]).await?, sets(&before, secrets).await?) else {
        return Ok(None);
    };
    let mut causes = Vec::new();
    if let Some((kind, name)) = proposed.engine.catalog_kind().zip(Catalog::name_in(&before["spec"]))
        && catalog.spec(kind, name) != live_catalog.spec(kind, name)
        && sets_in(&before, live_catalog, &[]).await?.is_some_and(|earlier| must_restart(&earlier, &live))
    {
        causes.push(format!("{kind} {name}"));
    }
    let mut restarts = async |trial: &Value| Ok(sets(trial, secrets).await?.map(|it| must_restart(&with_secrets, &it)));
    for section in ["/metadata/labels", "/metadata/annotations", "/spec"] {
        let field = Field { pointer: section.into(), name: section[1..].replace('/', ".") };
        causes.extend(field.blame(&before, &after, &mut restarts).await?);
    }
    for secret in secrets.iter().filter(|_| must_restart(&live, &with_secrets)) {
        let alone = sets(&before, std::slice::from_ref(secret)).await?;
        causes
            .extend(alone.filter(|alone| must_restart(&live, alone)).map(|_| format!("Secret {}", secret.name_any())));
    }
    Ok(if !causes.is_empty() {
        Some(format!("{} changed", causes.join(", ")))
    } else {
        let is_same = sets(&after, secrets).await?.is_some_and(|all| !must_restart(&live, &all));
        is_same.then(|| "an earlier edit has yet to reach it".into())
    })
}

fn must_restart(before: &[MemberSet], after: &[MemberSet]) -> bool {
    after.iter().any(|MemberSet { spec, .. }| {
        let old = before.iter().find(|old| old.spec.name == spec.name).and_then(|it| it.spec.target.as_ref());
        old.zip(spec.target.as_ref()).is_some_and(|(old, new)| {
            let reloads = spec.peers().is_none_or(|peers| peers.reloadable.contains(&old.revision.config));
            old.revision.pod != new.revision.pod || old.revision.config != new.revision.config && !reloads
        })
    })
}

struct Field {
    pointer: String,
    name: String,
}

impl Field {
    /// The smallest fields within this one whose change alone restarts members. `restarts` has no answer for a manifest
    /// that would be refused.
    async fn blame(
        &self,
        before: &Value,
        after: &Value,
        restarts: &mut impl AsyncFnMut(&Value) -> Result<Option<bool>>,
    ) -> Result<Vec<String>> {
        let [old, new] = [before, after].map(|object| object.pointer(&self.pointer).unwrap_or(&Value::Null));
        if old == new {
            return Ok(Vec::new());
        }
        let verdict = restarts(&self.set(before.clone(), new)).await?;
        let mut causes = Vec::new();
        for inner in self.inner(old, new).iter().filter(|_| verdict != Some(false)) {
            causes.extend(Box::pin(inner.blame(before, after, restarts)).await?);
        }
        if causes.is_empty() && verdict == Some(true) {
            causes.push(self.name.clone());
        }
        Ok(causes)
    }

    fn inner(&self, old: &Value, new: &Value) -> Vec<Self> {
        let field = |key: &str, name: String| {
            let key = key.replace('~', "~0").replace('/', "~1");
            Self { pointer: format!("{}/{key}", self.pointer), name: format!("{}{name}", self.name) }
        };
        if let (Value::Array(old), Value::Array(new)) = (old, new)
            && old.len() == new.len()
        {
            return (0..new.len()).map(|index| field(&index.to_string(), format!("[{index}]"))).collect();
        }
        let keys: BTreeSet<_> = [old, new].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys()).collect();
        let named =
            |key: &String| field(key, if key.contains(['.', '/']) { format!("[{key}]") } else { format!(".{key}") });
        keys.into_iter().filter(|key| *key != LAST_APPLIED).map(named).collect()
    }

    /// Null removes the field.
    fn set(&self, mut object: Value, value: &Value) -> Value {
        let keys: Vec<_> =
            self.pointer.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~")).collect();
        let Some((last, parents)) = keys.split_last() else { return value.clone() };
        let parent = parents.iter().fold(&mut object, |parent, key| slot(parent, key));
        match parent.as_object_mut().filter(|_| value.is_null()) {
            Some(fields) => drop(fields.remove(last)),
            None => slot(parent, last).clone_from(value),
        }
        object
    }
}

/// Makes the field if it is missing.
fn slot<'a>(parent: &'a mut Value, key: &str) -> &'a mut Value {
    if let Some(index) = key.parse::<usize>().ok().filter(|index| parent.get(index).is_some()) {
        return &mut parent[index];
    }
    if !parent.is_object() {
        *parent = json!({});
    }
    &mut parent[key]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_the_fields_that_restart_members_are_named() {
        let before = json!({"spec": {"size": 3, "pod": {"list": [{"cpu": 1, "note": "a"}]}, "gone": {"a.b/c": 1}}});
        let after =
            json!({"spec": {"size": 5, "pod": {"list": [{"cpu": 2, "note": "b"}]}, "tls": {"key": 1, "crt": 1}}});
        let inputs =
            |it: &Value| ["/spec/pod/list/0/cpu", "/spec/gone/a.b~1c", "/spec/tls"].map(|at| it.pointer(at).cloned());
        let mut restarts = async |trial: &Value| {
            let is_valid = trial["spec"]["tls"]["key"] == trial["spec"]["tls"]["crt"];
            Ok(is_valid.then(|| inputs(trial) != inputs(&before)))
        };
        let causes = Field { pointer: "/spec".into(), name: "spec".into() }.blame(&before, &after, &mut restarts).await;
        assert_eq!(causes.unwrap(), ["spec.gone[a.b/c]", "spec.pod.list[0].cpu", "spec.tls"]);
    }
}
