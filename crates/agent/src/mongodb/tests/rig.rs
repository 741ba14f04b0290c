//! Agents with real servers on loopback. The test plays the operator.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use holdfast_protocol::mongodb::{Bundle, Config, Member};
use holdfast_protocol::{Action, Answer, LiveStatus, Outcome, Report, Request, Role, Sensitive};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use crate::mongodb::backup::BackupSource;
use crate::mongodb::session::Session;
use crate::mongodb::{Environment, Mounted, member};

pub const PATIENCE: Duration = Duration::from_secs(90);

pub struct Rig {
    agents: BTreeMap<u32, Agent>,
    pub bundle: Bundle,
    pub tls: bool,
    pub settings: Value,
    root: TempDir,
    serial: u32,
}

struct Agent {
    mounts: watch::Sender<Arc<Mounted>>,
    live: watch::Receiver<LiveStatus>,
    session: watch::Receiver<Option<Session>>,
    source: BackupSource,
    terminate: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Rig {
    pub fn new(members: u32) -> Self {
        let _ = tracing_subscriber::fmt().with_test_writer().with_ansi(false).with_target(false).try_init();
        let bundle = Bundle { set: "orders".into(), keys: vec![Sensitive::new("first key\n")], ..Bundle::default() };
        let root = tempfile::tempdir().unwrap();
        let mut rig = Self { agents: BTreeMap::new(), bundle, tls: false, settings: json!({}), root, serial: 0 };
        (0..members).for_each(|number| rig.list(number));
        rig
    }

    /// Numbers from 100 are arbiters'.
    pub fn list(&mut self, number: u32) {
        let (pod, host) = (format!("orders-{number}"), format!("127.0.0.1:{}", free_port()));
        let (arbiter, priority) = (number >= 100, 1.0);
        self.bundle.members.push(Member {
            number,
            pod,
            host,
            wanted: true,
            arbiter,
            votes: true,
            priority,
            ..Member::default()
        });
    }

    pub fn member(&mut self, number: u32) -> &mut Member {
        self.bundle.members.iter_mut().find(|member| member.number == number).unwrap()
    }

    pub fn path(&self, number: u32, name: &str) -> PathBuf {
        self.root.path().join(number.to_string()).join(name)
    }

    pub fn mounted(&mut self, number: u32, request: Option<Request>) -> Arc<Mounted> {
        let mut settings = self.settings.as_object().unwrap().clone();
        let log = json!({ "destination": "file", "path": self.path(number, "log"), "logAppend": true });
        settings.insert("systemLog".into(), log);
        settings.entry("replication").or_insert(json!({ "oplogSizeMB": 50 }));
        let config = Config {
            settings,
            port: self.member(number).host.split_once(':').unwrap().1.parse().unwrap(),
            data_dir: self.path(number, "data").to_str().unwrap().into(),
            separate_journal: true,
            tls: self.tls,
            mechanisms: vec!["SCRAM-SHA-256".into()],
            metrics_port: None,
            ..Config::default()
        };
        Arc::new(Mounted { bundle: self.bundle.clone(), revision: "r".into(), config, request })
    }

    pub fn env(&self, number: u32, major: u32) -> Environment {
        let servers = PathBuf::from(std::env::var_os("HOLDFAST_TEST_MONGODB").expect("run this through `make test`"));
        let (files, journal) = (self.path(number, "files"), self.path(number, "journal"));
        std::fs::create_dir_all(&journal).unwrap();
        Environment {
            program: servers.join(format!("{major}/bin/mongod")),
            files,
            journal,
            bind: "127.0.0.1",
            ipv6: false,
        }
    }

    pub fn start(&mut self, number: u32, major: u32) {
        let env = self.env(number, major);
        let mounts = watch::Sender::new(self.mounted(number, None));
        let live = watch::Sender::default();
        let session = watch::Sender::default();
        let source = BackupSource::new(mounts.subscribe(), session.subscribe());
        let backups = crate::backup::start(watch::Sender::default().subscribe(), source.clone(), source.clone());
        let links = member::Links { mounts: mounts.subscribe(), live, session, backups, source: source.clone() };
        let (live, session, (terminate, terminated)) =
            (links.live.subscribe(), links.session.subscribe(), oneshot::channel());
        let termination = async { terminated.await.unwrap_or_default() };
        let task = tokio::spawn(member::run(env, format!("orders-{number}"), links, termination));
        self.agents.insert(number, Agent { mounts, live, session, source, terminate, task });
    }

    pub async fn stop(&mut self, number: u32) {
        let agent = self.agents.remove(&number).unwrap();
        agent.terminate.send(()).unwrap();
        agent.task.await.unwrap();
    }

    /// The server dies with its agent.
    pub async fn kill(&mut self, number: u32) {
        let agent = self.agents.remove(&number).unwrap();
        agent.task.abort();
        agent.task.await.unwrap_err();
    }

    pub fn send(&mut self) {
        self.serial += 1;
        self.bundle.digest = self.serial.to_string();
        for number in self.agents.keys().copied().collect::<Vec<_>>() {
            let mounted = self.mounted(number, None);
            self.agents[&number].mounts.send_replace(mounted);
        }
    }

    /// Sends the bundle, and waits until every agent has acted on it.
    pub async fn publish(&mut self) {
        self.bundle.serial += 1;
        self.send();
        self.until("the bundle is acted on", |rig| {
            rig.agents.keys().all(|it| rig.report(*it).bundle == rig.bundle.digest)
        })
        .await;
    }

    pub async fn ask(&mut self, number: u32, action: Action) -> Answer {
        self.serial += 1;
        let id = self.serial.to_string();
        let mounted = self.mounted(number, Some(Request { id: id.clone(), action }));
        self.agents[&number].mounts.send_replace(mounted);
        let answer = |rig: &Self| rig.report(number).answer.filter(|it| it.id == id && it.outcome != Outcome::Running);
        self.until("the request has ended", |rig| answer(rig).is_some()).await;
        answer(self).unwrap()
    }

    pub fn report(&self, number: u32) -> Report {
        self.agents[&number].live.borrow().report.clone()
    }

    pub fn problem(&self, number: u32) -> String {
        self.report(number).problem.map(|it| format!("{}: {}", it.reason, it.message)).unwrap_or_default()
    }

    pub fn session(&self, number: u32) -> Session {
        self.agents[&number].session.borrow().clone().unwrap()
    }

    pub fn source(&self, number: u32) -> BackupSource {
        self.agents[&number].source.clone()
    }

    pub fn primary(&self) -> Option<u32> {
        let mut primaries = self.agents.keys().copied().filter(|number| self.report(*number).role == Role::Primary);
        primaries.next().filter(|_| primaries.next().is_none())
    }

    /// Waits until the set is these members, all of them ready and streaming. Returns the primary.
    pub async fn settle(&self, members: &[u32]) -> u32 {
        let is_settled = |rig: &Self| {
            rig.primary().map(|primary| rig.report(primary)).is_some_and(|report| {
                report.members.iter().eq(members)
                    && report.streaming.len() + 1 == members.len()
                    && report.bundle == rig.bundle.digest
                    && members.iter().all(|number| rig.agents[number].live.borrow().ready)
            })
        };
        self.until(&format!("the set is {members:?}"), is_settled).await;
        self.primary().unwrap()
    }

    pub async fn until(&self, what: &str, holds: impl Fn(&Self) -> bool) {
        let began = Instant::now();
        while !holds(self) {
            let reports = || self.agents.keys().map(|number| (number, self.report(*number))).collect::<Vec<_>>();
            assert!(began.elapsed() < PATIENCE, "never true: {what}: {:#?}", reports());
            sleep(Duration::from_millis(50)).await;
        }
        tracing::info!("after {:.1?}, {what}", began.elapsed());
    }
}

/// From below the range that the kernel hands out, so that it stays free while its server restarts.
fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let first = 21000 + (std::process::id() % 100) as u16 * 50;
    let mut ports = std::iter::repeat_with(|| first + TAKEN.fetch_add(1, Ordering::Relaxed));
    ports.find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok()).unwrap()
}
