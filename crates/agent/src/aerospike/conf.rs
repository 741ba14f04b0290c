//! Fills in a pod's `aerospike.conf`, and reads from it what the agent needs to know.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use holdfast_protocol::aerospike::{DEFAULT_WORK_DIR, Member, placeholder};

/// Twice what the operator writes. It bounds the stack.
const MAX_DEPTH: usize = 16;
const LUA_DIR: &str = "/opt/aerospike/usr/udf/lua";

/// The file, or a part of it between braces.
#[derive(Clone, Debug, Default)]
pub struct Section {
    /// The words before the brace.
    kind: String,
    pub name: String,
    values: BTreeMap<String, String>,
    sections: Vec<Section>,
}

static ABSENT: Section =
    Section { kind: String::new(), name: String::new(), values: BTreeMap::new(), sections: Vec::new() };

impl Section {
    /// Takes anything: judging the text is the server's job.
    pub fn parse(text: &str) -> Self {
        Self::read(&mut text.lines(), 0)
    }

    fn read(lines: &mut std::str::Lines, depth: usize) -> Self {
        let mut section = Self::default();
        while let Some(line) = lines.next() {
            let words: Vec<&str> = line.split('#').next().unwrap_or_default().split_whitespace().collect();
            match words[..] {
                ["}"] => break,
                [kind, ref name @ .., "{"] if depth < MAX_DEPTH => {
                    section.sections.push(Self {
                        kind: kind.into(),
                        name: name.join(" "),
                        ..Self::read(lines, depth + 1)
                    });
                }
                [key, value, ..] => drop(section.values.insert(key.into(), value.into())),
                _ => {}
            }
        }
        section
    }

    pub fn all<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Self> {
        self.sections.iter().filter(move |section| section.kind == kind)
    }

