//! What the operator has sent, read from the files that the kubelet mounts.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use holdfast_protocol::layout::{BUNDLE_DIR, BUNDLE_KEY, CONFIG_FILE, POD_INFO_DIR, REQUEST_FILE};
use holdfast_protocol::{Bundled, Request, VERSION};
use tokio::sync::watch;

const POLL: Duration = Duration::from_millis(200);

pub struct Mounted<B: Bundled> {
    pub bundle: B,
    pub revision: String,
    /// The bundle's entry for `revision`.
    pub config: B::Config,
    pub request: Option<Request>,
}

pub type Mounts<B> = watch::Receiver<Arc<Mounted<B>>>;

/// Waits for the first usable set of files. After that, one that cannot be used leaves the last good one in force.
pub async fn watch<B: Bundled<Config: Clone + Send + Sync> + Send + Sync + 'static>() -> Mounts<B> {
    let mut stamp = None;
    let (sender, receiver) = watch::channel(next(&mut stamp).await);
    tokio::spawn(async move { while sender.send(next(&mut stamp).await).is_ok() {} });
    receiver
}

async fn next<B: Bundled<Config: Clone>>(stamp: &mut Option<[Option<std::path::PathBuf>; 2]>) -> Arc<Mounted<B>> {
    loop {
        // The kubelet swaps this link to change all of a volume's files at once.
        let current = [BUNDLE_DIR, POD_INFO_DIR].map(|dir| std::fs::read_link(Path::new(dir).join("..data")).ok());
        if stamp.as_ref() != Some(&current) {
            *stamp = Some(current);
            match read(Path::new(BUNDLE_DIR), Path::new(POD_INFO_DIR)) {
                Ok(mounted) => return Arc::new(mounted),
                Err(error) => tracing::info!("waiting for the operator's files: {error:#}"),
            }
        }
        tokio::time::sleep(POLL).await;
    }
}

fn read<B: Bundled<Config: Clone>>(bundle_dir: &Path, pod_dir: &Path) -> Result<Mounted<B>> {
    let text = |path: &Path| std::fs::read_to_string(path).with_context(|| format!("reading {}", path.display()));
    // The parser's own message could quote a secret.
    let bundle: B = serde_json::from_str(&text(&bundle_dir.join(BUNDLE_KEY))?)
        .map_err(|error| anyhow!("the bundle cannot be read at column {}", error.column()))?;
    ensure!(
        bundle.version() <= VERSION,
        "the bundle is of version {}; restart this pod for a later agent",
        bundle.version()
    );
    let revision = text(&pod_dir.join(CONFIG_FILE))?.trim().to_owned();
    let config = bundle.config(&revision).with_context(|| format!("the bundle lacks configuration {revision:?}"))?;
    let request = text(&pod_dir.join(REQUEST_FILE)).ok().and_then(|text| serde_json::from_str(&text).ok());
    Ok(Mounted { config: config.clone(), bundle, revision, request })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_bundle(version: &str, revision: &str) -> Result<Mounted<holdfast_protocol::Bundle<u8>>> {
        let directory = tempfile::tempdir().unwrap();
        let bundle = format!(
            r#"{{"version":{version},"digest":"d","database":"db","peerService":"s","replicas":1,"lease":"l",
                "leaseUid":"u","peerKey":"k","username":"u","password":"p","configs":{{"a":7}},"later":true}}"#
        );
        for (name, content) in [(BUNDLE_KEY, &*bundle), (CONFIG_FILE, revision), (REQUEST_FILE, "")] {
            std::fs::write(directory.path().join(name), content).unwrap();
        }
        read(directory.path(), directory.path())
    }

    #[test]
    fn only_a_bundle_that_holds_the_assigned_configuration_is_used() {
        assert_eq!(read_bundle("1", "a").unwrap().config, 7);
        for (version, revision, cause) in [("1", "b", "lacks"), ("2", "a", "version 2"), ("\"hunter2\"", "a", "column")]
        {
            let error = read_bundle(version, revision).err().unwrap().to_string();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
        }
    }
}
