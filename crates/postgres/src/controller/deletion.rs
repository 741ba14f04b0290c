//! Halting a database, and deleting one by its policy.

use holdfast_members::status::Activity;
use holdfast_members::{Refusal, Removal, Teardown};
use holdfast_runtime::Result;
use kube::ResourceExt;

use super::Pass;
use crate::api::{DeletionPolicy, deletion_policy};

impl Pass<'_> {
    pub(super) async fn halt(&mut self) -> Result<()> {
        self.turn.set_finalizer(true).await?;
        // A halted database at rest needs no live read.
        if self.is_stopped() || (self.turn.is_current().await? && self.stop_members("Halting").await?) {
            self.controller.support.halt(&self.identity.key).await?;
            self.turn.outcome.activity = Activity::Halted;
        }
        Ok(())
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.children.set.is_none() && self.children.pods.is_empty()
    }

    pub(super) async fn delete(&mut self) -> Result<()> {
        let has = |name: &str| self.turn.object.finalizers().iter().any(|finalizer| finalizer == name);
        let removal = match deletion_policy(&self.turn.object) {
            // The garbage collector is removing the children, and would remove new ones too.
            DeletionPolicy::DoNotTerminate if has("foregroundDeletion") => return Ok(()),
            // The admission policy was not there to refuse the request, so the finalizer holds the database instead.
            DeletionPolicy::DoNotTerminate => {
                self.converge().await?;
                let message = "spec.deletionPolicy: DoNotTerminate holds back this database's deletion, and it keeps \
                               serving; set Halt, Delete or WipeOut to let the deletion go on";
                self.turn.outcome.refusal = Some(Refusal::new("DeletionRefused", message));
                return Ok(());
            }
            DeletionPolicy::Halt => Removal::Nothing,
            DeletionPolicy::Delete => Removal::Claims,
            DeletionPolicy::WipeOut => Removal::ClaimsAndSecrets,
        };
        if self.turn.keeps_orphans(&self.identity).await? {
            return self.turn.set_finalizer(false).await;
        }
        if self.turn.is_current().await? && self.stop_members("Deleting").await? {
            Teardown { client: self.turn.client(), identity: &self.identity }.remove(removal).await?;
            self.turn.set_finalizer(false).await?;
        }
        Ok(())
    }

    /// Returns whether they are all gone.
    async fn stop_members(&mut self, reason: &'static str) -> Result<bool> {
        self.record_formats().await?;
        self.turn.stop_members(&self.identity, reason).await
    }
}
