//! Keeps the operator's calls away from loopback and link-local addresses, whatever a manifest's host name resolves to.

use std::io;
use std::net::SocketAddr;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use hyper_util::client::legacy::connect::dns::Name;

use crate::address::is_local;

/// It is asked for names only. Validation refuses a local address that is written out.
#[derive(Clone)]
pub struct Resolver;

impl tower_service::Service<Name> for Resolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let remote: Vec<_> = found.filter(|address| !is_local(address.ip())).collect();
            if remote.is_empty() {
                return Err(io::Error::other("its name has a loopback or link-local address; give its own address"));
            }
            Ok(remote.into_iter())
        })
    }
}
