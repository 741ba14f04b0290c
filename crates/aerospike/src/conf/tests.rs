use holdfast_runtime::findings::{Findings, Invalid};
use serde_json::{Value, json};

use super::*;

fn converted(config: &Value) -> Result<Section, String> {
    let mut findings = Findings::default();
    let section = convert("c", config.as_object().unwrap(), &mut findings);
    if findings.errors.is_empty() { Ok(section) } else { Err(Invalid(findings.errors).to_string()) }
}

#[test]
fn every_kind_of_section_is_spelled_as_the_server_reads_it() {
    let config = json!({
        "service": {"proto-fd-max": 15000, "pidfile": "", "enable-benchmarks-fabric": false, "user": "null"},
        "security": {},
        "mod-lua": {},
        "logging": [{"name": "/log/a.log", "aggr": "debug", "any": "info"}, {"name": "syslog", "tag": "as", "any": "warning"}],
        "network": {
            "service": {"port": 3000, "tls-port": 0, "addresses": ["any"], "tls-authenticate-client": ["a", "b"]},
            "tls": [{"name": "t", "ca-file": "/ca"}],
        },
        "namespaces": [{
            "name": "test",
            "sets": [{"name": "s", "enable-index": true}],
            "sindex-type": {"type": "shmem"},
            "storage-engine": {"type": "device", "devices": ["/a\t/b", "/c:/d", "/by-path/pci-0:1"], "filesize": 8.294967296e+09},
        }],
        "xdr": {"dcs": [{"name": "d", "node-address-ports": ["h:1:t", "[::1]:2", "h 3"], "namespaces": [{"name": "test"}]}]},
    });
    let want = "\
logging {
    file /log/a.log {
        context any info
        context aggr debug
    }
    syslog {
        context any warning
        tag as
    }
    console {
        context any info
    }
}
namespace test {
    set s {
        enable-index true
    }
    sindex-type shmem
    storage-engine device {
        device /a /b
        device /c /d
        device /by-path/pci-0:1
        filesize 8294967296
    }
}
network {
    service {
        address any
        port 3000
        tls-authenticate-client a
        tls-authenticate-client b
    }
    tls t {
        ca-file /ca
    }
}
security {
}
service {
    proto-fd-max 15000
}
xdr {
    dc d {
        node-address-port h 1 t
        node-address-port ::1 2
        node-address-port h 3
        namespace test {
        }
    }
}
";
    assert_eq!(converted(&config).unwrap().to_string(), want);
}

#[test]
fn ldap_variables_keep_their_braces_in_either_spelling() {
    let config =
        json!({"security": {"ldap": {"user-dn-pattern": "cn=$${_DNE}{un}", "role-query-patterns": ["m=${dn}"]}}});
    let text = converted(&config).unwrap().to_string();
    assert!(text.contains("user-dn-pattern cn=${un}\n") && text.contains("role-query-pattern m=${dn}\n"), "{text}");
}

#[test]
fn what_the_format_cannot_hold_is_refused_by_name() {
    let deep = (0..9).fold(json!(1), |inner, _| json!({"a": inner}));
    for (service, want) in [
        (json!({"user": "a#b"}), "c.service.user: \"a#b\" holds '#'"),
        (json!({"user": "a\nb c"}), "c.service.user: \"a\\nb c\" holds '\\n'"),
        (json!({"user": "}"}), "c.service.user: \"}\" holds '}'"),
        (json!({"user": "${un}"}), "c.service.user: \"${un}\" holds '{'"),
        (json!({"user": "a b"}), "c.service.user: \"a b\" cannot be written"),
        (json!({"user": " "}), "c.service.user: \" \" cannot be written"),
        (json!({"user": "x".repeat(1000)}), "c.service.user: has 1000 bytes"),
        (json!({"a b": 1}), "c.service.a b: is no setting's name"),
        (json!({"threads": 1.5}), "c.service.threads: 1.5 is no exact whole number"),
        (json!({"novelties": ["a"]}), "c.service.novelties: is a list that"),
        (json!({"files": "/a"}), "c.service.files: is a value where a list belongs"),
        (json!({"files": [["/a"]]}), "c.service.files[0]: is a list or a map"),
        (json!({"devices": ["/a /b /c"]}), "c.service.devices[0]: \"/a /b /c\" cannot be written"),
        (json!({"node-address-ports": ["fe80::1:3000"]}), "c.service.node-address-ports[0]: \"fe80::1:3000\" cannot"),
        (json!({"sets": [{"name": "a"}, {"name": "a"}]}), "c.service.sets[1].name: a is already"),
        (json!({"sets": [{"name": "a;b"}]}), "c.service.sets[0].name: \"a;b\" would be misread"),
        (json!({"sets": [{"enable-index": true}]}), "c.service.sets[0].name: is required"),
        (json!({"storage-engine": {"data-size": 1}}), "c.service.storage-engine.type: is required"),
        (deep, "c.service.a.a.a.a.a.a: is nested deeper"),
    ] {
        let got = converted(&json!({"service": service})).unwrap_err();
        assert!(got.starts_with(want), "{got:?} is not {want:?}");
    }
}

