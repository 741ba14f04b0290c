//! How full the volume is, and whether it still takes writes.

use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

use holdfast_protocol::VolumeState;
use tokio::sync::watch;

use crate::clock;

/// Less than a server needs for its next WAL segments.
const FULL_BELOW: u64 = 32 << 20;
const NEARLY_FULL_PERCENT: u64 = 85;
/// A state ends only this far past its threshold, so that a report does not flap.
const MARGIN_PERCENT: u64 = 5;
const PROBE_EVERY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub used: u64,
    pub available: u64,
    pub state: VolumeState,
}

impl Usage {
    pub fn size(&self) -> u64 {
        self.used + self.available
    }

    /// Its size, while it is nearly full or worse. Rounded, as it varies on some file systems.
    pub fn crowded_size(&self) -> Option<u64> {
        (self.state != VolumeState::Fine).then(|| self.size() / FULL_BELOW * FULL_BELOW)
    }

    pub fn measure(&mut self, directory: &str) {
        if let Ok(stats) = rustix::fs::statvfs(directory) {
            self.update((stats.f_blocks - stats.f_bfree) * stats.f_frsize, stats.f_bavail * stats.f_frsize);
        }
    }

    fn update(&mut self, used: u64, available: u64) {
        let percent = used * 100 / (used + available).max(1);
        let state = match self.state {
            VolumeState::Full if available < FULL_BELOW * 2 => VolumeState::Full,
            _ if available < FULL_BELOW => VolumeState::Full,
            VolumeState::Fine if percent < NEARLY_FULL_PERCENT => VolumeState::Fine,
            _ if percent < NEARLY_FULL_PERCENT - MARGIN_PERCENT => VolumeState::Fine,
            _ => VolumeState::NearlyFull,
        };
        *self = Self { used, available, state };
    }
}

/// Says when a write to the volume last came back. A server whose disk hangs still answers queries from its cache.
pub fn probe(path: PathBuf) -> watch::Receiver<Duration> {
    let (sender, receiver) = watch::channel(clock::now());
    std::thread::spawn(move || {
        while sender.send(clock::now()).is_ok() {
            std::thread::sleep(PROBE_EVERY);
            // The server notices writes that fail. This is for those that never end.
            let file = std::fs::File::options().write(true).create(true).truncate(false).open(&path);
            let _ = file.and_then(|file| file.write_all_at(b"\n", 0).and_then(|()| file.sync_data()));
        }
    });
    receiver
}

#[cfg(test)]
mod tests {
    use super::*;
    use VolumeState::*;

    #[test]
    fn a_state_holds_until_usage_is_well_past_its_threshold() {
        let mut usage = Usage::default();
        let steps = [
            (840, Fine),
            (860, NearlyFull),
            (820, NearlyFull),
            (980, Full),
            (950, Full),
            (900, NearlyFull),
            (790, Fine),
        ];
        for (used, state) in steps {
            usage.update(used << 20, (1000 - used) << 20);
            assert_eq!(usage.state, state, "at {used} of 1000 MiB");
        }
    }
}
