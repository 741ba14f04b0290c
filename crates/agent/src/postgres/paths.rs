//! The files that the agent keeps. Those on the volume are a stored format: later releases must find them.

pub use holdfast_protocol::postgres::{DATA_DIR as DATA, VOLUME_DIR as VOLUME};

pub const WAL: &str = "/var/pv/data/pg_wal";
pub const REPLICATION_SLOTS: &str = "/var/pv/data/pg_replslot";
pub const STANDBY_SIGNAL: &str = "/var/pv/data/standby.signal";

pub const STATE: &str = "/var/pv/holdfast.state";
pub const PROBE: &str = "/var/pv/holdfast.probe";
/// The names of the primary's logical slots, one on each line.
pub const SLOTS: &str = "/var/pv/holdfast.slots";
/// Holds the `_init` files of unlogged relations, as `DATABASE.FILE`, while a primary begins a timeline.
pub const UNLOGGED: &str = "/var/pv/holdfast.unlogged";
/// Exists from then until the unlogged GiST indexes are built anew.
pub const REINDEX: &str = "/var/pv/holdfast.reindex";
/// Exists while `pg_rewind` may have left the data half changed.
pub const REWINDING: &str = "/var/pv/holdfast.rewinding";
/// New data is built here, and becomes [`DATA`] by a rename.
pub const SCRATCH: &str = "/var/pv/holdfast.scratch";
/// Data that is given up moves here by a rename, and is then deleted at leisure.
pub const TRASH: &str = "/var/pv/holdfast.trash";
/// What a major upgrade builds. It goes when a server starts.
pub const UPGRADE: &str = "/var/pv/holdfast.upgrade";
/// The data under the new version. It becomes [`DATA`] by a rename.
pub const UPGRADED: &str = "/var/pv/holdfast.upgrade/data";
/// Holds the identity of [`UPGRADED`], once that is whole and on disk.
pub const STAGED: &str = "/var/pv/holdfast.upgrade/staged";
/// Exists from an upgrade until the planner's statistics have been gathered.
pub const ANALYZE: &str = "/var/pv/data/holdfast.analyze";

/// In a data directory: the system identifiers that it had before each major upgrade, one on each line.
pub const ANCESTORS_FILE: &str = "holdfast.ancestors";
/// In a data directory: the settings that were given to initdb, which outrank our defaults.
pub const INITDB_SETTINGS_FILE: &str = "holdfast.initdb.conf";
/// In a data directory that its group may read. The kubelet changes the modes, so they cannot tell.
pub const GROUP_ACCESS_FILE: &str = "holdfast.group-access";
/// In a data directory that began as an import: the name of its source.
pub const IMPORTED_FILE: &str = "holdfast.imported";

pub const CONFIG: &str = "/opt/holdfast/postgresql.conf";
pub const USER_CONFIG: &str = "/opt/holdfast/user.conf";
pub const TUNING: &str = "/opt/holdfast/tuning.conf";
pub const TRIAL_CONFIG: &str = "/opt/holdfast/trial.conf";
pub const TRIAL_USER_CONFIG: &str = "/opt/holdfast/trial-user.conf";
pub const HBA: &str = "/opt/holdfast/pg_hba.conf";
pub const PASSWORD: &str = "/opt/holdfast/replication.pgpass";
pub const RESTORE_SOCKET: &str = "/opt/holdfast/restore.socket";
pub const CERTIFICATE: &str = "/opt/holdfast/server.crt";
pub const KEY: &str = "/opt/holdfast/server.key";
pub const CA: &str = "/opt/holdfast/ca.crt";
