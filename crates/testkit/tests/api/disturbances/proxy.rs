//! Stands on loopback between an operator and the API server, under the operator's own account, and deals out faults.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures::{StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::server::conn::http1;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use kube::config::Kubeconfig;
use kube::{Client, Config};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

const LAG: Duration = Duration::from_millis(1500);
/// Past the operator's deadline for a call.
const HANG: Duration = Duration::from_secs(21);
/// For how long a fault may keep the operator from its next look: a few retries, or a start.
const RECOVERY: Duration = Duration::from_millis(1200);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Conflict,
    Throttled,
    Failed,
    Unavailable,
    /// The connection closes before the request is sent on.
    Dropped,
    /// The request takes effect, and is answered with a 504.
    AnswerLost,
    Hung,
    /// The request takes effect, and is never answered.
    AnswerHung,
    /// A watch holds up an event and all behind it, so that kind's cache is stale while the others are not.
    Lagging,
    /// A watch drops an event and ends with 410 Gone.
    Expired,
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Rule {
    #[default]
    Calm,
    /// The write takes effect, and the operator dies before it hears of that.
    KillAfter(usize),
    KillAfterEach,
    /// Each event of the databases' own watch is late, so the operator hears of their children first.
    DatabasesLag,
    /// The faults take turns.
    Spoil {
        faults: &'static [Fault],
        one_in: u32,
    },
}

/// Since the rule was set.
#[derive(Default)]
pub struct Tally {
    pub writes: usize,
    pub faults: usize,
    pub sets_created: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Traffic {
    Read,
    Write,
    Event,
}

struct Dealer {
    rule: Rule,
    tally: Tally,
    random: fastrand::Rng,
    dealt: BTreeMap<Fault, usize>,
    troubled_until: Instant,
}

pub struct Proxy {
    relay: Arc<Relay>,
    _server: JoinSet<()>,
}

struct Relay {
    upstream: Client,
    /// The plural of the databases' kind.
    databases: String,
    dealer: Mutex<Dealer>,
    kill: Box<dyn Fn() + Send + Sync>,
}

type Body = UnsyncBoxBody<Bytes, anyhow::Error>;

impl Proxy {
    /// Takes over the kubeconfig's credentials, and points the file at itself. `kill` restarts the operator.
    pub async fn intercept(kubeconfig: &Path, databases: String, kill: impl Fn() + Send + Sync + 'static) -> Self {
        let original = Kubeconfig::read_from(kubeconfig).unwrap();
        let config = Config::from_custom_kubeconfig(original, &Default::default()).await.unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let cluster = json!({"server": format!("http://{}", listener.local_addr().unwrap())});
        let redirected = json!({
            "current-context": "proxy", "clusters": [{"name": "proxy", "cluster": cluster}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
        });
        std::fs::write(kubeconfig, redirected.to_string()).unwrap();
        let dealer = Dealer {
            rule: Rule::Calm,
            tally: Tally::default(),
            random: fastrand::Rng::with_seed(9),
            dealt: BTreeMap::new(),
            troubled_until: Instant::now(),
        };
        let upstream = Client::try_from(config).unwrap();
        let relay = Arc::new(Relay { upstream, databases, dealer: Mutex::new(dealer), kill: Box::new(kill) });
        let mut server = JoinSet::new();
        server.spawn(relay.clone().serve(listener));
        Self { relay, _server: server }
    }

    /// Returns the tally of the rule before.
    pub fn begin(&self, rule: Rule) -> Tally {
        let mut dealer = self.relay.dealer.lock().unwrap();
        dealer.rule = rule;
        std::mem::take(&mut dealer.tally)
    }

    pub fn is_clear(&self) -> bool {
        self.relay.dealer.lock().unwrap().troubled_until < Instant::now()
    }

    pub fn dealt(&self) -> BTreeMap<Fault, usize> {
        self.relay.dealer.lock().unwrap().dealt.clone()
    }
}

impl Dealer {
    fn deal(&mut self, traffic: Traffic) -> Option<Fault> {
        let Rule::Spoil { faults, one_in } = self.rule else { return None };
        let fits = |fault: &&Fault| match fault {
            Fault::Lagging | Fault::Expired => traffic == Traffic::Event,
            Fault::Conflict | Fault::AnswerLost | Fault::AnswerHung => traffic == Traffic::Write,
            _ => traffic != Traffic::Event,
        };
        let due = faults.iter().cycle().nth(self.dealt.values().sum());
        let fault = *due.filter(fits).filter(|_| self.random.u32(..one_in) == 0)?;
        *self.dealt.entry(fault).or_default() += 1;
        self.note_fault(match fault {
            Fault::Hung | Fault::AnswerHung => HANG,
            Fault::Lagging => LAG,
            _ => Duration::ZERO,
        });
        Some(fault)
    }

