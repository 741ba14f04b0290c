//! Whether a rack's configuration fits its volumes.

use std::collections::BTreeSet;
use std::path::Path;

use holdfast_runtime::findings::Findings;

use super::{Rack, Volume};
use crate::api::spec::ClusterSpec;
use crate::conf::Line;

const MAX_NAME_BYTES: usize = 31;
/// The server fetches these from elsewhere.
const NOT_PATHS: [&str; 4] = ["env:", "env-b64:", "vault:", "secrets:"];

pub fn check(rack: &Rack, spec: &ClusterSpec, size: u32, findings: &mut Findings) {
    if rack.namespaces().next().is_none() {
        findings
            .refuse(format!("{}.namespaces", rack.conf.field), "is required; add a namespace with its storage-engine");
    }
    let mut used = BTreeSet::new();
    for namespace in rack.namespaces() {
        let (field, name) = (&namespace.0.field, namespace.0.name());
        if name.len() > MAX_NAME_BYTES {
            findings.refuse(format!("{field}.name"), format!("is too long; use up to {MAX_NAME_BYTES} bytes"));
        }
        if namespace.0.child("storage-engine").is_none() {
            findings.refuse(format!("{field}.storage-engine"), "is required; give its type, and its size or devices");
        }
        if let Some(line) =
            namespace.0.line("replication-factor").filter(|it| !matches!(it.value.parse(), Ok(1..=256u32)))
        {
            findings.refuse(&line.field, format!("{} is out of range; use 1 to 256", line.value));
        }
        for (path, line) in namespace.stores() {
            if !used.insert(Path::new(path)) {
                findings.refuse(&line.field, format!("{path} is already in use; give each namespace its own"));
            }
            if line.key == "file" {
                check_persistent(rack, path, line, findings);
            } else if !rack
                .volumes
                .iter()
                .any(|it| it.is_block() && it.server_path().map(Path::new) == Some(Path::new(path)))
            {
                let message = format!("no Block volume is attached at {path}; add one to the storage's volumes");
                findings.refuse(&line.field, message);
            }
        }
        if namespace.is_strong() && namespace.stores().next().is_none() {
            findings.refuse(
                format!("{field}.strong-consistency"),
                "needs persistence; give the namespace files or devices",
            );
        }
        if namespace.is_strong() && namespace.copies() > size {
            let message =
                format!("{name} keeps {} copies under strong consistency; use that many nodes", namespace.copies());
            findings.refuse("spec.size", message);
        }
    }
    for line in rack.conf.descendants().into_iter().flat_map(|section| &section.lines) {
        let is_read = line.key.ends_with("-file") || ["ca-path", "cert-blacklist"].contains(&line.key.as_str());
        if line.key == "mount" {
            check_persistent(rack, &line.value, line, findings);
        } else if is_read
            && !NOT_PATHS.iter().any(|it| line.value.starts_with(it))
            && rack.volume_at(&line.value).is_none()
        {
            // What is no path may be the secret itself.
            let path = if line.value.starts_with('/') { &line.value } else { "its value" };
            let message = format!("{path} is on no volume; attach a Secret at its directory in the storage's volumes");
            findings.refuse(&line.field, message);
        }
    }
    let work_dir = rack.work_dir();
    let field = format!("{}.service.work-directory", rack.conf.field);
    match rack.volume_at(work_dir) {
        Some(volume) if !volume.is_writable() => {
            findings
                .refuse(field, format!("{work_dir} is on the read-only volume {}; use a persistent one", volume.name));
        }
        _ if !rack.keeps_metadata()
            && (!spec.validation_policy.skip_work_dir_validate || !work_dir.starts_with('/')) =>
        {
            let remedy = "attach one there, or set spec.validationPolicy.skipWorkDirValidate to lose it with each pod";
            findings.refuse(
                field,
                format!("{work_dir} holds the server's metadata, and is on no persistent volume; {remedy}"),
            );
        }
        _ => {}
    }
}

fn check_persistent(rack: &Rack, path: &str, line: &Line, findings: &mut Findings) {
    if !rack.volume_at(path).is_some_and(|volume: &Volume| volume.claim().is_some() && volume.is_writable()) {
        let message =
            format!("{path} is on no persistent volume that the server can write; attach one at its directory");
        findings.refuse(&line.field, message);
    }
}
