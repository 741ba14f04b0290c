//! What a history holds, and which moments that can restore. No I/O.

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;

use crate::model::{Branch, Chunk, HEADS, Head, Manifest, is_on, left_at};

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub head: Option<Head>,
    pub old_heads: Vec<Head>,
    /// Sorted.
    pub chunks: Vec<Chunk>,
    /// Oldest first.
    pub base_backups: Vec<Manifest>,
    /// Copies without a manifest, and when each was last written to.
    pub unfinished: Vec<(String, Timestamp)>,
    /// The same for those that were whole once, with what is wrong.
    pub damaged: Vec<(String, Timestamp, String)>,
}

/// The WAL or oplog between two gaps.
#[derive(Clone, Debug, PartialEq)]
struct Run {
    start: u64,
    end: u64,
    time: Timestamp,
    steps: Vec<Step>,
}

/// A chunk, and where it stops counting: a failover may have undone the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub chunk: Chunk,
    pub end: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecoveryWindow {
    pub start: Timestamp,
    pub end: Timestamp,
    /// No gap lies between it and the head, so it grows as the WAL or oplog is archived. Right after the first base
    /// backup its end may still precede its start.
    pub is_open: bool,
}

/// How to restore one moment.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub copy: Manifest,
    /// Those that the WAL or oplog takes up to `end`.
    pub branches: Vec<Branch>,
    /// In order, with no gap. They may overlap, and the first may start before the base backup does.
    pub steps: Vec<Step>,
    pub end: u64,
    /// The server stops before the first write after this. Absent means at `end`.
    pub target: Option<Timestamp>,
}

impl Plan {
    /// Leaves out the WAL or oplog after `end`.
    pub fn cut(&mut self, end: u64) {
        self.branches.retain(|branch| branch.start < end || branch.id == self.copy.extent.branch);
        let needed = self.steps.partition_point(|step| step.end < end) + 1;
        self.steps.truncate(needed);
        self.steps.retain(|step| step.chunk.start < end);
        self.end = end;
    }
}

/// The head of the latest primary. Clocks decide only between heads that do not descend from one another.
pub fn newest(heads: &[Head]) -> Option<&Head> {
    let is_continued = |head: &Head| {
        heads.iter().any(|other| other.branch() != head.branch() && left_at(&other.branches, head.branch()).is_some())
    };
    heads.iter().filter(|head| !is_continued(head)).max_by_key(|head| (head.time, head.branch()))
}

/// Where a primary with these branches takes over from those before it, itself included.
pub fn resume(heads: &[Head], branches: &[Branch]) -> Option<Head> {
    let inherited = heads.iter().filter_map(|head| {
        // The two logs are the same until either leaves the last branch that they share.
        let fork = branches
            .iter()
            .rev()
            .find_map(|it| Some(left_at(&head.branches, it.id)?.min(left_at(branches, it.id)?)))?;
        (head.since <= fork).then(|| Head { branches: branches.to_vec(), end: head.end.min(fork), ..*head })
    });
    inherited.max_by_key(|head| (head.end, head.time))
}

impl Catalog {
    /// Oldest first.
    pub fn windows(&self) -> Vec<RecoveryWindow> {
        let window = |run: &Run| {
            let start = self.base_backups_in(run).next()?.finished;
            let is_open = self.head.as_ref().is_some_and(|head| run.end >= head.end);
            (is_open || start <= run.time).then_some(RecoveryWindow { start, end: run.time, is_open })
        };
        self.runs().iter().filter_map(window).collect()
    }

    /// Oldest first.
    pub fn usable_base_backups(&self) -> Vec<&Manifest> {
        let runs = self.runs();
        self.base_backups.iter().filter(|copy| runs.iter().any(|run| self.is_in(run, copy))).collect()
    }

    /// The way from `position` towards the head, up to the first gap.
    pub fn steps_from(&self, position: u64) -> Vec<Step> {
        let run = self.runs().into_iter().find(|run| (run.start..run.end).contains(&position));
        run.into_iter().flat_map(|run| run.steps).filter(|step| step.end > position).collect()
    }

