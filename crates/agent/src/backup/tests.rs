//! The shared loops, on a server in memory. The lab's `backups` suite has the real servers and a real bucket.

use std::sync::{Arc, Mutex};

use holdfast_archive::{BaseBackupWriter, Branch, Extent, STARTED, in_base_backup};
use holdfast_protocol::Outcome;
use holdfast_protocol::backup::{Storage, reason};

use super::status::{Archiving, Inventory};
use super::*;

/// The start and the end of the WAL or oplog that the server has.
#[derive(Clone, Default)]
struct Server(Arc<Mutex<(u64, u64)>>);

impl Source for Server {
    const ENGINE: &str = "test";

    async fn identity(&mut self) -> Result<Option<Identity>> {
        Ok(Some(Identity { lineage: "lineage".into(), ancestors: Vec::new(), incarnation: "life".into() }))
    }

    async fn tip(&mut self) -> Result<Option<Tip>> {
        Ok(Some(Tip {
            branches: vec![Branch { id: 1, start: 0 }],
            position: self.0.lock().unwrap().1,
            time: Timestamp::now(),
        }))
    }

    async fn begin(&mut self) -> Result<u64> {
        Ok(self.0.lock().unwrap().0)
    }

    async fn read(&mut self, from: u64, to: u64, _: usize) -> Result<Option<Piece>> {
        Ok((from >= self.0.lock().unwrap().0).then(|| Piece { end: to, bytes: vec![0; (to - from) as usize] }))
    }

    async fn copy(&mut self, sink: &mut BaseBackupWriter) -> Result<Extent> {
        sink.write(b"data").await?;
        let (start, end) = *self.0.lock().unwrap();
        Ok(Extent { start, end, branch: 1, ..Extent::default() })
    }
}

async fn until(handle: &Handle, holds: impl Fn(&holdfast_protocol::Report) -> bool) -> holdfast_protocol::Report {
    let mut live = LiveStatus::default();
    for _ in 0..3000 {
        handle.flush().await;
        handle.add_to(&mut live);
        if holds(&live.report) {
            return live.report;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!("it stays at {live:?}");
}

#[tokio::test]
async fn a_gap_is_reported_until_a_copy_follows_it_and_an_interrupted_copy_is_a_failed_one() {
    let (server, bucket) = (Server(Arc::new(Mutex::new((0, 10)))), Bucket::in_memory());
    let backups =
        Backups { storage: Some(Storage::default()), path: "db".into(), keep_seconds: 999, ..Backups::default() };
    let wanted = watch::Sender::new(DesiredBackups { backups: Some(backups), copy: None });
    let history = History::of(bucket.clone(), "db", "life", None);
    let (handle, work) =
        prepare(wanted.subscribe(), server.clone(), server.clone(), Box::new(move |_, _| Ok(bucket.clone())));
    let copy = async |id: &str| {
        wanted.send_modify(|wanted| wanted.copy = Some(id.into()));
        let has_ended = |it: &holdfast_protocol::backup::BaseBackupState| it.id == id && it.outcome != Outcome::Running;
        until(&handle, |report| report.copy.as_deref().is_some_and(has_ended)).await.copy.unwrap()
    };
    let archive = async |holds: fn(&holdfast_protocol::backup::Archive) -> bool| {
        until(&handle, |report| report.archive.as_deref().is_some_and(holds)).await.archive.unwrap()
    };
    let scene = async {
        assert_eq!(archive(|it| it.needs_copy).await.problem, None);
        history.put_record(&in_base_backup("cut", STARTED), &Timestamp::now()).await.unwrap();
        assert_eq!(copy("cut").await.message, "the agent restarted during the base backup");
        assert_eq!(copy("../up").await.outcome, Outcome::Failed);
        let done = copy("first").await;
        assert_eq!((done.outcome, done.bytes), (Outcome::Done, 4));
        assert_eq!(archive(|it| it.start.is_some()).await.end, None);

        *server.0.lock().unwrap() = (20, 30);
        assert_eq!(archive(|it| it.needs_copy).await.problem.unwrap().reason, reason::LOG_GAP);
        assert_eq!(copy("second").await.outcome, Outcome::Done);
        assert_eq!(archive(|it| !it.needs_copy).await.problem, None);
        assert_eq!(history.catalog().await.unwrap().plan(None).unwrap().copy.id, "second");
    };
    tokio::select! {
        () = work() => panic!("the loops ended"),
        () = scene => {}
    }
}

#[test]
fn a_window_that_stops_following_gets_its_end_even_if_the_archiver_hangs() {
    let at = |second| Timestamp::from_second(second).unwrap();
    let window = Some(holdfast_archive::RecoveryWindow { start: at(10), end: at(20), is_open: true });
    let archiving = Archiving {
        until: at(100),
        inventory: Some(Inventory { window, ..Inventory::default() }),
        ..Archiving::default()
    };
    let archive = |now| {
        let mut live = LiveStatus::default();
        BackupStatus { archiving: Some(archiving.clone()), ..BackupStatus::default() }.add_to(&mut live, at(now));
        live.report.archive.unwrap()
    };
    assert_eq!(archive(110), archive(140), "it would be a write at rest");
    assert_eq!((archive(140).end, archive(140).problem), (None, None));
    assert_eq!(archive(159).end.unwrap(), "1970-01-01T00:01:40Z");
    assert_eq!(archive(159).problem.unwrap().reason, reason::ARCHIVING_FAILED);
}
