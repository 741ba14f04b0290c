mod reuse;

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use anyhow::ensure;
use tempfile::TempDir;

use super::clearing::HEADER;
use super::*;
use InitMethod::{Blkdiscard, BlkdiscardWithHeaderCleanup, Dd, DeleteFiles, HeaderCleanup};

const SIZE: usize = 10 << 20;
const METHODS: [InitMethod; 5] = [DeleteFiles, Dd, Blkdiscard, HeaderCleanup, BlkdiscardWithHeaderCleanup];
const FILES: [&str; 3] = ["test.dat", "smd/roster.smd", ".hidden/deep/file"];

/// Fails at one step, as if the agent had died there.
#[derive(Clone, Default)]
struct Fuse {
    at: Option<usize>,
    steps: Arc<AtomicUsize>,
}

impl Fuse {
    fn step(&self) -> Result<()> {
        ensure!(Some(self.steps.fetch_add(1, Ordering::Relaxed)) != self.at, "crashed");
        Ok(())
    }
}

/// One claim, under any name.
#[derive(Clone, Default)]
pub struct FakeClaims {
    claim: Arc<Mutex<Claim>>,
    fuse: Fuse,
}

impl FakeClaims {
    pub fn new(is_new: bool) -> Self {
        Self { claim: Arc::new(Mutex::new(Claim { is_new, ..Claim::default() })), ..Self::default() }
    }
}

impl Claims for FakeClaims {
    async fn read(&self, _: &str) -> Result<Claim> {
        self.fuse.step()?;
        Ok(self.claim.lock().unwrap().clone())
    }

    async fn record(&self, _: &str, _: &str, first_use: &str) -> Result<()> {
        self.fuse.step()?;
        // The mark of a new claim stays, as if somebody had put it back.
        self.claim.lock().unwrap().first_use = Some(first_use.into());
        self.fuse.step()
    }

    async fn record_stores(&self, _: &str, _: &str, stores: &str) -> Result<()> {
        self.fuse.step()?;
        self.claim.lock().unwrap().stores = Some(stores.into());
        self.fuse.step()
    }
}

struct Disk {
    volume: Volume,
    directory: TempDir,
}

impl Disk {
    fn dirty(init: InitMethod, block: bool) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("volume").to_str().unwrap().into();
        let disk = Self { volume: Volume { name: "data".into(), path, block, init, wipe: None }, directory };
        disk.write();
        disk
    }

    fn write(&self) {
        if self.volume.block {
            return fs::write(&self.volume.path, vec![7; SIZE]).unwrap();
        }
        for file in FILES.map(|name| Path::new(&self.volume.path).join(name)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "records").unwrap();
        }
    }

    fn files(&self) -> usize {
        FILES.iter().filter(|name| Path::new(&self.volume.path).join(name).exists()).count()
    }

    fn starts_with_zeros(&self, zeros: usize) -> bool {
        fs::read(&self.volume.path).unwrap() == [vec![0; zeros], vec![7; SIZE - zeros]].concat()
    }

    fn is_intact(&self) -> bool {
        if self.volume.block { self.starts_with_zeros(0) } else { self.files() == FILES.len() }
    }

    fn is_cleared(&self) -> bool {
        match self.volume.init {
            DeleteFiles => self.files() == 0,
            HeaderCleanup => self.starts_with_zeros(HEADER as usize),
            _ => self.starts_with_zeros(SIZE),
        }
    }

    fn pod(&self, claims: &FakeClaims) -> Volumes<FakeClaims> {
        let notes = tempfile::tempdir_in(&self.directory).unwrap().keep();
        let spared = Spared { mounts: Vec::new(), since: SystemTime::now() + Duration::from_secs(3600) };
        Volumes { claims: claims.clone(), pod: "db-0-0".into(), notes, spared }
    }

    async fn start(&self, pod: &mut Volumes<FakeClaims>, crash_at: Option<usize>) -> Result<()> {
        let fuse = Fuse { at: crash_at, ..Fuse::default() };
        pod.claims.fuse = fuse.clone();
        pod.prepare(&self.volume, move |_| fuse.step()).await
    }

    /// Whichever step each start dies at, and in the same pod or another.
    async fn survives_crashes(&self) {
        for crash_at in 0.. {
            let (case, claims) = (format!("{:?}, crash at step {crash_at}", self.volume.init), FakeClaims::new(true));
            self.write();
            let mut pod = self.pod(&claims);
            if self.start(&mut pod, Some(crash_at)).await.is_ok() {
                assert!(crash_at >= 4 && self.is_cleared(), "{case}");
                return;
            }
            assert!(claims.claim.lock().unwrap().first_use.is_none() || self.is_cleared(), "{case}: recorded too soon");
            self.start(&mut self.pod(&claims), None).await.unwrap();
            assert!(self.is_cleared(), "{case}");

            self.write();
            self.start(&mut pod, None).await.unwrap();
            for again in [Some(0), Some(1), None] {
                let _ = self.start(&mut self.pod(&claims), again).await;
            }
            assert!(self.is_intact(), "{case}: a used volume was cleared");
        }
    }
}

