//! A database that follows a source outside itself. It holds the same elections, but the winner accepts no writes.
//!
//! Whether it is a standby cluster is in the record, so every later leader knows, whatever its own intent says.

use super::{Cause, Elector, Intent, Record, Roster, Stage, Standby};

/// What the member that leads may do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Primary,
    /// It is to follow a source, but the record does not say so yet. It neither writes nor follows.
    Demoting,
    /// Until it `has_joined`, it may look at the source but take nothing from it.
    Standby { has_joined: bool },
}

impl Elector {
    pub fn mode(&self, intent: &Intent) -> Mode {
        let recorded = self.record().and_then(|record| record.standby);
        let is_new = |serial| recorded.is_none_or(|recorded| serial > recorded.serial);
        match recorded.map(|recorded| recorded.stage) {
            Some(Stage::Demoted) => Mode::Standby { has_joined: false },
            Some(Stage::Following) => Mode::Standby { has_joined: true },
            _ if intent.standby.is_some_and(|wanted| !wanted.promote && is_new(wanted.serial)) => Mode::Demoting,
            _ => Mode::Primary,
        }
    }

    /// A database that follows has no commits of its own to protect, and can get its data again.
    pub(super) fn intent_in_force(&self, intent: &Intent) -> Intent {
        match self.mode(intent) {
            Mode::Standby { has_joined: true } => {
                Intent { acks: 0, adaptive: false, ephemeral: true, ..intent.clone() }
            }
            _ => intent.clone(),
        }
    }

    /// For a first record.
    pub(super) fn first_standby(&self, intent: &Intent) -> Option<Standby> {
        let stage = if self.local.is_copy { Stage::Following } else { Stage::Demoted };
        intent.standby.map(|wanted| Standby { serial: wanted.serial, stage })
    }

