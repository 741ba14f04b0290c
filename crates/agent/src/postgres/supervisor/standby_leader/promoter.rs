//! Gathers the evidence that a promotion needs.

use std::time::Duration;

use anyhow::Result;
use holdfast_plan::election::{Proof, Stage};
use holdfast_protocol::Problem;
use holdfast_protocol::standby::{FINAL_POSITION_ANNOTATION, Standby, reason};

use super::link::Link;
use crate::clock;
use crate::postgres::control::Control;
use crate::postgres::sql::Recovery;
use crate::postgres::standby_cluster::promotion::{self, Contact, Evidence, Verdict, consent_command};
use crate::postgres::supervisor::instance::Instance;
use crate::postgres::wal::{self, Tail};

/// The end of the WAL is read again after this long, even if the server has not moved.
const TAIL_LAPSES: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Promoter {
    /// The serial of the request, and when it came.
    requested: Option<(u64, Duration)>,
    contact: Option<Contact>,
    /// With how far the server had received and replayed, and when it was read.
    tail: Option<(Tail, (u64, u64), Duration)>,
    problem: Option<Problem>,
}

impl Promoter {
    pub fn problem(&self) -> Option<Problem> {
        self.problem.clone()
    }

    /// Only an answer to a question from after the request counts.
    pub fn hear(&mut self, standby: &Standby, answer: Option<(Duration, Contact)>) {
        let wanted = standby.promote.then_some(standby.serial);
        if self.requested.map(|(serial, _)| serial) != wanted {
            *self = Self { requested: wanted.map(|serial| (serial, clock::now())), ..Self::default() };
        }
        let fresh = answer.filter(|(asked_at, _)| self.requested.is_some_and(|(_, since)| *asked_at >= since));
        self.contact = fresh.map(|(_, contact)| contact).or(self.contact);
    }

    pub async fn judge(
        &mut self,
        instance: &Instance,
        control: Control,
        recovery: &Recovery,
        link: &Link,
        has_joined: bool,
        standby: &Standby,
    ) -> Result<Option<Proof>> {
        if !standby.promote {
            return Ok(None);
        }
        let reached = (recovery.received, instance.observed.replayed);
        self.tail.take_if(|(_, then, at)| *then != reached || clock::since(*at) > TAIL_LAPSES);
        if self.tail.is_none() && self.contact == Some(Contact::Quiet) {
            self.tail =
                Some((wal::read_tail(control, &instance.mounted.bundle.peer_key).await?, reached, clock::now()));
        }
        let tail = self.tail.map(|(tail, ..)| tail);
        let evidence = Evidence {
            has_joined,
            accepts_loss: standby.accepts_loss,
            stated: standby.final_position,
            contact: self.contact,
            heard: link.lag.latest.map(|(offset, _)| offset),
            tail,
        };
        let verdict = promotion::decide(&evidence);
        if verdict == Verdict::Promote {
            self.problem = None;
            if instance.observed.local.leading.as_ref().is_none_or(|it| it.proof.is_none()) {
                tracing::info!("the standby cluster may be promoted: {evidence:?}");
            }
            let (_, lineage) = wal::read_end(control).await?;
            let highest_term = lineage.iter().map(|timeline| timeline.term).max().unwrap_or(0);
            let stage = if has_joined { Stage::Following } else { Stage::Demoted };
            return Ok(Some(Proof { serial: standby.serial, stage, highest_term }));
        }
        // While a server answers, that time moves on.
        let current_at = link.lag.current_at.filter(|_| !link.answers);
        if let Some(cause) = promotion::explain(verdict, tail, current_at) {
            let first = match verdict {
                Verdict::Lacks(_) => "Keep the source running, or resume it, until this has caught up. Then halt",
                _ => "Halt",
            };
            let message = format!(
                "{cause}. {first} the source or, if Holdfast does not run it, stop it and give its final position in \
                 the annotation {FINAL_POSITION_ANNOTATION}. To promote regardless, run: {}",
                consent_command(&instance.pod.namespace, &instance.mounted.bundle.database, standby)
            );
            self.problem = Some(Problem::new(reason::PROMOTION_BLOCKED, message));
        }
        Ok(None)
    }
}
