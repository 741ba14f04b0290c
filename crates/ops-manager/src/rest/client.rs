//! Ops Manager's public API. A manifest chooses the address, so nothing of an answer is quoted but its codes.

#[cfg(test)]
mod tests;

use std::time::Duration;

use bytes::Bytes;
use holdfast_protocol::Sensitive;
use holdfast_reconciler::tls::crypto_provider;
use http::{Method, Request, Response, StatusCode, header};
use http_auth::{PasswordClient, PasswordParams};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Serialize;
use serde_json::Value;
use tokio::time::Instant;

use super::resolver::Resolver;
use super::tunnel::Tunnel;
use crate::api_key::ApiKey;
use holdfast_mongodb::replica_set::escape;

const PREFIX: &str = "/api/public/v1.0";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const LARGEST_ANSWER: usize = 4 << 20;
const SYSTEM_CAS: &str = "/etc/ssl/certs/ca-certificates.crt";
const PAGE_SIZE: usize = 100;
const MOST_PAGES: usize = 100;
const MOST_ITEMS: usize = 1000;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Administrator {
    pub username: String,
    pub password: Sensitive,
    pub first_name: String,
    pub last_name: String,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("Ops Manager did not answer in time")]
    Timeout,
    #[error("Ops Manager cannot be reached: {0}")]
    Unreachable(String),
    #[error("the answer is not one of Ops Manager's")]
    UnexpectedAnswer,
    #[error("Ops Manager answered {}", format!("{status} {code}").trim_end())]
    Refused { status: u16, code: String },
}

impl Error {
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Refused { status, .. } => Some(*status),
            _ => None,
        }
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused { status, code } if *status == 404 || code.ends_with("CONFIG_NOT_FOUND"))
    }
}

/// Where the application is, and the PEM certificates that may sign for it.
#[derive(Clone, Debug, Serialize)]
pub struct Endpoint {
    pub url: String,
    pub cas: String,
    /// The public CAs may too, if the operator's image has them.
    pub trusts_system: bool,
}

/// All of its requests must end by one deadline.
pub struct Client {
    http: hyper_util::client::legacy::Client<HttpsConnector<HttpConnector<Resolver>>, Full<Bytes>>,
    url: String,
    /// It takes the place of `http`.
    tunnel: Option<Tunnel>,
    key: Option<ApiKey>,
    challenge: Option<PasswordClient>,
    deadline: Instant,
    /// As the last answer gave it.
    pub version: Option<String>,
}

