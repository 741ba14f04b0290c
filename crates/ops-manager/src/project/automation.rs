//! A project's automation configuration. Holdfast only turns the agents' monitoring and backup on in it.

use std::collections::BTreeSet;

use holdfast_protocol::layout::TOOLS_DIR;
use holdfast_protocol::mongodb::{CA_FILE, ENGINE, TRUST_DIR};
use serde_json::{Value, json};

use super::Processes;

pub fn host_name(host: &str) -> &str {
    host.rsplit_once(':').map_or(host, |(name, _)| name)
}

/// One of the database's hosts that MongoDB's agent would manage. A pod's own name counts, whatever its domain.
pub fn managed<'a>(config: &Value, processes: &'a Processes) -> Option<&'a str> {
    let pod = |host: &str| host.split(['.', ':']).next().unwrap_or_default().to_ascii_lowercase();
    let listed =
        config["processes"].as_array().into_iter().flatten().filter_map(|process| process["hostname"].as_str());
    let listed: BTreeSet<_> = listed.map(pod).collect();
    processes.hosts.iter().map(|host| host_name(host)).find(|host| listed.contains(&pod(host)))
}

/// With the database's agents, and without those of its `former` hosts. Other people's entries stay.
pub fn with_agents(config: &Value, processes: &Processes, former: &BTreeSet<String>, backs_up: bool) -> Value {
    let mut config = config.clone();
    let ours: BTreeSet<_> = former.iter().chain(&processes.hosts).map(|host| host_name(host)).collect();
    let tls = json!({"useSslForAllConnections": "true", "sslTrustedServerCertificates": format!("{TOOLS_DIR}/{ENGINE}/{TRUST_DIR}/{CA_FILE}")});
    for (list, is_on) in [("monitoringVersions", true), ("backupVersions", backs_up)] {
        let mut entries = config[list].as_array().cloned().unwrap_or_default();
        let name = |entry: &Value| entry["hostname"].as_str().unwrap_or_default().to_owned();
        entries.retain(|entry| !ours.contains(&*name(entry)) || is_on && processes.agents.contains(&name(entry)));
        for agent in processes.agents.iter().filter(|_| is_on) {
            let at = entries.iter().position(|entry| name(entry) == *agent).unwrap_or(entries.len());
            entries.extend((at == entries.len()).then(|| json!({"hostname": agent})));
            if processes.tls {
                entries[at]["additionalParams"] = tls.clone();
            }
        }
        if !entries.is_empty() || config[list].is_array() {
            config[list] = entries.into();
        }
    }
    config
}

#[cfg(test)]
mod tests {
    use super::*;

    fn processes() -> Processes {
        Processes { hosts: vec!["db-0.svc:27017".into()], agents: ["db-0.svc".into()].into(), ..Processes::default() }
    }

    #[test]
    fn a_process_that_automation_lists_is_found_under_any_domain() {
        for (listed, want) in [("db-0.svc", true), ("DB-0.example.com", true), ("db-00.svc", false)] {
            assert_eq!(
                managed(&json!({"processes": [{"hostname": listed}]}), &processes()).is_some(),
                want,
                "{listed}"
            );
        }
    }

    #[test]
    fn only_our_own_entries_change_and_only_once() {
        let config = json!({"monitoringVersions": [{"hostname": "theirs"}, {"hostname": "db-1.svc"}], "version": 3});
        let former = ["db-1.svc:27017".into()].into();
        let changed = with_agents(&config, &processes(), &former, false);
        assert_eq!(
            changed,
            json!({"monitoringVersions": [{"hostname": "theirs"}, {"hostname": "db-0.svc"}], "version": 3})
        );
        assert_eq!(with_agents(&changed, &processes(), &former, false), changed);
    }
}
