//! The cryptography behind the agent's TLS.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

pub fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, but the other provider is written in C")]
    Arc::new(rustls::crypto::ring::default_provider())
}
