//! Timeline histories, and what they say about a member's way back to the primary.
//!
//! Two members that cannot see each other may both promote to the same timeline number, so numbers do not order
//! WALs. Before it promotes, a member therefore adds a comment with its term to the history of its timeline. Postgres
//! copies that file into the new timeline's history and appends the switch, so no standby sees one without the other.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use holdfast_plan::election::Position;
use serde::{Deserialize, Serialize};

use super::control::{lsn_text, parse_lsn};
use crate::files;

const TERM_MARK: &str = "# holdfast term ";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timeline {
    pub id: u32,
    /// Where it left its parent.
    pub start: u64,
    pub term: u64,
}

/// What a member must do before it can follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejoin {
    Follow,
    /// Undo its WAL from this offset on.
    Rewind(u64),
    /// Rewinding cannot work. The offset is where the WALs part, if they share anything.
    Copy(Option<u64>),
}

pub fn path(wal: &Path, timeline: u32) -> PathBuf {
    wal.join(format!("{timeline:08X}.history"))
}

/// The timelines that have a history file, in order.
pub fn known(wal: &Path) -> Result<Vec<u32>> {
    let ids = files::names(wal)?.into_iter();
    Ok(ids.filter_map(|name| u32::from_str_radix(name.strip_suffix(".history")?, 16).ok()).collect())
}

/// A timeline and its ancestors, oldest first.
pub fn lineage(wal: &Path, timeline: u32) -> Result<Vec<Timeline>> {
    parse(&text(wal, timeline)?, timeline).with_context(|| format!("{} is damaged", path(wal, timeline).display()))
}

/// Gives the next promotion from this timeline its term.
pub fn announce(wal: &Path, timeline: u32, term: u64) -> Result<()> {
    files::store(&path(wal, timeline), &format!("{}\n{TERM_MARK}{term}\n", text(wal, timeline)?.trim_end()))
}

/// Puts the term back where Postgres took the parent's history from an archive, and so dropped the announcement.
pub fn confirm(wal: &Path, timeline: u32, term: u64) -> Result<()> {
    if lineage(wal, timeline)?.last().is_some_and(|last| last.term == term) {
        return Ok(());
    }
    let text = text(wal, timeline)?;
    let (before, switch) = text.trim_end().rsplit_once('\n').unwrap_or(("", text.trim_end()));
    files::store(&path(wal, timeline), &format!("{before}\n{TERM_MARK}{term}\n{switch}\n"))
}

/// Has a timeline's history put the switch at this offset one byte later, where no other timeline can have begun.
pub fn shift_switch(wal: &Path, timeline: u32, offset: u64) -> Result<()> {
    let shift = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [parent, at, ..] if parse_lsn(at) == Some(offset) => format!("{parent}\t{}\tshifted\n", lsn_text(offset + 1)),
        _ => format!("{line}\n"),
    };
    files::store(&path(wal, timeline), &text(wal, timeline)?.lines().map(shift).collect::<String>())
}

fn text(wal: &Path, timeline: u32) -> Result<String> {
    match std::fs::read(path(wal, timeline)) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(String::new()),
        bytes => Ok(String::from_utf8_lossy(&bytes?).into_owned()),
    }
}

pub fn parse(text: &str, timeline: u32) -> Option<Vec<Timeline>> {
    let mut lineage = Vec::new();
    let (mut next, mut announced) = (Timeline { id: timeline, start: 0, term: 0 }, 0);
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
        if let Some(term) = line.strip_prefix(TERM_MARK) {
            announced = term.parse().ok()?;
        } else if !line.starts_with('#') {
            let mut fields = line.split_whitespace();
            lineage.push(Timeline { id: fields.next()?.parse().ok()?, ..next });
            next = Timeline { id: timeline, start: parse_lsn(fields.next()?)?, term: announced };
        }
    }
    lineage.push(next);
    Some(lineage)
}

