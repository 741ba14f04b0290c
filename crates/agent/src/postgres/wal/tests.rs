//! Compares the scan with what real servers say of their own WALs.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use super::*;
use crate::postgres::control::parse_lsn;

const NOBODY: u32 = 65534;
const SETTINGS: &str =
    "listen_addresses = ''\nfsync = off\nautovacuum = off\nwal_level = minimal\nmax_wal_senders = 0\n";

struct Database {
    programs: PathBuf,
    home: tempfile::TempDir,
}

impl Database {
    fn create(programs: PathBuf) -> Self {
        let database = Self { programs, home: tempfile::tempdir().unwrap() };
        fs::set_permissions(database.home.path(), Permissions::from_mode(0o777)).unwrap();
        database.run("initdb", &["--no-sync", "--wal-segsize=1", "--username=postgres"]);
        let socket = format!("unix_socket_directories = '{}'\n", database.home.path().display());
        database.set(&format!("{SETTINGS}{socket}"));
        database.run("pg_ctl", &["start", "--log=log"]);
        database
    }

    fn data(&self) -> PathBuf {
        self.home.path().join("data")
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.current_dir(self.home.path()).env("PGDATA", self.data()).env("PGHOST", self.home.path());
        if rustix::process::getuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.env("LC_ALL", "C");
        command
    }