    /// The leader's next record, if the stage is to change.
    pub(super) fn change_stage(&self, record: &Record, intent: &Intent, unix_seconds: i64) -> Option<Record> {
        let wanted = intent.standby.filter(|_| self.lost_record.is_none() && !self.has_refused(record))?;
        let with = |stage| Some(Standby { serial: wanted.serial, stage });
        if self.mode(intent) == Mode::Demoting {
            return Some(Record { standby: with(Stage::Demoted), ..record.next() });
        }
        let recorded = record.standby.filter(|it| it.stage != Stage::Promoted && it.serial <= wanted.serial)?;
        let leading = self.leading(record);
        if !wanted.promote {
            let stage = if leading.is_some_and(|it| it.may_join) { Stage::Following } else { recorded.stage };
            return (with(stage) != record.standby).then(|| Record { standby: with(stage), ..record.next() });
        }
        let proof = leading?.proof.filter(|proof| proof.serial == wanted.serial && proof.stage == recorded.stage)?;
        // Logs compare by term, so this one must pass the source's. The time sets it apart from the source's next.
        let epoch = record.epoch.max(proof.highest_term).max(unix_seconds.unsigned_abs());
        let mut next = Record { epoch, ..record.clone() }.led_by(self.id, Cause::Switchover, unix_seconds);
        next.standby = with(Stage::Promoted);
        next.roster = Roster::new(next.roster.volumes, self.id, intent.acks, &intent.preferred);
        Some(self.as_sole_holder(next))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::election::{
        Durable, Duty, Leading, LeaseCall, LeaseOutcome, LocalState, Moment, Proof, StandbyIntent, Version,
    };

    const NOW: i64 = 1000;

    fn intent(standby: Option<(u64, bool)>) -> Intent {
        let standby = standby.map(|(serial, promote)| StandbyIntent { serial, promote });
        Intent { replicas: 3, acks: 1, adaptive: true, standby, ..Intent::default() }
    }

    /// The leader of term 5, whose record has this stage under the serial 2.
    fn leader(stage: Option<Stage>) -> Elector {
        let roster = Roster::new([(0, 10), (1, 11), (2, 12)].into(), 0, 0, &[].into());
        let standby = stage.map(|stage| Standby { serial: 2, stage });
        let record = Record { identity: 7, epoch: 5, term: 5, roster, standby, ..Record::default() };
        Elector::new(0, Durable { volume: 10, record: Some(record), ..Durable::default() }, Moment::ZERO)
    }

    /// One tick. Returns the version that its write expected.
    fn tick(elector: &mut Elector, intent: &Intent, leading: Leading, outcome: LeaseOutcome) -> Option<Version> {
        let leading = Some(Leading { term: 5, ..leading });
        let local = LocalState { identity: Some(7), fit: true, leading, ..LocalState::default() };
        let call = elector.tick(Moment::ZERO, NOW, &local, intent).lease;
        elector.lease_answered(Moment::ZERO, outcome);
        if let Some(LeaseCall::Swap { expected, .. }) = call { expected } else { None }
    }

    fn proved(serial: u64, stage: Stage, highest_term: u64) -> Leading {
        Leading { proof: Some(Proof { serial, stage, highest_term }), ..Leading::default() }
    }

    #[test]
    fn only_a_proof_promotes_and_only_a_new_serial_demotes() {
        use Stage::*;
        let [demoted, following] = [false, true].map(|has_joined| Mode::Standby { has_joined });
        let (idle, joining) = (Leading::default, || Leading { may_join: true, ..Leading::default() });
        for (case, stage, wanted, leading, mode) in [
            ("an ordinary database", None, None, idle(), Mode::Primary),
            ("the field is added", None, Some((2, false)), joining(), demoted),
            ("added and removed unseen", None, Some((2, true)), idle(), Mode::Primary),
            ("the source does not fit", Some(Demoted), Some((2, false)), idle(), demoted),
            ("the source fits", Some(Demoted), Some((2, false)), joining(), following),
            ("it fits too late", Some(Demoted), Some((2, true)), joining(), demoted),
            ("a bundle from before the field", Some(Following), None, proved(2, Following, 0), following),
            ("no proof", Some(Following), Some((2, true)), idle(), following),
            ("a proof", Some(Following), Some((2, true)), proved(2, Following, 0), Mode::Primary),
            ("a proof from before it joined", Some(Following), Some((2, true)), proved(2, Demoted, 0), following),
            ("a withdrawn promotion", Some(Following), Some((3, false)), proved(2, Following, 0), following),
            ("a proof for that one", Some(Following), Some((3, true)), proved(2, Following, 0), following),
            ("a stale order to promote", Some(Following), Some((1, true)), proved(1, Following, 0), following),
            ("a stale order to follow", Some(Promoted), Some((2, false)), idle(), Mode::Primary),
            ("the field is added again", Some(Promoted), Some((3, false)), idle(), demoted),
        ] {
            let (mut elector, intent) = (leader(stage), intent(wanted));
            tick(&mut elector, &intent, leading, LeaseOutcome::Swapped);
            assert_eq!(elector.mode(&intent), mode, "{case}");
        }
    }

    #[test]
    fn without_the_lease_it_stops_writing_but_never_begins() {
        for (stage, promote, mode) in
            [(None, false, Mode::Demoting), (Some(Stage::Following), true, Mode::Standby { has_joined: true })]
        {
            let (mut elector, intent) = (leader(stage), intent(Some((2, promote))));
            let version = elector.record().map(Record::version);
            let expected = tick(&mut elector, &intent, proved(2, Stage::Following, 0), LeaseOutcome::Unknown);
            assert_eq!((expected, elector.mode(&intent)), (version, mode));
        }
    }

    #[test]
    fn a_promoted_leader_outranks_the_sources_log_and_alone_holds_its_commits() {
        for (highest_term, term) in [(3, 1001), (4000, 4001)] {
            let mut elector = leader(Some(Stage::Following));
            let proof = proved(2, Stage::Following, highest_term);
            tick(&mut elector, &intent(Some((2, true))), proof, LeaseOutcome::Swapped);
            assert_eq!(elector.duty(), Duty::Lead { term });
            assert!(elector.record().unwrap().is_alone());
            assert_eq!(elector.commit_rule().acks, 1);
        }
    }

    #[test]
    fn its_own_commits_stay_protected_until_it_has_joined() {
        let acks = |stage| leader(Some(stage)).intent_in_force(&intent(Some((2, false)))).acks;
        assert_eq!([Stage::Demoted, Stage::Following, Stage::Promoted].map(acks), [1, 0, 1]);
    }
}
