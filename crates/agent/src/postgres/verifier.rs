//! SCRAM verifiers. One that fits its password is never replaced: a pooler logs in with keys that it got from a client,
//! and those depend on the verifier's salt.

use std::num::NonZeroU32;

use base64::prelude::{BASE64_STANDARD, Engine};
use holdfast_protocol::Sensitive;
use postgres_protocol::password::scram_sha_256;
use ring::{digest, hmac, pbkdf2};

/// A role can set its own verifier, and so choose how long checking it takes.
const MOST_ITERATIONS: u32 = 100_000;

/// `current` if it is one for this password, and otherwise a new one. It takes some milliseconds.
pub fn for_password(password: &Sensitive, current: &str) -> String {
    let password = password.expose();
    if fits(current, password) == Some(true) { current.into() } else { scram_sha_256(password.as_bytes()) }
}

fn fits(verifier: &str, password: &str) -> Option<bool> {
    let (parameters, keys) = verifier.strip_prefix("SCRAM-SHA-256$")?.split_once('$')?;
    let (iterations, salt) = parameters.split_once(':')?;
    let iterations = iterations.parse::<NonZeroU32>().ok().filter(|count| count.get() <= MOST_ITERATIONS)?;
    // The server too takes a password as it is if it cannot be normalized.
    let password = stringprep::saslprep(password).unwrap_or(password.into());
    let mut salted = [0; 32];
    let salt = BASE64_STANDARD.decode(salt).ok()?;
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, iterations, &salt, password.as_bytes(), &mut salted);
    let sign = |text: &[u8]| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &salted), text);
    let stored = BASE64_STANDARD.encode(digest::digest(&digest::SHA256, sign(b"Client Key").as_ref()));
    Some(keys == format!("{stored}:{}", BASE64_STANDARD.encode(sign(b"Server Key"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verifier_stays_until_the_password_changes() {
        for password in ["hunter2", "caf\u{65}\u{301}\u{a0}", "bell\u{7}"].map(Sensitive::new) {
            let first = for_password(&password, "md5abc");
            assert_eq!(for_password(&password, &first), first);
            assert_ne!(for_password(&Sensitive::new("other"), &first), first);
        }
    }

    #[test]
    fn a_fuzzed_verifier_fits_no_password() {
        holdfast_test_support::fuzz_text(&["SCRAM-SHA-256$1:c2FsdA==$a2V5:a2V5"], |text| {
            fits(text, "hunter2").inspect(|fits| assert!(!fits)).is_some()
        });
    }
}
