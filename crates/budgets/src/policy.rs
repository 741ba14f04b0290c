//! A policy, validated. A mistake disables only the part that it is in, so that it never removes a budget by itself.

use holdfast_runtime::Key;
use holdfast_runtime::findings::Findings;
use holdfast_runtime::syntax::is_dns_label;
use kube::core::{DynamicObject, ObjectMeta};
use serde_json::Value;

use crate::api::{AN_AMOUNT, Class, Enforcement, Function, ONE_LIMIT, Spec, Status};
use crate::limit::{Amount, Limit};
use crate::selector::Selector;
use crate::settings::Settings;
use crate::workload::Workload;
use holdfast_runtime::window::Window;

#[derive(Debug)]
pub struct Policy {
    pub key: Key,
    /// `NAMESPACE/NAME`.
    pub id: String,
    pub spec: Spec,
    pub findings: Findings,
    pub(crate) metadata: ObjectMeta,
    pub(crate) status: Status,
    pub(crate) trusted: bool,
    pub(crate) windows: Vec<Window>,
    pub(crate) custom: Option<Limit>,
    is_readable: bool,
    labels: Selector,
}

impl PartialEq for Policy {
    fn eq(&self, other: &Self) -> bool {
        self.metadata == other.metadata
    }
}

/// Validates a manifest without a cluster.
pub fn check(name: &str, spec: Value, findings: &mut Findings) {
    findings.object_name("metadata.name", name);
    if spec.is_null() {
        findings.refuse("spec", "is required; give availabilityClass and workloadSelector there");
    } else if let Some(spec) = findings.decode::<Spec>("spec", spec) {
        validate(&spec, findings);
    }
}

impl Policy {
    pub fn read(object: &DynamicObject, settings: &Settings) -> Self {
        let (key, mut findings) = (Key::of(&object.metadata), Findings::default());
        let decoded = findings.decode::<Spec>("spec", object.data["spec"].clone()).filter(|_| findings.is_readable());
        let (is_readable, spec) = (decoded.is_some(), decoded.unwrap_or_default());
        let (windows, custom) = validate(&spec, &mut findings);
        let selector = &spec.workload_selector;
        Self {
            id: key.to_string(),
            trusted: settings.trusts(key.namespace()),
            metadata: ObjectMeta { managed_fields: None, annotations: None, labels: None, ..object.metadata.clone() },
            status: serde_json::from_value(object.data["status"].clone()).unwrap_or_default(),
            labels: Selector {
                labels: selector.match_labels.iter().collect(),
                expressions: selector.match_expressions.clone(),
            },
            key,
            spec,
            findings,
            windows,
            custom,
            is_readable,
        }
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether it limits what a workload may choose.
    pub(crate) fn binds(&self) -> bool {
        let spec = &self.spec;
        spec.enforcement != Enforcement::Advisory
            || spec.allow_override == Some(false)
            || spec.override_requires_reason
            || !spec.override_requires_annotation.is_empty()
    }

    pub(crate) fn selects_function(&self, function: Function) -> bool {
        let functions = &self.spec.workload_selector.workload_functions;
        functions.is_empty() || functions.contains(&function)
    }

    /// Why it does not select this workload, if it does not.
    pub fn miss(&self, workload: &Workload, function: Function) -> Option<&'static str> {
        let selector = &self.spec.workload_selector;
        let lists = |list: &[String], value: &str| list.is_empty() || list.iter().any(|listed| listed == value);
        // An annotation must not be a way out of a strict policy.
        let is_strict = self.spec.enforcement == Enforcement::Strict;
        Some(if !self.is_readable {
            "its spec cannot be read"
        } else if !self.labels.matches(&workload.labels) {
            "the workload's labels do not match"
        } else if !lists(&selector.namespaces, workload.key.namespace()) {
            "the namespace is not among its namespaces"
        } else if !(lists(&selector.workload_names, workload.alias())
            || is_strict && lists(&selector.workload_names, workload.key.name()))
        {
            "the name is not among its workloadNames"
        } else if !(self.selects_function(function) || is_strict && self.selects_function(Function::Core)) {
            "the function is not among its workloadFunctions"
        } else if !self.trusted && self.key.namespace() != workload.key.namespace() {
            "its namespace is not trusted to reach others"
        } else if self.is_terminating() {
            "it is being deleted"
        } else if self.spec.priority < 0 {
            "its priority is negative"
        } else {
            return None;
        })
    }
}

/// Returns the windows and the custom limit that can be used.
fn validate(spec: &Spec, findings: &mut Findings) -> (Vec<Window>, Option<Limit>) {
    if spec.priority < 0 {
        findings.refuse("spec.priority", "is negative, so the policy never wins; use 0 or more");
    }
    validate_selector(spec, findings);
    validate_enforcement(spec, findings);
    let windows = Window::read_all("spec.maintenanceWindows", &spec.maintenance_windows, findings);
    (windows, custom_limit(spec, findings))
}

