//! Signed questions and answers between the agents of one database, or from its poolers to them.
//!
//! A question is a `POST` with a JSON envelope and its HMAC-SHA-256 in a header. An answer's signature also
//! covers the question's, so it cannot be replayed.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use hickory_resolver::TokioResolver;
use holdfast_protocol::Sensitive;
use holdfast_protocol::layout::PEER_PORT;
use http::{HeaderMap, Request, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use ring::hmac;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::crypto;
use crate::pod::Pod;

/// Where members ask each other.
pub const PATH: &str = "/v1/ask";
const SIGNATURE: &str = "holdfast-signature";
const MAX_MESSAGE: usize = 64 * 1024;
const DEADLINE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    from: u32,
    to: u32,
    /// Lets peers find a new pod sooner than DNS would, and without it.
    address: IpAddr,
    nonce: u64,
    message: T,
}

#[derive(Clone)]
pub struct Peers {
    pod: Pod,
    path: &'static str,
    client: Client<HttpConnector, Full<Bytes>>,
    resolver: TokioResolver,
    directory: Arc<Mutex<Directory>>,
}

#[derive(Default)]
struct Directory {
    key: Sensitive,
    service: String,
    addresses: BTreeMap<u32, IpAddr>,
    resolving: BTreeSet<u32>,
}

impl Peers {
    pub fn new(pod: Pod, path: &'static str) -> Result<Self> {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let client = Client::builder(TokioExecutor::new()).pool_idle_timeout(crate::http::IDLE / 2).build(connector);
        let mut resolver = TokioResolver::builder_tokio().context("reading /etc/resolv.conf")?;
        let options = resolver.options_mut();
        (options.cache_size, options.timeout, options.attempts) = (0, Duration::from_secs(1), 1);
        Ok(Self { pod, path, client, resolver: resolver.build()?, directory: Arc::default() })
    }

    pub fn configure(&self, key: &Sensitive, service: &str) {
        let mut directory = self.directory();
        (directory.key, directory.service) = (key.clone(), service.into());
    }

    /// Hands an authentic question to `receive`, with a channel for the answer.
    pub async fn respond<Q: DeserializeOwned, A: Serialize>(
        &self,
        request: Request<Incoming>,
        receive: impl FnOnce(Q, oneshot::Sender<A>),
    ) -> crate::http::Answer {
        match tokio::time::timeout(DEADLINE, self.answer(request, receive)).await {
            Ok(Ok(answer)) => answer,
            _ => crate::http::plain(StatusCode::FORBIDDEN),
        }
    }

    pub fn address_of(&self, ordinal: u32) -> Option<IpAddr> {
        self.directory().addresses.get(&ordinal).copied()
    }

    pub fn learn(&self, ordinal: u32, address: IpAddr) {
        self.directory().addresses.insert(ordinal, address);
    }

    pub async fn ask<A: DeserializeOwned>(&self, to: u32, question: impl Serialize) -> Result<A> {
        let answer = match self.address_of(to) {
            Some(address) => tokio::time::timeout(DEADLINE, self.exchange(to, address, question)).await,
            None => Ok(Err(anyhow!("its address is not known yet"))),
        };
        let answer = answer.unwrap_or_else(|_| Err(anyhow!("it did not answer in time")));
        if answer.is_err() {
            let peers = self.clone();
            tokio::spawn(async move { peers.look_up(to).await });
        }
        answer
    }

    async fn exchange<A: DeserializeOwned>(&self, to: u32, address: IpAddr, question: impl Serialize) -> Result<A> {
        let (body, signature) = self.seal(to, question, "")?;
        let request = Request::post(format!("http://{}{}", SocketAddr::new(address, PEER_PORT), self.path));
        let response = self.client.request(request.header(SIGNATURE, &signature).body(body.into())?).await?;
        let (head, body) = response.into_parts();
        let envelope = self.open(&read(body).await?, signature_in(&head.headers)?, &signature)?;
        ensure!(envelope.from == to, "another member answered");
        Ok(envelope.message)
    }

