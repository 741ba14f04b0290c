//! The steps from another operator's CRD to Holdfast's, which keep every object of the kind. Pure.

use holdfast_reconciler::takeover::{Original, Topic};
use holdfast_runtime::crd;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use kube::api::ApiResource;
use serde_json::{Value, json};

use super::kubectl::Kubectl;
use super::{Entry, Report};

const HELM_RELEASE: &str = "meta.helm.sh/release-name";

/// What a cluster has for one kind.
pub struct Installed {
    pub crd: CustomResourceDefinition,
    pub mutating: Vec<MutatingWebhookConfiguration>,
    pub validating: Vec<ValidatingWebhookConfiguration>,
}

impl Installed {
    /// An old CRD may not have the version that Holdfast reads.
    pub fn readable(&self, ours: ApiResource) -> ApiResource {
        if self.crd.spec.versions.iter().any(|version| version.served && version.name == ours.version) {
            return ours;
        }
        let version = self.storage_version().to_owned();
        ApiResource { api_version: format!("{}/{version}", ours.group), version, ..ours }
    }

    fn storage_version(&self) -> &str {
        self.crd.spec.versions.iter().find(|version| version.storage).map_or("", |version| &version.name)
    }
}

/// Absent once nothing is left to do. `ours` is Holdfast's CRD, and `api` its name in the chart's `apis`.
pub(super) fn report(
    installed: &Installed,
    api: &str,
    ours: &Value,
    original: Original,
    has_blocked_database: bool,
    kubectl: &Kubectl,
) -> Option<Report> {
    let (name, other) = (installed.crd.name_any(), original.name);
    let is_foreign = !crd::is_ours(&installed.crd.metadata);
    let webhooks = webhook_removals(installed, original, kubectl);
    if !is_foreign && webhooks.is_empty() {
        return None;
    }
    let mut report = Report { kind: "CustomResourceDefinition".into(), name: name.clone(), ..Report::default() };
    let entry = |topic, message: String| Entry { topic, message, commands: Vec::new() };
    let mut steps = Vec::new();

    let is_kept =
        |version: &str| ours["spec"]["versions"].as_array().into_iter().flatten().any(|it| it["name"] == version);
    let storage = installed.storage_version();
    let mut stored = installed.crd.status.iter().flat_map(|status| &status.stored_versions).flatten();
    if !is_kept(storage) {
        let message =
            format!("its objects are stored as {storage}, which Holdfast does not serve; upgrade {other} first");
        report.blockers.push(entry(Topic::StoredVersions, message));
    } else if let Some(old) = stored.find(|version| !is_kept(version)) {
        let patch = json!({"status": {"storedVersions": [storage]}}).to_string();
        let commands = vec![
            format!(
                "{} | {}",
                kubectl.line(&["get", &name, "-A", "-o", "json"]),
                kubectl.line(&["replace", "-f", "-"])
            ),
            kubectl.line(&["patch", "crd", &name, "--subresource=status", "--type=merge", "--patch", &patch]),
        ];
        let message = format!("While {other} still runs, store again the objects that may be stored as {old}.");
        steps.push(Entry { commands, ..entry(Topic::StoredVersions, message) });
    }

    let message = format!("Scale {other} to zero, or it would undo the next steps. The databases keep running.");
    steps.push(entry(Topic::Operator, message));
    if !webhooks.is_empty() {
        let message = "Remove its admission webhooks for this kind, which would refuse every write.".into();
        steps.push(Entry { commands: webhooks, ..entry(Topic::Webhooks, message) });
    }
    if is_foreign {
        // `replace` takes the current version by itself, and would refuse an old one on the way back.
        let save = kubectl.line(&["get", "crd", &name, "-o", "yaml"]);
        let commands = vec![
            format!("{save} | grep -v '^  resourceVersion:' >{name}.yaml"),
            format!("kubectl holdfast crds {name} | {}", kubectl.line(&["replace", "-f", "-"])),
        ];
        let message =
            "Save the CRD for the way back, and replace it. This affects every namespace, and deletes nothing.";
        steps.push(Entry { commands, ..entry(Topic::Crd, message.into()) });
        steps.push(entry(Topic::Operator, format!("Install or upgrade Holdfast's chart, so that it serves {api}.")));
        if let Some(release) = installed.crd.annotations().get(HELM_RELEASE) {
            let message = format!(
                "the Helm release {release} installed it, so uninstalling that release would delete the CRD and every \
                 database, even after these steps; delete only the release's record"
            );
            report.notes.push(entry(Topic::CrdInstaller, message));
        }
    }
    if has_blocked_database {
        report.notes.push(entry(Topic::Crd, "its steps are listed once no database is blocked".into()));
    } else if report.blockers.is_empty() {
        report.steps = steps;
    }
    Some(report)
}

