//! Looks after a server from its start to its end.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use holdfast_protocol::aerospike::reason::WAITING;
use holdfast_protocol::aerospike::{Member, Node};
use holdfast_protocol::{Answer, Outcome, Problem, Report, Role, reason};

use super::conf::{self, Section};
use super::dial::Dialer;
use super::duties::Duties;
use super::nodes::Nodes;
use super::reload::Loaded;
use super::{Mounted, Place, access, restart, stability};
use crate::clock;

pub struct Running {
    pub dialer: Dialer,
    /// As the server was started.
    member: Member,
    seeds: BTreeSet<IpAddr>,
    loaded: Loaded,
    duties: Duties,
    /// The last cluster key under which departed nodes were forgotten.
    tidied: String,
    acted_on: String,
    /// The request for a restart that this server fulfils.
    fulfilled: Option<String>,
    /// A restart is asked for, and the last look found it safe.
    pub is_due_to_stop: bool,
    pub started: Duration,
    pub has_answered: bool,
}

impl Running {
    pub fn new(mounted: Arc<Mounted>, conf: Section, member: Member, seeds: BTreeSet<IpAddr>) -> Self {
        Self {
            loaded: Loaded::new(&mounted.revision, &mounted.config),
            fulfilled: restart::request(&mounted).map(|(id, _)| id.clone()),
            is_due_to_stop: false,
            dialer: Dialer { conf: Arc::new(conf), mounted },
            member,
            seeds,
            duties: Duties::default(),
            tidied: String::new(),
            acted_on: String::new(),
            started: clock::now(),
            has_answered: false,
        }
    }

    /// The revision that the server has loaded, or is loading.
    pub fn revision(&self) -> &str {
        &self.loaded.revision
    }

    /// One round of asking and tending. Fails if our own server does not answer.
    pub async fn look(&mut self, place: &Place, nodes: &mut Nodes) -> Result<Report> {
        let dialer = self.dialer.clone();
        let bundle = &dialer.mounted.bundle;
        let [build, edition] = nodes.own().info(&dialer, ["build", "edition"]).await?;
        self.has_answered = true;
        if nodes.own().is_stranger {
            access::enrol(&dialer, place.address).await?;
        }
        let asked = restart::request(&dialer.mounted).filter(|(id, _)| Some(*id) != self.fulfilled.as_ref());
        // The configuration that comes with a request is for the next server.
        if asked.is_none() {
            self.loaded.follow(&dialer, nodes).await?;
        }

        let mut seen = nodes.sight_others(&dialer).await;
        seen.insert(place.pod.clone(), nodes.sight_own(&dialer, &self.member).await?);
        self.reseed(nodes).await?;
        let (node, mut obstacle) = stability::judge(&place.pod, &bundle.members, &seen);
        if obstacle.is_none() {
            obstacle = self.duties.tend_rosters(&dialer, nodes, &node).await?;
        }
        if obstacle.is_none() && self.tidied != node.key {
            nodes.own().info(&dialer, ["services-alumni-reset"]).await?;
            self.tidied.clone_from(&node.key);
        }
        if self.duties.tend_access(&dialer, place.address, &node) {
            self.acted_on.clone_from(&bundle.digest);
        } else if self.acted_on == bundle.digest {
            // It has just become the coordinator.
            self.acted_on.clear();
        }

        let mut pending_restart = self.loaded.pending_restart.clone();
        pending_restart.extend(self.has_moved(place).then(|| "access addresses".into()));
        let refusal = self.loaded.refusal().map(|message| Problem::new(reason::CONFIG_REFUSED, message));
        let stable = obstacle.is_none();
        if let Some((_, batch)) = asked {
            match self.can_start(place) {
                Ok(()) => self.is_due_to_stop = restart::is_spared(batch, &bundle.members, &seen, stable),
                Err(error) => obstacle = Some(Problem::new(WAITING, error.to_string())),
            }
        }
        Ok(Report {
            answer: self.fulfilled.clone().map(|id| Answer { id, outcome: Outcome::Done, message: String::new() }),
            role: Role::Standby,
            bundle: self.acted_on.clone(),
            config: self.loaded.revision.clone(),
            pending_restart,
            problem: refusal.or_else(|| self.duties.problem()),
            node: Some(Node { build, edition, stable, restartable: true, ..node }),
            activity: obstacle,
            ..Report::default()
        })
    }

    /// Fails while a new server would have to wait for the operator.
    fn can_start(&self, place: &Place) -> Result<()> {
        let Mounted { bundle, config, .. } = &*self.dialer.mounted;
        let member = bundle.members.iter().find(|member| member.pod == place.pod).unwrap_or(&self.member);
        conf::fill(&config.text, member, place.address, place.host).map(drop)
    }

    /// The server would now be started with other values for its placeholders.
    fn has_moved(&self, place: &Place) -> bool {
        let Mounted { bundle, config, .. } = &*self.dialer.mounted;
        let fill = |member| conf::fill(&config.text, member, place.address, place.host).ok();
        let now = bundle.members.iter().find(|member| member.pod == place.pod).filter(|now| **now != self.member);
        now.and_then(fill).zip(fill(&self.member)).is_some_and(|(now, then)| now != then)
    }

    /// Keeps the server's seeds at the members' present addresses.
    async fn reseed(&mut self, nodes: &mut Nodes) -> Result<()> {
        let wanted = nodes.seeds();
        for (port, tls) in self.dialer.conf.heartbeat_ports() {
            let suffix = if tls { ";tls=true" } else { "" };
            let added = wanted.difference(&self.seeds).map(|seed| format!("tip:host={seed};port={port}{suffix}"));
            let gone = self.seeds.difference(&wanted).map(|seed| SocketAddr::new(*seed, port));
            let commands: Vec<_> = added.chain(gone.map(|seed| format!("tip-clear:host-port-list={seed}"))).collect();
            for command in commands {
                // Either is refused when it is already so.
                nodes.own().info(&self.dialer, [&command]).await?;
            }
        }
        self.seeds = wanted;
        Ok(())
    }
}
