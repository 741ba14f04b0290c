//! Clients that write all the time, and remember each write that was acknowledged.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Node, Service};
use kube::{Api, ResourceExt};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_postgres::Client;

use super::connect::{connect_from_node, connect_socket};
use super::{Database, query};
use crate::write_log::{WriteLog, next_id};
use crate::{Ack, Member, Term, Writes, member, wait_for};

pub const CREATE_TABLE: &str = "create table if not exists recorded_writes (id bigint primary key)";
/// Starts the name of a client that goes through the Service. The name of its node follows.
pub const SERVICE_CLIENT: &str = "service@";

const WRITE_INTERVAL: Duration = Duration::from_millis(25);
const RECONNECT_PAUSE: Duration = Duration::from_millis(100);
/// A member's client keeps its connection through any fault: that is how it catches a deposed primary.
const MEMBER_TIMEOUT: Duration = Duration::from_secs(600);
/// A Service's client must give up on a lost primary to find the next one.
const SERVICE_TIMEOUT: Duration = Duration::from_millis(500);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Every member that a database can have, so that scaling out is covered.
const ORDINALS: std::ops::Range<u32> = 0..9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    /// One client per member, on its Unix socket. Changes of password and TLS do not concern it.
    Sockets,
    /// One client per member, over TCP from that member's node, and one per node through the Service.
    Network,
}

/// Running clients. They stop when this is dropped.
#[derive(Default)]
pub struct Recording {
    log: WriteLog,
    tasks: JoinSet<()>,
}

impl Recording {
    /// Adds a client that stays connected to one server, and writes whenever that server is a primary.
    pub fn add_member_client<F>(&mut self, name: &str, connect: impl Fn() -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<Client>> + Send,
    {
        self.add(Writer { name: name.into(), log: self.log.clone(), follows_primary: false }, connect);
    }

    fn add<F>(&mut self, writer: Writer, connect: impl Fn() -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<Client>> + Send,
    {
        self.tasks.spawn(async move {
            loop {
                let session = async { writer.write(&timeout(CONNECT_TIMEOUT, connect()).await??).await };
                let Err(error) = session.await;
                writer.log.note_error(&writer.name, &error);
                sleep(RECONNECT_PAUSE).await;
            }
        });
    }

    /// Waits for the acknowledgement of a write that is sent from now on and that `wanted` picks.
    pub async fn wait_for_write(&self, what: &str, wanted: impl Fn(&Ack) -> bool) -> Ack {
        self.log.wait_for_write(what, wanted).await
    }

    /// Sees one more write through, stops the clients, and looks up every acknowledged write on the primary.
    pub async fn finish(self, database: &Database<'_>) -> Writes {
        self.finish_with(async || database.try_primary().await?.connect().await).await
    }

    /// As [`Self::finish`], for a primary that Holdfast does not run.
    pub async fn finish_with(mut self, primary: impl AsyncFn() -> Result<Client>) -> Writes {
        self.wait_for_write("a last write", |_| true).await;
        self.tasks.shutdown().await;
        let read = async || query(&primary().await?, "select id from recorded_writes").await;
        let stored = wait_for("the stored writes", read).await.lines().map(|id| id.parse().expect("an id")).collect();
        self.log.check_against(&stored)
    }
}

struct Writer {
    name: Arc<str>,
    log: WriteLog,
    follows_primary: bool,
}

impl Writer {
    /// Writes until the session fails.
    async fn write(&self, client: &Client) -> Result<std::convert::Infallible> {
        let patience = if self.follows_primary { SERVICE_TIMEOUT } else { MEMBER_TIMEOUT };
        while !self.follows_primary && timeout(patience, query(client, "select pg_is_in_recovery()")).await?? == "t" {
            sleep(WRITE_INTERVAL).await;
        }
        loop {
            let (id, sent) = (next_id(), Instant::now());
            let insert = format!(
                "insert into recorded_writes values ({id}) returning 'timeline ' || \
                 left(pg_walfile_name(pg_current_wal_lsn()), 8) || ', started ' || pg_postmaster_start_time()"
            );
            let term = Term(timeout(patience, query(client, &insert)).await??.into());
            let ack = Ack { id, client: self.name.clone(), term, sent, acknowledged: Instant::now() };
            self.log.acknowledge(ack);
            sleep(WRITE_INTERVAL).await;
        }
    }
}

impl Database<'_> {
    /// Starts recording clients, and waits until they write.
    pub async fn record(&self, via: Via) -> Recording {
        self.sql(CREATE_TABLE).await;
        let mut recording = Recording::default();
        let password: Arc<str> = self.password().await.expect("the password").into();
        self.add_member_clients(&mut recording, via, &password);
        recording.wait_for_write("a first write", |_| true).await;
        if via == Via::Network {
            self.add_service_clients(&mut recording, &password).await;
        }
        recording
    }

    /// Adds this database to a recording of its source. The clients write once it has been promoted.
    pub fn add_socket_clients(&self, recording: &mut Recording) {
        self.add_member_clients(recording, Via::Sockets, &"".into());
    }

    fn add_member_clients(&self, recording: &mut Recording, via: Via, password: &Arc<str>) {
        let members = self.follow_members(&mut recording.tasks);
        for name in ORDINALS.map(|ordinal| format!("{}-{ordinal}", self.name)) {
            let (members, password) = (members.clone(), password.clone());
            recording.add_member_client(&name.clone(), move || {
                let member = members.lock().unwrap().iter().find(|member| member.name == name).cloned();
                let password = password.clone();
                async move {
                    let member = member.context("no such pod")?;
                    match via {
                        Via::Sockets => connect_socket(&member).await,
                        Via::Network => connect_from_node(&member.node, &member.ip, &password).await,
                    }
                }
            });
        }
    }

    /// Waits until every member holds the same recorded writes. Finish the recording first.
    pub async fn wait_in_step(&self) {
        self.wait_alike("select count(*), sum(id) from recorded_writes").await;
    }

    async fn add_service_clients(&self, recording: &mut Recording, password: &Arc<str>) {
        let service = self.lab.api::<Service>().get(&self.name).await.expect("the primary's Service");
        let ip = service.spec.and_then(|spec| spec.cluster_ip).expect("a cluster address");
        for node in Api::<Node>::all(self.lab.client.clone()).list(&Default::default()).await.expect("the nodes") {
            let name: Arc<str> = format!("{SERVICE_CLIENT}{}", node.name_any()).into();
            let route = Arc::new((node.name_any(), ip.clone(), password.clone()));
            let writer = Writer { name: name.clone(), log: recording.log.clone(), follows_primary: true };
            recording.add(writer, move || {
                let route = route.clone();
                async move { connect_from_node(&route.0, &route.1, &route.2).await }
            });
            recording.wait_for_write(&format!("a first write by {name}"), |ack| ack.client == name).await;
        }
    }

    /// The members as last seen, which stay known while the API server is down.
    fn follow_members(&self, tasks: &mut JoinSet<()>) -> Arc<Mutex<Vec<Member>>> {
        let known = Arc::<Mutex<Vec<Member>>>::default();
        let (latest, pods, selector) = (known.clone(), self.lab.api(), self.selector());
        tasks.spawn(async move {
            loop {
                if let Ok(Ok(members)) = timeout(CONNECT_TIMEOUT, member::list(&pods, &selector)).await {
                    *latest.lock().unwrap() = members;
                }
                sleep(Duration::from_millis(500)).await;
            }
        });
        known
    }
}
