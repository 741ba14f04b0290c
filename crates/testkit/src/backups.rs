//! The lab's S3 server, and backups as their users ask for them.

use anyhow::{Context, ensure};
use holdfast_protocol::LiveStatus;
use holdfast_protocol::layout::{STATUS_PATH, STATUS_PORT};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{Lab, Member, Resource, run, wait_for};

pub const POLICY: &str = "nightly";
pub const ADDRESS: &str = "10.200.0.1";
pub const ACCESS_KEY: &str = "lab";
pub const ENCRYPTION_KEY: &str = "a key for tests, of over 32 characters";

/// A test's folder in the bucket. It is named after the test, and outlives its namespaces.
pub struct Bucket {
    pub prefix: String,
}

impl Bucket {
    pub async fn start(lab: &Lab) -> Self {
        lab.control(&["s3", "start"]).await.success();
        Self { prefix: lab.namespace.clone() }
    }

    pub fn secret_key() -> String {
        std::fs::read_to_string(Lab::dir().join("s3/secret")).expect("the S3 server's secret").trim().into()
    }

    /// Applies the policy [`POLICY`], with `spec` laid over it, and the Secrets `s3` and `backup-key`.
    pub async fn apply_policy(&self, lab: &Lab, spec: Value) {
        let secret =
            |name, data| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data});
        let ca = std::fs::read_to_string(Lab::dir().join("ca.crt")).expect("the lab's CA");
        let keys = json!({"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": Self::secret_key(), "ca.crt": ca});
        let mut base = json!({"schedule": "0 3 1 1 *", "retention": "14d", "storage": {"s3": {
            "bucket": "backups",
            "prefix": self.prefix,
            "endpoint": "https://s3.default.svc:8334",
            "credentialsSecret": "s3",
            "caSecret": "s3",
        }}});
        json_patch::merge(&mut base, &spec);
        let policy = json!({"apiVersion": "holdfast.dev/v1alpha1", "kind": "BackupPolicy", "metadata": {"name": POLICY}, "spec": base});
        let items = [secret("s3", keys), secret("backup-key", json!({"key": ENCRYPTION_KEY})), policy];
        lab.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()).await;
    }

    pub async fn stop(&self, lab: &Lab) {
        lab.require_exclusive();
        lab.repair_with(&["s3", "start"]);
        lab.control(&["s3", "stop"]).await.success();
    }

    /// Every object's name under the prefix, in order. The server's own file API gives them, not our client.
    pub async fn objects(&self) -> Vec<String> {
        let (mut folders, mut objects) = (vec![String::new()], Vec::new());
        while let Some(folder) = folders.pop() {
            let url = format!("{}?limit=100000", self.url(&folder));
            let listing = run(&["curl", "-sS", "-H", "Accept: application/json", &url], "").await.success();
            let listing: Value = serde_json::from_str(&listing).unwrap_or_default();
            for entry in listing["Entries"].as_array().into_iter().flatten() {
                let name = format!(
                    "{folder}{}",
                    entry["FullPath"].as_str().and_then(|it| it.rsplit('/').next()).expect("a name")
                );
                let is_folder = entry["Mode"].as_u64().is_some_and(|mode| mode & (1 << 31) != 0);
                if is_folder { folders.push(format!("{name}/")) } else { objects.push(name) }
            }
        }
        objects.sort();
        objects
    }

    pub async fn download(&self, object: &str, file: &std::path::Path) {
        run(&["curl", "-fsS", "--create-dirs", "-o", &file.display().to_string(), &self.url(object)], "")
            .await
            .success();
    }

    /// Flips one bit in the middle of an object. Doing it again repairs it.
    pub async fn corrupt(&self, object: &str) {
        let file = Lab::dir().join(format!("{}.object", self.prefix));
        self.download(object, &file).await;
        let mut bytes = std::fs::read(&file).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        std::fs::write(&file, bytes).unwrap();
        run(&["curl", "-fsS", "-T", &file.display().to_string(), &self.url(object)], "").await.success();
    }

    pub async fn delete(&self, object: &str) {
        run(&["curl", "-fsS", "-X", "DELETE", &self.url(object)], "").await.success();
    }

    fn url(&self, object: &str) -> String {
        format!("http://{ADDRESS}:8888/buckets/backups/{}/{object}", self.prefix)
    }
}

/// Gives a manifest the policy, the path `db`, and these further annotations without their `holdfast.dev/`.
pub fn backed_up(mut manifest: Value, annotations: &[(&str, &str)]) -> String {
    for (name, value) in [("backup-policy", POLICY), ("backup-path", "db")].iter().chain(annotations) {
        manifest["metadata"]["annotations"][format!("holdfast.dev/{name}")] = json!(value);
    }
    manifest.to_string()
}

/// Asks for a backup, and does not wait.
pub async fn order<'a>(lab: &'a Lab, name: &str, kind: &str, database: &str) -> Resource<'a> {
    let spec = json!({"database": {"kind": kind, "name": database}});
    let backup =
        json!({"apiVersion": "holdfast.dev/v1alpha1", "kind": "Backup", "metadata": {"name": name}, "spec": spec});
    lab.apply(&backup.to_string()).await;
    Resource::new(lab, "holdfast.dev/v1alpha1", "Backup", "backups", name)
}

/// Waits for a backup to end either way, and returns its status.
pub async fn outcome(backup: &Resource<'_>) -> Value {
    wait_for(&format!("the backup {} to end", backup.name), async || {
        let status = backup.get().await?["status"].take();
        ensure!(status["phase"] == "Succeeded" || status["phase"] == "Failed", "it is {status}");
        Ok(status)
    })
    .await
}

pub async fn scrape(member: &Member, path: &str) -> anyhow::Result<String> {
    run(&["curl", "-fsS", "--max-time", "5", &format!("http://{}:{STATUS_PORT}{path}", member.ip)], "").await.result()
}

/// Waits until the recovery window, as the primary gives it, reaches a moment.
pub async fn wait_restorable(moment: Timestamp, primary: impl AsyncFn() -> anyhow::Result<Member>) {
    wait_for(&format!("{moment} to be restorable"), async || {
        let live: LiveStatus = serde_json::from_str(&scrape(&primary().await?, STATUS_PATH).await?)?;
        let end: Timestamp =
            live.restorable_until.with_context(|| format!("it says {:?}", live.report.archive))?.parse()?;
        ensure!(end >= moment, "the window ends at {end}");
        Ok(())
    })
    .await;
}