    fn run(&self, program: &str, arguments: &[&str]) -> String {
        let output = self.command(program).args(arguments).output().unwrap();
        assert!(output.status.success(), "{program} {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn set(&self, lines: &str) {
        let path = self.data().join("postgresql.auto.conf");
        fs::write(&path, fs::read_to_string(&path).unwrap() + lines).unwrap();
    }

    /// Runs the statements, and gives the offset to which the server has then flushed its WAL.
    fn flushed_after(&self, statements: &[&str]) -> u64 {
        let mut arguments = vec!["--no-psqlrc", "-At", "--set=ON_ERROR_STOP=1", "--username=postgres"];
        arguments.extend(statements.iter().chain(&["SELECT pg_current_wal_flush_lsn()"]).flat_map(|it| ["-c", it]));
        parse_lsn(self.run("psql", &arguments).lines().last().unwrap()).unwrap()
    }

    fn scan(&self) -> Position {
        end(&self.data().join("pg_wal"), &Control::parse(&self.run("pg_controldata", &[])).unwrap()).unwrap().0
    }

    fn segment(&self, offset: u64) -> PathBuf {
        self.data().join(format!("pg_wal/{:08X}{:08X}{:08X}", 1, 0, offset >> 20))
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let _ = self.command("pg_ctl").args(["stop", "--mode=immediate"]).output();
    }
}

fn each_version(test: impl Fn(&Database)) {
    let root = PathBuf::from(std::env::var_os("HOLDFAST_TEST_POSTGRES").expect("run this through `make test`"));
    let versions = files::names(&root).unwrap();
    assert!(!versions.is_empty(), "{} holds no Postgres", root.display());
    versions.into_iter().for_each(|version| test(&Database::create(root.join(version).join("bin"))));
}

#[test]
#[ignore = "needs Postgres: make test"]
fn only_the_shutdown_that_follows_the_mark_is_final() {
    each_version(|database| {
        // The least that the agent keeps. A shutdown would otherwise recycle the mark's segment.
        database.set("wal_level = replica\nwal_keep_size = 2MB\n");
        database.run("pg_ctl", &["restart", "--log=log"]);
        let [own, other] = ["own", "other"].map(|key| halt_mark(&holdfast_protocol::Sensitive::new(key)));
        let [mark, sources] = [&own, &other].map(|name| format!("SELECT pg_create_restore_point('{name}')"));
        for (case, statements, mode, wanted) in [
            ("a plain shutdown", &["CREATE TABLE t ()"][..], "fast", (true, None)),
            ("a halt", &[&mark, "DROP TABLE t", "SELECT pg_switch_wal()"], "fast", (true, Some(Halted::Itself))),
            ("another database's halt", &[&sources], "fast", (true, Some(Halted::Source))),
            ("resumed, and shut down", &[], "fast", (true, None)),
            ("another restore point", &["SELECT pg_create_restore_point('holdfast: halted?')"], "fast", (true, None)),
            ("a crash after the mark", &[&mark, "CREATE TABLE t ()"], "immediate", (false, None)),
            ("a shutdown after that crash", &[], "fast", (true, None)),
        ] {
            database.flushed_after(statements);
            database.run("pg_ctl", &["stop", "--mode", mode]);
            let control = database.run("pg_controldata", &[]);
            let tail = tail::tail(&database.data().join("pg_wal"), &Control::parse(&control).unwrap(), &own).unwrap();
            assert_eq!((tail.shutdown.is_some(), tail.halted), wanted, "{case}");
            let checkpoint = control.lines().find_map(|line| line.strip_prefix("Latest checkpoint location:"));
            assert!(tail.shutdown.is_none() || tail.shutdown == parse_lsn(checkpoint.unwrap().trim()), "{case}");
            database.run("pg_ctl", &["start", "--log=log"]);
        }
    });
}

fn message(bytes: u32) -> String {
    format!("SELECT pg_logical_emit_message(true, 'test', repeat('x', {bytes}))")
}

#[test]
#[ignore = "needs Postgres: make test"]
fn the_scan_ends_where_the_server_has_flushed() {
    each_version(|database| {
        let rows = "INSERT INTO t SELECT generate_series(1, 40000)";
        let (small, long) = (message(10), message(3_500_000));
        for (case, statements) in [
            ("a few records", &["CREATE TABLE t (n int)"][..]),
            ("many segments", &[rows]),
            ("a record that spans segments", &[&long]),
            ("a switch", &["SELECT pg_switch_wal()"]),
            ("recycled segments ahead", &["CHECKPOINT", "CHECKPOINT"]),
            ("the start of a recycled segment", &["SELECT pg_switch_wal()", "CHECKPOINT"]),
            ("within a recycled segment", &[&small, rows]),
        ] {
            let flushed = database.flushed_after(statements);
            assert_eq!(database.scan(), Position { term: 0, timeline: 1, offset: flushed }, "{case}");
        }
    });
}

#[test]
#[ignore = "needs Postgres: make test"]
fn a_torn_record_does_not_count_and_the_log_goes_on_past_it() {
    each_version(|database| {
        let before = database.flushed_after(&[&message(10)]);
        let after = database.flushed_after(&[&message(2_500_000)]);
        database.run("pg_ctl", &["stop", "--mode=immediate"]);

        let last = File::options().write(true).open(database.segment(after - 200)).unwrap();
        last.write_all_at(b"torn", (after - 200) % (1 << 20)).unwrap();
        assert_eq!(database.scan().offset, before, "a bad checksum");
        fs::remove_file(database.segment(after - 200)).unwrap();
        assert_eq!(database.scan().offset, before, "a missing end");

        database.run("pg_ctl", &["start", "--log=log"]);
        let flushed = database.flushed_after(&[&message(10)]);
        assert_eq!(database.scan().offset, flushed, "after recovery");
    });
}

#[test]
#[ignore = "needs Postgres: make test"]
fn a_promotion_carries_the_announced_term_onto_its_timeline() {
    each_version(|database| {
        let wal = database.data().join("pg_wal");
        // At this level the server may log on its own at any time, so offsets are only bounded.
        database.set("wal_level = replica\n");
        database.run("pg_ctl", &["restart", "--log=log"]);
        for (parent, term) in [(1, 4), (2, 9)] {
            database.run("pg_ctl", &["stop"]);
            let before = database.scan();
            history::announce(&wal, parent, term).unwrap();
            fs::set_permissions(history::path(&wal, parent), Permissions::from_mode(0o644)).unwrap();
            assert_eq!(database.scan(), before, "an announcement alone changes nothing");

            fs::write(database.data().join("standby.signal"), "").unwrap();
            fs::set_permissions(database.data().join("standby.signal"), Permissions::from_mode(0o666)).unwrap();
            database.run("pg_ctl", &["start", "--log=log"]);
            database.run("pg_ctl", &["promote"]);
            let flushed = database.flushed_after(&[&message(10)]);
            let after = database.scan();
            assert_eq!((after.term, after.timeline), (term, parent + 1));
            assert!(after.offset >= flushed, "{after:?} is before {flushed}");
            assert_eq!(history::lineage(&wal, after.timeline).unwrap().last().unwrap().start, before.offset);
        }
    });
}

#[test]
fn a_fuzzed_segment_name_is_refused_or_is_its_segments() {
    holdfast_test_support::fuzz_text(&["00000002000000010000002F", "00000002FFFFFFFF000000FF"], |name| {
        let Some((id, number)) = parse_segment(name, 16 << 20) else { return false };
        assert_eq!(segment_name(&[Timeline { id, start: 0, term: 0 }], number, 16 << 20).as_deref(), Some(name));
        true
    });
}
