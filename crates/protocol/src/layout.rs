//! Where things are inside a database pod.
//!
//! The init container runs `/holdfast-agent install DIR` from Holdfast's image, and the database container runs
//! `DIR/holdfast-agent ENGINE`, where `DIR` is [`TOOLS_DIR`].

/// The agent's path in Holdfast's own image.
pub const AGENT_IN_IMAGE: &str = "/holdfast-agent";
/// An `emptyDir` with the agent's binary and the files that it renders.
pub const TOOLS_DIR: &str = "/opt/holdfast";
pub const AGENT_IN_POD: &str = "/opt/holdfast/holdfast-agent";

/// The mounted Secret that holds the [`Bundle`](crate::Bundle) under [`BUNDLE_KEY`].
pub const BUNDLE_DIR: &str = "/etc/holdfast/bundle";
pub const BUNDLE_KEY: &str = "bundle.json";

/// A downward API volume with one file for each annotation that the agent reads.
pub const POD_INFO_DIR: &str = "/etc/holdfast/pod";
pub const CONFIG_FILE: &str = "config";
pub const REQUEST_FILE: &str = "request";
pub const BASE_BACKUP_FILE: &str = "copy";

/// Names the entry of [`Bundle::configs`](crate::Bundle::configs) that this pod runs. Changing it reloads the server.
pub const CONFIG_ANNOTATION: &str = "holdfast.dev/config";
/// Holds a [`Request`](crate::Request) as JSON.
pub const REQUEST_ANNOTATION: &str = "holdfast.dev/request";
/// Orders a base backup from this member, by the id that it is to have. Removing this cancels it.
pub const BASE_BACKUP_ANNOTATION: &str = "holdfast.dev/copy";
/// Holds the agent's [`Report`](crate::Report) as JSON.
pub const REPORT_ANNOTATION: &str = "holdfast.dev/report";
/// On the Lease: the election record as JSON. The operator creates the Lease without it, and only agents write it.
pub const RECORD_ANNOTATION: &str = "holdfast.dev/record";

/// Environment variables of the database container, from the downward API.
pub const POD_NAME_VARIABLE: &str = "HOLDFAST_POD_NAME";
pub const POD_NAMESPACE_VARIABLE: &str = "HOLDFAST_POD_NAMESPACE";
pub const POD_IP_VARIABLE: &str = "HOLDFAST_POD_IP";

/// Agents exchange signed messages here.
pub const PEER_PORT: u16 = 2380;
/// Read-only and unauthenticated: the paths below.
pub const STATUS_PORT: u16 = 56790;
pub const READY_PATH: &str = "/readyz";
pub const STATUS_PATH: &str = "/status";
pub const METRICS_PATH: &str = "/metrics";
