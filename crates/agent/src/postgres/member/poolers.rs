//! Tells poolers where the primary is, and has them pause before it stops.

use std::time::Duration;

use anyhow::Result;
use holdfast_plan::pooler::{Attendance, POLL};
use holdfast_protocol::Bundle;
use holdfast_protocol::pooler::{Beacon, PATH, Poll};
use holdfast_protocol::postgres::Config;
use http::Request;
use hyper::body::Incoming;
use tokio::sync::{oneshot, watch};

use crate::peers::{self, Peers};
use crate::pod::Pod;

pub struct Poolers {
    pub endpoint: Endpoint,
    attendance: Attendance,
}

/// Answers polls.
#[derive(Clone)]
pub struct Endpoint {
    peers: Peers,
    beacon: watch::Sender<Beacon>,
}

impl Endpoint {
    pub async fn respond(&self, request: Request<Incoming>, on_poll: impl FnOnce(Poll)) -> crate::http::Answer {
        let mut beacon = self.beacon.subscribe();
        let hold = |poll: Poll, answer: oneshot::Sender<Beacon>| {
            let seen = poll.seen;
            on_poll(poll);
            tokio::spawn(async move {
                let _ = tokio::time::timeout(POLL, beacon.wait_for(|beacon| Some(beacon.serial) != seen)).await;
                let _ = answer.send(beacon.borrow().clone());
            });
        };
        self.peers.respond(request, hold).await
    }
}

impl Poolers {
    pub fn new(pod: Pod) -> Result<Self> {
        // It must differ from any that a pooler saw before a restart, as it also names pauses.
        let serial = jiff::Timestamp::now().as_millisecond().unsigned_abs();
        let beacon = watch::Sender::new(Beacon { serial, ..Beacon::default() });
        Ok(Self { endpoint: Endpoint { peers: Peers::new(pod, PATH)?, beacon }, attendance: Attendance::default() })
    }

    pub fn configure(&self, bundle: &Bundle<Config>) {
        let unknown_to_all = || peers::derive(&bundle.peer_key, "no poolers");
        let key = bundle.poolers.as_ref().map_or_else(unknown_to_all, |poolers| poolers.key.clone());
        self.endpoint.peers.configure(&key, &bundle.peer_service);
    }

    pub fn polled(&mut self, now: Duration, poll: Poll) {
        self.attendance.polled(now, poll.pooler, poll.drained);
    }

    pub fn are_drained(&self, now: Duration) -> bool {
        self.attendance.is_drained(now, self.endpoint.beacon.borrow().pause)
    }

    /// It fills in the beacon's serial and pause.
    pub fn announce(&self, beacon: Beacon, pauses: bool) {
        self.endpoint.beacon.send_if_modified(|last| {
            let pause = pauses.then(|| last.pause.unwrap_or(last.serial));
            let next = Beacon { serial: last.serial, pause, ..beacon };
            let is_news = next != *last;
            *last = Beacon { serial: last.serial + u64::from(is_news), ..next };
            is_news
        });
    }
}
