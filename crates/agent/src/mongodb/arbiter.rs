//! Commands to an arbiter. The driver never logs in to one, as it has no users, but it does know the keyfile.

use std::num::NonZeroU32;

use base64::prelude::{BASE64_STANDARD, Engine};
use holdfast_protocol::Sensitive;
use mongodb::Client;
use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{Binary, Document, doc};
use mongodb::error::{Error, ErrorKind};
use mongodb::options::ClientOptions;
use ring::{digest, hmac, pbkdf2};
use tokio::sync::{Mutex, OnceCell};

const UNAUTHORIZED: i32 = 13;

pub fn is_unauthorized(error: &Error) -> bool {
    matches!(&*error.kind, ErrorKind::Command(refusal) if refusal.code == UNAUTHORIZED)
}

/// A client with one connection, because a login is a conversation and holds for its own connection only.
pub struct ArbiterClient {
    options: ClientOptions,
    key: Sensitive,
    client: OnceCell<Mutex<Client>>,
}

impl ArbiterClient {
    pub fn new(mut options: ClientOptions, key: Sensitive) -> Self {
        (options.credential, options.max_pool_size) = (None, Some(1));
        Self { options, key, client: OnceCell::new() }
    }

    pub fn is_open(&self) -> bool {
        self.client.initialized()
    }

    pub async fn run(&self, database: &str, command: Document) -> Result<Document, Error> {
        let client = self.client.get_or_try_init(async || Client::with_options(self.options.clone()).map(Mutex::new));
        let client = client.await?.lock().await;
        match client.database(database).run_command(command.clone()).await {
            Err(error) if is_unauthorized(&error) => self.log_in(&client).await?,
            outcome => return outcome,
        }
        client.database(database).run_command(command).await
    }

    /// SCRAM-SHA-256 (RFC 7677). Nobody else can be listening on the loopback address, so the server needs no proof.
    async fn log_in(&self, client: &Client) -> Result<(), Error> {
        let garbled = || Error::from(std::io::Error::other("the login could not be completed"));
        let payload = |text: String| Binary { subtype: BinarySubtype::Generic, bytes: text.into() };
        let nonce = crate::crypto::random::<24>().map_err(|_| garbled())?;
        let (local, first) = (client.database("local"), format!("n=__system,r={}", hex::encode(nonce)));
        let start = doc! {
            "saslStart": 1, "mechanism": "SCRAM-SHA-256", "payload": payload(format!("n,,{first}")),
            "options": { "skipEmptyExchange": true },
        };
        let reply = local.run_command(start).await?;
        let challenge = reply.get_binary_generic("payload").ok().and_then(|bytes| str::from_utf8(bytes).ok());
        let answer =
            challenge.and_then(|challenge| answer(self.key.expose(), &first, challenge)).ok_or_else(garbled)?;
        let conversation = reply.get("conversationId").cloned().ok_or_else(garbled)?;
        local
            .run_command(doc! { "saslContinue": 1, "conversationId": conversation, "payload": payload(answer) })
            .await
            .map(drop)
    }
}

fn answer(password: &str, first: &str, challenge: &str) -> Option<String> {
    let field = |name: &str| challenge.split(',').find_map(|field| field.strip_prefix(name));
    let (salt, rounds): (_, NonZeroU32) = (BASE64_STANDARD.decode(field("s=")?).ok()?, field("i=")?.parse().ok()?);
    let sign = |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes());
    let mut salted = [0; digest::SHA256_OUTPUT_LEN];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, rounds, &salt, password.as_bytes(), &mut salted);
    let (client_key, last) = (sign(&salted, "Client Key"), format!("c=biws,r={}", field("r=")?));
    let stored_key = digest::digest(&digest::SHA256, client_key.as_ref());
    let signature = sign(stored_key.as_ref(), &format!("{first},{challenge},{last}"));
    let proof: Vec<_> = client_key.as_ref().iter().zip(signature.as_ref()).map(|(key, mask)| key ^ mask).collect();
    Some(format!("{last},p={}", BASE64_STANDARD.encode(proof)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_proof_is_that_of_rfc_7677s_example() {
        let challenge = "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096";
        let answer = super::answer("pencil", "n=user,r=rOprNGfwEbeRWgbNEkqO", challenge).unwrap();
        assert!(answer.ends_with("$k0,p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="), "{answer}");
    }
}
