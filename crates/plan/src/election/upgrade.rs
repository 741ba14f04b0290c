//! The election's part in a major upgrade: the point of no return.

use super::{Attempts, Cause, Elector, HandOver, Id, Intent, Record, Safeguard, Upgraded};

impl Elector {
    /// The primary has stopped for an upgrade, and the record does not say yet which version goes on.
    pub fn is_upgrading(&self) -> bool {
        let has_stopped = self.leadership.leaving.is_some_and(|leaving| leaving.is_upgrade);
        has_stopped && self.record().is_some_and(|record| self.is_primary(record))
    }

    /// Whether the staged copy is to replace the member's data.
    pub fn adopts_staged(&self) -> bool {
        let is_recorded = self.record().is_some_and(|record| Some(record.identity) == self.local.staged);
        is_recorded || self.local.staged.is_some() && !self.keeps(Safeguard::RecordBeforeSwap)
    }

    /// Counts the attempt, and records the upgrade once every member has staged it.
    pub(super) fn advance_upgrade(&mut self, record: &Record, intent: &Intent) -> Option<Record> {
        if !self.is_upgrading() {
            return None;
        }
        let Some(HandOver::Upgrade { id, major }) = intent.hand_over else {
            if !self.keeps(Safeguard::ElectionToGoBack) {
                (self.durable.refused, self.leadership.leaving) = (record.epoch - 1, None);
            }
            return None;
        };
        if record.attempts.is_none_or(|attempts| attempts.epoch != record.epoch) {
            let attempts = Attempts { upgrade: id, count: record.attempts_at(id) + 1, epoch: record.epoch };
            return Some(Record { attempts: Some(attempts), ..record.next() });
        }
        let identity = self.local.staged?;
        let has_staged = |id: Id| {
            self.heard(id)
                .is_some_and(|it| it.state.staged == Some(identity) && self.counts(&record.roster, id, it.state.volume))
        };
        record.members().into_iter().all(|id| id == self.id || has_staged(id)).then(|| Record {
            identity,
            upgraded: Some(Upgraded { from: record.identity, major }),
            attempts: None,
            ..record.led_by(self.id, Cause::Switchover, 0)
        })
    }
}
