//! Random numbers, and the cryptography behind the agent's TLS.

use std::sync::Arc;

use anyhow::{Context, Result};
use ring::rand::{SystemRandom, generate};
use rustls::crypto::CryptoProvider;

pub fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, but the other provider is written in C")]
    Arc::new(rustls::crypto::ring::default_provider())
}

pub fn random<const N: usize>() -> Result<[u8; N]> {
    Ok(generate(&SystemRandom::new()).ok().context("the system gives no random numbers")?.expose())
}
