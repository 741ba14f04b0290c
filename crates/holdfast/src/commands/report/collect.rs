//! Reading what goes into a report. None of it is redacted yet.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::future::join_all;
use holdfast_reconciler::backups::POLICY_ANNOTATION;
use holdfast_reconciler::backups::api::{Backup, BackupPolicy};
use holdfast_runtime::Deadline;
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Event, Node, PersistentVolumeClaim, Pod, Secret, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ApiResource, DynamicObject, ListParams, LogParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use crate::api_kind::ApiKind;
use crate::commands::status;
use crate::database::Database;
use crate::output::describe;
use crate::pagination::{any_kind, list_all, visit_all};
use crate::sets;

const OPERATOR: &str = "app.kubernetes.io/name=holdfast";
const LOG_LINES: i64 = 2000;
const LOG_BYTES: i64 = 4 << 20;

#[derive(Default)]
pub struct Collected {
    pub objects: Vec<Value>,
    /// Read only so that their values can be taken out of messages and logs.
    pub secrets: Vec<Secret>,
    /// By the name of a file.
    pub texts: Vec<(String, String)>,
    /// Lines for the summary that can hold no secret.
    pub facts: Vec<String>,
    /// What could not be read.
    pub errors: Vec<String>,
}

impl Collected {
    pub fn missing(error: String) -> Self {
        Self { errors: vec![error], ..Self::default() }
    }

    pub async fn of_database(database: &Database, logs: bool) -> Self {
        let namespace = database.namespace();
        let mut collected = Self::default();
        collected.add(&database.engine.resource(), database.object.clone());
        collected.texts.push(("status.txt".into(), status::text_of(database).await + "\n"));
        let selector = database.selector();
        collected.add_backups(database).await;
        collected.add_children(&database.clusters.own, &namespace, &selector, logs).await;
        let secrets = secrets(database, &selector, &collected.objects).await;
        collected.secrets = collected.or_note("its Secrets, so a message may quote one", secrets).unwrap_or_default();
        // The status has said why, if this fails.
        let sets = sets::list(database).await.unwrap_or_default();
        let members: BTreeSet<_> = sets.into_iter().filter_map(|set| set.cluster).collect();
        for member in members {
            let client = database.clusters.client(Some(&member)).await;
            let Some(client) = collected.or_note(&format!("the cluster {member}"), client) else { continue };
            let known = collected.errors.len();
            collected.add_children(&client, &namespace, &selector, logs).await;
            collected.errors[known..].iter_mut().for_each(|error| *error = format!("in the cluster {member}, {error}"));
        }
        collected.errors.iter_mut().for_each(|error| *error = format!("{database}: {error}"));
        collected
    }

    /// The operator, the nodes, and the objects of its other kinds in `namespace` or in all.
    pub async fn of_operator(client: &Client, namespace: Option<&str>, logs: bool) -> Self {
        let mut collected = Self::default();
        let version = client.apiserver_version().deadline().await;
        let version =
            collected.or_note("Kubernetes' version", version).map(|it| format!("Kubernetes {}", it.git_version));
        collected.add_lists(client, None, &[kind::<Deployment>(), kind::<Pod>()], OPERATOR).await;
        collected.facts = version.into_iter().chain(collected.objects.iter().filter_map(command_line)).collect();
        if logs {
            collected.add_logs(client, 0).await;
        }
        collected.add_lists(client, None, &[kind::<Node>()], "").await;
        for api in ApiKind::all().filter(|api| api.engine().is_none()) {
            let is_namespaced = api.definitions()[0]["spec"]["scope"] == "Namespaced";
            collected.add_lists(client, namespace.filter(|_| is_namespaced), &[api.resource()], "").await;
        }
        collected
    }

    fn or_note<T>(&mut self, what: &str, result: Result<T, impl Into<anyhow::Error>>) -> Option<T> {
        result.map_err(|error| self.errors.push(format!("cannot read {what}: {}", describe(&error.into())))).ok()
    }

    fn add(&mut self, kind: &ApiResource, mut object: DynamicObject) {
        object.metadata.managed_fields = None;
        if let Some(status) = object.data.get_mut("status").and_then(Value::as_object_mut) {
            // A node's, which are long and other people's.
            status.remove("images");
        }
        let mut object = json!(object);
        // The items of a list may lack these.
        (object["apiVersion"], object["kind"]) = (json!(kind.api_version), json!(kind.kind));
        self.objects.push(object);
    }

    async fn add_lists(&mut self, client: &Client, namespace: Option<&str>, kinds: &[ApiResource], selector: &str) {
        let list = async |kind: &ApiResource| {
            list_all(&any_kind(client, namespace, kind), ListParams::default().labels(selector)).await
        };
        for (kind, listed) in kinds.iter().zip(join_all(kinds.iter().map(list)).await) {
            // A CRD that is not installed is not an error.
            if !listed.as_ref().is_err_and(|error| error.is_not_found()) {
                for object in self.or_note(&kind.plural, listed).unwrap_or_default() {
                    self.add(kind, object);
                }
            }
        }
    }

