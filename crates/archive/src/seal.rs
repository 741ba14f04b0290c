//! The form of every object: a header that zstd skips, and a zstd frame that may be encrypted.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail, ensure};
use holdfast_protocol::Sensitive;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::hmac;
use ring::rand::{SecureRandom, SystemRandom};

use crate::bucket::MAX_OBJECT;
use crate::model::SECRETS;

pub const FORMAT: u8 = 1;
const LEVEL: i32 = 3;
/// A skippable frame's magic number and length, and our own mark.
const START: &[u8; 10] = b"\x50\x2a\x4d\x18\x28\0\0\0HF";
const FORMAT_AT: usize = 10;
const ENCRYPTED_AT: usize = 11;
const CHECKSUM_AT: usize = 12;
const SALT_AT: usize = 16;
const HEADER: usize = 48;

#[derive(Clone)]
pub struct Key(hmac::Key);

impl Key {
    /// White space around it does not count, as editors add some.
    pub fn new(text: &Sensitive) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, text.expose().trim().as_bytes()))
    }

    /// Tells keys apart without betraying them.
    pub fn id(&self) -> String {
        self.digest(b"holdfast key id")
    }

    /// The padding makes the text longer than a salt, so that this is never part of an object's key.
    pub fn digest(&self, text: &[u8]) -> String {
        hex::encode(&hmac::sign(&self.0, &[&[0; HEADER], text].concat()).as_ref()[..8])
    }

    /// Each object has a key of its own, so the nonce can be fixed.
    fn for_salt(&self, salt: &[u8]) -> (LessSafeKey, Nonce) {
        let key = UnboundKey::new(&AES_256_GCM, hmac::sign(&self.0, salt).as_ref()).expect("SHA-256 gives 32 bytes");
        (LessSafeKey::new(key), Nonce::assume_unique_for_key([0; 12]))
    }
}

/// `name` is bound to the content, so that one object cannot pass for another.
pub fn seal(name: &str, content: &[u8], key: Option<&Key>) -> Result<Vec<u8>> {
    let mut object =
        Vec::with_capacity(HEADER + zstd::zstd_safe::compress_bound(content.len()) + AES_256_GCM.tag_len());
    object.extend_from_slice(START);
    object.extend([FORMAT, key.is_some().into()]);
    object.resize(HEADER, 0);
    let mut frame = std::io::Cursor::new(&mut object);
    frame.set_position(HEADER as u64);
    zstd::bulk::Compressor::new(LEVEL)?.compress_to_buffer(content, &mut frame)?;
    if let Some(key) = key {
        let (header, body) = object.split_at_mut(HEADER);
        SystemRandom::new().fill(&mut header[SALT_AT..]).map_err(|_| anyhow!("there are no random numbers"))?;
        let (key, nonce) = key.for_salt(&header[SALT_AT..]);
        let tag =
            key.seal_in_place_separate_tag(nonce, Aad::from(name), body).map_err(|_| anyhow!("cannot encrypt"))?;
        object.extend_from_slice(tag.as_ref());
    }
    let checksum = checksum(name, &object);
    object[CHECKSUM_AT..SALT_AT].copy_from_slice(&checksum);
    Ok(object)
}

/// Its errors continue the sentence "the object NAME ...".
pub fn open(name: &str, mut object: Vec<u8>, key: Option<&Key>) -> Result<Vec<u8>> {
    ensure!(object.len() > HEADER && object.starts_with(START), "is corrupt: it does not begin as a backup's does");
    let format = object[FORMAT_AT];
    ensure!(
        format == FORMAT,
        "is of format {format}, and this agent reads {FORMAT}: it is corrupt, or needs a later Holdfast"
    );
    ensure!(object[CHECKSUM_AT..SALT_AT] == checksum(name, &object), "is corrupt: its checksum does not match");
    let (header, body) = object.split_at_mut(HEADER);
    let frame = match (header[ENCRYPTED_AT], key) {
        (0, None) => body,
        (1, Some(key)) => {
            let (key, nonce) = key.for_salt(&header[SALT_AT..]);
            let opened = key.open_in_place(nonce, Aad::from(name), body);
            opened.map_err(|_| anyhow!("was altered, or is encrypted with another key"))?
        }
        _ => bail!("is corrupt: it is not encrypted as its history is"),
    };
    let size = zstd::zstd_safe::get_frame_content_size(frame).ok().flatten().filter(|size| *size <= MAX_OBJECT);
    let size = size.ok_or_else(|| anyhow!("is corrupt: it holds no frame of a size that Holdfast writes"))?;
    zstd::bulk::decompress(frame, size as usize).map_err(|error| anyhow!("is corrupt: {error}"))
}

