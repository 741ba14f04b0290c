//! An S3 bucket, and what its failures mean in a few words that stay the same from one attempt to the next.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use hickory_resolver::TokioResolver;
use holdfast_protocol::backup::Storage;
use jiff::Timestamp;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::client::{DnsFuture, DnsResolver};
use object_store::path::Path;
use object_store::{BackoffConfig, Certificate, ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig};

/// Nothing that Holdfast writes is larger.
pub const MAX_OBJECT: u64 = 64 << 20;
const CONNECT: Duration = Duration::from_secs(4);
/// Enough for the largest object on a slow link.
const REQUEST: Duration = Duration::from_secs(120);
/// Either pair gives a pod its identity: by a web identity token, or through an agent on its node.
const IDENTITIES: [[(&str, AmazonS3ConfigKey); 2]; 2] = [
    [
        ("AWS_WEB_IDENTITY_TOKEN_FILE", AmazonS3ConfigKey::WebIdentityTokenFile),
        ("AWS_ROLE_ARN", AmazonS3ConfigKey::RoleArn),
    ],
    [
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", AmazonS3ConfigKey::ContainerCredentialsFullUri),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", AmazonS3ConfigKey::ContainerAuthorizationTokenFile),
    ],
];

#[derive(Clone)]
pub struct Bucket {
    store: Arc<dyn ObjectStore>,
    /// For messages.
    name: Arc<str>,
}

pub struct Entry {
    /// Relative to the folder that was listed.
    pub name: String,
    pub written: Timestamp,
}

impl Bucket {
    /// A request that fails is repeated for as long as `time_limit`.
    pub fn open(storage: &Storage, time_limit: Duration) -> Result<Self> {
        Self::open_with(storage, time_limit, |name| std::env::var(name).ok())
    }

    pub fn open_with(
        storage: &Storage,
        time_limit: Duration,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        #[allow(deprecated, reason = "it lacks post-quantum key exchange, but the other provider is written in C")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // The client finds out only when it signs a request, and panics.
        let amazon = format!("https://{}.s3.{}.amazonaws.com", storage.bucket, storage.region);
        let url = storage.endpoint.as_ref().map_or(amazon, |endpoint| format!("{endpoint}/{}", storage.bucket));
        ensure!(is_url(&url), "{url:?} is not a URL; correct the endpoint, bucket or region in the policy");
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(5), ..BackoffConfig::default() };
        let mut builder = AmazonS3Builder::new()
            .with_client_options(client_options(storage)?)
            .with_bucket_name(&storage.bucket)
            .with_region(&storage.region)
            .with_retry(RetryConfig { backoff, max_retries: 1000, retry_timeout: time_limit })
            // Each object has a checksum of its own, but without TLS only the signature shows that it is ours.
            .with_unsigned_payload(!is_plain_http(storage))
            // Some stores lack the call for many objects.
            .with_disable_bulk_delete(true);
        builder = match &storage.endpoint {
            Some(endpoint) => builder.with_endpoint(endpoint),
            None => builder.with_virtual_hosted_style_request(!storage.bucket.contains('.')),
        };
        let settings = match &storage.credentials {
            Some(credentials) => {
                let keys = [
                    (AmazonS3ConfigKey::AccessKeyId, Some(&credentials.access_key_id)),
                    (AmazonS3ConfigKey::SecretAccessKey, Some(&credentials.secret_access_key)),
                    (AmazonS3ConfigKey::Token, credentials.session_token.as_ref()),
                ];
                keys.into_iter().filter_map(|(key, value)| Some((key, value?.expose().trim().to_owned()))).collect()
            }
            None => workload_identity(variable)?,
        };
        // The client panics on what a header cannot hold.
        ensure!(
            settings.iter().all(|(_, value)| !value.chars().any(char::is_control)),
            "the bucket's credentials hold a control character; correct their Secret"
        );
        let builder = settings.into_iter().fold(builder, |builder, (key, value)| builder.with_config(key, value));
        let place = storage.endpoint.as_ref().map_or(format!("in {}", storage.region), |it| format!("at {it}"));
        let name = format!("{} {place}", storage.bucket);
        let store =
            builder.build().map_err(|error| explain(&name, error)).context("the bucket's settings cannot be used")?;
        Ok(Self { store: Arc::new(store), name: name.into() })
    }

    pub fn in_memory() -> Self {
        Self { store: Arc::new(object_store::memory::InMemory::new()), name: "in memory".into() }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.store, &other.store)
    }

    pub async fn put(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        self.store.put(&Path::parse(path)?, bytes.into()).await.map(drop).map_err(|error| explain(&self.name, error))
    }

    pub async fn get(&self, path: &str) -> Result<Option<Bytes>> {
        let found = match self.store.get(&Path::parse(path)?).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            found => found.map_err(|error| explain(&self.name, error))?,
        };
        ensure!(
            found.meta.size <= MAX_OBJECT,
            "the object {path} is corrupt: it is larger than any that Holdfast writes"
        );
        Ok(Some(found.bytes().await.map_err(|error| explain(&self.name, error))?))
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        match self.store.delete(&Path::parse(path)?).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            outcome => outcome.map_err(|error| explain(&self.name, error)),
        }
    }

    /// Everything under a folder, at any depth.
    pub fn list(&self, folder: &str) -> Result<impl Stream<Item = Result<Entry>> + Unpin + use<>> {
        Ok(self.entries(folder, self.store.list(Some(&Path::parse(folder)?))))
    }

    /// The same, in order, from after this name on.
    pub fn list_after(&self, folder: &str, name: &str) -> Result<impl Stream<Item = Result<Entry>> + Unpin + use<>> {
        let offset = Path::parse(format!("{folder}/{name}"))?;
        Ok(self.entries(folder, self.store.list_with_offset(Some(&Path::parse(folder)?), &offset)))
    }

    fn entries(
        &self,
        folder: &str,
        objects: futures::stream::BoxStream<'static, object_store::Result<object_store::ObjectMeta>>,
    ) -> impl Stream<Item = Result<Entry>> + Unpin + use<> {
        let (prefix, name) = (format!("{folder}/"), self.name.clone());
        objects.map_err(move |error| explain(&name, error)).map(move |object| {
            let object = object?;
            let name = object.location.as_ref().strip_prefix(&prefix).unwrap_or_default().into();
            Ok(Entry { name, written: Timestamp::from_second(object.last_modified.timestamp())? })
        })
    }

    pub async fn folders(&self, folder: &str) -> Result<Vec<String>> {
        let found = self
            .store
            .list_with_delimiter(Some(&Path::parse(folder)?))
            .await
            .map_err(|error| explain(&self.name, error))?;
        Ok(found.common_prefixes.iter().filter_map(|path| Some(path.filename()?.to_owned())).collect())
    }
}

