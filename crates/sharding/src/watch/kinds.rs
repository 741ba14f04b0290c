//! Finding the kinds that a configuration names, and watching and labelling their objects.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::stream::{self, StreamExt, TryStreamExt};
use holdfast_runtime::{Deadline, Error, Lean, Watched, patching};
use holdfast_shard::names;
use kube::api::Patch;
use kube::core::{ApiResource, DynamicObject, PartialObjectMeta, Request};
use kube::discovery::verbs;
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use super::{Updates, events};
use crate::api::Resources;
use crate::handoff::{Label, Labels};
use crate::object::{KindId, ObjectId, Observation};
use crate::placement::Key;
use crate::problem::Problem;
use crate::reason;
use crate::tracker::{Outcome, Write};

/// Discovery cannot be watched, and asking it needs no RBAC on CRDs.
const DISCOVERY_PERIOD: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub struct Kind {
    pub resource: ApiResource,
    pub key_paths: Vec<String>,
    pub cooperative: bool,
}

/// What one API group serves of what was asked for.
pub struct Served {
    pub kinds: Vec<Kind>,
    pub missing: Option<Problem>,
}

pub fn discover(client: Client, group: String, entries: Vec<Resources>) -> Updates<Served> {
    let updates = stream::unfold(Duration::ZERO, move |pause| {
        let (client, group, entries) = (client.clone(), group.clone(), entries.clone());
        async move {
            tokio::time::sleep(pause).await;
            Some((resources_of(&client, &group).await.map(|found| select(found, &entries)), DISCOVERY_PERIOD))
        }
    });
    updates.boxed()
}

async fn resources_of(client: &Client, group: &str) -> Result<Vec<ApiResource>, Problem> {
    let group = match tokio::time::timeout(DISCOVERY_PERIOD, kube::discovery::group(client, group)).await {
        Ok(Ok(group)) => group,
        Ok(Err(kube::Error::Discovery(_))) => return Ok(Vec::new()),
        Ok(Err(error)) => return Err(Error::from(error).into()),
        Err(_) => return Err(Problem::new(reason::UNAVAILABLE, "its discovery does not answer; check its APIService")),
    };
    let mut by_kind = BTreeMap::new();
    // The preferred version comes last, and so wins.
    for (resource, capabilities) in group.resources_by_stability().into_iter().chain(group.recommended_resources()) {
        if [verbs::LIST, verbs::WATCH, verbs::PATCH].iter().all(|verb| capabilities.supports_operation(verb)) {
            by_kind.insert(resource.kind.clone(), resource);
        }
    }
    Ok(by_kind.into_values().collect())
}

fn select(found: Vec<ApiResource>, entries: &[Resources]) -> Served {
    let is_found =
        |entry: &&Resources| found.iter().any(|resource| entry.kind.is_empty() || resource.kind == entry.kind);
    let missing = entries.iter().find(|entry| !is_found(entry)).map(|entry| {
        let what = if entry.kind.is_empty() { "no kind".to_owned() } else { format!("no kind {:?}", entry.kind) };
        Problem::new(
            reason::NOT_SERVED,
            format!("it serves {what} that can be labelled; install it, or check the spelling"),
        )
    });
    let kinds = found.into_iter().filter_map(|resource| {
        let entry =
            [&*resource.kind, ""].into_iter().find_map(|kind| entries.iter().find(|entry| entry.kind == kind))?;
        let paths = entry.shard_key_candidates.iter().chain([&entry.shard_key]).filter(|path| !path.is_empty());
        Some(Kind { resource, key_paths: paths.cloned().collect(), cooperative: entry.use_cooperative_shard_migration })
    });
    Served { kinds: kinds.collect(), missing }
}

impl Kind {
    /// Reads only metadata, unless the key is elsewhere.
    pub fn watch(&self, client: Client, kind: KindId, configuration: &str) -> Updates<Event<(ObjectId, Observation)>> {
        if self.key_paths.is_empty() {
            let api = Api::<Lean<PartialObjectMeta<DynamicObject>>>::all_with(client, &self.resource);
            return observations(api, kind, configuration, |object| Some(object.name_any()));
        }
        let paths = self.key_paths.clone();
        observations(Api::<DynamicObject>::all_with(client, &self.resource), kind, configuration, move |object| {
            let object = serde_json::to_value(object).ok()?;
            paths.iter().find_map(|path| text_at(&object, path))
        })
    }

