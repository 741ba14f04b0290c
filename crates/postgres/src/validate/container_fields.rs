//! In `v1alpha2` the pod's spec holds the server's own fields. They move to the container `postgres`, where `v1` has them.

use holdfast_runtime::crd::Embedded;
use holdfast_runtime::findings::Findings;
use serde_json::{Value, json};

use super::POSTGRES_CONTAINER;
use crate::api::spec::PostgresSpec;

const POD: &str = "spec.podTemplate.spec";
const RESOURCES: &str = "resources";
const OVERRIDDEN: &str = "the container `postgres` sets this too, and wins";

/// The name on the pod, the name on the container and, for a list that is merged, what identifies an item.
const FIELDS: [(&str, &str, Option<&str>); 8] = [
    ("args", "args", None),
    ("containerSecurityContext", "securityContext", None),
    ("env", "env", Some("name")),
    ("lifecycle", "lifecycle", None),
    ("livenessProbe", "livenessProbe", None),
    ("readinessProbe", "readinessProbe", None),
    (RESOURCES, RESOURCES, None),
    ("volumeMounts", "volumeMounts", Some("mountPath")),
];

#[derive(Default)]
pub struct Moved {
    pub resources: bool,
    /// Where each value is now, and where the manifest has it.
    paths: Vec<(String, String)>,
}

pub fn move_to_container(spec: &mut PostgresSpec, findings: &mut Findings) -> Moved {
    let mut moved = Moved::default();
    let pod = spec.pod_template.as_mut().and_then(|template| template.spec.as_mut());
    let Some(Embedded(pod)) = pod.filter(|pod| FIELDS.iter().any(|(old, ..)| pod.0.contains_key(*old))) else {
        return moved;
    };
    // Decoding the pod refuses any other type.
    let Value::Array(mut containers) = pod.get("containers").cloned().unwrap_or_else(|| json!([])) else {
        return moved;
    };
    let index = containers.iter().position(|container| container["name"] == POSTGRES_CONTAINER).unwrap_or_else(|| {
        containers.push(json!({"name": POSTGRES_CONTAINER}));
        containers.len() - 1
    });
    let container = &mut containers[index];
    for (old, new, key) in FIELDS {
        // Beside the container's own, these are Kubernetes' resources for the whole pod.
        if old == RESOURCES && container.get(new).is_some() {
            continue;
        }
        let Some(value) = pod.remove(old) else { continue };
        let (from, to) = (format!("{POD}.{old}"), format!("{POD}.containers[{index}].{new}"));
        match (&mut container[new], value, key) {
            (own @ Value::Null, value, _) => {
                *own = value;
                moved.resources |= old == RESOURCES;
                moved.paths.push((to, from));
            }
            (Value::Array(own), Value::Array(items), Some(key)) => {
                for (position, item) in items.into_iter().enumerate() {
                    if own.iter().any(|known| known[key] == item[key]) {
                        findings.ignore(format!("{from}[{position}]"), OVERRIDDEN);
                    } else {
                        moved.paths.push((format!("{to}[{}]", own.len()), format!("{from}[{position}]")));
                        own.push(item);
                    }
                }
            }
            (_, value, _) => findings.ignore_if_set(from, &value, OVERRIDDEN),
        }
    }
    pod.insert("containers".into(), containers.into());
    moved
}

impl Moved {
    /// Makes the findings name the fields as the manifest does.
    pub fn restore_paths(&self, findings: &mut Findings) {
        for finding in findings.errors.iter_mut().chain(&mut findings.ignored) {
            let restored = self.paths.iter().find_map(|(now, written)| {
                let rest = finding.field.strip_prefix(now)?;
                (rest.is_empty() || rest.starts_with(['.', '['])).then(|| format!("{written}{rest}"))
            });
            if let Some(field) = restored {
                finding.field = field;
            }
        }
    }
}
