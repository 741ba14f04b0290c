//! Commands to the pod's own server, as the user that the members are to each other, or to a router.

use std::fmt;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use holdfast_protocol::Sensitive;
use holdfast_protocol::mongodb::sharding::ROUTER_USER;
use mongodb::bson::{Bson, Document, RawDocument, RawDocumentBuf, doc};
use mongodb::error::{Error, ErrorKind};
use mongodb::options::{AuthMechanism, ClientOptions, Credential, ReadConcern, ServerAddress, Tls, TlsOptions};
use mongodb::{Client, Collection, Cursor};
use tokio::time::timeout;

use super::arbiter::{ArbiterClient, is_unauthorized};

const QUICK: Duration = Duration::from_secs(3);
const OPLOG: Duration = Duration::from_secs(60);
const WRITE: Duration = Duration::from_secs(10);
/// One for each of the member's jobs. At rest, one is in use.
const CONNECTIONS: u32 = 8;
const MAX_MESSAGE: usize = 400;
const NODE_NOT_FOUND: i64 = 74;
/// The server's codes for an election, a shutdown, a peer that is away, a time limit or a change under way.
const PASSING: [i64; 18] = [6, 7, 24, 46, 50, 64, 89, 91, 109, 117, 189, 262, 308, 10107, 11600, 11601, 11602, 13435];

#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// Asking again would get the same answer.
    Refused {
        code: i64,
        message: String,
    },
    /// Another member did not answer the server. It passes, like `Transient`.
    NodeNotFound(String),
    Transient(String),
}

impl Failure {
    fn of(code: i64, message: &str) -> Self {
        let message = message.chars().take(MAX_MESSAGE).collect();
        match code {
            NODE_NOT_FOUND => Self::NodeNotFound(message),
            _ if PASSING.contains(&code) => Self::Transient(message),
            _ => Self::Refused { code, message },
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Refused { message, .. } | Self::NodeNotFound(message) | Self::Transient(message)) = self;
        formatter.write_str(message)
    }
}

impl std::error::Error for Failure {}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match &*error.kind {
            ErrorKind::Command(refusal) => Self::of(refusal.code.into(), &refusal.message),
            // Its own text lists the driver's timers, and would differ each time.
            ErrorKind::ServerSelection { .. } => Self::Transient("the server takes no connections".into()),
            kind => Self::Transient(kind.to_string()),
        }
    }
}

#[derive(Clone)]
pub struct Session {
    client: Client,
    arbiter: Arc<ArbiterClient>,
}

impl Session {
    pub fn open(port: u16, key: &Sensitive, tls: bool) -> Result<Self, Failure> {
        Self::to_loopback(port, tls, key, Some(("__system", "local")))
    }

    /// To the pod's own router. Without a key it does not log in.
    pub fn open_router(port: u16, key: Option<&Sensitive>, tls: bool) -> Result<Self, Failure> {
        Self::to_loopback(port, tls, &key.cloned().unwrap_or_default(), key.map(|_| (ROUTER_USER, "admin")))
    }

    /// To any of these routers. `ca` turns TLS on.
    pub fn to_routers(routers: &[String], key: &Sensitive, ca: Option<PathBuf>) -> Result<Self, Failure> {
        let addresses = routers.iter().map(ServerAddress::parse).collect::<Result<_, _>>()?;
        let tls = ca.map(|ca| TlsOptions::builder().ca_file_path(ca).build());
        Self::to(addresses, tls, key, Some((ROUTER_USER, "admin")))
    }

    fn to_loopback(port: u16, tls: bool, key: &Sensitive, user: Option<(&str, &str)>) -> Result<Self, Failure> {
        let address = ServerAddress::Tcp { host: Ipv4Addr::LOCALHOST.to_string(), port: Some(port) };
        // The certificate does not name the loopback address, and nobody else can be listening there.
        Self::to(vec![address], tls.then(|| TlsOptions::builder().allow_invalid_certificates(true).build()), key, user)
    }

    /// `user` is a name and its database.
    fn to(
        hosts: Vec<ServerAddress>,
        tls: Option<TlsOptions>,
        key: &Sensitive,
        user: Option<(&str, &str)>,
    ) -> Result<Self, Failure> {
        let credential = user.map(|(name, database)| {
            let login = Credential::builder().username(name.to_owned()).source(database.to_owned());
            // A member takes this mechanism from its peers whichever ones it offers to clients.
            login.password(key.expose().to_owned()).mechanism(AuthMechanism::ScramSha256).build()
        });
        let mut options = ClientOptions::default();
        (options.direct_connection, options.hosts) = (Some(hosts.len() == 1), hosts);
        options.app_name = Some("holdfast-agent".into());
        options.credential = credential;
        options.tls = tls.map(Tls::Enabled);
        options.max_pool_size = Some(CONNECTIONS);
        options.max_idle_time = Some(Duration::from_secs(120));
        options.server_selection_timeout = Some(Duration::from_secs(2));
        (options.retry_reads, options.retry_writes) = (Some(false), Some(false));
        Ok(Self {
            client: Client::with_options(options.clone())?,
            arbiter: Arc::new(ArbiterClient::new(options, key.clone())),
        })
    }

