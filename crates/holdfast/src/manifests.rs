//! Reading manifests from files, as kubectl would and as editors and shells save them.

mod documents;
mod entries;
mod kind_match;
mod scalar;
mod search;
#[cfg(test)]
mod tests;
mod text;
mod yaml;

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use kube::core::ApiResource;
use serde_json::Value;

pub use self::entries::{Content, Entry};
pub use self::kind_match::KindMatch;
use self::text::Text;
use crate::output::warn;

#[derive(clap::Args)]
pub struct Files {
    /// YAML or JSON files, directories to search for them, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1.., required = true)]
    paths: Vec<PathBuf>,
    /// Accepted as in kubectl. Directories are always searched in full
    #[arg(short = 'R', long, hide = true)]
    recursive: bool,
}

/// One object with a `kind` and an `apiVersion`.
#[derive(Debug)]
pub struct Manifest {
    pub path: PathBuf,
    pub object: Value,
}

impl Manifest {
    pub fn kind_match(&self, to: &ApiResource) -> Option<KindMatch> {
        kind_match::of(self.api_version(), self.kind(), to)
    }

    pub fn kind(&self) -> &str {
        self.object["kind"].as_str().unwrap_or_default()
    }

    pub fn api_version(&self) -> &str {
        self.object["apiVersion"].as_str().unwrap_or_default()
    }
}

impl From<Vec<PathBuf>> for Files {
    fn from(paths: Vec<PathBuf>) -> Self {
        Self { paths, recursive: true }
    }
}

impl Files {
    /// Goes through the files in order, with Lists unpacked. It holds one file in memory at a time.
    pub fn visit(&self, mut visit: impl FnMut(Entry)) {
        for (path, origin) in self.paths.iter().flat_map(|path| search::files(path)) {
            match origin.map_err(Into::into).and_then(|origin| Ok((origin, Text::read(&path)?))) {
                Ok((origin, text)) => entries::of(&path, &origin, &text, &mut visit),
                Err::<_, anyhow::Error>(error) => visit(Entry::inaccessible(path, error.to_string())),
            }
        }
    }

    /// Every object in order. What cannot be read, or may hide a database, gives an error in its place.
    pub fn read(&self) -> Vec<Result<Manifest>> {
        let mut manifests = Vec::new();
        self.visit(|Entry { path, names_ours, warnings, content, .. }| {
            warnings.iter().for_each(|warning| warn(format!("{}: {warning}", path.display())));
            match content {
                Content::Object(object) => manifests.push(Ok(Manifest { path, object })),
                Content::Unrendered(cause) if !names_ours => warn(format!("{}: skipped: it {cause}", path.display())),
                Content::Unreadable(cause) | Content::Unrendered(cause) => {
                    manifests.push(Err(anyhow!(cause).context(path.display().to_string())));
                }
            }
        });
        manifests
    }
}
