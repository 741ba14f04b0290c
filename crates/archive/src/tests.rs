mod paths;
mod simulation;

use jiff::Timestamp;

use crate::*;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn chunk(branch: u64, start: u64, end: u64, second: i64) -> Chunk {
    Chunk { start, end, branch, time: at(second) }
}

fn copy(branch: u64, start: u64, end: u64, second: i64) -> Manifest {
    let extent = Extent { start, end, branch, ..Extent::default() };
    Manifest { id: format!("at-{second}"), extent, finished: at(second), ..Manifest::default() }
}

fn head(branches: &[(u64, u64)], end: u64, second: i64) -> Head {
    Head {
        branches: branches.iter().map(|&(id, start)| Branch { id, start }).collect(),
        since: 0,
        end,
        time: at(second),
    }
}

fn spans(catalog: &Catalog) -> Vec<(i64, i64, bool)> {
    catalog.windows().iter().map(|it| (it.start.as_second(), it.end.as_second(), it.is_open)).collect()
}

#[test]
fn an_idle_database_can_be_restored_up_to_its_heads_time() {
    let (chunks, base_backups) = (vec![chunk(1, 0, 10, 5)], vec![copy(1, 0, 8, 4)]);
    let catalog = Catalog { head: Some(head(&[(1, 0)], 10, 900)), chunks, base_backups, ..Catalog::default() };
    assert_eq!(spans(&catalog), [(4, 900, true)]);
    assert_eq!(catalog.plan(Some(at(900))).unwrap().end, 10);
    for outside in [3, 901] {
        let error = catalog.plan(Some(at(outside))).unwrap_err().to_string();
        assert!(error.contains("only 1970-01-01T00:00:04Z to 1970-01-01T00:15:00Z"), "{error}");
    }
}

#[test]
fn a_gap_closes_the_window_and_the_latest_moment_is_refused_until_a_new_copy() {
    let chunks = vec![chunk(1, 0, 10, 5), chunk(1, 20, 30, 50)];
    let mut catalog = Catalog {
        head: Some(head(&[(1, 0)], 30, 60)),
        chunks,
        base_backups: vec![copy(1, 0, 8, 4)],
        ..Catalog::default()
    };
    assert_eq!(spans(&catalog), [(4, 5, false)]);
    assert!(catalog.plan(None).unwrap_err().to_string().contains("after a gap"));
    assert!(catalog.plan(Some(at(5))).is_ok() && catalog.plan(Some(at(6))).is_err());
    catalog.base_backups.push(copy(1, 22, 25, 40));
    assert_eq!(spans(&catalog), [(4, 5, false), (40, 60, true)]);
    catalog.chunks.pop();
    assert!(catalog.plan(None).is_err(), "the head promises a chunk that is gone");
}

#[test]
fn what_a_failover_undid_is_never_restored() {
    let chunks = vec![chunk(1, 0, 20, 10), chunk(2, 15, 18, 30), chunk(1, 20, 25, 12)];
    let base_backups = vec![copy(1, 0, 5, 4), copy(1, 10, 19, 11)];
    let heads = [head(&[(1, 0)], 25, 99), head(&[(1, 0), (2, 15)], 18, 30)];
    let catalog = Catalog { head: newest(&heads).cloned(), chunks, base_backups, ..Catalog::default() };
    let plan = catalog.plan(None).unwrap();
    assert_eq!(plan.copy.id, "at-4");
    assert_eq!(plan.steps.iter().map(|step| (step.chunk.branch, step.end)).collect::<Vec<_>>(), [(1, 15), (2, 18)]);
}

#[test]
fn a_moment_before_a_lossy_takeover_has_the_writes_that_it_lost() {
    let (old, new) = (head(&[(1, 0)], 25, 50), head(&[(1, 0), (2, 15)], 18, 90));
    let chunks = vec![chunk(1, 0, 20, 10), chunk(2, 15, 18, 70), chunk(1, 20, 25, 40)];
    let mut catalog = Catalog {
        head: Some(new),
        old_heads: vec![old],
        chunks,
        base_backups: vec![copy(1, 0, 5, 4)],
        ..Catalog::default()
    };
    assert_eq!([45, 60].map(|second| catalog.plan(Some(at(second))).unwrap().end), [25, 18]);
    catalog.head = catalog.old_heads.pop();
    assert!(catalog.plan(None).unwrap_err().to_string().contains("heads/0000000000000002 is missing"));
}

