//! Agents and their servers on loopback addresses, with the test in the operator's part.

mod community;
mod enterprise;
mod records;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use holdfast_protocol::aerospike::{Bundle, Config, Member, Volume};
use holdfast_protocol::{Action, LiveStatus, Report, Request};
use tempfile::TempDir;
use tokio::sync::{oneshot, watch};

use super::clearing::Spared;
use super::conf::Section;
use super::dial::Dialer;
use super::first_use::Volumes;
use super::first_use::tests::FakeClaims;
use super::supervisor::Supervisor;
use super::wire::{Connection, Pairs};
use super::{Environment, Mounted};

const PATIENCE: Duration = Duration::from_secs(120);
const SERVICE_PORT: u16 = 23000;

/// `@NAME@` is for the tests to replace. Each pod has its own `@DIR@`.
const TEXT: &str = "service {
    cluster-name lab
    node-id {{node-id}}
    proto-fd-max 1024
    work-directory @DIR@
}
logging {
    console {
        context any warning
    }
}
mod-lua {
    user-path @DIR@/lua
}
network {
    service {
        address {{pod-ip}}
        disable-localhost true
        port 23000
    }
    fabric {
        address {{pod-ip}}
        port 23001
    }
    heartbeat {
        address {{pod-ip}}
        mode mesh
        port 23002
        {{seeds}}
    }
@NETWORK@
}
namespace test {
    replication-factor 2
    @NAMESPACE@
    storage-engine memory {
        data-size 512M
    }
}
";

fn config(namespace: &str) -> Config {
    let text = TEXT.replace("@NAMESPACE@", namespace);
    Config { fixed: text.clone(), text, ..Config::default() }
}

/// With its records in a file, and these further lines in its `storage-engine`.
fn on_file(storage: &str) -> Config {
    let storage = format!("device {{\nfile @DIR@/test.dat\nfilesize 256M\n{storage}");
    let text = config("").text.replace("memory {\n        data-size 512M", &storage);
    let volumes = vec![Volume { name: "data".into(), path: "@DIR@".into(), ..Volume::default() }];
    Config { fixed: text.clone(), text, volumes, ..Config::default() }
}

fn stand_in(edition: &str) -> Vec<String> {
    let path = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("aerospike");
    assert!(path.exists(), "the stand-in is not built; run scripts/build --bins");
    vec!["env".into(), format!("STAND_IN_EDITION={edition}"), path.to_str().unwrap().into()]
}

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("this test needs {name}"))
}

struct Pod {
    revision: String,
    mounts: watch::Sender<Arc<Mounted>>,
    live: watch::Receiver<LiveStatus>,
    /// Sending ends the pod in good order, and dropping kills it.
    ending: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

struct ApiClient {
    server: Vec<String>,
    bundle: Bundle,
    pods: BTreeMap<u8, Pod>,
    claims: BTreeMap<u8, FakeClaims>,
    requests: BTreeMap<u8, Request>,
    subnet: u8,
    directory: TempDir,
}

impl Drop for ApiClient {
    fn drop(&mut self) {
        for Pod { ending, thread, .. } in std::mem::take(&mut self.pods).into_values() {
            drop(ending);
            let _ = thread.join();
        }
    }
}

impl ApiClient {
    /// The configuration is that of revision `a`.
    fn new(server: Vec<String>, config: Config) -> Self {
        static SUBNETS: AtomicU8 = AtomicU8::new(0);
        Self {
            server,
            bundle: Bundle { configs: [("a".into(), config)].into(), ..Bundle::default() },
            pods: BTreeMap::new(),
            claims: BTreeMap::new(),
            requests: BTreeMap::new(),
            subnet: SUBNETS.fetch_add(1, Ordering::Relaxed),
            directory: tempfile::tempdir().unwrap(),
        }
    }

    fn address(&self, number: u8) -> IpAddr {
        [127, 1 + (std::process::id() % 250) as u8, self.subnet, number + 1].into()
    }

    fn home(&self, number: u8) -> PathBuf {
        let home = self.directory.path().join(number.to_string());
        std::fs::create_dir_all(&home).unwrap();
        home
    }

    fn mounted(&self, number: u8, revision: &str) -> Arc<Mounted> {
        let (mut config, home) = (self.bundle.configs[revision].clone(), self.home(number));
        let local = |text: &str| text.replace("@DIR@", home.to_str().unwrap()).replace("@NETWORK@", "");
        config.text = local(&config.text);
        config.volumes = config.volumes.into_iter().map(|it| Volume { path: local(&it.path), ..it }).collect();
        let request = self.requests.get(&number).cloned();
        Arc::new(Mounted { bundle: self.bundle.clone(), revision: revision.into(), config, request })
    }

    fn publish(&mut self) {
        self.bundle.digest.push('+');
        for (number, pod) in &self.pods {
            pod.mounts.send_replace(self.mounted(*number, &pod.revision));
        }
    }

    fn assign(&mut self, number: u8, revision: &str) {
        self.pods.get_mut(&number).unwrap().revision = revision.into();
        self.publish();
    }

