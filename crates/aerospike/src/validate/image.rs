//! What the image's name says of the server.

use holdfast_runtime::findings::Findings;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};

/// On the cluster, for an image whose name does not tell: `community`, `enterprise` or `federal`.
pub const EDITION_ANNOTATION: &str = "holdfast.dev/edition";
const OLDEST: [u32; 2] = [6, 0];
const NEWEST: [u32; 2] = [8, 1];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    pub name: String,
    /// At least two numbers.
    pub version: Vec<u32>,
    pub edition: Edition,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Edition {
    #[default]
    Community,
    Enterprise,
    Federal,
}

impl Image {
    pub fn is_community(&self) -> bool {
        self.edition == Edition::Community
    }

    pub fn is_at_least(&self, release: [u32; 2]) -> bool {
        self.version[..2] >= release[..]
    }

    pub fn version_text(&self) -> String {
        self.version.iter().map(u32::to_string).collect::<Vec<_>>().join(".")
    }

    pub fn caution(&self) -> Option<String> {
        let [major, minor] = NEWEST;
        (self.version[..2] > NEWEST[..]).then(|| {
            let version = self.version_text();
            format!("spec.image: {version} is newer than {major}.{minor}, the last that Holdfast knows; one node tries it first")
        })
    }
}

pub fn image(name: &str, cluster: &ObjectMeta, findings: &mut Findings) -> Option<Image> {
    let named = name.split('@').next().unwrap_or_default();
    // A registry's host and port say nothing of the server.
    let last = named.rsplit('/').next().unwrap_or_default();
    let tag = last.split_once(':').map_or("", |(_, tag)| tag);
    let numbers = tag.split(|c: char| !c.is_ascii_digit() && c != '.').filter_map(|dotted| {
        dotted.trim_matches('.').split('.').map(|number| number.parse().ok()).collect::<Option<Vec<u32>>>()
    });
    let version = numbers.rev().max_by_key(Vec::len).filter(|version| version.len() >= 2);
    let Some(version) = version.filter(|_| !name.contains(char::is_whitespace)) else {
        let message = format!("{name:?} has no version in its tag; write it like aerospike/aerospike-server:8.1.2.0");
        findings.refuse("spec.image", message);
        return None;
    };
    let edition = match cluster.annotations.as_ref().and_then(|annotations| annotations.get(EDITION_ANNOTATION)) {
        Some(given) => findings.decode(&format!("metadata.annotations.{EDITION_ANNOTATION}"), given.as_str().into())?,
        None if last.contains("federal") => Edition::Federal,
        // The Docker library's image has the edition in its tag.
        None if last.contains("enterprise") || tag.starts_with("ee-") => Edition::Enterprise,
        None => Edition::Community,
    };
    let image = Image { name: name.into(), version, edition };
    if !image.is_at_least(OLDEST) {
        findings.refuse("spec.image", format!("{} is too old; use server 6.0 or later", image.version_text()));
    }
    Some(image)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_image_is_refused_or_has_a_release() {
        holdfast_test_support::fuzz_text(&["registry.example.com:5000/aerospike:ee-8.1.2.0_1@sha256:ab"], |name| {
            let mut findings = Findings::default();
            let image = image(name, &ObjectMeta::default(), &mut findings).filter(|_| findings.errors.is_empty());
            assert_eq!(image.is_none(), !findings.errors.is_empty());
            image
                .inspect(|image| assert_eq!(image.caution().is_some(), image.is_at_least([NEWEST[0], NEWEST[1] + 1])))
                .is_some()
        });
    }
}
