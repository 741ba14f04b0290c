use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use serde_json::Value;

/// The API server's audit log from some moment on, for one namespace. It omits the reads of the user `admin`.
pub struct Audit {
    path: PathBuf,
    offset: u64,
    namespace: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuditEvent {
    /// `admin` for tests and for Kubernetes's own components, else a service account.
    pub user: String,
    /// The pod whose token was used, if any.
    pub pod: String,
    pub user_agent: String,
    /// When the request arrived.
    pub time: jiff::Timestamp,
    pub uri: String,
    pub verb: String,
    /// With its subresource, as in `pods/status`.
    pub resource: String,
    pub name: String,
    pub code: u64,
}

impl Audit {
    pub(crate) fn from_now(path: PathBuf, namespace: &str) -> Self {
        let offset = path.metadata().expect("the lab keeps an audit log").len();
        Self { path, offset, namespace: namespace.into() }
    }

    pub fn requests(&self) -> Vec<AuditEvent> {
        let mut file = File::open(&self.path).expect("the lab keeps an audit log");
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(self.offset)).and_then(|_| file.read_to_end(&mut bytes)).expect("a readable log");
        // The first and the last line may be cut short.
        let entries = bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Value>(line).ok());
        entries.filter(|entry| entry["objectRef"]["namespace"] == *self.namespace).map(|entry| event(&entry)).collect()
    }

    /// Attempts to change something, refused ones too.
    pub fn writes(&self) -> Vec<AuditEvent> {
        self.requests().into_iter().filter(|event| !["get", "list", "watch"].contains(&&*event.verb)).collect()
    }
}

fn event(entry: &Value) -> AuditEvent {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let object = &entry["objectRef"];
    let subresource = object["subresource"].as_str().map(|name| format!("/{name}")).unwrap_or_default();
    AuditEvent {
        user: text(&entry["user"]["username"]),
        pod: text(&entry["user"]["extra"]["authentication.kubernetes.io/pod-name"][0]),
        time: text(&entry["requestReceivedTimestamp"]).parse().unwrap_or_default(),
        uri: text(&entry["requestURI"]),
        user_agent: text(&entry["userAgent"]),
        verb: text(&entry["verb"]),
        resource: text(&object["resource"]) + &subresource,
        name: text(&object["name"]),
        code: entry["responseStatus"]["code"].as_u64().unwrap_or_default(),
    }
}
