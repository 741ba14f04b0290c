//! `ALTER SYSTEM`, which outranks every file, and reaches one member only.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_protocol::postgres::{COMMIT_SETTING, Config, MANAGED_SETTINGS};
use holdfast_protocol::{Problem, reason};

use super::name_in;

/// As many as fit into a message between agents.
const MOST_COMPARED: usize = 50;

/// A checksum of each value, by the setting's name.
pub type Overrides = BTreeMap<String, u32>;

/// The file without what failover depends on and what the manifest sets. `None` means that it has none of those.
pub fn without_managed(auto_conf: &str, config: &Config, is_durable: bool) -> Option<String> {
    let ours = MANAGED_SETTINGS.iter().chain(is_durable.then_some(&COMMIT_SETTING)).map(|name| name.to_string());
    let managed: BTreeSet<String> = config.user_conf.expose().lines().filter_map(name_in).chain(ours).collect();
    let is_managed = |line: &str| name_in(line).is_some_and(|name| managed.contains(&name));
    let kept = auto_conf.split_inclusive('\n').filter(|line| !is_managed(line));
    auto_conf.lines().any(is_managed).then(|| kept.collect())
}

pub fn summarize(auto_conf: &str) -> Overrides {
    let entry = |line: &str| Some((name_in(line).filter(|name| name.len() <= 128)?, crc32c::crc32c(line.as_bytes())));
    auto_conf.lines().filter_map(entry).collect::<Overrides>().into_iter().take(MOST_COMPARED).collect()
}

/// What a failover to this standby would change.
pub fn difference(own: &Overrides, primarys: &Overrides) -> Option<Problem> {
    let differs = |name: &&String| own.get(*name) != primarys.get(*name);
    let names: BTreeSet<&str> = own.keys().chain(primarys.keys()).filter(differs).map(String::as_str).collect();
    let message = format!(
        "ALTER SYSTEM has left {} different from the primary's, so a failover would change it; set it in \
         spec.configuration, or run ALTER SYSTEM RESET where it was set",
        Vec::from_iter(names.iter().copied()).join(", ")
    );
    (!names.is_empty()).then(|| Problem::new(reason::SETTINGS_DIFFER, message))
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::Sensitive;

    use super::*;

    #[test]
    fn alter_system_keeps_all_but_what_we_or_the_manifest_set() {
        let text = "# note\nwork_mem = '8MB'\nSynchronous_Standby_Names = ''\nmax_connections = '120'\n";
        let config = Config { user_conf: Sensitive::new("# work_mem\nmax_connections=200"), ..Config::default() };
        assert_eq!(without_managed(text, &config, false).as_deref(), Some("# note\nwork_mem = '8MB'\n"));
        assert_eq!(without_managed("work_mem = '8MB'\n", &config, true), None);
    }

    #[test]
    fn alter_system_lowers_the_commit_level_of_an_asynchronous_database_only() {
        for is_durable in [false, true] {
            let cleaned = without_managed("synchronous_commit = 'off'\n", &Config::default(), is_durable);
            assert_eq!(cleaned.is_some(), is_durable);
        }
    }

    #[test]
    fn members_differ_by_name_and_by_value() {
        let (own, primarys) =
            (summarize("# a\njit = 'off'\nwork_mem = '1MB'"), summarize("jit = 'on'\nwork_mem = '1MB'"));
        assert!(difference(&own, &primarys).unwrap().message.contains("left jit different"));
        assert!(difference(&own, &Overrides::new()).unwrap().message.contains("jit, work_mem"));
        assert_eq!(difference(&own, &own), None);
    }

    #[test]
    fn a_fuzzed_auto_conf_is_cleaned_in_one_go() {
        holdfast_test_support::fuzz_text(&["# note\nwork_mem = '8MB'\n PORT=1\r\nprimary_conninfo 'a'"], |text| {
            let clean = |text: &str| without_managed(text, &Config::default(), true);
            assert!(summarize(text).len() <= MOST_COMPARED);
            clean(text).inspect(|cleaned| assert_eq!(clean(cleaned), None)).is_some()
        });
    }
}
