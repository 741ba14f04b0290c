//! SCRAM keys (RFC 5802), as mongod derives them and as the original operators store them.

use std::collections::BTreeMap;

use ::hmac::Hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use holdfast_protocol::Sensitive;
use holdfast_protocol::mongodb::Scram;
use holdfast_reconciler::secrets::{random_text, value_of};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use md5::{Digest, Md5};
use ring::{digest, hmac};
use sha1::Sha1;
use sha2::Sha256;

/// By mechanism.
pub type Credentials = BTreeMap<String, Scram>;

type Pbkdf2 = fn(&[u8], &[u8], u32, &mut [u8]) -> Result<(), ::hmac::digest::InvalidLength>;

struct Mechanism {
    name: &'static str,
    rounds: u32,
    /// The Secret's keys for the salt, the stored key and the server key.
    keys: [&'static str; 3],
    /// Not ring's, whose SHA-1 does without the processor's instructions.
    pbkdf2: Pbkdf2,
    hmac: hmac::Algorithm,
}

fn mechanisms() -> [Mechanism; 2] {
    [
        Mechanism {
            name: "SCRAM-SHA-1",
            rounds: 10_000,
            keys: ["sha1-salt", "sha-1-stored-key", "sha-1-server-key"],
            pbkdf2: pbkdf2::pbkdf2::<Hmac<Sha1>>,
            hmac: hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
        },
        Mechanism {
            name: "SCRAM-SHA-256",
            rounds: 15_000,
            keys: ["sha256-salt", "sha-256-stored-key", "sha-256-server-key"],
            pbkdf2: pbkdf2::pbkdf2::<Hmac<Sha256>>,
            hmac: hmac::HMAC_SHA256,
        },
    ]
}

/// Keeps the salts of `earlier`, so the same password gives the same keys. Absent for a password that SASLprep forbids.
pub fn derive(user: &str, password: &Sensitive, earlier: &Credentials) -> Option<Credentials> {
    let hashed = hex::encode(Md5::digest(format!("{user}:mongo:{}", password.expose())));
    let prepared = stringprep::saslprep(password.expose()).ok()?;
    let derived = mechanisms().into_iter().zip([&*hashed, &*prepared]).map(|(mechanism, password)| {
        // mongod takes no other length.
        let length = mechanism.hmac.digest_algorithm().output_len() - 4;
        let reused = earlier.get(mechanism.name).and_then(|earlier| BASE64_STANDARD.decode(&earlier.salt).ok());
        let salt = reused.filter(|salt| salt.len() == length).unwrap_or_else(|| random_text(length).expose().into());
        (mechanism.name.to_owned(), mechanism.keys_of(password, &salt))
    });
    Some(derived.collect())
}

impl Mechanism {
    fn keys_of(&self, password: &str, salt: &[u8]) -> Scram {
        let hash = self.hmac.digest_algorithm();
        let mut salted = vec![0; hash.output_len()];
        (self.pbkdf2)(password.as_bytes(), salt, self.rounds, &mut salted).expect("HMAC takes a key of any length");
        let sign = |text: &str| hmac::sign(&hmac::Key::new(self.hmac, &salted), text.as_bytes());
        Scram {
            iteration_count: self.rounds,
            salt: BASE64_STANDARD.encode(salt),
            stored_key: Sensitive::new(BASE64_STANDARD.encode(digest::digest(hash, sign("Client Key").as_ref()))),
            server_key: Sensitive::new(BASE64_STANDARD.encode(sign("Server Key"))),
        }
    }
}

pub fn read(secret: &Secret) -> Option<Credentials> {
    let read = mechanisms().into_iter().map(|mechanism| {
        let [salt, stored_key, server_key] = mechanism.keys.map(|key| str::from_utf8(value_of(secret, key)?).ok());
        let (stored_key, server_key) = (Sensitive::new(stored_key?), Sensitive::new(server_key?));
        Some((
            mechanism.name.to_owned(),
            Scram { iteration_count: mechanism.rounds, salt: salt?.into(), stored_key, server_key },
        ))
    });
    read.collect()
}

pub fn to_data(credentials: &Credentials) -> BTreeMap<String, ByteString> {
    let entries = mechanisms().into_iter().filter_map(|mechanism| {
        let scram = credentials.get(mechanism.name)?;
        Some(mechanism.keys.into_iter().zip([&*scram.salt, scram.stored_key.expose(), scram.server_key.expose()]))
    });
    entries.flatten().map(|(key, text)| (key.into(), ByteString(text.into()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_keys_are_those_that_rfc_7677s_exchange_implies() {
        let [_, sha256] = mechanisms();
        let salt = BASE64_STANDARD.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap();
        let scram = Mechanism { rounds: 4096, ..sha256 }.keys_of("pencil", &salt);
        assert_eq!(scram.stored_key.expose(), "WG5d8oPm3OtcPnkdi4Uo7BkeZkBFzpcXkuLmtbsT4qY=");
        assert_eq!(scram.server_key.expose(), "wfPLwcE6nTWhTAmQ7tl2KeoiWGPlZqQxSrmfPwDl2dU=");
    }

    #[test]
    fn the_keys_are_those_that_rfc_5802s_exchange_implies() {
        let [sha1, _] = mechanisms();
        let salt = BASE64_STANDARD.decode("QSXCR+Q6sek8bf92").unwrap();
        let scram = Mechanism { rounds: 4096, ..sha1 }.keys_of("pencil", &salt);
        assert_eq!(scram.stored_key.expose(), "6dlGYMOdZcOPutkcNY8U2g7vK9Y=");
        assert_eq!(scram.server_key.expose(), "D+CSWLOshSulAsxiupA+qs2/fTE=");
    }

    #[test]
    fn only_another_password_changes_stored_keys() {
        let derive = |password: &str, earlier: &Credentials| derive("app", &Sensitive::new(password), earlier);
        let first = derive("one", &Credentials::new()).unwrap();
        let stored = read(&Secret { data: Some(to_data(&first)), ..Secret::default() }).unwrap();
        assert_eq!(derive("one", &stored).as_ref(), Some(&first));
        assert_ne!(derive("two", &stored), Some(first));
        assert_eq!(derive("one\n", &stored), None);
    }
}
