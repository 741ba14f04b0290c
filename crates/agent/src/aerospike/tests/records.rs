//! The least of a client. Any node takes any record, and passes it on.

use std::ops::Range;

use super::Connection;

const MESSAGE: u8 = 3;
const NOT_FOUND: u8 = 2;

fn field(id: u8, data: &[u8]) -> Vec<u8> {
    [&(data.len() as u32 + 1).to_be_bytes()[..], &[id], data].concat()
}

async fn transact(connection: &mut Connection, key: u32, is_write: bool) -> u8 {
    let mut header = [0; 22];
    (header[0], header[19]) = (22, 2);
    // The flags of a write with one operation, or of a read of all bins.
    (header[1], header[2], header[21]) = if is_write { (0, 1, 1) } else { (3, 0, 0) };
    let digest = ring::digest::digest(&ring::digest::SHA256, &key.to_be_bytes());
    let bin = if is_write { field(2, b"\x03\0\x01nvalue") } else { Vec::new() };
    let message = [header.into(), field(0, b"test"), field(4, &digest.as_ref()[..20]), bin].concat();
    connection.send(MESSAGE, &message).await.unwrap();
    connection.receive().await.unwrap().1[5]
}

pub async fn write(connection: &mut Connection, keys: Range<u32>) {
    for key in keys {
        assert_eq!(transact(connection, key, true).await, 0, "writing record {key}");
    }
}

pub async fn missing(connection: &mut Connection, keys: Range<u32>) -> usize {
    let mut missing = 0;
    for key in keys {
        let result = transact(connection, key, false).await;
        assert!(matches!(result, 0 | NOT_FOUND), "reading record {key}: result {result}");
        missing += usize::from(result == NOT_FOUND);
    }
    missing
}
