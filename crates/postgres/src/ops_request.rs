//! From one of KubeDB's `PostgresOpsRequest`s to the edits and commands that do the same.

use holdfast_reconciler::commands::{Advice, Remedy};
use holdfast_runtime::syntax::is_dns_label;
use serde_json::{Value, json};

use crate::validate::{CONFIG_KEY, HBA_KEY};

const GUIDE: &str = "docs/guides/change-a-database.md";

/// The database that a request names. Both names are safe in a shell.
struct Target<'a> {
    name: &'a str,
    namespace: Option<&'a str>,
}

impl Target<'_> {
    fn command(&self, arguments: &str) -> String {
        let namespace = self.namespace.map(|namespace| format!(" -n {namespace}")).unwrap_or_default();
        format!("kubectl holdfast {arguments}{namespace}")
    }
}

pub fn advice(request: &Value) -> Advice {
    let spec = &request["spec"];
    let name = spec["databaseRef"]["name"].as_str().filter(|name| is_dns_label(name));
    let namespace = request["metadata"]["namespace"].as_str().filter(|name| is_dns_label(name));
    let Some(name) = name else {
        let effect = "it changes nothing, and spec.databaseRef.name names no database".into();
        return Advice { effect, instead: vec![Remedy::note(format!("edit the database's manifest; see {GUIDE}"))] };
    };
    let target = Target { name, namespace };
    let mut instead = match spec["type"].as_str().unwrap_or_default() {
        "UpdateVersion" => version(&spec["updateVersion"]),
        "Upgrade" => version(&spec["upgrade"]),
        "HorizontalScaling" => replicas(&spec["horizontalScaling"]),
        "VerticalScaling" => resources(&spec["verticalScaling"]),
        "VolumeExpansion" => volume(&spec["volumeExpansion"]),
        "StorageMigration" => storage_class(&spec["migration"], &target),
        "Reconfigure" => configuration(&spec["configuration"]),
        "ReconfigureTLS" => tls(&spec["tls"]),
        "RotateAuth" => password(&spec["authentication"]["secretRef"], &target),
        "Restart" => vec![Remedy::Run { command: target.command(&format!("restart {name}")) }],
        "ForceFailOver" => failover(&spec["forceFailOver"], &target),
        "ReconnectStandby" => {
            let rebuild = target.command("rebuild POD");
            vec![Remedy::note(format!("standbys reconnect by themselves; for one that cannot, run `{rebuild}`"))]
        }
        "SetRaftKeyPair" => vec![Remedy::note("nothing is needed, as the members keep no Raft state")],
        _ => Vec::new(),
    };
    if instead.is_empty() {
        instead.push(Remedy::note(format!(
            "spec.type and its section name no known change; check their spelling, or see {GUIDE}"
        )));
    }
    Advice { effect: format!("it does not change the Postgres {name}"), instead }
}

/// Absent if the request gives no value.
fn set(field: &str, value: &Value) -> Option<Remedy> {
    (!value.is_null()).then(|| Remedy::Set { field: format!("spec.{field}"), value: value.clone() })
}

fn remove(field: &str) -> Remedy {
    Remedy::Remove { field: format!("spec.{field}") }
}

/// An edit and what must be known with it, or neither.
fn with_note(edit: Option<Remedy>, note: impl Into<String>) -> Vec<Remedy> {
    edit.map(|edit| vec![edit, Remedy::note(note)]).unwrap_or_default()
}

fn version(given: &Value) -> Vec<Remedy> {
    // An unquoted 17.10 has become 17.1.
    if given["targetVersion"].is_number() {
        return vec![Remedy::note("set spec.version to the request's targetVersion, in quotes")];
    }
    let note = "only the minor version can change; for another major version, copy the data to a new database";
    with_note(set("version", &given["targetVersion"]), note)
}

fn replicas(given: &Value) -> Vec<Remedy> {
    let mut remedies: Vec<_> = ["replicas", "standbyMode"].iter().filter_map(|key| set(key, &given[key])).collect();
    match given["streamingMode"].as_str() {
        Some("Synchronous") if given["replicas"] == 1 => {
            remedies.push(Remedy::note("a lone member cannot be Synchronous; leave spec.streamingMode unset"));
        }
        Some("Synchronous") => remedies.extend(set("streamingMode", &given["streamingMode"])),
        // KubeDB writes this into every request that names no mode.
        Some(_) => remedies.push(Remedy::note("leave spec.streamingMode alone, as Asynchronous can lose commits")),
        None => {}
    }
    if !given["readReplicas"].is_null() {
        remedies.push(Remedy::note("there are no read replicas; raise spec.replicas, as hot standbys serve reads"));
    }
    remedies
}

