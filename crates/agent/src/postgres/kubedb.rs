//! What KubeDB leaves in a data directory.

use std::path::Path;

use anyhow::Result;

use super::settings::name_in;
use crate::files;

/// Outside the data directory, so that no copy or backup has the superuser's password that is in it.
const SET_ASIDE: &str = "/var/pv/holdfast.kubedb.conf";
/// Every file that KubeDB writes includes this one.
const MARK: &str = "'/etc/config/user.conf'";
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

/// KubeDB writes `postgresql.conf` at each start, with an `archive_command` whose files only its own sidecar removes.
pub fn set_aside_settings(directory: &str) -> Result<()> {
    let path = Path::new(directory).join("postgresql.conf");
    let text = String::from_utf8_lossy(&std::fs::read(&path).unwrap_or_default()).into_owned();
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
    fn a_fuzzed_file_is_set_aside_only_once() {
        holdfast_test_support::fuzz_text(&[LEFT], |text| {
            kept_settings(text).inspect(|kept| assert_eq!(kept_settings(kept), None)).is_some()
        });
    }
}
