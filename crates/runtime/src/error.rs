use std::future::Future;
use std::time::Duration;

/// kube sets no read timeout and retries throttled calls by itself, so nothing else bounds a call.
const DEADLINE: Duration = Duration::from_secs(20);

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the API server did not answer within {} s", DEADLINE.as_secs())]
    Deadline,
    /// The API server's own answer.
    #[error("{}", .0.message)]
    Api(Box<kube::core::Status>),
    #[error(transparent)]
    Client(Box<kube::Error>),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("{kind} {name} exists and does not belong to this database; delete it, or give the database another name")]
    NotOurs { kind: String, name: String },
    #[error("the kind {0} is not installed, or Holdfast may not list it")]
    KindMissing(String),
    #[error("the cluster {cluster} cannot be reached: {cause}")]
    Unreachable { cluster: String, cause: String },
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Api(status),
            other => Self::Client(Box::new(other)),
        }
    }
}

impl Error {
    /// The HTTP status, if the API server answered.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Api(status) => Some(status.code),
            _ => None,
        }
    }

    pub fn message(&self) -> String {
        self.to_string()
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// A precondition failed or the object exists already: what was observed is out of date.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// The object changed or went after it was observed. That is routine, and the next reconcile repairs it.
    pub fn is_stale(&self) -> bool {
        self.is_conflict() || self.is_not_found() || self.is_namespace_ending()
    }

    pub fn is_invalid_field(&self, field: &str) -> bool {
        self.code() == Some(422) && self.has_cause(|cause| cause.field == field)
    }

    fn is_namespace_ending(&self) -> bool {
        self.has_cause(|cause| cause.reason == "NamespaceTerminating")
    }

    fn has_cause(&self, matches: impl Fn(&kube::core::response::StatusCause) -> bool) -> bool {
        matches!(self, Self::Api(status) if status.details.iter().flat_map(|details| &details.causes).any(matches))
    }

    /// The same request will fail again until somebody changes something, so the user should hear of it.
    pub fn is_lasting(&self) -> bool {
        matches!(self, Self::NotOurs { .. } | Self::KindMissing(_))
            || matches!(self.code(), Some(400 | 403 | 413 | 422))
    }
}

/// Bounds a call to the API server.
pub trait Deadline<T>: Future<Output = kube::Result<T>> + Send + Sized {
    fn deadline(self) -> impl Future<Output = Result<T>> + Send {
        // Boxed, because kube's futures are large and would swell every caller's.
        let call = Box::pin(self);
        async { Ok(tokio::time::timeout(DEADLINE, call).await.map_err(|_| Error::Deadline)??) }
    }
}

impl<T, F: Future<Output = kube::Result<T>> + Send> Deadline<T> for F {}
