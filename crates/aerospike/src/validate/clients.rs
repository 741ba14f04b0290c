//! Which namespaces may reach a cluster that has no `security`.

use std::collections::BTreeSet;

use holdfast_runtime::findings::Findings;
use holdfast_runtime::syntax::is_dns_label;
use kube::core::ObjectMeta;

pub const CLIENTS_ANNOTATION: &str = "holdfast.dev/allow-clients-from";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Clients {
    Unstated,
    /// Beside the cluster's own.
    From(BTreeSet<String>),
    Anyone,
}

pub fn read(metadata: &ObjectMeta, findings: &mut Findings) -> Clients {
    let Some(text) = metadata.annotations.as_ref().and_then(|annotations| annotations.get(CLIENTS_ANNOTATION)) else {
        return Clients::Unstated;
    };
    if text.trim() == "*" {
        return Clients::Anyone;
    }
    let names: BTreeSet<_> = text.split(',').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect();
    if let Some(name) = names.iter().find(|name| !is_dns_label(name)) {
        let message = format!("{name:?} is no namespace's name; put commas between names, or write * alone for all");
        findings.refuse(format!("metadata.annotations[{CLIENTS_ANNOTATION}]"), message);
    }
    Clients::From(names)
}
