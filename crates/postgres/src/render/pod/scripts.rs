//! The volume of init scripts. Only a pod that will run them waits for their ConfigMap or Secret.

use holdfast_protocol::postgres::{INIT_SCRIPTS_DIR, REQUIRED_SCRIPTS_VARIABLE, RequiredScripts};
use holdfast_reconciler::pod::{Mounted, mount};
use k8s_openapi::api::core::v1::{EnvVar, Volume, VolumeMount};
use serde_json::json;

use crate::validate::{Database, InitScript, Storage};

pub struct Scripts {
    pub mounted: Mounted,
    /// For the agent, where it waits for the scripts in the kubelet's place.
    pub variable: Option<EnvVar>,
}

impl Scripts {
    pub fn of(database: &Database, initialized: bool) -> Option<Self> {
        let mut script = database.init_script.clone()?;
        let mut required = None;
        if initialized && matches!(database.storage, Storage::Durable { .. }) {
            make_optional(&mut script.volume);
        } else if database.may_restore {
            // Only the agent learns whether the bucket has anything to restore.
            required = leave_to_agent(&mut script);
        }
        let InitScript { volume, path } = script;
        let mount = VolumeMount { read_only: Some(true), sub_path: path, ..mount(&volume.name, INIT_SCRIPTS_DIR) };
        let variable = required.map(|required| EnvVar {
            name: REQUIRED_SCRIPTS_VARIABLE.into(),
            // The kubelet expands `$(NAME)`.
            value: Some(json!(required).to_string().replace('$', "$$")),
            value_from: None,
        });
        Some(Self { mounted: (Some(volume), mount), variable })
    }
}

fn make_optional(volume: &mut Volume) {
    volume.config_map.iter_mut().for_each(|source| source.optional = Some(true));
    volume.secret.iter_mut().for_each(|source| source.optional = Some(true));
    for part in volume.projected.iter_mut().flat_map(|projected| projected.sources.iter_mut().flatten()) {
        part.config_map.iter_mut().for_each(|source| source.optional = Some(true));
        part.secret.iter_mut().for_each(|source| source.optional = Some(true));
    }
}

/// Lets the pod start without a ConfigMap or Secret that the manifest requires, and says what it would have held.
fn leave_to_agent(script: &mut InitScript) -> Option<RequiredScripts> {
    let (source, optional, items) = match (&mut script.volume.config_map, &mut script.volume.secret) {
        (Some(map), _) => (format!("ConfigMap {}", map.name), &mut map.optional, &mut map.items),
        (_, Some(secret)) => {
            (format!("Secret {}", secret.secret_name.as_ref()?), &mut secret.optional, &mut secret.items)
        }
        _ => return None,
    };
    if *optional == Some(true) {
        return None;
    }
    // A mount of a subPath would never see files that come later.
    if let Some(folder) = &script.path {
        let mut inside = items.clone()?;
        inside.retain_mut(|item| {
            let rest = item.path.strip_prefix(&format!("{folder}/")).map(String::from);
            rest.map(|rest| item.path = rest).is_some()
        });
        *items = Some(Some(inside).filter(|inside| !inside.is_empty())?);
        script.path = None;
    }
    *optional = Some(true);
    Some(RequiredScripts { source, files: items.iter().flatten().map(|item| item.path.clone()).collect() })
}

#[cfg(test)]
mod tests {
    use holdfast_reconciler::pod::typed;

    use super::*;

    #[test]
    fn the_agent_requires_what_the_kubelet_would_have() {
        let item = |path: &str| json!({"key": "k", "path": path});
        let secret = |items, optional| json!({"secret": {"secretName": "s", "items": items, "optional": optional}});
        for (given, path, wanted) in [
            (json!({"configMap": {"name": "m"}}), None, Some(json!({"source": "ConfigMap m", "files": []}))),
            (secret(json!([item("a.sql")]), false), None, Some(json!({"source": "Secret s", "files": ["a.sql"]}))),
            (
                secret(json!([item("sql/a.sql"), item("sql2/b.sql")]), false),
                Some("sql"),
                Some(json!({"source": "Secret s", "files": ["a.sql"]})),
            ),
            (secret(json!([item("a.sql")]), false), Some("sql"), None),
            (secret(json!(null), true), None, None),
            (json!({"persistentVolumeClaim": {"claimName": "c"}}), None, None),
        ] {
            let before = InitScript { volume: typed(given.clone()), path: path.map(String::from) };
            let mut script = before.clone();
            let required = leave_to_agent(&mut script).map(|required| json!(required));
            assert_eq!(required, wanted, "{given}");
            let is_optional = json!(script.volume).to_string().contains(r#""optional":true"#) && script.path.is_none();
            assert!(if wanted.is_some() { is_optional } else { script == before }, "{given} became {script:?}");
        }
    }
}