#[test]
fn a_racks_overrides_merge_by_name_and_replace_another_medium() {
    let mut base = json!({"service": {"a": 1, "b": 1}, "namespaces": [
        {"name": "x", "replication-factor": 2, "storage-engine": {"type": "device", "files": ["/f"], "filesize": 1}},
        {"name": "y", "storage-engine": {"type": "device", "devices": ["/a", "/b"], "flush-size": 1}},
    ]});
    let overrides = json!({"service": {"b": 2}, "namespaces": [
        {"name": "y", "storage-engine": {"devices": ["/c"]}},
        {"name": "x", "storage-engine": {"type": "device", "devices": ["/d"]}},
    ]});
    merge(base.as_object_mut().unwrap(), overrides.as_object().unwrap());
    let want = json!({"service": {"a": 1, "b": 2}, "namespaces": [
        {"name": "x", "replication-factor": 2, "storage-engine": {"type": "device", "devices": ["/d"]}},
        {"name": "y", "storage-engine": {"type": "device", "devices": ["/c"], "flush-size": 1}},
    ]});
    assert_eq!(base, want);
}

fn split_config(edit: impl Fn(&mut Value)) -> SplitConfig {
    let mut config = json!({
        "service": {"migrate-threads": 1},
        "logging": [{"name": "console", "any": "info"}],
        "network": {"heartbeat": {"port": 3002}},
        "namespaces": [{"name": "t", "storage-engine": {"type": "memory", "data-size": 1}}],
        "xdr": {"dcs": [{"name": "d", "namespaces": [{"name": "t"}]}]},
    });
    edit(&mut config);
    split(&converted(&config).unwrap(), "namespace")
}

#[test]
fn each_change_is_classed_before_anything_acts_on_it() {
    let old = split_config(|_| {});
    for (parent, key, value, command) in [
        ("/service", "migrate-threads", json!(2), Some("set-config:context=service;migrate-threads=2")),
        ("/network/heartbeat", "timeout", json!(20), Some("set-config:context=network;heartbeat.timeout=20")),
        ("/namespaces/0", "default-ttl", json!("1d"), Some("set-config:context=namespace;namespace=t;default-ttl=1d")),
        (
            "/namespaces/0/storage-engine",
            "defrag-lwm-pct",
            json!(55),
            Some("set-config:context=namespace;namespace=t;defrag-lwm-pct=55"),
        ),
        (
            "/namespaces/0",
            "sets",
            json!([{"name": "s", "stop-writes-count": 9}]),
            Some("set-config:context=namespace;namespace=t;set=s;stop-writes-count=9"),
        ),
        ("/xdr/dcs/0/namespaces/0", "delay-ms", json!(5), Some("set-config:context=xdr;dc=d;namespace=t;delay-ms=5")),
        ("/logging/0", "migrate", json!("debug"), Some("log-set:id=0;migrate=debug")),
        ("/logging/0", "any", json!("debug"), Some("log-set:id=0;any=debug")),
        ("", "logging", json!([{"name": "console", "any": "debug", "hb": "info"}]), None),
        ("/namespaces/0/storage-engine", "data-size", json!(2), None),
        ("/namespaces/0", "replication-factor", json!(3), None),
        ("/service", "a-setting-of-the-future", json!(1), None),
        ("/service", "migrate-threads", json!(null), None),
        ("/service", "migrate-threads", json!("1;node-id=1"), None),
    ] {
        let new = split_config(|config| config.pointer_mut(parent).unwrap()[key] = value.clone());
        let changed = new.live.iter().filter(|&(command, value)| old.live.get(command) != Some(value));
        let commands = changed.map(|(command, value)| format!("{command}={value}")).collect::<String>();
        assert_eq!(is_live_change(&old, &new).then_some(commands.as_str()), command, "{parent}/{key}");
    }
}
