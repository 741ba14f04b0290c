//! Ways to reach a server. None needs the API server.

use std::fs;
use std::os::fd::AsRawFd;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use holdfast_protocol::postgres::PORT;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio::process::Command;
use tokio_postgres::{Client, Config, NoTls};

use super::Member;
use crate::Lab;

const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];
const FIRST_ANSWER: Duration = Duration::from_millis(500);

/// A process that shares a node's network and mounts.
fn node_process(node: &str) -> Result<String> {
    let pid = fs::read_to_string(Lab::dir().join(format!("{node}.pid")));
    Ok(pid.with_context(|| format!("there is no node '{node}'"))?.trim().to_owned())
}

/// `carrier` is dropped when the connection ends.
async fn log_in<S>(stream: S, password: &str, carrier: impl Send + 'static) -> Result<Client>
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let (client, connection) =
        Config::new().user("postgres").dbname("postgres").password(password).connect_raw(stream, NoTls).await?;
    tokio::spawn(async move {
        let _carrier = carrier;
        connection.await
    });
    Ok(client)
}

/// From the lab's own network.
pub async fn connect_tcp(host: &str, port: u16, password: &str) -> Result<Client> {
    let stream = TcpStream::connect((host, port)).await?;
    stream.set_nodelay(true)?;
    log_in(stream, password, ()).await
}

/// From a node's network, which reaches Services, and still reaches the node's own pods when it is isolated.
pub(super) async fn connect_from_node(node: &str, ip: &str, password: &str) -> Result<Client> {
    ensure!(!ip.is_empty(), "there is no address yet");
    let open = || {
        let mut relay = Command::new("nsenter")
            .args(["--net", "--target", &node_process(node)?, "busybox", "nc", ip, &PORT.to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        anyhow::Ok((tokio::io::join(relay.stdout.take().expect("piped"), relay.stdin.take().expect("piped")), relay))
    };
    let (mut stream, relay) = open()?;
    // A login may be slow, but this question is not: it tells a dead address from a busy server.
    stream.write_all(&SSL_REQUEST).await?;
    let answer = tokio::time::timeout(FIRST_ANSWER, stream.read_u8()).await.context("no answer")?;
    // This client declines TLS, and a server that has agreed to it expects nothing else.
    let (stream, relay) = if answer.context("refused")? == b'N' { (stream, relay) } else { open()? };
    log_in(stream, password, relay).await
}

/// Through the pod's Unix socket, which needs neither the password nor TLS.
pub(super) async fn connect_socket(member: &Member) -> Result<Client> {
    let node = node_process(&member.node)?;
    let volumes = format!("/proc/{node}/root/var/lib/kubelet/pods/{}/volumes/kubernetes.io~empty-dir", member.uid);
    for volume in fs::read_dir(volumes).with_context(|| format!("{} has not started", member.name))? {
        // A socket's path holds 108 bytes at most.
        let folder = fs::File::open(volume?.path())?;
        if let Ok(stream) = UnixStream::connect(format!("/proc/self/fd/{}/.s.PGSQL.{PORT}", folder.as_raw_fd())).await {
            return log_in(stream, "", ()).await;
        }
    }
    bail!("no server listens in {}", member.name)
}
