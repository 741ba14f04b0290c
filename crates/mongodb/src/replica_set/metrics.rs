//! What the agents need to serve the manifest's Prometheus endpoint.

use holdfast_protocol::mongodb::Metrics;
use holdfast_reconciler::{Attempt, Inputs};

use super::{tls, users};
use crate::model::{Prometheus, ResourceKind};

pub fn read(inputs: &Inputs, kind: ResourceKind, prometheus: &Prometheus) -> Attempt<Metrics> {
    let password = users::password(&prometheus.password, inputs.secret(&prometheus.password.name)?)?;
    let field = format!("{}.prometheus.tlsSecretKeyRef", kind.field());
    let provided =
        prometheus.tls_secret.as_ref().map(|name| tls::files(inputs, &field, name, None, &[])).transpose()?;
    let tls = provided.map(|provided| provided.files);
    Ok(Metrics { path: prometheus.path.clone(), username: prometheus.username.clone(), password, tls })
}
