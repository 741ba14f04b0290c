//! The spec's closed sets of values. The fields that hold them say what each value means.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! choices {
    ($($item:item)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        $item
    )*};
}

choices! {
    pub enum StandbyMode { Hot, Warm }

    pub enum StreamingMode { Asynchronous, Synchronous }

    pub enum SynchronousMode { Any, First }

    pub enum CommitLevel { On, RemoteApply, RemoteWrite, Local, Off }

    pub enum StorageType { Durable, Ephemeral }

    // Safest first.
    #[derive(Default)]
    pub enum DeletionPolicy { DoNotTerminate, #[default] Halt, Delete, WipeOut }

    #[serde(rename_all = "lowercase")]
    pub enum ClientAuthMode { Md5, Scram, Cert }

    #[serde(rename_all = "kebab-case")]
    pub enum SslMode { Disable, Allow, Prefer, Require, VerifyCa, VerifyFull }

    #[serde(rename_all = "UPPERCASE")]
    pub enum KeyEncoding { Pkcs1, Pkcs8 }

    #[serde(rename_all = "lowercase")]
    pub enum ServiceAlias { Primary, Standby, Stats }

    pub enum MonitorAgent {
        #[serde(rename = "prometheus.io")]
        Plain,
        #[serde(rename = "prometheus.io/builtin")]
        Builtin,
        #[serde(rename = "prometheus.io/operator")]
        Operator,
    }
}
