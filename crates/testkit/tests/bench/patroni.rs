//! Three Patroni members and their etcd in the lab, with default timings, synchronous mode and TLS.

use std::fs::{self, File};
use std::os::unix::fs::chown;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use holdfast_testkit::postgres::{CREATE_TABLE, Recording, connect_tcp, query};
use holdfast_testkit::{Lab, Writes, run, wait_for};
use serde_json::{Value, json};
use tokio::process::{Child, Command};
use tokio_postgres::Client;

/// The lab's own address, which pods reach too.
const ETCD: &str = "10.200.0.1:23790";
pub const PASSWORD: &str = "benchmark";
const NOBODY: u32 = 65534;
const MEMBERS: [u16; 3] = [0, 1, 2];

/// Where a member listens, and a process whose network it shares.
#[derive(Clone)]
pub struct Host {
    pub address: String,
    pub process: u32,
}

/// Everything stops when this is dropped.
pub struct Patroni {
    dir: PathBuf,
    tools: PathBuf,
    hosts: [Host; 3],
    _etcd: Child,
    members: [Option<Child>; 3],
}

fn name(member: u16) -> String {
    format!("patroni-{member}")
}

async fn connect(address: String, member: u16) -> Result<Client> {
    connect_tcp(&address, 15432 + member, PASSWORD).await
}

fn spawn(command: &mut Command, log: &str) -> Child {
    let log = File::options().create(true).append(true).open(Lab::dir().join(format!("log/{log}.log"))).unwrap();
    command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).kill_on_drop(true).spawn().unwrap()
}

fn configuration(dir: &Path, tools: &Path, host: &str, member: u16) -> Value {
    let (rest, postgres) = (format!("{host}:{}", 18008 + member), format!("{host}:{}", 15432 + member));
    json!({
        "scope": "bench",
        "name": name(member),
        "restapi": {"listen": rest, "connect_address": rest},
        "etcd3": {"hosts": ETCD},
        "watchdog": {"mode": "off"},
        "bootstrap": {
            "dcs": {"synchronous_mode": true, "postgresql": {"use_pg_rewind": true}},
            "initdb": ["data-checksums"],
        },
        "postgresql": {
            "listen": postgres,
            "connect_address": postgres,
            "data_dir": dir.join(name(member)),
            "bin_dir": tools,
            "pgpass": dir.join(format!("pgpass-{member}")),
            "pg_hba": ["host all all all md5", "hostssl replication all all md5"],
            "parameters": {
                "unix_socket_directories": dir,
                "password_encryption": "md5",
                "ssl": "on",
                "ssl_cert_file": dir.join("server.crt"),
                "ssl_key_file": dir.join("server.key"),
            },
            "authentication": {
                "superuser": {"username": "postgres", "password": PASSWORD},
                "replication": {"username": "replicator", "password": PASSWORD, "sslmode": "require"},
            },
        },
    })
}

impl Patroni {
    /// On the lab's loopback, where no node's fault reaches it.
    pub async fn start() -> Self {
        Self::start_on(MEMBERS.map(|_| Host { address: "127.0.0.1".into(), process: std::process::id() })).await
    }

    pub async fn start_on(hosts: [Host; 3]) -> Self {
        let dir = Lab::dir().join("patroni");
        let tools = Path::new(&std::env::var("LAB_TOOLS").expect("the lab sets LAB_TOOLS")).join("patroni/bin");
        assert!(tools.join("patroni").exists(), "Patroni is missing: run `lab/lab install patroni`");
        fs::create_dir(&dir).unwrap();
        chown(&dir, Some(NOBODY), Some(NOBODY)).unwrap();
        let [certificate, key] = ["server.crt", "server.key"].map(|name| dir.join(name).display().to_string());
        let request =
            "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=patroni".split(' ');
        run(&Vec::from_iter(request.chain(["-out", &certificate, "-keyout", &key])), "").await.success();
        chown(&key, Some(NOBODY), Some(NOBODY)).unwrap();
        let (url, mut etcd) = (format!("http://{ETCD}"), Command::new("etcd"));
        // Without fsync, like the etcd under the lab's API server.
        etcd.arg("--unsafe-no-fsync").arg("--data-dir").arg(dir.join("etcd"));
        etcd.args(["--listen-client-urls", &url, "--advertise-client-urls", &url]);
        etcd.args(["--listen-peer-urls", "http://127.0.0.1:23800"]);
        let mut patroni =
            Self { _etcd: spawn(&mut etcd, "patroni-etcd"), members: Default::default(), dir, tools, hosts };
        for member in MEMBERS {
            let text = configuration(&patroni.dir, &patroni.tools, &patroni.host(member), member).to_string();
            fs::write(patroni.configuration_path(member), text).unwrap();
            patroni.start_member(member);
        }
        let (leader, _) = patroni.wait_healthy().await;
        query(&connect(patroni.host(leader), leader).await.unwrap(), CREATE_TABLE).await.unwrap();
        patroni
    }

