//! The keyfile, with which members authenticate to each other.

use holdfast_protocol::Sensitive;
use holdfast_reconciler::secrets::{data, random_text, value_of};
use holdfast_reconciler::{Attempt, Desired, Identity, Inputs, Issue, Reason, Record};
use k8s_openapi::api::core::v1::Secret;

const KEY: &str = "keyfile";

pub fn secret_name(stem: &str) -> String {
    format!("{stem}-keyfile")
}

/// The key that members should end up with. A Secret that was lost comes back with the key in use.
pub fn ensure(
    inputs: &Inputs,
    identity: &Identity,
    in_use: &[Sensitive],
    running: bool,
    desired: &mut Desired,
) -> Attempt<Result<Sensitive, Issue>> {
    let name = secret_name(identity.name());
    if let Some(secret) = inputs.secret(&name)? {
        return Ok(parse(secret));
    }
    if in_use.is_empty() && running {
        let message = format!(
            "Secret {name} is missing, and a new key would split the running members; restore it, or create it with a \
             new key `{KEY}` and then delete all their pods at once"
        );
        return Ok(Err(Issue::new(Reason::SecretMissing, message)));
    }
    let key = in_use.last().cloned().unwrap_or_else(|| random_text(128));
    let secret = Secret { metadata: identity.secret(&name), data: data([(KEY, key.expose())]), ..Secret::default() };
    desired.records.push(Record::Secret(secret));
    Ok(Ok(key))
}

pub fn parse(secret: &Secret) -> Result<Sensitive, Issue> {
    let bytes = value_of(secret, KEY).unwrap_or_default();
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let key: String = bytes.iter().filter(|byte| !byte.is_ascii_whitespace()).map(|byte| char::from(*byte)).collect();
    if (6..=1024).contains(&key.len()) && key.chars().all(|c| c.is_ascii_alphanumeric() || "+/=".contains(c)) {
        return Ok(Sensitive::new(key));
    }
    let name = secret.metadata.name.as_deref().unwrap_or_default();
    let message = format!(
        "Secret {name} needs the key `{KEY}`, with 6 to 1024 base64 characters: `openssl rand -base64 96` makes them"
    );
    Err(Issue::new(Reason::InvalidSecret, message))
}

/// One step of a rotation. Any two members always share a key, and mongod takes two at most.
///
/// `loaded` says that every member's server runs with `current`.
pub fn next(current: &[Sensitive], wanted: &Sensitive, loaded: bool) -> Vec<Sensitive> {
    match current {
        [] => vec![wanted.clone()],
        _ if loaded && current.contains(wanted) => vec![wanted.clone()],
        [.., last] if !current.contains(wanted) && (loaded || current.len() == 1) => vec![last.clone(), wanted.clone()],
        _ => current.to_vec(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every sequence of edits to one of three keys and of restarts of one of two members, to a depth.
    fn explore(offered: &[Sensitive], wanted: &str, members: [&[Sensitive]; 2], depth: u32) {
        let offered = next(offered, &Sensitive::new(wanted), members.iter().all(|keys| *keys == offered));
        for keys in members {
            assert!(
                offered.len() <= 2 && keys.iter().any(|key| offered.contains(key)),
                "a restart would split the members"
            );
        }
        assert!(members[0].iter().any(|key| members[1].contains(key)));
        let Some(depth) = depth.checked_sub(1) else { return };
        ["a", "b", "c"].into_iter().for_each(|wanted| explore(&offered, wanted, members, depth));
        explore(&offered, wanted, [&offered, members[1]], depth);
        explore(&offered, wanted, [members[0], &offered], depth);
    }

    #[test]
    fn members_share_a_key_whatever_the_order_of_edits_and_restarts() {
        let first = [Sensitive::new("a")];
        explore(&first, "a", [&first, &first], 8);
    }

    #[test]
    fn a_rotation_ends_with_the_new_key_alone() {
        let [old, new] = ["old", "new"].map(Sensitive::new);
        let both = next(std::slice::from_ref(&old), &new, true);
        assert_eq!(both, [old, new.clone()]);
        assert_eq!((next(&both, &new, false), next(&both, &new, true)), (both, vec![new]));
    }

    #[test]
    fn a_fuzzed_keyfile_reads_the_same_again() {
        let read = |text: &str| parse(&Secret { data: data([(KEY, text)]), ..Secret::default() }).ok();
        holdfast_test_support::fuzz_text(&["\u{feff}abc+/=\r\ndef\n"], |text| {
            read(text).inspect(|key| assert_eq!(read(key.expose()).as_ref(), Some(key))).is_some()
        });
    }
}
