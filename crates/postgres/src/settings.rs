use std::collections::BTreeMap;

use holdfast_members::Rebuilds;

use crate::validate::Version;

/// How the administrator set the operator up.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Empty means all.
    pub namespaces: Vec<String>,
    pub images: Images,
    pub rebuilds: Rebuilds,
}

/// None of these is part of a revision: a change reaches each pod at its next restart.
#[derive(Clone, Debug, Default)]
pub struct Images {
    pub agent: String,
    /// Replaces `docker.io`.
    pub registry: Option<String>,
    /// By `spec.version`: a `sha256:` digest of the official image, or another image altogether.
    pub overrides: BTreeMap<String, String>,
    /// Names of Secrets in each database's namespace.
    pub pull_secrets: Vec<String>,
}

impl Images {
    pub(crate) fn postgres(&self, version: &Version) -> String {
        let registry = self.registry.as_deref().filter(|registry| !registry.is_empty()).unwrap_or("docker.io");
        let official = format!("{}/library/postgres:{}", registry.trim_end_matches('/'), version.image_tag());
        match self.overrides.get(&version.to_string()).or_else(|| self.overrides.get(&version.image_tag())) {
            Some(digest) if digest.starts_with("sha256:") => format!("{official}@{digest}"),
            Some(image) => image.clone(),
            None => official,
        }
    }
}
