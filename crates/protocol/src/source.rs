//! A Postgres server outside the database, from which its data comes.

use serde::{Deserialize, Serialize};

use crate::Sensitive;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Source {
    /// The AppBinding that describes it, for messages.
    pub name: String,
    /// Of several, the one that accepts writes is used. Empty if the AppBinding gives no address.
    pub servers: Vec<Address>,
    pub database: String,
    pub username: String,
    pub password: Sensitive,
    /// One of libpq's six.
    pub ssl_mode: String,
    /// PEM text. Present only where `ssl_mode` verifies the server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<ClientCertificate>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Address {
    /// A DNS name or an IP address.
    pub host: String,
    pub port: u16,
}

/// PEM text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClientCertificate {
    pub certificate: String,
    pub key: Sensitive,
}
