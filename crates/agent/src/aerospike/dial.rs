//! Opens a logged-in connection to any node of the cluster.

use std::net::IpAddr;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use holdfast_protocol::Sensitive;
use holdfast_protocol::aerospike::AGENT_USER;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::conf::Section;
use super::wire::{Connection, DEADLINE};
use super::{Mounted, admin, tls};

/// A new cluster's only user, and its password.
const FIRST_USER: &str = "admin";

#[derive(Clone)]
pub struct Dialer {
    /// What our own server was started with.
    pub conf: Arc<Section>,
    pub mounted: Arc<Mounted>,
}

impl Dialer {
    pub async fn dial(&self, address: IpAddr) -> Result<Connection> {
        let mut refusal = None;
        for (user, password) in self.logins() {
            // A server may hang up after a failed login.
            let mut connection = self.open(address).await?;
            match connection.log_in(user, &password).await? {
                result if result == admin::OK || admin::NO_SECURITY.contains(&result) => return Ok(connection),
                result => refusal = refusal.or(Some(result)),
            }
        }
        match refusal {
            Some(result) => bail!(
                "the server lets neither {AGENT_USER} nor {FIRST_USER} log in: {}; put {FIRST_USER}'s present \
                 password in its Secret",
                admin::explain(result)
            ),
            None => self.open(address).await,
        }
    }

    /// The later ones are for a cluster that does not know the agents yet: an adopted one, or a new one.
    fn logins(&self) -> Vec<(&'static str, Sensitive)> {
        let Some(access) = &self.mounted.bundle.access else { return Vec::new() };
        let wanted = access.users.iter().find(|user| user.name == FIRST_USER).and_then(|user| user.password.clone());
        let file = self.conf.at(&["security"]).get("default-password-file");
        let first = file.and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_else(|| FIRST_USER.into());
        let mut logins = vec![(AGENT_USER, access.agent_password.clone())];
        logins.extend(wanted.into_iter().chain([Sensitive::new(first.trim_end())]).map(|it| (FIRST_USER, it)));
        logins
    }

    /// Prefers TLS. While a rollout adds that port, some nodes have only the other.
    pub async fn open(&self, address: IpAddr) -> Result<Connection> {
        let service = self.conf.at(&["network", "service"]);
        let plain = service.port("port");
        let opening = async {
            if let Some(port) = service.port("tls-port") {
                match connect(address, port).await {
                    Ok(stream) => {
                        return tls::secure(stream, &self.conf, self.mounted.bundle.client_tls.as_ref()).await;
                    }
                    Err(error) if plain.is_none() => return Err(error),
                    Err(_) => {}
                }
            }
            Ok(Connection::new(connect(address, plain.context("network.service has no port")?).await?))
        };
        timeout(DEADLINE, opening).await.context("the server did not answer in time")?
    }
}

async fn connect(address: IpAddr, port: u16) -> Result<TcpStream> {
    let stream = TcpStream::connect((address, port)).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// Nothing listens there, as with a server that is still loading its data.
pub fn is_closed(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::ConnectionRefused)
}
