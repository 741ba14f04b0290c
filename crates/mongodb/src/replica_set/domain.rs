//! The cluster's DNS domain, for a manifest that names none.

use holdfast_reconciler::secrets::BundleSecret;
use holdfast_reconciler::{Attempt, Inputs, catch};
use serde_json::Value;

use super::stored::StoredBundle;

/// Whether a field of the manifest names a domain.
pub fn is_given(field: &Value) -> bool {
    field.as_str().is_some_and(|domain| !domain.is_empty())
}

/// The operator's, unless the replica set exists under another: its members' hosts cannot change.
pub fn default_domain(inputs: &Inputs) -> Attempt<String> {
    // `render` reports a bundle that cannot be read.
    let stored = catch(BundleSecret::<StoredBundle>::read(inputs, &inputs.identity))?.ok().and_then(|it| it.bundle);
    let members = stored.iter().filter(|stored| stored.bundle.founded).flat_map(|stored| &stored.bundle.members);
    let in_use = members.filter_map(|member| domain_of(&member.host, inputs.identity.key.namespace())).next();
    Ok(in_use.unwrap_or(&inputs.images.platform.cluster_domain).into())
}

/// Absent for a host in an external domain.
fn domain_of<'a>(host: &'a str, namespace: &str) -> Option<&'a str> {
    let (name, _port) = host.rsplit_once(':')?;
    Some(name.split_once(&format!(".{namespace}.svc."))?.1)
}
