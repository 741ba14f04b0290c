use std::fmt;
use std::sync::Arc;

use kube::core::ObjectMeta;

/// On everything that belongs to a database: its engine. Watches select by it.
pub const ENGINE_LABEL: &str = "holdfast.dev/engine";
/// On everything that belongs to a database: its name. Unlike an owner reference, it is also on what outlives it.
pub const DATABASE_LABEL: &str = "holdfast.dev/database";

/// An object's namespace and name, in one shared allocation. Cluster-scoped objects have an empty namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key(Arc<str>);

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self(format!("{namespace}/{name}").into())
    }

    pub fn of(metadata: &ObjectMeta) -> Self {
        Self::new(metadata.namespace.as_deref().unwrap_or_default(), metadata.name.as_deref().unwrap_or_default())
    }

    pub fn namespace(&self) -> &str {
        self.parts().0
    }

    pub fn name(&self) -> &str {
        self.parts().1
    }

    /// Another object in the same namespace.
    pub fn sibling(&self, name: &str) -> Self {
        Self::new(self.namespace(), name)
    }

    fn parts(&self) -> (&str, &str) {
        self.0.split_once('/').unwrap_or_default()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// The database that an object's labels say it belongs to.
pub fn owner_of(metadata: &ObjectMeta) -> Option<Key> {
    Some(Key::new(metadata.namespace.as_deref()?, metadata.labels.as_ref()?.get(DATABASE_LABEL)?))
}