/// A configuration may have the webhooks of other kinds too, which stay.
fn webhook_removals(installed: &Installed, original: Original, kubectl: &Kubectl) -> Vec<String> {
    let (group, plural) = (&installed.crd.spec.group, &installed.crd.spec.names.plural);
    let lists = |list: &Value, wanted: &str| list.as_array().is_some_and(|list| list.contains(&wanted.into()));
    let covers = |rule: &Value| {
        lists(&rule["apiGroups"], group) && (lists(&rule["resources"], plural) || lists(&rule["resources"], "*"))
    };
    let is_doomed = |webhook: &&Value| {
        webhook["name"].as_str().is_some_and(|name| name.ends_with(&format!(".{}", original.domain)))
            && webhook["rules"].as_array().is_some_and(|rules| rules.iter().any(covers))
    };
    let mutating = installed.mutating.iter().map(|it| ("mutatingwebhookconfiguration", json!(it)));
    let validating = installed.validating.iter().map(|it| ("validatingwebhookconfiguration", json!(it)));
    let removals = mutating.chain(validating).filter_map(|(kind, configuration)| {
        let doomed = configuration["webhooks"].as_array()?.iter().filter(is_doomed);
        let doomed: Vec<_> = doomed.map(|webhook| json!({"name": webhook["name"], "$patch": "delete"})).collect();
        let (name, patch) = (configuration["metadata"]["name"].as_str()?, json!({"webhooks": doomed}).to_string());
        (!doomed.is_empty()).then(|| kubectl.line(&["patch", kind, name, "--patch", &patch]))
    });
    removals.collect()
}

#[cfg(test)]
mod tests {
    use holdfast_reconciler::pod::typed;

    use super::*;

    fn installed(storage: &str, stored: &[&str]) -> Installed {
        let crd = json!({
            "metadata": {"name": "postgreses.kubedb.com"},
            "spec": {
                "group": "kubedb.com", "scope": "Namespaced", "names": {"kind": "Postgres", "plural": "postgreses"},
                "versions": [{"name": storage, "served": true, "storage": true}],
            },
            "status": {"storedVersions": stored},
        });
        Installed { crd: typed(crd), mutating: Vec::new(), validating: Vec::new() }
    }

    fn report_on(installed: &Installed, has_blocked_database: bool) -> Option<Report> {
        let engine = crate::engine::named("pg").unwrap();
        let (ours, original) = (&engine.definitions()[0], engine.original().unwrap());
        report(installed, engine.name(), ours, original, has_blocked_database, &Kubectl::default())
    }

    fn topics(entries: &[Entry]) -> Vec<Topic> {
        entries.iter().map(|entry| entry.topic).collect()
    }

    #[test]
    fn no_object_is_left_in_a_version_that_the_new_crd_lacks() {
        use Topic::*;
        for (storage, stored, blockers, steps) in [
            ("v1", &["v1"][..], &[][..], &[Operator, Crd, Operator][..]),
            ("v1", &["v1alpha1", "v1"], &[], &[StoredVersions, Operator, Crd, Operator]),
            ("v1alpha1", &["v1alpha1"], &[StoredVersions], &[]),
        ] {
            let report = report_on(&installed(storage, stored), false).unwrap();
            assert_eq!((&*topics(&report.blockers), &*topics(&report.steps)), (blockers, steps), "{stored:?}");
        }
    }

    #[test]
    fn a_blocked_database_withholds_the_steps_and_holdfasts_own_crd_needs_none() {
        let mut installed = installed("v1", &["v1"]);
        installed.crd.annotations_mut().insert(HELM_RELEASE.into(), "kubedb".into());
        let report = report_on(&installed, true).unwrap();
        assert_eq!((topics(&report.steps), topics(&report.notes)), (vec![], vec![Topic::CrdInstaller, Topic::Crd]));
        installed.crd.labels_mut().insert(crd::API_LABEL.into(), "postgres".into());
        assert!(report_on(&installed, false).is_none());
    }

    #[test]
    fn only_the_originals_webhooks_for_the_kind_are_removed() {
        let webhook = |name: &str, plural: &str| json!({"name": name, "rules": [{"apiGroups": ["kubedb.com"], "resources": [plural]}]});
        let webhooks = [
            webhook("postgres.validators.kubedb.com", "postgreses"),
            webhook("redis.validators.kubedb.com", "redises"),
            webhook("policy.example.com", "postgreses"),
        ];
        let mut installed = installed("v1", &["v1"]);
        installed.validating.push(typed(json!({"metadata": {"name": "all"}, "webhooks": webhooks})));
        let commands = &report_on(&installed, false).unwrap().steps[1].commands;
        let named = webhooks.map(|webhook| commands.concat().contains(webhook["name"].as_str().unwrap()));
        assert_eq!((commands.len(), named), (1, [true, false, false]));
    }
}