impl Client {
    pub fn new(endpoint: &Endpoint, key: Option<ApiKey>, timeout: Duration) -> Self {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(endpoint.cas.as_bytes()).flatten());
        if endpoint.trusts_system {
            roots.add_parsable_certificates(CertificateDer::pem_file_iter(SYSTEM_CAS).into_iter().flatten().flatten());
        }
        let tls = rustls::ClientConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .expect("the provider has the default versions")
            .with_root_certificates(roots)
            .with_no_client_auth();
        let mut tcp = HttpConnector::new_with_resolver(Resolver);
        tcp.enforce_http(false);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1();
        let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
        let http = http.build(connector.wrap_connector(tcp));
        Self {
            http,
            url: endpoint.url.clone(),
            tunnel: None,
            key,
            challenge: None,
            deadline: Instant::now() + timeout,
            version: None,
        }
    }

    pub fn through(tunnel: &Tunnel, key: Option<ApiKey>, timeout: Duration) -> Self {
        let endpoint = Endpoint { url: tunnel.url.clone(), cas: String::new(), trusts_system: false };
        Self { tunnel: Some(tunnel.clone()), ..Self::new(&endpoint, key, timeout) }
    }

    /// The key comes with the very first user, and never again. It works only from the networks in `access`.
    pub async fn create_user(&mut self, user: &Administrator, access: &[String]) -> Result<Option<ApiKey>, Error> {
        let query: Vec<_> = access.iter().map(|network| format!("whitelist={}", escape(network))).collect();
        let path = format!("/unauth/users?{}", query.join("&"));
        let answer = self.call(Method::POST, &path, Some(&serde_json::json!(user))).await?;
        let part = |name: &str| answer["programmaticApiKey"][name].as_str().filter(|text| text.len() <= 256);
        let key = part("publicKey").zip(part("privateKey"));
        Ok(key.map(|(public, private)| ApiKey { public: public.into(), private: Sensitive::new(private) }))
    }

    /// Every page. The server may send fewer items on each than were asked for.
    pub async fn list(&mut self, path: &str) -> Result<Vec<Value>, Error> {
        let mut items = Vec::new();
        for page in 1..=MOST_PAGES {
            let mut answer = self.get(&format!("{path}?pageNum={page}&itemsPerPage={PAGE_SIZE}")).await?;
            let Some(Value::Array(results)) = answer.get_mut("results").map(Value::take) else { break };
            let is_empty = results.is_empty();
            items.extend(results);
            if items.len() > MOST_ITEMS {
                break;
            }
            if is_empty || answer["totalCount"].as_u64().is_some_and(|total| items.len() as u64 >= total) {
                return Ok(items);
            }
        }
        Err(Error::UnexpectedAnswer)
    }

    pub async fn get(&mut self, path: &str) -> Result<Value, Error> {
        self.call(Method::GET, path, None).await
    }

    /// What is gone already is no error.
    pub async fn delete(&mut self, path: &str) -> Result<(), Error> {
        match self.call(Method::DELETE, path, None).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn call(&mut self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, Error> {
        let path = format!("{PREFIX}{path}");
        let body = body.map(|body| Bytes::from(body.to_string())).unwrap_or_default();
        let mut answer = self.send(&method, &path, &body).await?;
        // The first call fetches a challenge, and so does one whose nonce has expired or is another pod's.
        if answer.status() == StatusCode::UNAUTHORIZED && self.key.is_some() {
            let offered = answer.headers().get_all(header::WWW_AUTHENTICATE).iter();
            let offered = offered.filter_map(|value| value.to_str().ok());
            let challenge = offered.fold(PasswordClient::builder(), |builder, text| builder.challenges(text)).build();
            self.challenge = Some(challenge.map_err(|_| Error::UnexpectedAnswer)?);
            answer = self.send(&method, &path, &body).await?;
        }
        let banner = answer.headers().get("x-mongodb-service-version").and_then(|value| value.to_str().ok());
        let version =
            banner.and_then(|banner| banner.split("; ").find_map(|field| field.strip_prefix("versionString=")));
        self.version = version.map(|version| version.chars().take(64).collect()).or(self.version.take());
        let json: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
        if answer.status().is_success() {
            return Ok(json);
        }
        let is_code = |code: &&str| {
            code.len() <= 80 && code.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
        };
        let code = json["errorCode"].as_str().filter(is_code).unwrap_or_default().to_owned();
        Err(Error::Refused { status: answer.status().as_u16(), code })
    }

    async fn send(&mut self, method: &Method, path: &str, body: &Bytes) -> Result<Response<Bytes>, Error> {
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header(header::ACCEPT, "application/json")
            .header(header::CONTENT_TYPE, "application/json");
        if let (Some(challenge), Some(key)) = (&mut self.challenge, &self.key) {
            let (username, password) = (key.public.as_str(), key.private.expose());
            let parameters =
                PasswordParams { username, password, uri: path, method: method.as_str(), body: Some(body) };
            request = request
                .header(header::AUTHORIZATION, challenge.respond(&parameters).map_err(|_| Error::UnexpectedAnswer)?);
        }
        let request = request.body(Full::new(body.clone())).map_err(|_| Error::UnexpectedAnswer)?;
        let (http, tunnel) = (self.http.clone(), self.tunnel.clone());
        let exchange = async move {
            let response = match tunnel {
                Some(tunnel) => tunnel.request(request).await.map_err(|error| unreachable(&*error))?,
                None => http.request(request).await.map_err(|error| unreachable(&error))?,
            };
            let (head, body) = response.into_parts();
            let body = Limited::new(body, LARGEST_ANSWER).collect().await.map_err(|_| Error::UnexpectedAnswer)?;
            Ok(Response::from_parts(head, body.to_bytes()))
        };
        tokio::time::timeout_at(self.deadline, exchange).await.map_err(|_| Error::Timeout)?
    }
}

fn unreachable(error: &(dyn std::error::Error + 'static)) -> Error {
    let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string();
    // The rest tells the time, which would change the status at each attempt.
    let cause = cause.split(": verification time").next().unwrap_or_default();
    Error::Unreachable(holdfast_runtime::shorten(cause, 300))
}
