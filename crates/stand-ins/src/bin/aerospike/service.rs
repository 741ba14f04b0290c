//! The service port, and its messages about records.

use std::sync::Arc;

use anyhow::{Context, Result, bail};

use crate::admin::{self, Session};
use crate::log::timestamp;
use crate::net::{self, Connection, RESULT_BYTE, SHIPPED};
use crate::node::Node;
use crate::{info, records, xdr};

const HEADER: usize = 22;
const NAMESPACE_FIELD: u8 = 0;
const DIGEST_FIELD: u8 = 4;
const READ_OPERATION: u8 = 1;

const NOT_FOUND: u8 = 2;
const UNAVAILABLE: u8 = 11;
const UNSUPPORTED: u8 = 16;
const NO_NAMESPACE: u8 = 20;

pub async fn serve(node: Arc<Node>, mut connection: Connection) -> Result<()> {
    let mut session = Session { user: None, remote: connection.remote, client_name: connection.client_name.clone() };
    loop {
        let (kind, body) = connection.receive().await?;
        let reply = match kind {
            net::INFO => info::answer(&node, &session, &String::from_utf8_lossy(&body)).into_bytes(),
            net::ADMIN => admin::answer(&node, &mut session, &body).context("bad admin message")?,
            net::MESSAGE => transact(&node, &session, &body).await.context("bad message")?,
            _ => bail!("bad frame"),
        };
        connection.send(kind, &reply).await?;
    }
}

/// A put replaces the whole record, and a get returns all of it.
async fn transact(node: &Node, session: &Session, body: &[u8]) -> Option<Vec<u8>> {
    let (header, mut rest) = body.split_at_checked(HEADER)?;
    let count = |at: usize| u16::from_be_bytes([header[at], header[at + 1]]);
    let fields = net::fields(&mut rest, count(18).into())?;
    let field = |wanted| fields.iter().find(|(id, _)| *id == wanted).map(|(_, data)| *data);
    let (namespace, is_write) = (std::str::from_utf8(field(NAMESPACE_FIELD)?).ok()?, header[2] & 1 != 0);
    let is_delete = header[2] & 2 != 0;
    let Some(digest) = field(DIGEST_FIELD).map(hex::encode).filter(|_| !is_write || is_delete == (count(20) == 0))
    else {
        return Some(reply(UNSUPPORTED, 0, &[]));
    };
    if let Err(result) = session.needs(node, if is_write { &admin::WRITERS } else { &admin::READERS }) {
        return Some(reply(result, 0, &[]));
    }
    match node.state().namespaces.get_mut(namespace) {
        Some(held) if is_write => held.writes += 1,
        Some(held) => held.reads += 1,
        None => return Some(reply(NO_NAMESPACE, 0, &[])),
    }
    if !is_write {
        return Some(match records::get(node, namespace, &digest).await {
            Ok(Some((_, count, bins))) => reply(0, count, &hex::decode(bins).ok()?),
            Ok(None) => reply(NOT_FOUND, 0, &[]),
            Err(_) => reply(UNAVAILABLE, 0, &[]),
        });
    }
    // Operations have the shape of fields.
    let operations = net::fields(&mut rest, count(20).into())?;
    let bins: Vec<u8> = operations.iter().flat_map(|(_, bin)| net::field(READ_OPERATION, bin)).collect();
    if records::put(node, namespace, &digest, (timestamp(), count(20), hex::encode(bins))).await.is_err() {
        return Some(reply(UNAVAILABLE, 0, &[]));
    }
    if header[1] & SHIPPED == 0 {
        xdr::enqueue(&mut node.state(), namespace, body);
    }
    Some(reply(0, 0, &[]))
}

fn reply(result: u8, count: u16, bins: &[u8]) -> Vec<u8> {
    let mut header = [0; HEADER];
    // The tenth byte ends the generation.
    (header[0], header[RESULT_BYTE], header[9]) = (HEADER as u8, result, 1);
    [&header[..20], &count.to_be_bytes(), bins].concat()
}