    async fn add_backups(&mut self, database: &Database) {
        let Some(policy) = database.object.annotations().get(POLICY_ANNOTATION) else { return };
        let first = self.objects.len();
        let kinds = [kind::<BackupPolicy>(), kind::<Backup>()];
        self.add_lists(&database.clusters.own, Some(&database.namespace()), &kinds, "").await;
        let copied = json!({"kind": database.engine.resource().kind, "name": database.name()});
        let is_ours = |it: &Value| match it["spec"].get("database") {
            Some(database) => *database == copied,
            None => it["metadata"]["name"] == policy.trim(),
        };
        let listed = self.objects.split_off(first);
        self.objects.extend(listed.into_iter().filter(is_ours));
    }

    async fn add_children(&mut self, client: &Client, namespace: &str, selector: &str, logs: bool) {
        let first = self.objects.len();
        let kinds = [
            kind::<StatefulSet>(),
            kind::<Pod>(),
            kind::<PersistentVolumeClaim>(),
            kind::<Service>(),
            kind::<PodDisruptionBudget>(),
            kind::<Lease>(),
        ];
        self.add_lists(client, Some(namespace), &kinds, selector).await;
        if logs {
            self.add_logs(client, first).await;
        }
        // By name, so that the events of earlier pods of that name count too.
        let is_about_ours = |event: &DynamicObject| {
            let about = &event.data["involvedObject"];
            self.objects.iter().any(|it| it["kind"] == about["kind"] && it["metadata"]["name"] == about["name"])
        };
        let api = any_kind(client, Some(namespace), &kind::<Event>());
        let mut events = Vec::new();
        let listed = visit_all(&api, ListParams::default(), |it| events.extend(Some(it).filter(is_about_ours))).await;
        self.or_note("events", listed);
        events.into_iter().for_each(|event| self.add(&kind::<Event>(), event));
    }

    /// For the pods among the objects from `first` on: the log of the main container, and of its previous run.
    async fn add_logs(&mut self, client: &Client, first: usize) {
        let pods = self.objects[first..].iter().filter(|object| object["kind"] == "Pod");
        let pods: Vec<Pod> = pods.filter_map(|pod| serde_json::from_value(pod.clone()).ok()).collect();
        let read = async |(pod, container, previous): (&Pod, String, bool)| {
            let wanted = LogParams {
                container: Some(container),
                previous,
                tail_lines: Some(LOG_LINES),
                limit_bytes: Some(LOG_BYTES),
                ..Default::default()
            };
            let api = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
            let file = format!("{}{}.log", pod.name_any(), if previous { ".previous" } else { "" });
            (file, api.logs(&pod.name_any(), &wanted).deadline().await)
        };
        for (file, log) in join_all(pods.iter().flat_map(container_logs).map(read)).await {
            let log = self.or_note(&file, log);
            self.texts.extend(log.map(|log| (file, log)));
        }
    }
}

fn kind<K: kube::Resource<DynamicType = ()>>() -> ApiResource {
    ApiResource::erase::<K>(&())
}

/// Each is a container's name, and whether it is of the previous run.
fn container_logs(pod: &Pod) -> Vec<(&Pod, String, bool)> {
    let main = pod.spec.iter().flat_map(|spec| &spec.containers).next();
    let mut statuses = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    let Some(status) = statuses.find(|status| main.is_some_and(|main| main.name == status.name)) else {
        return Vec::new();
    };
    let runs = [false].into_iter().chain((status.restart_count > 0).then_some(true));
    runs.map(|previous| (pod, status.name.clone(), previous)).collect()
}

/// The operator's flags hold no secret, unlike other containers' arguments.
fn command_line(object: &Value) -> Option<String> {
    let containers = object["spec"]["template"]["spec"]["containers"].as_array()?;
    let operator = containers.iter().find(|container| container["name"] == "holdfast")?;
    let flags: Vec<_> = operator["args"].as_array()?.iter().filter_map(Value::as_str).collect();
    Some(format!("Operator: {} run {}", operator["image"].as_str()?, flags.join(" ")))
}

/// Those that the database has made, and those that the specs of `objects` name, whether or not they are valid.
async fn secrets(database: &Database, selector: &str, objects: &[Value]) -> holdfast_runtime::Result<Vec<Secret>> {
    let api = Api::<Secret>::namespaced(database.clusters.own.clone(), &database.namespace());
    let mut secrets = list_all(&api, ListParams::default().labels(selector)).await?;
    let mut names = BTreeSet::new();
    objects.iter().for_each(|object| secret_names("", &object["spec"], &mut names));
    for name in names {
        secrets.extend(api.get_opt(name).deadline().await?);
    }
    Ok(secrets)
}

fn secret_names<'a>(key: &str, value: &'a Value, names: &mut BTreeSet<&'a str>) {
    if ["secret", "credentials"].iter().any(|word| key.to_lowercase().contains(word)) {
        let name = value.as_str().or(value["name"].as_str());
        names.extend(name.filter(|name| holdfast_runtime::syntax::is_dns_subdomain(name)));
    }
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, value)| secret_names(key, value, names)),
        Value::Array(items) => items.iter().for_each(|item| secret_names(key, item, names)),
        _ => {}
    }
}
