//! What KubeDB leaves on a volume.

use std::path::Path;

use anyhow::Result;

use super::paths;
use super::settings::name_in;
use crate::files;
use crate::pod::Pod;

/// Outside the data directory, so that no copy or backup has the superuser's password that is in it.
const SET_ASIDE: &str = "/var/pv/holdfast.kubedb.conf";
/// Every file that KubeDB writes includes this one.
const MARK: &str = "'/etc/config/user.conf'";
/// Exists while KubeDB copies the primary, straight into the data directory.
const COPYING: &str = "/var/pv/BOOTSTRAP_INITIALIZATION_STARTED";
/// The place of the database's OID in a slot's file, which is zero for a physical slot.
const SLOT_DATABASE: std::ops::Range<usize> = 80..84;
/// What queries' results and the extensions in the catalog depend on.
const KEPT: [&str; 9] = [
    "datestyle",
    "default_text_search_config",
    "lc_messages",
    "lc_monetary",
    "lc_numeric",
    "lc_time",
    "log_timezone",
    "shared_preload_libraries",
    "timezone",
];

/// Clears up if KubeDB was the last to use the volume. It must come before the agent's own state is read.
pub fn prepare_volume(pod: &Pod) -> Result<()> {
    let (data, was_copying) = (Path::new(paths::DATA), Path::new(COPYING).exists());
    let has_its_settings = read(&data.join("postgresql.conf")).is_some_and(|text| kept_settings(&text).is_some());
    // The last server's command line. A copy has none, and every server of ours is given its configuration file.
    let is_kubedbs = match read(&data.join("postmaster.opts")) {
        Some(options) => !options.contains("config_file=") && (has_its_settings || was_copying),
        None => was_copying,
    };
    if !is_kubedbs {
        return Ok(());
    }
    // Holdfast may have run this database before KubeDB did, and KubeDB may have changed the primary since.
    for stale in [paths::STATE, paths::SLOTS].map(Path::new) {
        files::remove(stale).and_then(|()| files::sync_parent(stale))?;
    }
    let slots = Path::new(paths::REPLICATION_SLOTS);
    for name in files::names(slots)? {
        if is_standbys_slot(pod, &name, &std::fs::read(slots.join(&name).join("state")).unwrap_or_default()) {
            tracing::warn!("dropping KubeDB's replication slot {name}, which would keep WAL for nobody");
            // The server clears away such a folder when it starts.
            files::rename(&slots.join(&name), &slots.join(&name).with_added_extension("tmp"))?;
        }
    }
    // pg_basebackup writes the control file last.
    if was_copying && !data.join("global/pg_control").exists() {
        tracing::warn!("giving up a copy that KubeDB did not finish");
        return files::rename(Path::new(COPYING), Path::new(paths::REWINDING));
    }
    files::remove(Path::new(COPYING)).and_then(|()| files::sync_parent(Path::new(COPYING)))
}

/// KubeDB names it after the standby's pod, without the dashes. `state` is the slot's file.
fn is_standbys_slot(pod: &Pod, name: &str, state: &[u8]) -> bool {
    let first = pod.name_of(0).replace('-', "");
    let ordinal = first.strip_suffix('0').and_then(|database| name.strip_prefix(database));
    ordinal.is_some_and(|ordinal| ordinal.parse::<u32>().is_ok()) && state.get(SLOT_DATABASE) == Some(&[0; 4][..])
}

fn read(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned())
}

/// KubeDB writes `postgresql.conf` at each start, with an `archive_command` whose files only its own sidecar removes.
pub fn set_aside_settings(directory: &str) -> Result<()> {
    let path = Path::new(directory).join("postgresql.conf");
    let text = read(&path).unwrap_or_default();
    let Some(kept) = kept_settings(&text) else { return Ok(()) };
    tracing::warn!("moving KubeDB's postgresql.conf to {SET_ASIDE}");
    files::store(Path::new(SET_ASIDE), &text)?;
    files::store(&path, &kept)
}

/// `None` means that the file is not KubeDB's.
fn kept_settings(text: &str) -> Option<String> {
    let is_kubedbs =
        text.lines().any(|line| name_in(line).as_deref() == Some("include_if_exists") && line.contains(MARK));
    is_kubedbs.then(|| {
        text.split_inclusive('\n').filter(|line| name_in(line).is_some_and(|name| KEPT.contains(&&*name))).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEFT: &str = "archive_mode = always\nprimary_conninfo = 'password=hunter2'\nTimeZone='UTC'\n\
                        include_if_exists = '/etc/config/user.conf'\n";

    #[test]
    fn only_kubedbs_file_is_cut_down() {
        assert_eq!(kept_settings(LEFT).as_deref(), Some("TimeZone='UTC'\n"));
        assert_eq!(kept_settings(&LEFT.replace("include", "#include")), None);
    }

    #[test]
    fn only_a_physical_slot_with_a_members_name_is_kubedbs() {
        let (physical, logical) = ([0; 200], [1; 200]);
        for (name, state, want) in [
            ("orders2", &physical[..], true),
            ("orders2", &logical, false),
            ("orders2", &[], false),
            ("orders", &physical, false),
            ("orders_dr1", &physical, false),
        ] {
            assert_eq!(is_standbys_slot(&Pod::example(1), name, state), want, "{name}");
        }
    }

    #[test]
    fn a_fuzzed_file_is_set_aside_only_once() {
        holdfast_test_support::fuzz_text(&[LEFT], |text| {
            kept_settings(text).inspect(|kept| assert_eq!(kept_settings(kept), None)).is_some()
        });
    }
}
