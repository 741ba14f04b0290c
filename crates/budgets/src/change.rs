//! Tells whether an object has changed in a way that matters.

use std::hash::{DefaultHasher, Hash, Hasher};

/// An object's resource version. It takes no part in comparisons, so that a new version alone wakes nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Version(pub Option<String>);

impl PartialEq for Version {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// For comparisons within one process.
pub(crate) fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
