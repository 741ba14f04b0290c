//! Keeps a poll open with each member of the database, and remembers what they say.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use anyhow::Result;
use holdfast_plan::pooler::{Heard, SILENCE};
use holdfast_protocol::pooler::{Beacon, PATH, Poll, Upstream};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};

use crate::clock;
use crate::peers::Peers;
use crate::pod::Pod;

const RETRY: Duration = Duration::from_millis(100);

/// A member's latest beacon, when it came, and from where.
#[derive(Clone, Debug)]
pub struct Answer {
    pub at: Duration,
    pub address: IpAddr,
    pub beacon: Beacon,
}

type Answers = BTreeMap<u32, Answer>;

pub struct Members {
    pub upstream: Upstream,
    pooler: String,
    peers: Peers,
    answers: watch::Sender<Answers>,
    news: watch::Receiver<Answers>,
    drained: watch::Sender<Option<u64>>,
    tasks: JoinSet<()>,
    polls: BTreeMap<u32, AbortHandle>,
}

impl Members {
    pub fn new(pod: &Pod, upstream: &Upstream) -> Result<Self> {
        let peers = Peers::new(pod.visiting(&upstream.namespace, &upstream.name), PATH)?;
        peers.configure(&upstream.key, &upstream.peer_service);
        let (answers, news) = watch::channel(Answers::new());
        Ok(Self {
            upstream: upstream.clone(),
            pooler: format!("{}/{}", pod.namespace, pod.name()),
            peers,
            answers,
            news,
            drained: watch::Sender::new(None),
            tasks: JoinSet::new(),
            polls: BTreeMap::new(),
        })
    }

    /// Also starts to poll the members that the answers tell of.
    pub fn heard(&mut self) -> BTreeMap<u32, Heard> {
        let answers = self.news.borrow_and_update().clone();
        let is_in_touch = |answer: &&Answer| clock::since(answer.at) < SILENCE;
        let mut members: BTreeSet<u32> = (0..self.upstream.replicas).collect();
        for (id, address) in answers.values().filter(is_in_touch).flat_map(|answer| &answer.beacon.members) {
            members.insert(*id);
            if let Some(address) = address.filter(|_| answers.get(id).filter(is_in_touch).is_none()) {
                self.peers.learn(*id, address);
            }
        }
        self.polls.extract_if(.., |id, _| !members.contains(id)).for_each(|(_, poll)| poll.abort());
        while self.tasks.try_join_next().is_some() {}
        for id in members {
            self.polls.entry(id).or_insert_with(|| {
                let poll = Poll { pooler: self.pooler.clone(), ..Poll::default() };
                self.tasks.spawn(keep_polling(
                    id,
                    poll,
                    self.peers.clone(),
                    self.drained.subscribe(),
                    self.answers.clone(),
                ))
            });
        }
        let heard = |Answer { at, beacon, .. }: Answer| Heard {
            at,
            term: beacon.term,
            serves: beacon.serves,
            pause: beacon.pause,
            vouches: beacon.vouches,
        };
        answers.into_iter().map(|(id, answer)| (id, heard(answer))).collect()
    }

    pub fn answer_of(&self, id: u32) -> Option<Answer> {
        self.news.borrow().get(&id).cloned()
    }

    pub async fn changed(&mut self) {
        let _ = self.news.changed().await;
    }

    /// Tells the members at once that no transaction is left for this pause.
    pub fn set_drained(&self, pause: Option<u64>) {
        self.drained.send_if_modified(|known| std::mem::replace(known, pause) != pause && pause.is_some());
    }

    pub fn drained(&self) -> Option<u64> {
        *self.drained.borrow()
    }
}

async fn keep_polling(
    id: u32,
    mut poll: Poll,
    peers: Peers,
    mut drained: watch::Receiver<Option<u64>>,
    answers: watch::Sender<Answers>,
) {
    loop {
        poll.drained = *drained.borrow_and_update();
        let answer = tokio::select! {
            answer = peers.ask::<Beacon>(id, &poll) => answer,
            Ok(()) = drained.changed() => continue,
        };
        match answer.map(|beacon| (peers.address_of(id), beacon)) {
            Ok((Some(address), beacon)) => {
                poll.seen = Some(beacon.serial);
                answers.send_modify(|all| _ = all.insert(id, Answer { at: clock::now(), address, beacon }));
            }
            failed => {
                let is_refused = failed.is_err_and(|error| is_refused(&error));
                // A server never outlives its agent.
                if is_refused {
                    answers.send_if_modified(|all| {
                        all.get_mut(&id).is_some_and(|last| std::mem::take(&mut last.beacon.serves))
                    });
                }
                // An agent that has just ended only resets the connection, so the first retry is at once.
                if poll.seen.take().is_none() {
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
    }
}

fn is_refused(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    causes.any(|cause| cause.kind() == std::io::ErrorKind::ConnectionRefused)
}
