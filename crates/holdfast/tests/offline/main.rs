//! The binary's commands that need no cluster, and the files that are generated from it.

mod backups;
mod check;
mod connection;
mod explain;
mod generated;
mod images;
mod manual;
mod render;

use std::path::{Path, PathBuf};
use std::process::Command;

/// Whether it succeeded, and all that it printed. It can find no cluster, whatever the user's kubeconfig names.
fn holdfast(directory: &Path, arguments: &[&str]) -> (bool, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_holdfast"));
    let output =
        command.args(arguments).current_dir(directory).env_clear().env("KUBECONFIG", "absent").output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

#[test]
fn a_bad_flag_gets_its_cause_and_remedy() {
    for (arguments, want) in [
        (&["run", "--apis", "postgres,mysql"][..], "no such API; choose among: postgres"),
        (&["run", "--namespaces", "a,B"], "lower-case"),
        (&["run", "--image-registry", "https://mirror.example"], "no scheme"),
        (&["run", "--postgres-image", "17.4=sha256:abc"], "64 hexadecimal digits"),
        (&["run", "--postgres-image", "latest=postgres"], "MAJOR.MINOR"),
        (&["run", "--mongodb-image", "8.0=mongo"], "MAJOR.MINOR.PATCH"),
        (&["run", "--ops-manager-image", "mirror.example:5000/om:8"], "leave out the tag"),
        (&["clusters", "add", "east", "--server", "http://east.example"], "https://"),
        (&["clusters", "add", "east 1"], "--member-context"),
        (&["run", "--namespaces", "a", "--trusted-namespaces", "b"], "add it to --namespaces"),
        (&["run", "--budget-workloads", "Rollout"], "PLURAL.GROUP"),
        (&["run", "--otlp-endpoint", "https://collector"], "like collector:4317"),
        (&["run", "--trace-sample-rate", "10"], "from 0 to 1"),
        (&["explain", "web"], "like deployment/web"),
        (&["switchover", "pg", "--timeout", "soon"], "such as 90s"),
        (&["status", "pg", "-A"], "cannot be used with"),
        (&["status"], "cannot find a cluster"),
    ] {
        let (succeeded, output) = holdfast(&repository(), arguments);
        assert!(!succeeded && output.contains(want), "{arguments:?} printed {output}");
    }
}