/// Restored secrets as text, for the way from an agent to the operator.
pub fn seal_secrets(secrets: &BTreeMap<String, Sensitive>, key: &Key) -> Result<String> {
    seal(SECRETS, &serde_json::to_vec(secrets)?, Some(key)).map(hex::encode)
}

pub fn open_secrets(sealed: &str, key: &Key) -> Result<BTreeMap<String, Sensitive>> {
    // The parser's own message could quote a secret.
    serde_json::from_slice(&open(SECRETS, hex::decode(sealed)?, Some(key))?).map_err(|_| anyhow!("cannot be read"))
}

fn checksum(name: &str, object: &[u8]) -> [u8; 4] {
    crc32c::crc32c_append(crc32c::crc32c(name.as_bytes()), &object[SALT_AT..]).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(text: &str) -> Key {
        Key::new(&Sensitive::new(text))
    }

    #[test]
    fn any_changed_or_missing_byte_is_noticed() {
        for key in [None, Some(key("k"))] {
            let object = seal("a", b"some rows", key.as_ref()).unwrap();
            assert_eq!(open("a", object.clone(), key.as_ref()).unwrap(), b"some rows");
            for at in 0..object.len() {
                let mut changed = object.clone();
                changed[at] ^= 1;
                for damaged in [changed, object[..at].to_vec()] {
                    assert!(open("a", damaged, key.as_ref()).unwrap_err().to_string().contains("corrupt"), "{at}");
                }
            }
            assert!(open("b", object, key.as_ref()).is_err(), "it passed under another name");
        }
    }

    #[test]
    fn only_its_key_opens_an_encrypted_object_and_a_plain_one_cannot_stand_in() {
        let object = seal("a", b"some rows", Some(&key("k"))).unwrap();
        assert!(!object.windows(4).any(|bytes| bytes == b"rows"));
        assert!(open("a", object.clone(), Some(&key("k\r\n"))).is_ok());
        assert!(open("a", object.clone(), Some(&key("j"))).unwrap_err().to_string().contains("another key"));
        assert!(open("a", object, None).is_err());
        assert!(open("a", seal("a", b"forged", None).unwrap(), Some(&key("k"))).is_err());
    }

    #[test]
    fn zstd_alone_reads_plain_objects_in_a_row() {
        let objects =
            [seal("a", b"one ", None).unwrap(), seal("b", b"", None).unwrap(), seal("c", b"two", None).unwrap()];
        assert_eq!(zstd::decode_all(&objects.concat()[..]).unwrap(), b"one two");
    }

    #[test]
    fn a_fuzzed_object_is_refused_or_holds_what_was_sealed() {
        let content = b"some rows, some rows, some rows".repeat(9);
        for key in [None, Some(key("k"))] {
            let sealed = seal("a", &content, key.as_ref()).unwrap();
            holdfast_test_support::fuzz_within(MAX_OBJECT, &[&sealed], |bytes| {
                assert!(open("a", bytes.into(), key.as_ref()).ok().is_none_or(|opened| opened == content));
                // With its checksum repaired, the damage reaches the cipher and the decompressor.
                let mut repaired = bytes.to_vec();
                if repaired.len() > HEADER {
                    repaired[CHECKSUM_AT..SALT_AT].copy_from_slice(&checksum("a", bytes));
                }
                let opened = open("a", repaired, key.as_ref());
                opened.inspect(|opened| assert!(key.is_none() || *opened == content)).is_ok()
            });
        }
    }
}