    fn host(&self, member: u16) -> String {
        self.hosts[usize::from(member)].address.clone()
    }

    fn configuration_path(&self, member: u16) -> String {
        self.dir.join(format!("{}.yaml", name(member))).display().to_string()
    }

    /// In a PID namespace of its own, as in a pod, so that all its processes can be killed at once.
    pub fn start_member(&mut self, member: u16) {
        let mut command = Command::new("nsenter");
        command.args(["--net", "--target", &self.hosts[usize::from(member)].process.to_string(), "unshare"]);
        command.args(["--pid", "--fork", "--kill-child", "--mount-proc"]);
        // The shell stays root, because a change of user would cancel the signal that --kill-child arranges.
        command.args(["sh", "-c", r#""$@" & wait"#, "sh", "setpriv", "--clear-groups"]);
        command.args([format!("--reuid={NOBODY}"), format!("--regid={NOBODY}")]);
        command.arg(self.tools.join("patroni")).arg(self.configuration_path(member));
        command.current_dir(&self.dir).env_clear().env("PATH", "/usr/bin:/bin").env("HOME", &self.dir);
        self.members[usize::from(member)] = Some(spawn(&mut command, &name(member)));
    }

    pub async fn kill(&mut self, member: u16) {
        self.members[usize::from(member)].take().expect("a running member").kill().await.unwrap();
    }

    async fn control(&self, arguments: &[&str]) -> Result<String> {
        let program = self.tools.join("patronictl").display().to_string();
        run(&[&[&program, "--config-file", &self.configuration_path(0)], arguments].concat(), "").await.result()
    }

    pub async fn version(&self) -> String {
        self.control(&["version"]).await.unwrap().replace("patronictl version", "Patroni")
    }

    pub async fn switch_over(&self, to: u16) {
        self.control(&["switchover", "--force", "--candidate", &name(to)]).await.unwrap();
    }

    /// Waits until both standbys stream, and returns the leader and the synchronous standby.
    pub async fn wait_healthy(&self) -> (u16, u16) {
        wait_for("Patroni to be healthy", async || {
            let rows: Vec<Value> = serde_json::from_str(&self.control(&["list", "--format", "json"]).await?)?;
            ensure!(rows.iter().filter(|row| row["State"] == "streaming").count() == 2, "it lists {rows:?}");
            let with_role = |role: &str| {
                let has_it =
                    |member: &u16| rows.iter().any(|row| row["Member"] == name(*member) && row["Role"] == role);
                MEMBERS.into_iter().find(has_it).with_context(|| format!("no {role} among {rows:?}"))
            };
            let (leader, standby) = (with_role("Leader")?, with_role("Sync Standby")?);
            // Patroni's list lags behind the servers. A standby cluster may stream too.
            let streams = "select count(*) from pg_stat_replication \
                           where state = 'streaming' and application_name like 'patroni-%'";
            ensure!(
                query(&connect(self.host(leader), leader).await?, streams).await? == "2",
                "a standby is not connected"
            );
            Ok((leader, standby))
        })
        .await
    }

    /// The host and the port of the leader.
    pub async fn address(&self) -> (String, u16) {
        let (leader, _) = self.wait_healthy().await;
        (self.host(leader), 15432 + leader)
    }

    /// A program of the same build of Postgres that the lab's images hold.
    pub fn program(&self, name: &str) -> PathBuf {
        self.tools.join(name)
    }

    pub fn record(&self) -> Recording {
        let mut recording = Recording::default();
        for member in MEMBERS {
            let host = self.host(member);
            recording.add_member_client(&name(member), move || connect(host.clone(), member));
        }
        recording
    }

    pub async fn finish(&self, recording: Recording) -> Writes {
        let primary = async || {
            for member in MEMBERS {
                if let Ok(client) = connect(self.host(member), member).await
                    && query(&client, "select pg_is_in_recovery()").await? == "f"
                {
                    return Ok(client);
                }
            }
            anyhow::bail!("no member is the primary")
        };
        recording.finish_with(primary).await
    }
}
