//! The stand-in answers as a Community server does: one table, for both.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

const REFUSED: &str = "ERROR:4:invalid set-config parameter";
const ENTERPRISE: &str = "ERROR:25:enterprise only";
const NO_NAMESPACE: &str = "ERROR:20:namespace not found on node";
const REPLIES: &[(&str, &str)] = &[
    ("status", "ok"),
    ("node", "1A7"),
    ("edition", "Aerospike Community Edition"),
    ("cluster-name", "twin"),
    ("namespaces", "one"),
    ("partitions", "4096"),
    ("logs", "0:stderr"),
    ("nonsense", "ERROR:4:unrecognized command"),
    ("namespace/two", "type=unknown"),
    ("cluster-stable:size=4", "ERROR:7:cluster not specified size"),
    ("cluster-stable:size=all", "ERROR:4:bad size"),
    ("cluster-stable:ignore-migrations=maybe", "ERROR:4:bad ignore migrations"),
    ("cluster-stable:size=1;namespace=two", NO_NAMESPACE),
    ("quiesce:", ENTERPRISE),
    ("roster:namespace=one", ENTERPRISE),
    ("get-config:context=xdr", ""),
    ("set-config:context=xdr;dc=far;action=create", ENTERPRISE),
    ("set-config:context=service;migrate-fill-delay=5", REFUSED),
    ("set-config:context=service;migrate-threads=4", "ok"),
    ("set-config:context=service;migrate-threads=101", REFUSED),
    ("set-config:context=service;work-directory=/", REFUSED),
    ("set-config:context=elsewhere;a=1", "ERROR:4:invalid context"),
    ("set-config:context=namespace;namespace=one;default-ttl=2h", REFUSED),
    ("set-config:context=namespace;namespace=one;nsup-period=60", "ok"),
    ("set-config:context=namespace;id=one;default-ttl=2h", "ok"),
    ("set-config:context=namespace;namespace=one;defrag-sleep=9", "ok"),
    ("set-config:context=namespace;namespace=one;storage-engine.defrag-sleep=9", REFUSED),
    ("set-config:context=namespace;namespace=one;data-size=1G", REFUSED),
    ("set-config:context=namespace;namespace=two;nsup-period=60", NO_NAMESPACE),
    ("log-set:id=0;info=warning", "ok"),
    ("log-set:id=3;info=warning", "ERROR:4:bad parameter"),
    ("tip:host=ADDRESS;port=24009", "ok"),
    ("tip:host=ADDRESS;port=24009", "ERROR::unknown"),
    ("tip:host=ADDRESS", "ERROR:4:missing 'port'"),
    ("tip-clear:host-port-list=ADDRESS:24009", "ok"),
    ("tip-clear:host-port-list=ADDRESS:24009", "ERROR::0 cleared, 1 not found"),
    ("services-alumni-reset", "ok"),
    ("recluster:", "ok"),
];
/// A line in the namespace, and what the server dies of.
const REFUSALS: &[(&str, &str)] = &[
    ("colour blue", "unknown config parameter name 'colour'"),
    ("strong-consistency false", "'strong-consistency' is enterprise-only"),
    ("replication-factor 2.0", "replication-factor must be an unsigned number, not 2.0"),
    ("default-ttl 1h", "{one} must configure non-zero 'nsup-period'"),
];

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn command(program: &str, address: Ipv4Addr, directory: &TempDir, line: &str) -> Command {
    let (home, file) = (directory.path().display(), directory.path().join("aerospike.conf"));
    let text = format!(
        "service {{\ncluster-name twin\nnode-id 01a7\nproto-fd-max 1024\nwork-directory {home}\n}}\n\
         logging {{\nconsole {{\ncontext any critical\n}}\n}}\nmod-lua {{\nuser-path {home}\n}}\n\
         network {{\nservice {{\naddress {address}\ndisable-localhost true\nport 24000\n}}\n\
         fabric {{\naddress {address}\nport 24001\n}}\nheartbeat {{\naddress {address}\nmode mesh\nport 24002\n}}\n}}\n\
         namespace one {{\n{line}\nstorage-engine memory {{\ndata-size 512M\n}}\n}}\n"
    );
    std::fs::create_dir_all(directory.path().join("smd")).unwrap();
    std::fs::write(&file, text).unwrap();
    let mut command = Command::new(program);
    command
        .arg("--foreground")
        .arg("--config-file")
        .arg(file)
        .env("STAND_IN_EDITION", "community")
        .stdin(Stdio::null());
    command
}

fn exchange(address: Ipv4Addr, kind: u8, body: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut stream = TcpStream::connect((address, 24000))?;
    stream.write_all(&[&[2, kind], &(body.len() as u64).to_be_bytes()[2..], body].concat())?;
    let mut header = [0; 8];
    stream.read_exact(&mut header)?;
    let mut reply = vec![0; (u64::from_be_bytes(header) & 0xffff_ffff) as usize];
    stream.read_exact(&mut reply).map(|()| reply)
}

fn check(program: &str, host: u8) {
    let address = Ipv4Addr::new(127, 252, std::process::id() as u8, host);
    let directory = tempfile::tempdir().unwrap();
    for (line, words) in REFUSALS {
        let output = command(program, address, &directory, line).output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && log.contains(": CRITICAL (") && log.contains(words), "{line}: {log}");
    }

    let _server = Server(command(program, address, &directory, "").spawn().unwrap());
    let ask = |request: &str| exchange(address, 1, request.as_bytes()).map(|reply| String::from_utf8(reply).unwrap());
    let start = Instant::now();
    while !ask("cluster-stable:size=1\n").is_ok_and(|reply| !reply.contains("ERROR")) {
        assert!(start.elapsed() < Duration::from_secs(60), "no cluster was formed");
        std::thread::sleep(Duration::from_millis(50));
    }
    for (request, reply) in REPLIES {
        let request = request.replace("ADDRESS", &address.to_string());
        assert_eq!(ask(&format!("{request}\n")).unwrap(), format!("{request}\t{reply}\n"));
    }
    assert_eq!(ask("status\nnode\nbuild").unwrap(), "status\tok\nnode\t1A7\n");
    let settings = ask("get-config:context=namespace;namespace=one\n").unwrap();
    assert!(settings.contains("default-ttl=7200") && settings.contains("storage-engine.defrag-sleep=9"), "{settings}");
    let query_users = [&[0, 0, 9][..], &[0; 13]].concat();
    assert_eq!(exchange(address, 2, &query_users).unwrap(), [&[0, 51][..], &[0; 14]].concat());
}

#[test]
fn the_stand_in_gives_these_replies() {
    check(env!("CARGO_BIN_EXE_aerospike"), 1);
}

#[test]
#[ignore = "needs a Community server in AEROSPIKE_SERVER"]
fn a_real_server_gives_these_replies() {
    check(&std::env::var("AEROSPIKE_SERVER").expect("this test needs AEROSPIKE_SERVER"), 2);
}
