//! Opens a logged-in connection to any node of the cluster.

use std::net::IpAddr;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use holdfast_protocol::Sensitive;
use holdfast_protocol::aerospike::{AGENT_USER, Access};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::conf::Section;
use super::wire::{Connection, DEADLINE};
use super::{Mounted, admin, tls};

/// A new cluster's only user, and its password.
pub const FIRST_USER: &str = "admin";
pub const AGENT_ROLES: [&str; 2] = ["sys-admin", "user-admin"];

#[derive(Clone)]
pub struct Dialer {
    /// What our own server was started with.
    pub conf: Arc<Section>,
    pub mounted: Arc<Mounted>,
}

impl Dialer {
    pub async fn dial(&self, address: IpAddr) -> Result<Connection> {
        match &self.mounted.bundle.access {
            None => self.open(address).await,
            Some(access) if access.certificates_only => self.dial_by_certificate(address).await,
            Some(access) => self.dial_by_password(address, access).await,
        }
    }

    async fn dial_by_password(&self, address: IpAddr, access: &Access) -> Result<Connection> {
        let mut refusal = None;
        for (user, password) in self.logins(access) {
            // A server may hang up after a failed login.
            let mut connection = self.open(address).await?;
            let result = match password {
                Some(password) => connection.log_in(user, &password).await?,
                None if connection.certificate_name.as_deref() == Some(user) => {
                    connection.log_in_by_certificate().await?
                }
                None => continue,
            };
            if result == admin::OK || admin::NO_SECURITY.contains(&result) {
                connection.is_stranger = result == admin::OK && user != AGENT_USER;
                return Ok(connection);
            }
            refusal = refusal.or(Some(result));
        }
        bail!(
            "the server lets neither {AGENT_USER} nor {FIRST_USER} log in: {}; put {FIRST_USER}'s present password in \
             its Secret, or a certificate with the common name {FIRST_USER} in spec.operatorClientCert",
            refusal.map(admin::explain).unwrap_or_default()
        )
    }

    /// Only the first user is sure to exist, and to keep the roles that the agents need.
    async fn dial_by_certificate(&self, address: IpAddr) -> Result<Connection> {
        let mut connection = self.open(address).await?;
        let result = connection.log_in_by_certificate().await?;
        if admin::NO_SECURITY.contains(&result) {
            return Ok(connection);
        }
        ensure!(
            connection.certificate_name.as_deref() == Some(FIRST_USER),
            "spec.operatorClientCert: the server accepts no password, and the certificate's common name is {:?}; issue \
             one for {FIRST_USER}",
            connection.certificate_name.unwrap_or_default()
        );
        ensure!(result == admin::OK, "the server refuses the certificate of {FIRST_USER}: {}", admin::explain(result));
        let roles = connection.users().await?.remove(FIRST_USER).unwrap_or_default();
        connection.is_stranger = !AGENT_ROLES.iter().all(|role| roles.contains(*role));
        Ok(connection)
    }

    /// The later ones are for a cluster that does not know the agents yet: an adopted one, or a new one. With no
    /// password, the login is by certificate.
    fn logins(&self, access: &Access) -> Vec<(&'static str, Option<Sensitive>)> {
        let wanted = access.users.iter().find(|user| user.name == FIRST_USER).and_then(|user| user.password.clone());
        let file = self.conf.at(&["security"]).get("default-password-file");
        let first = file.and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_else(|| FIRST_USER.into());
        let mut logins = vec![(AGENT_USER, Some(access.agent_password.clone()))];
        logins.extend(wanted.map(|password| (FIRST_USER, Some(password))));
        logins.extend([(FIRST_USER, None), (FIRST_USER, Some(Sensitive::new(first.trim_end())))]);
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