fn is_url(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b":/.-_[]".contains(&byte))
        && reqwest::Url::parse(text).is_ok_and(|url| url.has_host() && ["http", "https"].contains(&url.scheme()))
}

fn is_plain_http(storage: &Storage) -> bool {
    storage.endpoint.as_ref().is_some_and(|endpoint| !endpoint.starts_with("https://"))
}

fn client_options(storage: &Storage) -> Result<ClientOptions> {
    // Database images often carry no CAs.
    let public = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().map(|der| Certificate::from_der(der));
    let mut roots: Vec<Certificate> = public.collect::<Result<_, _>>()?;
    if let Some(pem) = &storage.ca {
        let private = Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|found| !found.is_empty());
        roots.extend(private.context("the bucket's CA holds no certificate in PEM; correct its Secret")?);
    }
    let options = ClientOptions::new()
        .with_allow_http(is_plain_http(storage))
        .with_connect_timeout(CONNECT)
        .with_timeout(REQUEST)
        .with_dns_resolver(Arc::new(Resolver))
        .with_no_system_certificates(true);
    Ok(roots.into_iter().fold(options, ClientOptions::with_root_certificate))
}

/// Without one the client would ask the node's metadata service, and act with the node's permissions.
fn workload_identity(variable: impl Fn(&str) -> Option<String>) -> Result<Vec<(AmazonS3ConfigKey, String)>> {
    let complete = |pair: [(&str, AmazonS3ConfigKey); 2]| {
        pair.into_iter().map(|(name, key)| Some((key, variable(name)?))).collect::<Option<Vec<_>>>()
    };
    IDENTITIES.into_iter().find_map(complete).context(
        "the pod has no workload identity (AWS_ROLE_ARN or AWS_CONTAINER_CREDENTIALS_FULL_URI); bind its service \
         account to a role and restart the database, or set credentialsSecret in the policy",
    )
}

/// A static binary cannot use the C library's.
#[derive(Debug)]
struct Resolver;

impl DnsResolver for Resolver {
    fn resolve(&self, host: &str) -> DnsFuture {
        let host = host.to_owned();
        Box::pin(async move {
            let addresses = TokioResolver::builder_tokio()?.build()?.lookup_ip(host.as_str()).await;
            Ok(addresses.map_err(|_| format!("the name {host} does not resolve"))?.iter().collect())
        })
    }
}

/// The client's own text has timings and the server's whole reply, which quotes the access key.
fn explain(bucket: &str, error: object_store::Error) -> anyhow::Error {
    let error = anyhow::Error::from(error);
    anyhow!(cause(bucket, &error.root_cause().to_string()))
}

fn cause(bucket: &str, text: &str) -> String {
    let between = |open: &str, close: &str| Some(text.split_once(open)?.1.split_once(close)?.0.to_owned());
    let cause = match between("<Code>", "</Code>").or_else(|| between("status code: ", ":")) {
        Some(code) => format!("the bucket {bucket} answers {code}"),
        None => format!("the bucket {bucket} is out of reach: {text}"),
    };
    cause.chars().take(300).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_keeps_its_code_and_nothing_that_was_signed() {
        let reply = "Server returned non-2xx status code: 403 Forbidden: <Error><Code>SignatureDoesNotMatch</Code>\
                     <AWSAccessKeyId>AKIA</AWSAccessKeyId><RequestId>7</RequestId></Error>";
        assert_eq!(cause("b", reply), "the bucket b answers SignatureDoesNotMatch");
        assert_eq!(cause("b", "non-2xx status code: 502 Bad Gateway: <html>"), "the bucket b answers 502 Bad Gateway");
    }

    #[test]
    fn an_address_that_the_client_would_panic_on_is_refused() {
        let open = |endpoint: &str| {
            let (endpoint, credentials) = (Some(endpoint.into()), Some(Default::default()));
            Bucket::open(&Storage { endpoint, credentials, bucket: "b".into(), ..Storage::default() }, Duration::ZERO)
        };
        assert!(open("http://[::1]:9000/").is_ok());
        for endpoint in ["http://10.0.0.256:9000", "https://minio.9000", "minio:9000", "http://a b", "http://a:99999"] {
            assert!(open(endpoint).is_err_and(|error| error.to_string().contains("not a URL")), "{endpoint}");
        }
    }

    #[test]
    fn a_pod_without_an_identity_never_borrows_its_nodes() {
        let only = |names: &'static [&str]| move |name: &str| names.contains(&name).then(|| "x".to_owned());
        assert!(workload_identity(only(&["AWS_ROLE_ARN"])).unwrap_err().to_string().contains("credentialsSecret"));
        assert_eq!(workload_identity(only(&["AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE"])).unwrap().len(), 2);
    }
}