fn resources(given: &Value) -> Vec<Remedy> {
    let resources = &given["postgres"]["resources"];
    // One by one, so that the amounts that it does not name stay.
    let amounts = ["requests", "limits"].into_iter().flat_map(|list| {
        resources[list].as_object().into_iter().flatten().filter_map(move |(resource, amount)| {
            set(&format!("podTemplate.spec.containers[name=postgres].resources.{list}.{resource}"), amount)
        })
    });
    let mut remedies: Vec<_> = amounts.collect();
    if !remedies.is_empty() {
        remedies.push(Remedy::note("if the manifest has spec.podTemplate.spec.resources, change that block instead"));
    }
    if !given["postgres"]["topology"].is_null() || !given["postgres"]["nodeSelectionPolicy"].is_null() {
        remedies.push(Remedy::note("choose the nodes with spec.podTemplate.spec.nodeSelector and tolerations"));
    }
    for part in ["exporter", "coordinator", "arbiter", "readReplicas"].iter().filter(|part| !given[part].is_null()) {
        remedies.push(Remedy::note(format!("nothing is needed for {part}, which has no container here")));
    }
    remedies
}

fn volume(given: &Value) -> Vec<Remedy> {
    let note = "keep a size that is larger already, as volumes cannot shrink";
    with_note(set("storage.resources.requests.storage", &given["postgres"]), note)
}

fn storage_class(given: &Value, target: &Target<'_>) -> Vec<Remedy> {
    let rebuild = target.command("rebuild POD --new-volume");
    let switchover = target.command(&format!("switchover {}", target.name));
    let note = format!(
        "then move one standby at a time with `{rebuild}`, and the primary last, after `{switchover}`. A lone member \
         needs a standby first"
    );
    with_note(set("storage.storageClassName", &given["storageClassName"]), note)
}

fn configuration(given: &Value) -> Vec<Remedy> {
    let mut remedies = Vec::new();
    if given["removeCustomConfig"] == true {
        remedies.extend(["configuration.secretName", "configuration.inline", "configSecret"].map(remove));
    }
    remedies.extend(set("configuration.secretName", &given["configSecret"]["name"]));
    remedies.extend(set("configuration.tuning", &given["tuning"]));
    // KubeDB merges these with the settings that are there. They are not quoted, as they may hold passwords.
    let append = |field: &str, key: &str| {
        format!("add the lines of the request's {field} to the end of {key} in spec.configuration.inline")
    };
    for file in given["applyConfig"].as_object().into_iter().flat_map(|files| files.keys()) {
        remedies.push(Remedy::note(match file.as_str() {
            CONFIG_KEY | HBA_KEY => append(&format!("applyConfig[{file}]"), file),
            _ => {
                format!("applyConfig[{file}] cannot be carried over, as Holdfast reads only {CONFIG_KEY} and {HBA_KEY}")
            }
        }));
    }
    remedies.extend(given["inlineConfig"].is_string().then(|| Remedy::note(append("inlineConfig", CONFIG_KEY))));
    remedies
}

fn tls(given: &Value) -> Vec<Remedy> {
    let mut remedies = Vec::from_iter(set("clientAuthMode", &given["clientAuthMode"]));
    if given["remove"] == true {
        // Not `sslMode: disable`, which would also put replication in clear.
        let note = "clients may then connect without TLS, and members still use it. If spec.clientAuthMode is cert, \
                    which needs TLS, change it to scram";
        remedies.extend([remove("tls"), remove("sslMode"), Remedy::note(note)]);
        return remedies;
    }
    if given["sslMode"] == "disable" {
        let note = "remove spec.tls and spec.sslMode to let clients do without TLS; `disable` would also put \
                    replication in clear";
        remedies.push(Remedy::note(note));
        return remedies;
    }
    remedies.extend(set("sslMode", &given["sslMode"]));
    remedies.extend(set("tls.issuerRef", &given["issuerRef"]));
    for certificate in given["certificates"].as_array().into_iter().flatten() {
        let alias = certificate["alias"].as_str().unwrap_or("server");
        remedies.extend(set(&format!("tls.certificates[alias={alias}]"), certificate));
    }
    if given["rotateCertificates"] == true {
        remedies.push(Remedy::note(
            "certificates are renewed before they expire; to renew one now, see docs/guides/postgres-tls.md",
        ));
    }
    remedies
}

fn password(secret: &Value, target: &Target<'_>) -> Vec<Remedy> {
    if secret["name"].is_string() {
        let edit = set("authSecret", &json!({"name": secret["name"], "externallyManaged": true}));
        return with_note(edit, "that Secret must have the same username as the present one");
    }
    let name = target.name;
    vec![Remedy::note(format!("write a new password into the Secret of spec.authSecret, by default {name}-auth"))]
}

/// The command that can lose commits comes second, and without the flag that lets it.
fn failover(given: &Value, target: &Target<'_>) -> Vec<Remedy> {
    let candidate = given["candidates"][0].as_str().filter(|pod| is_dns_label(pod));
    let arguments = format!("{}{}", target.name, candidate.map(|pod| format!(" --to {pod}")).unwrap_or_default());
    let promote = target.command(&format!("promote {arguments}"));
    vec![
        Remedy::Run { command: target.command(&format!("switchover {arguments}")) },
        Remedy::note(format!("if there is no primary, `{promote}` shows what a forced failover would lose")),
    ]
}
