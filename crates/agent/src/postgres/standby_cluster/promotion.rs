//! Whether a standby cluster may be promoted. No I/O.
//!
//! It needs proof that the source has stopped for good, and that all its WAL is here. A shutdown checkpoint alone is
//! none, as every switchover writes one.

use holdfast_protocol::standby::{ACCEPT_LOSS_ANNOTATION, Standby};
use jiff::Timestamp;

use crate::postgres::control::lsn_text;
use crate::postgres::wal::{Halted, Tail};

/// What the source said when it was last asked, since the promotion was requested.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contact {
    Writable,
    /// Its backups have more WAL, which is being fetched.
    Draining,
    /// It does not answer, or accepts no writes.
    Quiet,
}

#[derive(Clone, Copy, Debug)]
pub struct Evidence {
    /// It has begun to follow. Before that its data is all its own.
    pub has_joined: bool,
    pub accepts_loss: bool,
    /// Where the user says that the source stopped.
    pub stated: Option<u64>,
    pub contact: Option<Contact>,
    /// The end of the source's WAL, as last heard.
    pub heard: Option<u64>,
    pub tail: Option<Tail>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Promote,
    /// The evidence is on its way.
    Pending,
    SourceRuns,
    /// So many bytes of the source's WAL are known to be missing.
    Lacks(u64),
    /// The WAL goes on past the stated position.
    PastStated,
    NoProof,
}

pub fn decide(evidence: &Evidence) -> Verdict {
    let Evidence { has_joined, accepts_loss, stated, contact, heard, tail } = *evidence;
    let tail = match (contact, tail) {
        _ if !has_joined => return Verdict::Promote,
        (None | Some(Contact::Draining), _) => return Verdict::Pending,
        _ if accepts_loss => return Verdict::Promote,
        (Some(Contact::Writable), _) => return Verdict::SourceRuns,
        (Some(Contact::Quiet), None) => return Verdict::Pending,
        (Some(Contact::Quiet), Some(tail)) => tail,
    };
    if let Some(known) = heard.max(stated).filter(|known| *known > tail.end) {
        Verdict::Lacks(known - tail.end)
    } else if tail.halted == Some(Halted::Source)
        || stated.is_some_and(|stated| stated == tail.end || Some(stated) == tail.shutdown)
    {
        Verdict::Promote
    } else if stated.is_some() {
        Verdict::PastStated
    } else {
        Verdict::NoProof
    }
}

/// Why it waits, and what a promotion now would lose. `current_at` is a time at which it had all of the source's WAL.
///
/// Each change of this text is a write to the API server, so it has no figure that moves while the source runs.
pub fn explain(verdict: Verdict, tail: Option<Tail>, current_at: Option<Timestamp>) -> Option<String> {
    let cause = match verdict {
        Verdict::Promote | Verdict::Pending => return None,
        Verdict::SourceRuns => {
            return Some("the source still accepts writes, and those after a promotion would be lost here".into());
        }
        Verdict::Lacks(bytes) => format!("it lacks at least {bytes} bytes of the source's WAL"),
        Verdict::PastStated => "the source wrote past the final position that was stated".into(),
        Verdict::NoProof => "nothing shows that the source has stopped for good".into(),
    };
    let end = lsn_text(tail?.end);
    let since = current_at.map_or("that".into(), |time| format!("{time:.0}"));
    Some(format!("{cause}. It has the WAL up to {end}, and what the source committed after {since} may be lost"))
}

/// The command by which the user accepts a loss.
pub fn consent_command(namespace: &str, database: &str, standby: &Standby) -> String {
    format!(
        "kubectl annotate --overwrite -n {namespace} postgres {database} {ACCEPT_LOSS_ANNOTATION}={}",
        standby.consent()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const RUNNING: Tail = Tail { end: 200, shutdown: None, halted: None };
    const STOPPED: Tail = Tail { shutdown: Some(80), ..RUNNING };
    const HALTED: Tail = Tail { halted: Some(Halted::Source), ..STOPPED };

    #[test]
    fn only_a_final_position_or_the_users_consent_promotes() {
        use Verdict::*;
        let quiet = |tail| Evidence {
            has_joined: true,
            accepts_loss: false,
            stated: None,
            contact: Some(Contact::Quiet),
            heard: Some(200),
            tail: Some(tail),
        };
        let stating = |stated, tail| Evidence { stated: Some(stated), ..quiet(tail) };
        let forced = |contact| Evidence { accepts_loss: true, contact, heard: Some(900), ..quiet(RUNNING) };
        for (case, evidence, wanted) in [
            ("a halted source", quiet(HALTED), Promote),
            ("its own halt", quiet(Tail { halted: Some(Halted::Itself), ..STOPPED }), NoProof),
            ("a switchover's checkpoint", quiet(STOPPED), NoProof),
            ("a source that fell silent", quiet(RUNNING), NoProof),
            ("halted, and not asked yet", Evidence { contact: None, ..quiet(HALTED) }, Pending),
            ("halted, and resumed", Evidence { contact: Some(Contact::Writable), ..quiet(HALTED) }, SourceRuns),
            ("resumed, and then cut off", Evidence { heard: Some(230), ..quiet(HALTED) }, Lacks(30)),
            ("the stated checkpoint", stating(80, STOPPED), Promote),
            ("the stated end", stating(200, RUNNING), Promote),
            ("a record that is no checkpoint", stating(80, RUNNING), PastStated),
            ("an earlier cut-over's position", stating(40, STOPPED), PastStated),
            ("short of the stated position", stating(264, HALTED), Lacks(64)),
            ("a drill", forced(Some(Contact::Writable)), Promote),
            ("a disaster", forced(Some(Contact::Quiet)), Promote),
            ("the bucket has more", forced(Some(Contact::Draining)), Pending),
            ("it never followed", Evidence { has_joined: false, contact: None, ..quiet(RUNNING) }, Promote),
        ] {
            assert_eq!(decide(&evidence), wanted, "{case}");
        }
    }

    #[test]
    fn a_wait_says_what_would_be_lost() {
        let text = explain(Verdict::Lacks(30), Some(RUNNING), Some(Timestamp::UNIX_EPOCH)).unwrap();
        assert!(["30 bytes", "0/C8", "after 1970-01-01T00:00:00Z"].iter().all(|it| text.contains(it)), "{text}");
        assert_eq!(explain(Verdict::Pending, Some(RUNNING), None), None);
    }
}
