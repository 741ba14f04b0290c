//! Moves the records off a node that is about to be scaled away, while it still serves. Only Enterprise Edition can.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use holdfast_protocol::aerospike::Member;

use super::dial::Dialer;
use super::nodes::Nodes;
use super::wire::{Pairs, error_code, is_error};
use crate::clock;

pub const FILL_DELAY: &str = "migrate-fill-delay";
const ENTERPRISE_ONLY: &str = "25";
/// A principal that is busy with another change ignores the request.
const RECLUSTER_EVERY: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Drain {
    /// From when a node is to leave until the cluster is stable without it, migrations must not be delayed.
    pub is_hurrying: bool,
    /// The quiesce is ours, and so ours to undo.
    has_quiesced: bool,
    recluster_due: Duration,
}

impl Drain {
    /// Every node has its own delay. It is put back as any other setting that differs from the manifest.
    pub async fn hurry(&mut self, dialer: &Dialer, nodes: &mut Nodes, is_stable: bool) -> Result<()> {
        let is_due = dialer.mounted.bundle.members.iter().any(|member| member.leaving);
        self.is_hurrying = is_due || self.is_hurrying && !is_stable;
        if self.is_hurrying {
            let [settings] = nodes.own().info(dialer, ["get-config:context=service"]).await?;
            if Pairs::new(&settings).number(FILL_DELAY) > Some(0) {
                let command = format!("set-config:context=service;{FILL_DELAY}=0");
                let [reply] = nodes.own().info(dialer, [&command]).await?;
                tracing::info!("{command}: {reply}");
            }
        }
        Ok(())
    }

    /// Quiesces this node if it is to leave, and undoes that if it no longer is. `figures` are by namespace.
    /// Says whether it is to leave and its partitions belong to others, who have them once the cluster is stable.
    pub async fn ensure(
        &mut self,
        dialer: &Dialer,
        nodes: &mut Nodes,
        member: &Member,
        figures: &BTreeMap<String, String>,
    ) -> Result<bool> {
        let is_leaving = member.leaving;
        if !is_leaving && !self.has_quiesced {
            return Ok(false);
        }
        // A node that is off the roster has no partitions to give up, so its quiesce is not waited for.
        let takes_part =
            |name: &str| !member.off_roster || dialer.conf.consistent_namespaces().all(|it| it.name != name);
        let replies = || figures.iter().filter(|(name, _)| takes_part(name)).map(|(_, reply)| Pairs::new(reply));
        let is_as_wanted = |key| replies().all(|reply| reply.is(key) == is_leaving);
        if !is_as_wanted("pending_quiesce") {
            let command = if is_leaving { "quiesce:" } else { "quiesce-undo:" };
            let [reply] = nodes.own().info(dialer, [command]).await?;
            if error_code(&reply) == Some(ENTERPRISE_ONLY) {
                return Ok(is_leaving);
            }
            ensure!(!is_error(&reply), "the server refused {command} {reply:.200}");
            tracing::info!("{command} {reply}");
            (self.has_quiesced, self.recluster_due) = (true, Duration::ZERO);
        } else if is_as_wanted("effective_is_quiesced") {
            self.has_quiesced = is_leaving;
            return Ok(is_leaving);
        }
        if clock::now() >= self.recluster_due {
            nodes.recluster(dialer).await;
            self.recluster_due = clock::now() + RECLUSTER_EVERY;
        }
        Ok(false)
    }
}