    /// Assigns the revision, and asks for a restart whose id is its name.
    fn ask_to_restart(&mut self, number: u8, revision: &str) {
        let action = Action::RestartServer { batch: vec![format!("lab-0-{number}")] };
        self.requests.insert(number, Request { id: revision.into(), action });
        self.assign(number, revision);
    }

    fn list(&mut self, size: u8) {
        let member = |number| Member {
            pod: format!("lab-0-{number}"),
            host: self.address(number).to_string(),
            node_id: format!("0a{number}"),
            ..Member::default()
        };
        self.bundle.members = (0..size).map(member).collect();
        self.publish();
    }

    async fn grow(&mut self, size: u8) {
        self.list(size);
        (self.pods.len() as u8..size).for_each(|number| self.start(number, "a"));
        self.settle().await;
    }

    async fn shrink(&mut self) {
        let last = self.pods.len() as u8 - 1;
        self.stop(last).await;
        self.list(last);
        self.settle().await;
    }

    fn start(&mut self, number: u8, revision: &str) {
        let (pod, tools) = (format!("lab-0-{number}"), tempfile::tempdir_in(&self.directory).unwrap().keep());
        let claims = self.claims.entry(number).or_insert_with(|| FakeClaims::new(true)).clone();
        let spared = Spared { mounts: Vec::new(), since: SystemTime::now() };
        let volumes = Volumes { claims, pod: pod.clone(), notes: tools.clone(), spared };
        let env = Environment {
            pod,
            namespace: "shop".into(),
            address: self.address(number),
            host: None,
            tools,
            server: self.server.clone(),
        };
        let (mounts, mounted) = watch::channel(self.mounted(number, revision));
        let (status, live) = watch::channel(LiveStatus::default());
        let (ending, ended) = oneshot::channel();
        let running = async move || {
            let (terminate, termination) = oneshot::channel();
            let supervisor = Supervisor::new(env, mounted, volumes, status, watch::channel(None).0);
            let killed = async {
                if ended.await.is_ok() {
                    let _ = terminate.send(());
                    std::future::pending().await
                }
            };
            tokio::select! {
                () = supervisor.run(async { termination.await.unwrap_or_default() }) => {}
                () = killed => {}
            }
        };
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let thread = std::thread::spawn(move || runtime().block_on(running()));
        self.pods.insert(number, Pod { revision: revision.into(), mounts, live, ending, thread });
    }

    async fn stop(&mut self, number: u8) {
        let pod = self.pods.remove(&number).unwrap();
        pod.ending.send(()).unwrap();
        tokio::task::spawn_blocking(move || pod.thread.join().unwrap()).await.unwrap();
    }

    async fn restart(&mut self, number: u8, revision: &str) {
        self.stop(number).await;
        self.start(number, revision);
    }

    fn report(&self, number: u8) -> Report {
        self.pods[&number].live.borrow().report.clone()
    }

    async fn until(&self, what: &str, holds: impl AsyncFn() -> bool) {
        let start = Instant::now();
        while !holds().await {
            let reports = || self.pods.keys().map(|number| self.report(*number)).collect::<Vec<_>>();
            assert!(start.elapsed() < PATIENCE, "not seen: {what}; {:#?}", reports());
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Waits for this reason, and returns the message.
    async fn problem(&self, number: u8, reason: &str) -> String {
        self.until(reason, async || self.report(number).problem.is_some_and(|it| it.reason == reason)).await;
        self.report(number).problem.unwrap().message
    }

    /// The same for a warning.
    async fn warning(&self, number: u8, reason: &str) -> String {
        let found = || self.report(number).warnings.into_iter().find(|it| it.reason == reason);
        self.until(reason, async || found().is_some()).await;
        found().unwrap().message
    }

    /// Waits for what the operator waits for before it stops a node. Returns the cluster's key.
    async fn settle(&self) -> String {
        let key = || self.report(0).node.unwrap_or_default().key;
        let is_settled = |(number, pod): (&u8, &Pod)| {
            let report = self.report(*number);
            (report.bundle == self.bundle.digest && report.config == pod.revision)
                && report.node.is_some_and(|node| node.stable && node.key == key())
        };
        self.until("a stable cluster", async || self.pods.iter().all(is_settled)).await;
        key()
    }

    fn dialer(&self, number: u8) -> Dialer {
        let mounted = self.mounted(number, &self.pods[&number].revision);
        Dialer { conf: Arc::new(Section::parse(&mounted.config.text)), mounted }
    }

    async fn dial(&self, number: u8) -> Connection {
        self.dialer(number).dial(self.address(number)).await.unwrap()
    }

    async fn ask(&self, number: u8, command: &str) -> String {
        self.dial(number).await.info([command]).await.unwrap()[0].clone()
    }

    async fn figure(&self, number: u8, key: &str) -> String {
        Pairs::new(&self.ask(number, "namespace/test").await).get(key).unwrap().into()
    }

    async fn service_setting(&self, number: u8, key: &str) -> String {
        Pairs::new(&self.ask(number, "get-config:context=service").await).get(key).unwrap().into()
    }

    async fn metrics(&self, number: u8) -> String {
        super::metrics::render(Some(self.dialer(number)), self.address(number)).await
    }
}