    /// A `conditional` write lands only on the version that it was decided from.
    pub fn label(
        &self,
        client: Client,
        configuration: &str,
        write: &Write,
        conditional: bool,
    ) -> impl Future<Output = Outcome> + use<> {
        let (namespace, name) = write.id.path.split_once('/').unwrap_or_default();
        let text = |label: Label| label.index().map(|index| index.to_string());
        let owner = names::owner_label(configuration);
        let next = names::next_label(configuration);
        let mut patch =
            json!({"metadata": {"labels": {&owner: text(write.labels.owner), &next: text(write.labels.next)}}});
        if conditional {
            patch["metadata"]["resourceVersion"] = write.version.to_string().into();
        }
        let parameters = patching();
        let path = DynamicObject::url_path(&self.resource, Some(namespace).filter(|namespace| !namespace.is_empty()));
        let request = Request::new(path).patch_metadata(name, &parameters, &Patch::Merge(patch));
        let sent = [(owner, write.labels.owner), (next, write.labels.next)];
        async move {
            let call = async { client.request::<PatchResponse>(request.map_err(kube::Error::BuildRequest)?).await };
            match call.deadline().await {
                Ok(PatchResponse { metadata })
                    if sent.iter().all(|(key, label)| Label::parse(metadata.labels.get(key)) == *label) =>
                {
                    Outcome::Written { version: metadata.resource_version.parse().unwrap_or_default() }
                }
                Ok(_) => Outcome::Refused(Problem::new(
                    reason::UNDONE,
                    "a mutating webhook undid the label; exempt it there",
                )),
                Err(error) if error.is_conflict() || error.is_not_found() => Outcome::Stale,
                Err(error) => Outcome::Refused(error.into()),
            }
        }
    }
}

#[derive(serde::Deserialize)]
struct PatchResponse {
    metadata: Versioned,
}

#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
struct Versioned {
    resource_version: String,
    #[serde(default)]
    labels: BTreeMap<String, String>,
}

fn observations<K: Watched>(
    api: Api<K>,
    kind: KindId,
    configuration: &str,
    key_of: impl Fn(&K) -> Option<String> + Send + 'static,
) -> Updates<Event<(ObjectId, Observation)>> {
    let keys = [names::owner_label(configuration), names::next_label(configuration)];
    let observe = move |object: K| {
        let namespace = object.namespace().unwrap_or_default();
        let name = object.name_any();
        let key = key_of(&object);
        let [owner, next] = keys.each_ref().map(|label| Label::parse(object.labels().get(label)));
        let observation = Observation {
            key: Key::new(&namespace, key.as_ref().unwrap_or(&name)),
            keyless: key.is_none(),
            version: object.resource_version().and_then(|version| version.parse().ok()).unwrap_or_default(),
            labels: Labels { owner, next },
        };
        (ObjectId { kind, path: format!("{namespace}/{name}").into() }, observation)
    };
    let trim = move |event| match event {
        Event::Init => Event::Init,
        Event::InitApply(object) => Event::InitApply(observe(object)),
        Event::InitDone => Event::InitDone,
        Event::Apply(object) => Event::Apply(observe(object)),
        Event::Delete(object) => Event::Delete(observe(object)),
    };
    events(api, Config::default()).map_ok(trim).boxed()
}

/// A path is map keys between dots. Empty ones are skipped, but for the last.
fn text_at(object: &Value, path: &str) -> Option<String> {
    let mut fields = path.split('.').filter(|field| !field.is_empty());
    let value = fields.try_fold(object, |value, field| value.get(field)).filter(|_| !path.ends_with('.'))?;
    Some(value.as_str().map_or_else(|| value.to_string(), String::from))
}

#[cfg(test)]
mod tests {
    use kube::core::GroupVersionKind;

    use super::*;

    #[test]
    fn a_path_is_read_as_the_original_reads_it() {
        let object = json!({"spec": {"name": "db", "size": 3, "on": true, "blank": "", "list": ["a"]}});
        for (path, want) in [
            (".spec.name", Some("db")),
            ("spec..name", Some("db")),
            (".spec.size", Some("3")),
            (".spec.on", Some("true")),
            (".spec.blank", Some("")),
            (".spec.name.", None),
            (".spec.list.0", None),
            (".spec.absent", None),
        ] {
            assert_eq!(text_at(&object, path).as_deref(), want, "{path}");
        }
    }

    #[test]
    fn each_kind_follows_one_entry_and_a_missing_kind_hides_no_other() {
        let found = ["A", "B"].map(|kind| ApiResource::from_gvk(&GroupVersionKind::gvk("g", "v1", kind)));
        let entries = json!([{"shardKey": ".all"}, {"kind": "B", "shardKeyCandidates": [".b"]}, {"kind": "C"}]);
        let served = select(found.into(), &serde_json::from_value::<Vec<_>>(entries).unwrap());
        assert_eq!(served.kinds.iter().map(|kind| kind.key_paths.concat()).collect::<Vec<_>>(), [".all", ".b"]);
        assert!(served.missing.unwrap().message.contains("\"C\""));
    }
}
