//! What the container's first process hands down to the agent, and so to its server.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use holdfast_protocol::layout::{POD_IP_VARIABLE, POD_NAME_VARIABLE, POD_NAMESPACE_VARIABLE};
use rustix::process::{Pid, Signal, kill_process};

#[test]
fn the_limit_of_open_files_is_raised_to_the_hard_one() {
    let mut watchdog = Command::new("sh")
        .args(["-c", r#"ulimit -Sn 256 && ulimit -Hn 1000 && exec "$0" mongodb"#, env!("CARGO_BIN_EXE_holdfast-agent")])
        .envs([(POD_NAME_VARIABLE, "db-0"), (POD_NAMESPACE_VARIABLE, "shop"), (POD_IP_VARIABLE, "127.0.0.1")])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut log = BufReader::new(watchdog.stderr.take().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().contains("waiting for the operator's files")));

    let processes = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path());
    let parent = format!("PPid:\t{}\n", watchdog.id());
    let mut agents = processes.filter(|it| fs::read_to_string(it.join("status")).is_ok_and(|it| it.contains(&parent)));
    let limits = agents.next().map(|agent| fs::read_to_string(agent.join("limits")));
    kill_process(Pid::from_child(&watchdog), Signal::TERM).unwrap();
    watchdog.wait().unwrap();

    let limits = limits.expect("the agent runs").unwrap();
    let open_files = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
    assert_eq!(open_files.split_whitespace().collect::<Vec<_>>(), ["1000", "1000", "files"]);
}