#[test]
fn a_new_primary_ships_from_where_the_bucket_and_its_own_log_part() {
    let own = head(&[(1, 0), (3, 50)], 0, 0).branches;
    for (case, heads, wanted) in [
        ("nothing yet", vec![], None),
        ("the old primary was behind", vec![head(&[(1, 0)], 40, 1)], Some(40)),
        ("it archived what was undone", vec![head(&[(1, 0)], 70, 1)], Some(50)),
        ("a rival left earlier", vec![head(&[(1, 0), (2, 30)], 90, 1)], Some(30)),
        ("its own head", vec![head(&[(1, 0)], 70, 1), head(&[(1, 0), (3, 50)], 60, 2)], Some(60)),
        ("the bucket began after they parted", vec![Head { since: 55, ..head(&[(1, 0)], 70, 1) }], None),
    ] {
        assert_eq!(resume(&heads, &own).map(|head| head.end), wanted, "{case}");
    }
}

#[test]
fn the_only_copy_outlives_its_retention_and_a_running_one_is_left_alone() {
    let catalog = Catalog {
        head: Some(head(&[(1, 0)], 30, 99_000)),
        chunks: vec![chunk(1, 0, 10, 1), chunk(1, 10, 30, 9)],
        base_backups: vec![copy(1, 12, 14, 5)],
        unfinished: vec![("dead".into(), at(10)), ("running".into(), at(98_000))],
        ..Catalog::default()
    };
    let wanted = Expired { base_backups: vec!["dead".into()], chunks: vec![chunk(1, 0, 10, 1)], heads: Vec::new() };
    assert_eq!(expired(&catalog, at(90_000), at(99_000)), wanted);
}

#[test]
fn only_a_name_that_we_would_write_is_a_chunk() {
    let name = chunk(1, 2, 3, 4).name();
    assert_eq!(name, "log/0000000000000001-0000000000000002-0000000000000003-4000");
    assert_eq!(Chunk::parse(&name), Some(chunk(1, 2, 3, 4)));
    for other in [format!("{name}.bak"), format!("{name}-1"), "log/1-2-3-4".into(), chunk(1, 3, 3, 4).name()] {
        assert_eq!(Chunk::parse(&other), None, "{other}");
    }
}

#[test]
fn a_fuzzed_name_is_refused_or_is_its_chunks() {
    holdfast_test_support::fuzz_text(&[chunk(1, 16, 4096, 1_800_000_000).name()], |name| {
        Chunk::parse(name).inspect(|chunk| assert!(chunk.name() == name && chunk.start < chunk.end)).is_some()
    });
}

#[test]
fn fuzzed_heads_and_manifests_give_no_plan_with_a_gap() {
    let sample = serde_json::to_vec(&(head(&[(1, 0), (2, 25)], 40, 9), copy(1, 5, 15, 2))).unwrap();
    holdfast_test_support::fuzz(&[sample], |bytes| {
        let Ok((head, copy)) = serde_json::from_slice(bytes) else { return false };
        let chunks = vec![chunk(1, 0, 10, 1), chunk(1, 10, 30, 3), chunk(2, 25, 40, 9)];
        let catalog = Catalog { head: Some(head), chunks, base_backups: vec![copy], ..Catalog::default() };
        let kept = catalog.usable_base_backups().pop().map(|copy| copy.id.clone());
        assert!(kept.is_none_or(|kept| !expired(&catalog, at(5), at(10)).base_backups.contains(&kept)));
        let plans = [None, Some(at(3))].map(|target| catalog.plan(target));
        assert!(plans.iter().flatten().all(|plan| plan.steps.windows(2).all(|it| it[1].chunk.start <= it[0].end)));
        plans[0].is_ok()
    });
}
