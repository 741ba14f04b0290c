//! Guessing which name a misspelt one stands for.

/// No name in a schema is longer.
const MAX_BYTES: usize = 64;
const MAX_EDITS: usize = 3;
/// From this length on, a word may be the start of a name, as `storageClass` is of `storageClassName`.
const MIN_PREFIX: usize = 6;

/// The name that `given` most probably stands for. Case, dashes and underscores make no difference.
pub fn nearest<'a>(given: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if given.len() > MAX_BYTES {
        return None;
    }
    let plain = |text: &str| text.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase();
    let given = plain(given);
    let allowed = (given.len() / 3).min(MAX_EDITS);
    let candidates = names.into_iter().filter_map(|name| {
        let wanted = plain(name);
        let edits = strsim::osa_distance(&given, &wanted);
        (edits <= allowed || (given.len() >= MIN_PREFIX && wanted.starts_with(&given))).then_some((edits, name))
    });
    candidates.min().map(|(_, name)| name)
}

/// It never advises removing the field, which may be all that protects the data or sizes its volume.
pub fn unknown_field(meant: Option<&str>) -> String {
    match meant {
        Some(meant) => format!("unknown field; did you mean {meant}?"),
        None => "unknown field; check its spelling and indentation".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_near_name_is_suggested() {
        let names = ["name", "size", "replicas", "storageClassName", "storageType", "Synchronous", "Asynchronous"];
        for (given, want) in [
            ("nme", Some("name")),
            ("sise", Some("size")),
            ("replcias", Some("replicas")),
            ("STORAGE_TYPE", Some("storageType")),
            ("storageClass", Some("storageClassName")),
            ("synchronus", Some("Synchronous")),
            ("asynchronus", Some("Asynchronous")),
            ("type", None),
            ("members", None),
            ("", None),
        ] {
            assert_eq!(nearest(given, names), want, "{given}");
        }
    }
}