    /// Without a target, it refuses to stop short of what is known to have been written.
    pub fn plan(&self, target: Option<Timestamp>) -> Result<Plan> {
        let heads = || self.head.iter().chain(&self.old_heads);
        let Some(time) = target else {
            let is_known = |branch| heads().any(|head| left_at(&head.branches, branch).is_some());
            let is_later = |chunk: &&Chunk| self.head.as_ref().is_some_and(|head| chunk.time > head.time);
            let stray = self.chunks.iter().filter(is_later).find(|chunk| !is_known(chunk.branch));
            ensure!(stray.is_none(), "the object {HEADS}/{:016x} is missing", stray.map_or(0, |chunk| chunk.branch));
            return self.plan_along_head(None);
        };
        // Writes that a takeover undid were there at that time, and the primary of that time archived them.
        let witness = heads().filter(|head| head.time >= time).min_by_key(|head| head.time);
        let was_undone = |old: &&Head| {
            let left = self.head.as_ref().and_then(|head| left_at(&head.branches, old.branch()));
            left.is_none_or(|left| left < old.end)
        };
        match witness.filter(was_undone) {
            Some(old) => Self { head: Some(old.clone()), ..self.clone() }.plan_along_head(target),
            None => self.plan_along_head(target),
        }
    }

    fn plan_along_head(&self, target: Option<Timestamp>) -> Result<Plan> {
        let (runs, windows) = (self.runs(), self.windows());
        let choice = runs.iter().rev().find_map(|run| {
            let copy =
                self.base_backups_in(run).filter(|copy| target.is_none_or(|target| copy.finished <= target)).last()?;
            let reaches = match target {
                Some(target) => target <= run.time,
                None => Some(run) == runs.last(),
            };
            reaches.then_some((run, copy))
        });
        let (Some((run, copy)), Some(head)) = (choice, &self.head) else {
            let spans: Vec<String> = windows.iter().map(|it| format!("{} to {}", it.start, it.end)).collect();
            let damage: String = self.damaged.iter().map(|(_, _, how)| format!("; {how}")).collect();
            match target {
                _ if spans.is_empty() => bail!("no base backup has the WAL or oplog that it needs{damage}"),
                Some(target) => bail!("{target} cannot be restored, only {}{damage}", spans.join(" and ")),
                None => bail!(
                    "the latest moment lies after a gap in the WAL or oplog; only {} can be restored{damage}",
                    spans.join(" and ")
                ),
            }
        };
        let is_enough = |step: &&Step| step.end >= copy.extent.end && target.is_some_and(|it| step.chunk.time >= it);
        let end = run.steps.iter().find(is_enough).map_or(run.end, |step| step.end);
        let steps = run.steps.iter().copied().filter(|step| copy.extent.start < step.end).collect();
        let mut plan = Plan { copy: copy.clone(), branches: head.branches.clone(), steps, end, target };
        plan.cut(end);
        Ok(plan)
    }

    fn base_backups_in<'a>(&'a self, run: &Run) -> impl Iterator<Item = &'a Manifest> {
        self.base_backups.iter().filter(move |copy| self.is_in(run, copy))
    }

    fn is_in(&self, run: &Run, copy: &Manifest) -> bool {
        let is_on_the_way = self.head.as_ref().is_some_and(|head| is_on(&head.branches, &copy.extent));
        is_on_the_way && run.start <= copy.extent.start && copy.extent.end <= run.end
    }

    fn runs(&self) -> Vec<Run> {
        let Some(head) = &self.head else { return Vec::new() };
        let mut runs: Vec<Run> = Vec::new();
        for chunk in &self.chunks {
            let Some(left) = left_at(&head.branches, chunk.branch).filter(|left| chunk.start < *left) else { continue };
            let step = Step { chunk: *chunk, end: chunk.end.min(left) };
            match runs.last_mut().filter(|run| chunk.start <= run.end) {
                Some(run) if step.end <= run.end => {}
                Some(run) => {
                    (run.end, run.time) = (step.end, run.time.max(chunk.time));
                    run.steps.push(step);
                }
                None => runs.push(Run { start: chunk.start, end: step.end, time: chunk.time, steps: vec![step] }),
            }
        }
        match runs.last_mut().filter(|run| run.end >= head.end) {
            Some(run) => run.time = run.time.max(head.time),
            None => runs.push(Run { start: head.end, end: head.end, time: head.time, steps: Vec::new() }),
        }
        runs
    }
}
