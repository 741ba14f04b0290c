//! Primaries write, archive, lose their log and fail over, while base backups are taken and expire.

use super::*;

/// One byte of the WAL or oplog for each write: the branch that made it, and when.
type Writes = Vec<(u64, i64)>;

struct World {
    now: i64,
    writes: Writes,
    /// The primary's own.
    head: Head,
    heads: Vec<Head>,
    catalog: Catalog,
    contents: Vec<(Chunk, Writes)>,
    copied: Vec<(String, Writes)>,
}

impl World {
    fn ship(&mut self, most: u64, vouches: bool) {
        let (from, tip) = (self.head.end, self.writes.len() as u64);
        let on = self.head.branches.iter().rposition(|branch| branch.start <= from).unwrap();
        let end = self.head.branches.get(on + 1).map_or(tip, |next| next.start).min(from + most);
        if end == tip {
            self.head.time = at(self.now);
        }
        if end > from {
            let chunk = Chunk { start: from, end, branch: self.head.branches[on].id, time: self.head.time };
            self.contents.push((chunk, self.writes[from as usize..end as usize].to_vec()));
            self.catalog.chunks.push(chunk);
        }
        self.head.end = end;
        if vouches {
            self.heads.retain(|head| head.branch() != self.head.branch());
            self.heads.push(self.head.clone());
        }
    }

    fn fail_over(&mut self, lost: usize) {
        let start = self.writes.len().saturating_sub(lost) as u64;
        self.writes.truncate(start as usize);
        let mut branches = self.head.branches.clone();
        branches.retain(|branch| branch.start <= start);
        branches.push(Branch { id: self.now as u64 + 1, start });
        let fresh = Head { branches: branches.clone(), since: start, end: start, time: Timestamp::UNIX_EPOCH };
        self.head = resume(&self.heads, &branches).unwrap_or(fresh);
        self.heads.push(self.head.clone());
        // A primary that has lived for no time is told from its rivals by the time that it vouches for.
        self.ship(u64::from(u32::MAX), true);
        while self.head.end < self.writes.len() as u64 {
            self.ship(9, true);
        }
    }

    fn copy(&mut self, lag: usize) {
        let end = self.writes.len().saturating_sub(lag);
        let branch = self.writes[..end].last().map_or(1, |(branch, _)| *branch);
        let copy = copy(branch, end.saturating_sub(2) as u64, end as u64, self.now);
        self.copied.push((copy.id.clone(), self.writes[..end].to_vec()));
        self.catalog.base_backups.push(copy);
    }

    fn restore(&self, second: i64) -> Option<Writes> {
        let plan = self.catalog.plan(Some(at(second))).ok()?;
        let mut rows = self.copied.iter().find(|(id, _)| *id == plan.copy.id).unwrap().1.clone();
        for step in &plan.steps {
            assert!(step.chunk.start <= rows.len() as u64, "the plan has a gap");
            let content = &self.contents.iter().find(|(chunk, _)| *chunk == step.chunk).unwrap().1;
            let wanted =
                (step.chunk.start..step.end).zip(content).filter(|(position, _)| *position >= rows.len() as u64);
            let wanted: Writes = wanted.map(|(_, write)| *write).collect();
            rows.extend(wanted);
        }
        Some(rows.into_iter().take_while(|(_, written)| *written <= second).collect())
    }

    fn restorable(&self) -> Vec<i64> {
        let check = |second: &i64| {
            let rows = self.restore(*second);
            let is_promised = spans(&self.catalog).iter().any(|(start, end, _)| (start..=end).contains(&second));
            assert_eq!(rows.is_some(), is_promised, "at {second}");
            let truth: Writes = self.writes.iter().copied().filter(|(_, written)| written <= second).collect();
            rows.inspect(|rows| assert_eq!(*rows, truth, "at {second}")).is_some()
        };
        (0..=self.now).filter(check).collect()
    }
}

#[test]
fn every_moment_in_a_window_gives_exactly_its_writes_and_retention_keeps_each_after_the_cutoff() {
    let (mut restored, mut deleted) = (0, 0);
    let runs = holdfast_test_support::simulate(300, |seed| {
        let (mut random, head) = (fastrand::Rng::with_seed(seed), head(&[(1, 0)], 0, 0));
        let (heads, catalog) = (vec![head.clone()], Catalog::default());
        let mut world =
            World { now: 0, writes: Vec::new(), head, heads, catalog, contents: Vec::new(), copied: Vec::new() };
        for now in 1..80 {
            holdfast_test_support::step();
            world.now = now;
            match random.u8(..40) {
                0..20 => world.writes.push((world.head.branch(), now)),
                20..32 => world.ship(random.u64(1..9), random.bool()),
                32..36 => world.copy(random.usize(..3)),
                36..39 => world.fail_over(random.usize(..4)),
                _ => (world.head.since, world.head.end) = (world.writes.len() as u64, world.writes.len() as u64),
            }
        }
        world.catalog.head = newest(&world.heads).cloned();
        world.catalog.chunks.sort_unstable();
        let (mut before, cutoff) = (world.restorable(), random.i64(..100).rem_euclid(100));
        restored += before.len();

        let gone = expired(&world.catalog, at(cutoff), at(world.now));
        deleted += gone.chunks.len();
        let had_latest = world.catalog.plan(None).is_ok();
        world.catalog.base_backups.retain(|copy| !gone.base_backups.contains(&copy.id));
        world.catalog.chunks.retain(|chunk| !gone.chunks.contains(chunk));
        let after = world.restorable();
        before.retain(|second| *second >= cutoff && !after.contains(second));
        assert_eq!((before, world.catalog.plan(None).is_ok()), (Vec::new(), had_latest));
        Ok(())
    }) as usize;
    assert!(restored > 16 * runs && deleted > runs, "the runs are too tame: {restored}, {deleted}");
}
