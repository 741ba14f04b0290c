//! The reasons in conditions and events. Alerts and scripts match on them, so a name never changes.
//!
//! Those that an agent or Kubernetes reports pass through as text.

use std::fmt;

macro_rules! reasons {
    ($($name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
        pub enum Reason {
            $($name,)*
        }

        impl Reason {
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)*
                }
            }
        }
    };
}

reasons! {
    AddMember,
    AddressNotConfigured,
    AdministratorRefused,
    ApiKeyLost,
    ApiKeyRefused,
    ApiKeyUnsaved,
    BackupsNotInstalled,
    CertManagerMissing,
    CertificateExpiring,
    CertificatePending,
    ChangeRefused,
    ChangeRejected,
    ClaimsNotManaged,
    ClusterUnreachable,
    ColdStartUnguarded,
    ConfigMapMissing,
    CreateStatefulSet,
    DataLost,
    DatabaseMissing,
    DatabaseUnusable,
    DeleteClaim,
    DeleteStatefulSet,
    DeletionRefused,
    DoubtfulVersions,
    DrainBlocked,
    EnablingTls,
    EncryptionRequired,
    FatalCluster,
    FeatureVersionBehind,
    GenKeyChanged,
    GenKeyMissing,
    GrowVolume,
    Halted,
    HostChangeRefused,
    InvalidAnnotation,
    InvalidBundle,
    InvalidCertificate,
    InvalidConfigMap,
    InvalidPolicy,
    InvalidSecret,
    InvalidSource,
    InvalidSpec,
    InvalidState,
    MajorityLost,
    ManagedByAnotherOperator,
    MemberUnready,
    NameTaken,
    NamespaceNotAccepting,
    NoBackupStores,
    NoBackups,
    NoSuccessor,
    NodeBlockRefused,
    NotInCluster,
    OpenToAllNamespaces,
    OpsManagerRefused,
    OpsManagerUnreachable,
    Paused,
    PodCannotStart,
    PodNotCreated,
    PodNotStopping,
    PolicyMissing,
    PrometheusOperatorMissing,
    Rebuild,
    ReferenceRefused,
    Refused,
    Reload,
    RemoveMember,
    RequestFailed,
    RequestRefused,
    Restart,
    RestartServer,
    RestartWouldLoseData,
    RestoreFailed,
    Restoring,
    RotatingKeyfile,
    ScaleInRefused,
    SecretMissing,
    SecretTaken,
    SettingFeatureVersion,
    SharedIssuer,
    SourceMissing,
    StepRejected,
    StorageTypeRefused,
    StoreMissing,
    StoreTaken,
    Switchover,
    TlsChangeRefused,
    TooManyClusters,
    TopologyChangeRefused,
    UnknownCluster,
    UnknownVersion,
    Unreachable,
    UpToDate,
    UpdateTemplate,
    UserMissing,
    UsernameChangeRefused,
    VersionChangeRefused,
    VolumeCannotGrow,
    VolumeLargerThanSpec,
    VolumeLost,
    VolumeShrinkRefused,
    WaitingForApplication,
    WaitingForBudget,
    WaitingForBundle,
    WaitingForCluster,
    WaitingForDaemon,
    WaitingForDatabase,
    WaitingForMember,
    WaitingForNode,
    WaitingForOpsManager,
    WaitingForPods,
    WaitingForPrimary,
    WaitingForRebuildSlot,
    WaitingForRelease,
    WaitingForReload,
    WaitingForStatefulSet,
    WaitingForSwitchover,
    WaitingForVolume,
    WaitingToRebuild,
    WritesStopped,
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}