    fn deal_event(&mut self, is_of_database: bool) -> Option<Fault> {
        if is_of_database && matches!(self.rule, Rule::DatabasesLag) {
            self.note_fault(LAG);
            return Some(Fault::Lagging);
        }
        self.deal(Traffic::Event)
    }

    /// Counts a write that took effect. Returns whether the operator dies of it.
    fn is_fatal_write(&mut self) -> bool {
        let is_fatal = match self.rule {
            Rule::KillAfter(position) => position == self.tally.writes,
            rule => matches!(rule, Rule::KillAfterEach),
        };
        self.tally.writes += 1;
        if is_fatal {
            self.note_fault(Duration::ZERO);
        }
        is_fatal
    }

    fn note_fault(&mut self, length: Duration) {
        self.tally.faults += 1;
        self.troubled_until = self.troubled_until.max(Instant::now() + length + RECOVERY);
    }
}

impl Relay {
    async fn serve(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::new();
        while let Ok((socket, _)) = listener.accept().await {
            socket.set_nodelay(true).unwrap();
            let relay = self.clone();
            let service = hyper::service::service_fn(move |request| relay.clone().answer(request));
            connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
            while connections.try_join_next().is_some() {}
        }
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>> {
        let query = request.uri().query().unwrap_or_default();
        let is_watch = query.contains("watch=true");
        let traffic = if request.method() == Method::GET { Traffic::Read } else { Traffic::Write };
        let fault = self.dealer.lock().unwrap().deal(traffic);
        match fault {
            Some(Fault::Conflict) => return Ok(refusal(409, "Conflict")),
            Some(Fault::Throttled) => return Ok(refusal(429, "TooManyRequests")),
            Some(Fault::Failed) => return Ok(refusal(500, "InternalError")),
            Some(Fault::Unavailable) => return Ok(refusal(503, "ServiceUnavailable")),
            Some(Fault::Dropped) => bail!("dropped"),
            Some(Fault::Hung) => std::future::pending().await,
            _ => {}
        }
        let is_of_sets = request.uri().path().contains("/statefulsets");
        let is_of_databases = request.uri().path().ends_with(&self.databases);
        let (mut head, body) = request.into_parts();
        head.headers.remove(hyper::header::HOST);
        let request = Request::from_parts(head, body.collect().await?.to_bytes().into());
        let (head, body) = self.upstream.send(request).await?.into_parts();
        if is_watch && head.status.is_success() {
            return Ok(Response::from_parts(head, self.spoil_watch(body, is_of_databases)));
        }
        let body = body.collect().await?.to_bytes();
        self.dealer.lock().unwrap().tally.sets_created += usize::from(is_of_sets && head.status == StatusCode::CREATED);
        if traffic == Traffic::Write && head.status.is_success() && self.dealer.lock().unwrap().is_fatal_write() {
            (self.kill)();
            bail!("killed");
        }
        match fault {
            Some(Fault::AnswerLost) => Ok(refusal(504, "Timeout")),
            Some(Fault::AnswerHung) => std::future::pending().await,
            _ => Ok(Response::from_parts(head, whole(body))),
        }
    }

    fn spoil_watch(self: Arc<Self>, body: kube::client::Body, is_of_databases: bool) -> Body {
        let start = Some((self, body.into_data_stream(), Vec::new()));
        let events = stream::unfold(start, move |state| async move {
            let (relay, mut chunks, mut held) = state?;
            while !held.contains(&b'\n') {
                held.extend(chunks.next().await?.ok()?);
            }
            let event: Vec<u8> = held.drain(..=held.iter().position(|byte| *byte == b'\n')?).collect();
            let fault = relay.dealer.lock().unwrap().deal_event(is_of_databases);
            if fault == Some(Fault::Expired) {
                return Some((
                    format!("{}\n", json!({"type": "ERROR", "object": status(410, "Expired")})).into(),
                    None,
                ));
            }
            if fault == Some(Fault::Lagging) {
                tokio::time::sleep(LAG).await;
            }
            Some((event, Some((relay, chunks, held))))
        });
        StreamBody::new(events.map(|event| Ok(Frame::data(event.into())))).boxed_unsync()
    }
}

fn status(code: u16, reason: &str) -> Value {
    json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": "the proxy says no"})
}

fn refusal(code: u16, reason: &str) -> Response<Body> {
    let response = Response::builder().status(code).header("content-type", "application/json");
    response.body(whole(status(code, reason).to_string().into())).expect("a valid response")
}

fn whole(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(|never| match never {}).boxed_unsync()
}