fn validate_selector(spec: &Spec, findings: &mut Findings) {
    let selector = &spec.workload_selector;
    findings.labels("spec.workloadSelector.matchLabels", &selector.match_labels);
    for name in selector.namespaces.iter().filter(|name| !is_dns_label(name)) {
        let message = format!("{name:?} is not a valid namespace; list exact names, or none for all");
        findings.refuse("spec.workloadSelector.namespaces", message);
    }
    for (index, expression) in selector.match_expressions.iter().enumerate() {
        let field = |name| format!("spec.workloadSelector.matchExpressions[{index}].{name}");
        findings.labels(&field("key"), &[(expression.key.clone(), String::new())].into());
        match (&*expression.operator, expression.values.is_empty()) {
            ("In" | "NotIn", true) => findings.refuse(field("values"), "is empty; list at least one value"),
            ("Exists" | "DoesNotExist", false) => findings.ignore(field("values"), "the operator takes no values"),
            ("In" | "NotIn" | "Exists" | "DoesNotExist", _) => {}
            (other, _) => findings.refuse(
                field("operator"),
                format!("{other:?} is not an operator; use In, NotIn, Exists or DoesNotExist"),
            ),
        }
    }
}

fn validate_enforcement(spec: &Spec, findings: &mut Findings) {
    let percent = |class: Class| (class != Class::Custom).then(|| class.percent(Function::Core));
    if spec.enforcement != Enforcement::Flexible {
        findings.ignore_if_set("spec.minimumClass", &spec.minimum_class, "it counts only under flexible enforcement");
    } else if let (Some(floor), Some(class)) = (spec.minimum_class.and_then(percent), percent(spec.availability_class))
        && floor > class
    {
        findings.refuse("spec.minimumClass", "is above availabilityClass; lower it, or raise the class");
    }
    if spec.enforcement == Enforcement::Flexible && spec.allow_override == Some(false) {
        findings.ignore("spec.allowOverride", "it counts only under advisory enforcement");
    }
    if spec.enforcement != Enforcement::Advisory || spec.allow_override == Some(false) {
        let why = "it counts only under advisory enforcement that allows overrides";
        findings.ignore_if_set("spec.overrideRequiresAnnotation", &spec.override_requires_annotation, why);
        findings.ignore_if_set("spec.overrideRequiresReason", &spec.override_requires_reason, why);
    }
}

fn custom_limit(spec: &Spec, findings: &mut Findings) -> Option<Limit> {
    let is_used = spec.availability_class == Class::Custom
        || spec.enforcement == Enforcement::Flexible && spec.minimum_class == Some(Class::Custom);
    let (least, most) = (&spec.custom.min_available, &spec.custom.max_unavailable);
    if least.is_some() && most.is_some() {
        findings.refuse("spec.customPDBConfig", ONE_LIMIT);
    }
    let mut read = |name: &str, value: &Option<_>| {
        let (field, amount) = (format!("spec.customPDBConfig.{name}"), Amount::read(value.as_ref()?));
        if amount.is_none() {
            findings.refuse(field, format!("is not valid; {AN_AMOUNT}"));
        } else if !is_used {
            findings.ignore(field, "it counts only with the class custom");
        }
        amount.filter(|_| is_used)
    };
    read("minAvailable", least).map(Limit::MinAvailable).or(read("maxUnavailable", most).map(Limit::MaxUnavailable))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn mistakes_and_idle_fields_are_named() {
        let expression = |expression| json!({"workloadSelector": {"matchExpressions": [expression]}});
        for (extra, refused, ignored) in [
            (json!({"priority": 5000, "allowOverride": true, "enforcement": "strict"}), "", ""),
            (json!({"availabilityClass": "custom", "customPDBConfig": {"minAvailable": "3"}}), "", ""),
            (json!({"availabilityClass": "gold"}), "availabilityClass", ""),
            (json!({"priority": -1}), "priority", ""),
            (json!({"workloadSelector": {"namespaces": ["prod-*"]}}), "namespaces", ""),
            (json!({"workloadSelector": {"matchLabel": {}}}), "matchLabel", ""),
            (expression(json!({"key": "a", "operator": "in", "values": ["b"]})), "[0].operator", ""),
            (expression(json!({"key": "a", "operator": "In"})), "[0].values", ""),
            (json!({"enforcement": "flexible", "minimumClass": "mission-critical"}), "minimumClass", ""),
            (json!({"minimumClass": "standard"}), "", "minimumClass"),
            (json!({"enforcement": "flexible", "overrideRequiresReason": true}), "", "overrideRequiresReason"),
            (json!({"customPDBConfig": {"minAvailable": "101%"}}), "minAvailable", ""),
            (json!({"customPDBConfig": {"minAvailable": 1, "maxUnavailable": 1}}), "customPDBConfig", "minAvailable"),
            (json!({"maintenanceWindows": [{"start": "1:00", "end": "2:00", "daysOfWeek": [7]}]}), "daysOfWeek", ""),
        ] {
            let mut spec = json!({"availabilityClass": "standard", "workloadSelector": {}});
            spec.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
            let mut findings = Findings::default();
            check("p", spec, &mut findings);
            for (found, want) in [(&findings.errors, refused), (&findings.ignored, ignored)] {
                let field = found.first().map_or("", |finding| &finding.field);
                assert!(field.ends_with(want) && field.is_empty() == want.is_empty(), "{extra}: {findings:?}");
            }
        }
    }
}