    async fn answer<Q: DeserializeOwned, A: Serialize>(
        &self,
        request: Request<Incoming>,
        receive: impl FnOnce(Q, oneshot::Sender<A>),
    ) -> Result<crate::http::Answer> {
        let (head, body) = request.into_parts();
        ensure!(head.uri.path() == self.path, "no such path");
        let asked = signature_in(&head.headers)?;
        let envelope = self.open(&read(body).await?, asked, "")?;
        let (sender, answer) = oneshot::channel();
        receive(envelope.message, sender);
        let (body, signature) = self.seal(envelope.from, answer.await?, asked)?;
        let mut response = crate::http::answer(StatusCode::OK, "application/json", body);
        response.headers_mut().insert(SIGNATURE, signature.try_into()?);
        Ok(response)
    }

    /// `answers` is the signature of the question, and empty for a question.
    fn seal(&self, to: u32, message: impl Serialize, answers: &str) -> Result<(Vec<u8>, String)> {
        let Pod { ordinal: from, address, .. } = self.pod;
        let nonce = u64::from_le_bytes(crypto::random()?);
        let body = serde_json::to_vec(&Envelope { from, to, address, nonce, message })?;
        let signature = hmac::sign(&self.key(), &signed_text(answers, &body));
        Ok((body, hex::encode(signature)))
    }

    fn open<T: DeserializeOwned>(&self, body: &[u8], signature: &str, answers: &str) -> Result<Envelope<T>> {
        hmac::verify(&self.key(), &signed_text(answers, body), &hex::decode(signature)?)
            .map_err(|_| anyhow!("the signature is wrong"))?;
        let envelope: Envelope<T> = serde_json::from_slice(body)?;
        ensure!(envelope.to == self.pod.ordinal, "the message is for another member");
        self.learn(envelope.from, envelope.address);
        Ok(envelope)
    }

    /// An address is kept when the look-up fails, so that members stay in touch while DNS is down.
    async fn look_up(&self, ordinal: u32) {
        if !self.directory().resolving.insert(ordinal) {
            return;
        }
        let before = self.address_of(ordinal);
        let name = format!("{}.{}.{}.svc", self.pod.name_of(ordinal), self.directory().service, self.pod.namespace);
        let found = self.resolver.lookup_ip(name).await.ok();
        let found = found.and_then(|all| all.iter().max_by_key(|it| it.is_ipv4() == self.pod.address.is_ipv4()));
        if let Some(address) = found.filter(|_| self.address_of(ordinal) == before) {
            self.learn(ordinal, address);
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
        self.directory().resolving.remove(&ordinal);
    }

    fn key(&self) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, self.directory().key.expose().as_bytes())
    }

    fn directory(&self) -> MutexGuard<'_, Directory> {
        self.directory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A secret for one purpose, which tells nothing of the key.
pub fn derive(key: &Sensitive, purpose: &str) -> Sensitive {
    let key = hmac::Key::new(hmac::HMAC_SHA256, key.expose().as_bytes());
    Sensitive::new(hex::encode(hmac::sign(&key, format!("derive:{purpose}").as_bytes())))
}

fn signed_text(answers: &str, body: &[u8]) -> Vec<u8> {
    [b"message:", answers.as_bytes(), b":", body].concat()
}

fn signature_in(headers: &HeaderMap) -> Result<&str> {
    Ok(headers.get(SIGNATURE).context("the message is not signed")?.to_str()?)
}

async fn read(body: Incoming) -> Result<Bytes> {
    Ok(Limited::new(body, MAX_MESSAGE).collect().await.map_err(|error| anyhow!(error))?.to_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn member(ordinal: u32, key: &str) -> Peers {
        let peers = Peers::new(Pod::example(ordinal), PATH).unwrap();
        peers.configure(&Sensitive::new(key), "orders-pods");
        peers
    }

    #[tokio::test]
    async fn a_message_opens_only_for_its_member_its_database_and_its_question() {
        let (body, signature) = member(0, "ours").seal(1, "yes", "question").unwrap();
        let open = |peers: Peers, body: &[u8], answers| peers.open::<String>(body, &signature, answers).ok();
        assert_eq!(open(member(1, "ours"), &body, "question").unwrap().message, "yes");

        let altered = String::from_utf8(body.clone()).unwrap().replace("yes", "no");
        assert!(open(member(1, "ours"), altered.as_bytes(), "question").is_none());
        assert!(open(member(1, "theirs"), &body, "question").is_none());
        assert!(open(member(2, "ours"), &body, "question").is_none());
        assert!(open(member(1, "ours"), &body, "a later question").is_none());
    }
}
