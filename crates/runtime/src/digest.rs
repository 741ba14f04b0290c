use serde::Serialize;

/// Sixteen hexadecimal digits that depend on a value's JSON alone, whatever the order of its keys.
///
/// Revisions are made of these, so changing the method would restart every database.
pub fn digest(value: &impl Serialize) -> String {
    format!("{:016x}", fingerprint(value))
}

pub(crate) fn fingerprint(value: &impl Serialize) -> u64 {
    let mut value = serde_json::to_value(value).expect("Kubernetes objects are JSON");
    value.sort_all_objects();
    let hash = ring::digest::digest(&ring::digest::SHA256, value.to_string().as_bytes());
    hash.as_ref()[..8].iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_digest_is_the_start_of_the_sha256_of_sorted_json() {
        // printf '{"a":1,"b":2}' | sha256sum
        assert_eq!(super::digest(&serde_json::json!({"b": 2, "a": 1})), "43258cff783fe703");
    }
}
