//! Secrets that bundles carry.

use std::fmt;

use serde::{Deserialize, Serialize};

/// PEM text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TlsFiles {
    pub certificate: String,
    pub key: Sensitive,
    /// The CAs that client certificates are checked against.
    pub ca: String,
}

impl TlsFiles {
    /// What clients can verify the server with. For a public issuer, `ca` holds only the certificate itself.
    pub fn issuers(&self) -> Option<&str> {
        (self.ca != self.certificate).then_some(&self.ca)
    }
}

/// Text that must not reach a WAL or oplog: it has no `Display`, and `Debug` hides it.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Sensitive(String);

impl Sensitive {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Sensitive {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<hidden>")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debug_output_hides_secrets() {
        let tls = TlsFiles { certificate: "public".into(), key: Sensitive::new("hunter2"), ca: String::new() };
        let text = format!("{tls:?}");
        assert!(text.contains("public") && !text.contains("hunter2"), "{text}");
    }
}
