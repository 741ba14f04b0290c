//! An operator that runs outside the cluster, and what it uses.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command};

use crate::Lab;

const TICKS_PER_SECOND: f64 = 100.0;

/// Killed when dropped.
pub struct Process(Child);

impl Process {
    pub fn run(binary: &str, arguments: &[&str], kubeconfig: &Path, log: &Path) -> Self {
        let mut command = Command::new(binary);
        command.arg("run").args(arguments);
        Self::spawn(command, kubeconfig, log)
    }

    pub fn spawn(mut command: Command, kubeconfig: &Path, log: &Path) -> Self {
        command.env("KUBECONFIG", kubeconfig).stderr(File::create(log).unwrap());
        Self(command.spawn().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")))
    }

    pub fn is_running(&mut self) -> bool {
        self.0.try_wait().unwrap().is_none()
    }

    pub fn peak_mib(&self) -> f64 {
        peak_mib(self.0.id())
    }

    pub fn anonymous_mib(&self) -> f64 {
        anonymous_mib(self.0.id())
    }

    pub fn cpu_seconds(&self) -> f64 {
        cpu_seconds(self.0.id())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).expect("the process can be killed");
    }
}

pub fn cpu_seconds(pid: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let user_and_system = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
    user_and_system.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_PER_SECOND
}

pub fn peak_mib(pid: u32) -> f64 {
    status_mib(pid, "VmHWM:")
}

pub fn anonymous_mib(pid: u32) -> f64 {
    status_mib(pid, "RssAnon:")
}

/// The anonymous resident memory of a pod's processes that match, added up.
pub async fn pod_anonymous_mib(lab: &Lab, namespace: &str, pod: &str, pattern: &str) -> f64 {
    let pids = lab.control(&["pids", &format!("{namespace}/{pod}"), pattern]).await.success();
    assert!(!pids.is_empty(), "no process in {pod} matches {pattern}");
    pids.lines().map(|pid| anonymous_mib(pid.parse().expect("a process id"))).sum()
}

fn status_mib(pid: u32, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("a running process");
    let kib = status.split_whitespace().skip_while(|word| *word != field).nth(1).expect(field);
    kib.parse::<f64>().unwrap() / 1024.0
}