    /// One that is absent is empty.
    pub fn at(&self, path: &[&str]) -> &Self {
        path.iter().fold(self, |outer, kind| outer.sections.iter().find(|it| it.kind == *kind).unwrap_or(&ABSENT))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    pub fn port(&self, key: &str) -> Option<u16> {
        self.get(key)?.parse().ok().filter(|port| *port != 0)
    }

    /// The server starts only if these exist.
    pub fn directories(&self) -> [PathBuf; 2] {
        let work = self.at(&["service"]).get("work-directory").unwrap_or(DEFAULT_WORK_DIR);
        [Path::new(work).join("smd"), self.at(&["mod-lua"]).get("user-path").unwrap_or(LUA_DIR).into()]
    }

    /// Each heartbeat port, and whether it is for TLS.
    pub fn heartbeat_ports(&self) -> impl Iterator<Item = (u16, bool)> {
        let heartbeat = self.at(&["network", "heartbeat"]);
        [("port", false), ("tls-port", true)].into_iter().filter_map(|(key, tls)| Some((heartbeat.port(key)?, tls)))
    }

    pub fn consistent_namespaces(&self) -> impl Iterator<Item = &Self> {
        self.all("namespace").filter(|namespace| namespace.get("strong-consistency") == Some("true"))
    }
}

/// Replaces every placeholder but the seeds. Fails while the operator has yet to give a value.
pub fn fill(text: &str, member: &Member, address: IpAddr, host: Option<IpAddr>) -> Result<String> {
    let is_current = member.host_ip.as_ref().is_none_or(|meant| meant.parse().ok() == host);
    let (mut filled, mut rest) = (String::new(), text);
    while let Some((start, length)) = rest.find("{{").and_then(|start| Some((start, rest[start..].find("}}")? + 2))) {
        let name = &rest[start..start + length];
        let value = match name {
            placeholder::SEEDS => Some(name.to_owned()),
            placeholder::NODE_ID => Some(member.node_id.clone()),
            placeholder::POD_IP => Some(address.to_string()),
            placeholder::HOST_IP => host.map(|host| host.to_string()),
            _ => member.values.get(&name[2..length - 2]).filter(|_| is_current).cloned(),
        };
        let value = value.with_context(|| format!("the operator has yet to give this pod's {name}"))?;
        // Some come from the labels of nodes.
        let is_word = !value.is_empty() && value.chars().all(|it| it.is_ascii_alphanumeric() || ".:-_".contains(it));
        ensure!(is_word || name == placeholder::SEEDS, "this pod's {name}, {value:?}, is no address, name or number");
        filled.extend([&rest[..start], &value]);
        rest = &rest[start + length..];
    }
    Ok(filled + rest)
}

pub fn seeded(text: &str, conf: &Section, seeds: &BTreeSet<IpAddr>) -> String {
    let mut seeded = String::new();
    for line in text.lines() {
        let Some(indent) = line.strip_suffix(placeholder::SEEDS) else {
            seeded.extend([line, "\n"]);
            continue;
        };
        for (port, tls) in conf.heartbeat_ports() {
            let prefix = if tls { "tls-" } else { "" };
            seeded.extend(seeds.iter().map(|seed| format!("{indent}{prefix}mesh-seed-address-port {seed} {port}\n")));
        }
    }
    seeded
}

/// The words of a fatal line of the server's log, without its time and its place in the source.
pub fn error_message(line: &str) -> Option<String> {
    let (_, rest) = [": CRITICAL (", ": FAILED ASSERTION ("].iter().find_map(|mark| line.split_once(mark))?;
    Some(rest.split_once("): (")?.1.split_once(") ")?.1.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ip(last: u8) -> IpAddr {
        [10, 0, 0, last].into()
    }

    #[test]
    fn a_value_that_was_meant_for_another_node_is_waited_for() {
        let member = |value: &str| Member {
            node_id: "1a2".into(),
            values: [("access".into(), value.into())].into(),
            host_ip: Some("10.0.0.9".into()),
            ..Member::default()
        };
        let text = "{{node-id}} {{pod-ip}} {{host-ip}} {{access}} ${un}";
        assert_eq!(fill(text, &member("a.b"), ip(1), Some(ip(9))).unwrap(), "1a2 10.0.0.1 10.0.0.9 a.b ${un}");
        for (value, host, cause) in [("a.b", 8, "yet to give"), ("a\n}", 9, "is no address"), ("", 9, "is no address")]
        {
            let error = fill(text, &member(value), ip(1), Some(ip(host))).unwrap_err().to_string();
            assert!(error.contains(cause) && error.contains("{{access}}"), "{error}");
        }
    }

    #[test]
    fn each_heartbeat_port_gets_every_seed() {
        let text = "network {\n heartbeat {\n  {{seeds}}\n  port 1\n  tls-port 2\n }\n}\n";
        let seeded = seeded(text, &Section::parse(text), &[ip(7)].into());
        let lines = "{\n  mesh-seed-address-port 10.0.0.7 1\n  tls-mesh-seed-address-port 10.0.0.7 2\n  port 1\n";
        assert!(seeded.contains(lines), "{seeded}");
    }

    #[test]
    fn only_a_fatal_line_is_an_error_message() {
        let fatal = "Dec 25 2026 10:00:00 GMT: CRITICAL (config): (cfg.c:1658) line 11 :: unknown name 'x'";
        assert_eq!(error_message(fatal).unwrap(), "line 11 :: unknown name 'x'");
        assert_eq!(error_message(&fatal.replace("CRITICAL", "WARNING")), None);
    }

    #[test]
    fn a_fuzzed_file_is_filled_in_or_waited_for() {
        let sample = "service {\n node-id {{node-id}} # x\n}\nnetwork {\n heartbeat {\n  {{seeds}}\n  port 1\n }\n}\n\
                  namespace a {\n strong-consistency true\n}\n";
        let member = Member { node_id: "1a2".into(), ..Member::default() };
        holdfast_test_support::fuzz_text(&[sample], |text| {
            let Ok(filled) = fill(text, &member, ip(1), None) else { return false };
            let conf = Section::parse(&filled);
            assert!(seeded(&filled, &conf, &[ip(7)].into()).lines().all(|line| !line.ends_with(placeholder::SEEDS)));
            conf.consistent_namespaces().count() == 1
        });
    }

    #[test]
    fn a_fuzzed_error_message_is_a_part_of_its_line() {
        holdfast_test_support::fuzz_text(&["GMT: CRITICAL (config): (cfg.c:1658) unknown name"], |line| {
            error_message(line).inspect(|error_message| assert!(line.contains(error_message))).is_some()
        });
    }
}