/// `mine` ends with the timeline of `position`. `oldest` is the first offset that the primary still has.
pub fn rejoin(mine: &[Timeline], position: Position, theirs: &[Timeline], oldest: u64) -> Rejoin {
    let Some(shared) = mine.iter().rposition(|timeline| theirs.contains(timeline)) else { return Rejoin::Copy(None) };
    let left_at = |lineage: &[Timeline]| {
        let next = lineage.iter().skip_while(|timeline| **timeline != mine[shared]).nth(1);
        next.map_or(u64::MAX, |next| next.start)
    };
    let fork = left_at(mine).min(left_at(theirs)).min(position.offset);
    let diverged = fork < position.offset;
    // pg_rewind goes by numbers, and would take two timelines with one number for the same.
    let clash = mine[shared + 1..].iter().any(|own| theirs.iter().any(|their| their.id == own.id));
    match (diverged, clash || fork < oldest) {
        (false, false) => Rejoin::Follow,
        (true, false) => Rejoin::Rewind(fork),
        (_, true) => Rejoin::Copy(diverged.then_some(fork)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timelines(list: &[(u32, u64, u64)]) -> Vec<Timeline> {
        list.iter().map(|&(id, start, term)| Timeline { id, start, term }).collect()
    }

    #[test]
    fn a_mark_names_the_term_of_the_switch_after_it() {
        let text = "# holdfast term 1\n1\t0/10\tno recovery target specified\n\n# holdfast term 3\n# holdfast term 4\n\n\
                    2\t1/20\tno recovery target specified\n# holdfast term 9\n";
        assert_eq!(parse(text, 5), Some(timelines(&[(1, 0, 0), (2, 0x10, 1), (5, 1 << 32 | 0x20, 4)])));
        assert_eq!(parse("1\tnonsense", 2), None);
    }

    #[test]
    fn a_dropped_mark_is_put_back() {
        let wal = tempfile::tempdir().unwrap();
        std::fs::write(path(wal.path(), 3), "1\t0/10\tx\n\n2\t0/20\tx\n").unwrap();
        confirm(wal.path(), 3, 7).unwrap();
        assert_eq!(lineage(wal.path(), 3).unwrap(), timelines(&[(1, 0, 0), (2, 0x10, 0), (3, 0x20, 7)]));
    }

    #[test]
    fn only_the_one_switch_is_shifted() {
        let wal = tempfile::tempdir().unwrap();
        std::fs::write(path(wal.path(), 3), "# holdfast term 4\n1\t0/10\tx\n\n2\t0/20\tx\n").unwrap();
        shift_switch(wal.path(), 3, 0x10).unwrap();
        assert_eq!(lineage(wal.path(), 3).unwrap(), timelines(&[(1, 0, 0), (2, 0x11, 4), (3, 0x20, 4)]));
    }

    #[test]
    fn a_member_follows_only_a_log_that_continues_its_own() {
        let theirs = timelines(&[(1, 0, 0), (2, 100, 1), (4, 200, 5)]);
        for (case, mine, offset, oldest, wanted) in [
            ("behind", &[(1, 0, 0), (2, 100, 1)][..], 150, 0, Rejoin::Follow),
            ("stopped at the switch", &[(1, 0, 0), (2, 100, 1)], 200, 0, Rejoin::Follow),
            ("same timeline", &[(1, 0, 0), (2, 100, 1), (4, 200, 5)], 900, 0, Rejoin::Follow),
            ("wrote past the switch", &[(1, 0, 0), (2, 100, 1)], 250, 0, Rejoin::Rewind(200)),
            ("promoted in vain", &[(1, 0, 0), (2, 100, 1), (3, 180, 2)], 190, 0, Rejoin::Rewind(180)),
            ("same number, other term", &[(1, 0, 0), (2, 100, 1), (4, 200, 3)], 210, 0, Rejoin::Copy(Some(200))),
            ("the WAL is gone", &[(1, 0, 0), (2, 100, 1)], 150, 160, Rejoin::Copy(None)),
            ("nothing shared", &[(7, 50, 0)], 60, 0, Rejoin::Copy(None)),
        ] {
            let position = Position { offset, ..Position::default() };
            assert_eq!(rejoin(&timelines(mine), position, &theirs, oldest), wanted, "{case}");
        }
    }

    #[test]
    fn a_fuzzed_history_is_refused_or_continues_itself() {
        holdfast_test_support::fuzz_text(&["1\t0/10\tno target\n\n# holdfast term 4\n2\t1/20\tno target\n"], |text| {
            let Some(lineage) = parse(text, 3) else { return false };
            assert_eq!(lineage.last().unwrap().id, 3);
            assert_eq!(parse(&format!("{text}\n{TERM_MARK}9\n"), 3).as_ref(), Some(&lineage));
            assert_eq!(rejoin(&lineage, Position::default(), &lineage, 0), Rejoin::Follow);
            true
        });
    }
}
