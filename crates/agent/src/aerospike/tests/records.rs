//! The least of a client. Any node takes any record, and passes it on.

use std::ops::Range;

use super::Connection;

const MESSAGE: u8 = 3;
const NOT_FOUND: u8 = 2;

fn field(id: u8, data: &[u8]) -> Vec<u8> {
    [&(data.len() as u32 + 1).to_be_bytes()[..], &[id], data].concat()
}

/// The two bytes of flags.
const READ: [u8; 2] = [3, 0];
const WRITE: [u8; 2] = [0, 1];
const DELETE: [u8; 2] = [0, 3];

/// A write gives the record one bin with this value.
async fn transact(connection: &mut Connection, key: u32, flags: [u8; 2], value: &[u8]) -> u8 {
    let (mut header, is_write) = ([0; 22], flags == WRITE);
    (header[0], header[19], header[21]) = (22, 2, is_write.into());
    [header[1], header[2]] = flags;
    let digest = ring::digest::digest(&ring::digest::SHA256, &key.to_be_bytes());
    let bin = if is_write { field(2, &[b"\x03\0\x01n", value].concat()) } else { Vec::new() };
    let message = [header.into(), field(0, b"test"), field(4, &digest.as_ref()[..20]), bin].concat();
    connection.send(MESSAGE, &message).await.unwrap();
    connection.receive().await.unwrap().1[5]
}

pub async fn write(connection: &mut Connection, keys: Range<u32>) {
    for key in keys {
        assert_eq!(transact(connection, key, WRITE, b"value").await, 0, "writing record {key}");
    }
}

pub async fn delete(connection: &mut Connection, keys: Range<u32>) {
    for key in keys {
        assert_eq!(transact(connection, key, DELETE, &[]).await, 0, "deleting record {key}");
    }
}

/// Each record takes 100 kB.
pub async fn write_large(connection: &mut Connection, keys: Range<u32>) {
    for key in keys {
        assert_eq!(transact(connection, key, WRITE, &[b'x'; 100_000]).await, 0, "writing record {key}");
    }
}

pub async fn missing(connection: &mut Connection, keys: Range<u32>) -> usize {
    let mut missing = 0;
    for key in keys {
        let result = transact(connection, key, READ, &[]).await;
        assert!(matches!(result, 0 | NOT_FOUND), "reading record {key}: result {result}");
        missing += usize::from(result == NOT_FOUND);
    }
    missing
}
