//! A member: the real elector, with a model of its volume, its server and the process that supervises it.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::election::*;
use crate::upgrade::{Rehearsal, Upgrader};

/// One entry of the log: the term that wrote it, and a number that no other entry has.
pub type Entry = (u64, u64);

#[derive(Clone, Debug)]
pub struct Data {
    pub identity: u64,
    pub log: Vec<Entry>,
}

#[derive(Clone, Debug, Default)]
pub enum Server {
    #[default]
    Detached,
    Standby {
        primary: Id,
        term: u64,
        streaming: bool,
    },
    Primary {
        term: u64,
        rule: CommitRule,
        flushed: BTreeMap<Id, u64>,
        /// The length of the log up to which commits have been acknowledged.
        acknowledged: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// The watchdog and the server go on.
    Agent,
    WholePod,
}

pub struct Process {
    pub elector: Elector,
    /// Tells this process's replies from those meant for an earlier one.
    pub incarnation: u64,
    pub server: Server,
    pub settled: Option<Settled>,
    /// The duty that the supervisor is working on, which may be out of date by the time that it is done.
    pub task: Option<(Duration, Duty, CommitRule)>,
    /// The deadline that the watchdog was last given.
    pub deadline: Option<Moment>,
    pub pause: Option<Pause>,
    /// A pod that has just thawed may run its server before its watchdog.
    pub thawing: bool,
    pub fit: bool,
    /// Its stream stays open, but brings nothing.
    pub stalled: bool,
    pub hand_over: Option<HandOver>,
    pub force: bool,
    pub upgrader: Upgrader,
    pub rehearsal: Option<Rehearsal>,
    /// It has stopped for an upgrade that it still wants.
    pub stages: bool,
}

pub struct Member {
    pub durable: Durable,
    pub data: Option<Data>,
    /// An upgraded copy of the data.
    pub staged: Option<Data>,
    pub process: Option<Process>,
    /// Its clock's rate, in percent of true time.
    pub rate: u32,
    /// Its agent is the first release's, which drops every timeout that it reads.
    pub has_fixed_timeout: bool,
}

impl Data {
    pub fn position(&self) -> Position {
        Position { term: self.log.last().map_or(0, |entry| entry.0), timeline: 0, offset: self.log.len() as u64 }
    }

    pub fn is_prefix_of(&self, other: &Self) -> bool {
        self.identity == other.identity
            && self.log.last().is_none_or(|last| other.log.get(self.log.len() - 1) == Some(last))
    }
}

impl Member {
    pub fn blank(volume: u64, rate: u32) -> Self {
        Self {
            durable: Durable { volume, ..Durable::default() },
            data: None,
            staged: None,
            process: None,
            rate,
            has_fixed_timeout: false,
        }
    }

    pub fn clock(&self, time: Duration) -> Moment {
        time * self.rate / 100
    }

    pub fn start(&mut self, id: Id, time: Duration, incarnation: u64, disabled: Option<Safeguard>) {
        if self.has_fixed_timeout {
            self.durable.promise = None;
            self.durable.record.iter_mut().for_each(|record| record.timeout = None);
        }
        let mut elector = Elector::new(id, self.durable.clone(), self.clock(time));
        elector.disabled = disabled;
        self.process = Some(Process {
            elector,
            incarnation,
            server: Server::Detached,
            settled: None,
            task: None,
            deadline: None,
            pause: None,
            thawing: false,
            fit: true,
            stalled: false,
            hand_over: None,
            force: false,
            upgrader: Upgrader::default(),
            rehearsal: None,
            stages: false,
        });
    }

    /// The process, unless the whole pod is frozen.
    pub fn running(&self) -> Option<&Process> {
        self.process.as_ref().filter(|process| process.pause != Some(Pause::WholePod))
    }

    pub fn leads(&self) -> Option<u64> {
        match self.running()?.server {
            Server::Primary { term, .. } => Some(term),
            _ => None,
        }
    }

    pub fn local(&self, now: Moment) -> Option<LocalState> {
        let process = self.process.as_ref()?;
        let offset = self.data.as_ref().map_or(0, |data| data.log.len() as u64);
        let mut local = LocalState {
            identity: self.data.as_ref().map(|data| data.identity),
            fit: process.fit,
            settled: process.settled,
            staged: self.staged.as_ref().map(|data| data.identity),
            ..LocalState::default()
        };
        match &process.server {
            Server::Standby { term, streaming: true, .. } => local.streaming = Some(*term),
            Server::Primary { term, rule, flushed, .. } => {
                local.leading = Some(Leading {
                    term: *term,
                    at: now,
                    rule: Some(rule.clone()),
                    offset,
                    flushed: flushed.clone(),
                    ..Leading::default()
                });
            }
            _ => {}
        }
        Some(local)
    }

    /// Carries out a duty. `fresh` is a number that has not been used before.
    pub fn perform(&mut self, duty: Duty, rule: CommitRule, fresh: u64) {
        let Some(process) = &mut self.process else { return };
        match (duty, &mut self.data, &mut process.server) {
            (Duty::Lead { term }, _, Server::Primary { term: led, rule: live, .. }) if *led == term => *live = rule,
            (Duty::Lead { term }, Some(data), server) if process.fit => {
                if data.position().term != term {
                    data.log.push((term, fresh));
                }
                (process.settled, process.rehearsal) = (None, None);
                self.staged.take_if(|_| process.elector.keeps(Safeguard::DiscardOnStart));
                *server = Server::Primary { term, rule, flushed: BTreeMap::new(), acknowledged: data.log.len() };
            }
            (Duty::Follow { term, .. }, _, Server::Standby { term: followed, .. }) if *followed == term => {}
            (Duty::Follow { term, primary, .. }, _, server) => {
                process.settled = None;
                *server = Server::Standby { primary, term, streaming: false };
            }
            (Duty::Hold { refused, .. }, data, server) => {
                *server = Server::Detached;
                process.settled = data
                    .as_ref()
                    .filter(|_| !process.stages)
                    .map(|data| Settled { refused, position: data.position() });
            }
            (Duty::Initialize, data @ None, _) => *data = Some(Data { identity: fresh, log: vec![(0, fresh)] }),
            (Duty::Lead { .. } | Duty::Initialize, ..) => {}
        }
    }
}
