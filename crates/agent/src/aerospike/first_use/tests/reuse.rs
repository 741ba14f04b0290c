//! A volume that goes from one namespace to another.

use holdfast_protocol::aerospike::Config;

use super::*;
use crate::aerospike::reuse::stores_on;

impl Disk {
    /// Starts a server whose only store is this device, or this volume's first file. An empty name uses neither.
    async fn serve(&self, pod: &mut Volumes<FakeClaims>, namespace: &str, crash_at: Option<usize>) -> Result<()> {
        let path = &self.volume.path;
        let line = if self.volume.block { format!("device {path}") } else { format!("file {path}/{}", FILES[0]) };
        let text = if namespace.is_empty() { String::new() } else { format!("namespace {namespace} {{\n{line}\n}}\n") };
        let config = Config { text, volumes: vec![self.volume.clone()], ..Config::default() };
        let fuse = Fuse { at: crash_at, ..Fuse::default() };
        pod.claims.fuse = fuse.clone();
        pod.assign(&self.volume, &stores_on(&self.volume, &config), move |_| fuse.step()).await
    }

    /// A pod whose volume the namespace `old` has left.
    async fn freed(&self) -> Volumes<FakeClaims> {
        self.write();
        let mut pod = self.pod(&FakeClaims::default());
        for namespace in ["old", ""] {
            self.serve(&mut pod, namespace, None).await.unwrap();
        }
        assert!(self.is_intact());
        pod
    }

    fn is_wiped(&self) -> bool {
        if self.volume.block { self.starts_with_zeros(SIZE) } else { self.files() == FILES.len() - 1 }
    }
}

#[tokio::test]
async fn a_store_is_wiped_once_for_its_next_namespace_wherever_the_agent_dies() {
    for (block, wipe) in [(false, None), (true, None), (true, Some(Blkdiscard))] {
        let mut disk = Disk::dirty(InitMethod::None, block);
        disk.volume.wipe = wipe;
        for (crash_at, next) in (0..).flat_map(|step| [(step, "new"), (step, "old")]) {
            let case = format!("block {block}, {wipe:?}, crash at step {crash_at}, then {next}");
            let mut pod = disk.freed().await;
            if disk.serve(&mut pod, "new", Some(crash_at)).await.is_ok() {
                assert!(crash_at >= 6 && disk.is_wiped(), "{case}");
                break;
            }
            let (was_intact, outcome) = (disk.is_intact(), disk.serve(&mut pod, next, None).await);
            // A revert gets all of its data or none, and is refused once the device is the new namespace's.
            assert!(disk.is_wiped() || next == "old" && was_intact && disk.is_intact(), "{case}");
            if outcome.is_err() {
                assert_eq!(next, "old", "{case}");
                continue;
            }
            disk.write();
            disk.serve(&mut disk.pod(&pod.claims), next, None).await.unwrap();
            assert!(disk.is_intact(), "{case}: a store that is in use was wiped");
        }
    }
}

#[tokio::test]
async fn a_revert_or_a_misspelt_namespace_wipes_nothing() {
    for block in [false, true] {
        let mut disk = Disk::dirty(InitMethod::None, block);
        let mut pod = disk.freed().await;
        disk.serve(&mut pod, "old", None).await.unwrap();
        disk.serve(&mut pod, "old", Some(0)).await.expect("a container restarts without the API server");
        let error = disk.serve(&mut pod, "odl", None).await.unwrap_err().to_string();
        assert!(error.contains("holds the records of old, so odl cannot use it"), "{error}");

        disk.volume.wipe = Some(InitMethod::None);
        let error = disk.serve(&mut disk.freed().await, "new", None).await.unwrap_err().to_string();
        assert!(error.contains("its wipeMethod is none") && disk.is_intact(), "{error}");
    }
}

#[tokio::test]
async fn a_file_that_left_its_namespace_is_reported_until_it_is_deleted() {
    let disk = Disk::dirty(InitMethod::None, false);
    let (pod, volumes) = (disk.freed().await, [disk.volume.clone()]);
    let file = format!("{}/{}", disk.volume.path, FILES[0]);
    assert!(pod.unused_files(&volumes).unwrap().message.ends_with(&format!("exec db-0-0 -- rm {file}")));
    fs::remove_file(file).unwrap();
    assert_eq!(pod.unused_files(&volumes), None);
}

#[test]
fn a_file_belongs_to_the_innermost_volume() {
    let volume = |path: &str| Volume { name: path.into(), path: path.into(), ..Volume::default() };
    let text = "logging {\n    file /a/log {\n    }\n}\nnamespace n {\n    file /a/b/x /a/bc\n}\n".into();
    let config = Config { text, volumes: vec![volume("/a"), volume("/a/b")], ..Config::default() };
    let stores = config.volumes.iter().map(|volume| Vec::from_iter(stores_on(volume, &config).into_keys()));
    assert_eq!(stores.collect::<Vec<_>>(), [["bc"], ["x"]]);
}
