use serde::{Deserialize, Serialize};

/// What an agent can do that the first release's could not. An operator holds a feature back until the agents that
/// need it report it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Capability {
    /// Postgres: commits wait for a standby, unless the election's record says that the primary is alone.
    AdaptiveSync,
    /// Postgres: logical replication slots follow the primary.
    SlotFailover,
    /// Postgres: TLS between members, and for the clients that ask for it.
    OptionalTls,
    /// Postgres: settings follow the pod's resources and the bundle's tuning.
    Tuning,
    /// Postgres: it can follow a source, and records its final position when it is halted.
    StandbyCluster,
    /// Postgres: the election's timeout can be set, and is shorter by default.
    ElectionTiming,
    /// Postgres: it tells poolers where the primary is, and has them pause before that stops.
    Poolers,
    /// Postgres: it keeps the databases and roles of the [access Secret](crate::access).
    Access,
    /// Postgres: it applies the user's rules for `pg_hba.conf`.
    HbaRules,
    /// Aerospike: it reports how full each namespace is, and drains a node that is to leave.
    SafeScaleIn,
    /// Aerospike: `cold-start-empty` erases only what the other nodes are known to have.
    GuardedColdStart,
    /// Aerospike: it reports each namespace's replication factor, and changes it together with the other nodes'.
    ReplicationFactor,
    /// Aerospike: a cluster can be stable without the members that the bundle lets it ignore.
    IgnoredMembers,
    #[serde(other)]
    Unknown,
}
