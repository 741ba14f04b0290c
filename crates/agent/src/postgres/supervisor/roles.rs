//! Keeps the superuser and the replication role as the bundle has them, whatever SQL has done to them.

use anyhow::Result;
use holdfast_protocol::Bundle;
use holdfast_protocol::postgres::Config;

use crate::postgres::sql::{ManagedRoles, Session};

#[derive(Default)]
pub struct Roles {
    /// The digest of the bundle that they were set from, and what was set.
    set: Option<(String, ManagedRoles)>,
}

impl Roles {
    pub async fn ensure(&mut self, session: &Session, bundle: &Bundle<Config>) -> Result<()> {
        if let Some((_, roles)) = self.set.as_ref().filter(|(digest, _)| *digest == bundle.digest) {
            if session.has_roles(roles).await? {
                return Ok(());
            }
            tracing::warn!("putting back the superuser or the replication role, which SQL has changed");
        }
        self.set = Some((bundle.digest.clone(), session.set_roles(bundle).await?));
        Ok(())
    }
}