#[tokio::test]
async fn a_dirty_new_volume_is_cleared_once_wherever_the_agent_dies() {
    for init in METHODS {
        Disk::dirty(init, init != DeleteFiles).survives_crashes().await;
    }
}

#[tokio::test]
#[ignore = "needs root, for a loop device"]
async fn a_real_block_device_is_cleared_once_wherever_the_agent_dies() {
    struct Loop(String);
    impl Drop for Loop {
        fn drop(&mut self) {
            let _ = std::process::Command::new("losetup").args(["--detach", &self.0]).status();
        }
    }
    for init in &METHODS[1..] {
        let mut disk = Disk::dirty(*init, true);
        let mut attach = tokio::process::Command::new("losetup");
        let device = crate::program::run(attach.args(["--find", "--show", &disk.volume.path])).await.unwrap();
        let device = Loop(device.trim().into());
        disk.volume.path.clone_from(&device.0);
        disk.survives_crashes().await;
    }
}

#[tokio::test]
async fn data_is_kept_unless_the_claim_is_new_and_has_a_method() {
    for (case, is_new, init, block, is_doubted) in [
        ("new, no method", true, InitMethod::None, false, true),
        ("new device, no method", true, InitMethod::None, true, true),
        ("adopted or restored", false, DeleteFiles, false, true),
        ("adopted device", false, Dd, true, true),
        ("adopted, no method", false, InitMethod::None, true, false),
    ] {
        let (mut disk, claims) = (Disk::dirty(init, block), FakeClaims::new(is_new));
        disk.start(&mut disk.pod(&claims), None).await.unwrap();
        // Choosing a method later does not reach a volume that is in use.
        disk.volume.init = if block { Dd } else { DeleteFiles };
        let (mut pod, volumes) = (disk.pod(&claims), [disk.volume.clone()]);
        disk.start(&mut pod, None).await.unwrap();
        assert!(disk.is_intact(), "{case}");
        assert_eq!(pod.doubt(&volumes).is_some_and(|it| it.message.contains("data-db-0-0")), is_doubted, "{case}");

        claims.claim.lock().unwrap().first_use = Some("accepted".into());
        pod.review(&volumes).await;
        assert_eq!(pod.doubt(&volumes), None, "{case}");
    }
}

#[tokio::test]
async fn an_empty_volume_raises_no_doubt_and_a_container_restarts_without_the_api_server() {
    let disk = Disk::dirty(InitMethod::None, true);
    fs::write(&disk.volume.path, vec![0; SIZE]).unwrap();
    let mut pod = disk.pod(&FakeClaims::new(true));
    disk.start(&mut pod, None).await.unwrap();
    assert_eq!(pod.doubt(std::slice::from_ref(&disk.volume)), None);
    disk.start(&mut pod, Some(0)).await.unwrap();
}

#[tokio::test]
async fn clearing_stays_off_other_volumes_and_this_pods_own_files() {
    let (disk, other) = (Disk::dirty(DeleteFiles, false), Disk::dirty(DeleteFiles, false));
    let root = Path::new(&disk.volume.path).canonicalize().unwrap();
    std::os::unix::fs::symlink(&other.volume.path, root.join("link")).unwrap();
    let mut pod = disk.pod(&FakeClaims::new(true));
    pod.spared = Spared { mounts: vec![root.join("smd")], since: SystemTime::now() };
    fs::File::create(root.join("from-init-container")).unwrap().set_modified(pod.spared.since).unwrap();
    disk.start(&mut pod, None).await.unwrap();
    assert!(disk.files() == 1 && root.join(FILES[1]).exists() && root.join("from-init-container").exists());
    assert!(other.is_intact());
}

#[tokio::test]
async fn a_clearing_that_fails_is_not_recorded() {
    let (disk, claims) = (Disk::dirty(Dd, false), FakeClaims::new(true));
    let error = disk.start(&mut disk.pod(&claims), None).await.unwrap_err();
    assert!(format!("{error:#}").contains("does not suit"), "{error:#}");
    assert!(disk.is_intact() && claims.claim.lock().unwrap().first_use.is_none());
}