    pub async fn ask(&self, command: Document) -> Result<Document, Failure> {
        self.run("admin", command, QUICK).await
    }

    /// Returns once a majority has the change.
    pub async fn write(&self, database: &str, mut command: Document) -> Result<Document, Failure> {
        command.insert("writeConcern", doc! { "w": "majority", "wtimeout": WRITE.as_millis() as i64 });
        self.run(database, command, WRITE + QUICK).await
    }

    pub async fn run(&self, database: &str, command: Document, deadline: Duration) -> Result<Document, Failure> {
        let reply = within(deadline, self.send(database, command)).await?;
        let failed_write = reply.get_array("writeErrors").ok().and_then(|errors| errors.first()?.as_document());
        match failed_write.or(reply.get_document("writeConcernError").ok()) {
            Some(error) => Err(Failure::of(integer(error, "code").unwrap_or(0), text(error, "errmsg"))),
            None => Ok(reply),
        }
    }

    async fn send(&self, database: &str, command: Document) -> Result<Document, Error> {
        if !self.arbiter.is_open() {
            match self.client.database(database).run_command(command.clone()).await {
                Err(error) if is_unauthorized(&error) => {}
                outcome => return outcome,
            }
        }
        self.arbiter.run(database, command).await
    }

    /// Every document of a collection in `admin`.
    pub async fn read_all(&self, collection: &str) -> Result<Vec<Document>, Failure> {
        let collection = self.client.database("admin").collection::<Document>(collection);
        within(WRITE, async { collection.find(doc! {}).read_concern(ReadConcern::local()).await?.try_collect().await })
            .await
    }

    /// The result of a pipeline on a collection in `config`, as a majority has it.
    pub async fn aggregate(&self, collection: &str, pipeline: Vec<Document>) -> Result<Vec<Document>, Failure> {
        let collection = self.client.database("config").collection::<Document>(collection);
        let results = collection.aggregate(pipeline).read_concern(ReadConcern::majority());
        within(OPLOG, async { results.await?.try_collect().await }).await
    }

    /// The names of a database's collections that match.
    pub async fn collections(&self, database: &str, filter: Document) -> Result<Vec<String>, Failure> {
        within(OPLOG, self.client.database(database).list_collection_names().filter(filter).into_future()).await
    }

    pub async fn oplog(&self, filter: Document) -> Result<OplogEntries, Failure> {
        let oplog = self.raw_oplog();
        within(OPLOG, oplog.find(filter).read_concern(ReadConcern::local()).into_future()).await.map(OplogEntries)
    }

    /// The oldest entry for the order 1, and the newest for -1.
    pub async fn oplog_edge(&self, order: i32) -> Result<Option<RawDocumentBuf>, Failure> {
        let oplog = self.raw_oplog();
        let find = oplog.find_one(doc! {}).sort(doc! { "$natural": order }).read_concern(ReadConcern::local());
        within(OPLOG, find.into_future()).await
    }

    fn raw_oplog(&self) -> Collection<RawDocumentBuf> {
        self.client.database("local").collection("oplog.rs")
    }
}

/// It holds one batch at a time.
pub struct OplogEntries(Cursor<RawDocumentBuf>);

impl OplogEntries {
    pub async fn advance(&mut self) -> Result<bool, Failure> {
        within(OPLOG, self.0.advance()).await
    }

    pub fn current(&self) -> &RawDocument {
        self.0.current()
    }
}

async fn within<T>(deadline: Duration, call: impl Future<Output = Result<T, Error>>) -> Result<T, Failure> {
    Ok(timeout(deadline, call).await.map_err(|_| Failure::Transient("the server did not answer in time".into()))??)
}

/// Servers vary in which type of number they send.
pub fn number(value: &Bson) -> Option<f64> {
    match *value {
        Bson::Int32(value) => Some(value.into()),
        Bson::Int64(value) => Some(value as f64),
        Bson::Double(value) => Some(value),
        _ => None,
    }
}

pub fn integer(document: &Document, key: &str) -> Option<i64> {
    document.get(key).and_then(number).map(|value| value as i64)
}

pub fn text<'a>(document: &'a Document, key: &str) -> &'a str {
    document.get_str(key).unwrap_or_default()
}

pub fn documents<'a>(document: &'a Document, key: &str) -> impl Iterator<Item = &'a Document> + use<'a> {
    document.get_array(key).ok().into_iter().flatten().filter_map(Bson::as_document)
}
