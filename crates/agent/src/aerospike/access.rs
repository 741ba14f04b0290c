//! Brings the cluster's users and roles in line with the bundle. Every step can be repeated.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::{Result, ensure};
use holdfast_protocol::Sensitive;
use holdfast_protocol::aerospike::{AGENT_USER, Access, CustomRole, User};

use super::admin::{self, Fields, Grants, Names, command, field};
use super::dial::{AGENT_ROLES, Dialer, FIRST_USER};
use super::wire::Connection;

/// From this version on, the server takes [`NO_PASSWORD`] to mean that only a certificate will do.
const CERTIFICATE_ONLY_SINCE: [u32; 2] = [8, 1];
const NO_PASSWORD: &str = "nopassword";

/// Gives the agents their roles, as the first user may do little else. A node needs them even to be told of its peers.
pub async fn enrol(dialer: &Dialer, address: IpAddr) -> Result<()> {
    let Some(access) = &dialer.mounted.bundle.access else { return Ok(()) };
    let mut session = Session::open(dialer, address, access).await?;
    let users = session.connection.users().await?;
    let user = if access.certificates_only {
        let held = users.get(FIRST_USER).into_iter().flatten().cloned();
        User { name: FIRST_USER.into(), password: None, roles: held.chain(AGENT_ROLES.map(Into::into)).collect() }
    } else {
        let password = Some(access.agent_password.clone());
        User { name: AGENT_USER.into(), password, roles: AGENT_ROLES.map(Into::into).into() }
    };
    session.user(&user, users.get(&user.name)).await?;
    // A refusal may only mean that another agent was quicker.
    let is_enrolled = !dialer.dial(address).await?.is_stranger;
    ensure!(is_enrolled, "the agents cannot work as {} yet. {}", user.name, session.refused.join("; "));
    Ok(())
}

/// Returns what the server refused. One refusal does not stop the rest.
pub async fn apply(dialer: &Dialer, address: IpAddr, access: &Access) -> Result<Vec<String>> {
    let mut session = Session::open(dialer, address, access).await?;
    ensure!(!session.connection.is_stranger, "the agents lack their roles");
    let (users, roles) = (session.connection.users().await?, session.connection.roles().await?);
    for role in &access.roles {
        let what = format!("role {}", role.name);
        match role_changes(role, roles.get(&role.name)) {
            Ok(changes) => session.send(&what, changes).await?,
            Err(error) => session.refused.push(format!("{what}: {error}")),
        }
    }
    for user in access.users.iter().filter(|user| user.name != AGENT_USER) {
        session.user(user, users.get(&user.name)).await?;
    }
    let is_wanted = |name: &str| name == AGENT_USER || access.users.iter().any(|user| user.name == name);
    for name in present(&access.dropped_users, &users).filter(|name| !is_wanted(name)) {
        session.send(&format!("user {name}"), vec![(command::DROP_USER, vec![(field::USER, name.into())])]).await?;
    }
    for name in present(&access.dropped_roles, &roles).filter(|name| access.roles.iter().all(|it| it.name != *name)) {
        session.send(&format!("role {name}"), vec![(command::DROP_ROLE, vec![(field::ROLE, name.into())])]).await?;
    }
    Ok(session.refused)
}

fn present<'a, T>(names: &'a [String], found: &'a BTreeMap<String, T>) -> impl Iterator<Item = &'a str> {
    names.iter().filter(|name| found.contains_key(*name)).map(String::as_str)
}

type Changes = Vec<(u8, Fields)>;

struct Session<'a> {
    connection: Connection,
    dialer: &'a Dialer,
    address: IpAddr,
    certificates_only: bool,
    refused: Vec<String>,
}

impl<'a> Session<'a> {
    async fn open(dialer: &'a Dialer, address: IpAddr, access: &Access) -> Result<Self> {
        let (connection, certificates_only) = (dialer.dial(address).await?, access.certificates_only);
        Ok(Self { connection, dialer, address, certificates_only, refused: Vec::new() })
    }

    async fn send(&mut self, what: &str, changes: Changes) -> Result<()> {
        for (command, fields) in changes {
            match self.connection.admin(command, &fields).await? {
                admin::OK => tracing::info!("changed {what}"),
                result => self.refused.push(format!("{what}: {}", admin::explain(result))),
            }
        }
        Ok(())
    }

    async fn user(&mut self, user: &User, held: Option<&Names>) -> Result<()> {
        let what = format!("user {}", user.name);
        if user.password.is_none() && !self.certificates_only {
            let [build] = self.connection.info(["build"]).await?;
            if build.split('.').map_while(|part| part.parse::<u32>().ok()).lt(CERTIFICATE_ONLY_SINCE) {
                self.refused.push(format!("{what}: authMode PKIOnly needs server 8.1, and this is {build}"));
                return Ok(());
            }
        }
        let placeholder = if self.certificates_only { "" } else { NO_PASSWORD };
        let password = user.password.clone().unwrap_or_else(|| Sensitive::new(placeholder));
        let is_set = match &user.password {
            _ if held.is_none() => false,
            _ if self.certificates_only => true,
            // A password cannot be read back, only tried.
            Some(password) => self.dialer.open(self.address).await?.log_in(&user.name, password).await? == admin::OK,
            None => self.disable_password(user, &password).await?,
        };
        let hash = if is_set { None } else { Some(admin::hash(&password).await?) };
        match user_changes(user, held, hash) {
            Ok(changes) => self.send(&what, changes).await?,
            Err(error) => self.refused.push(format!("{what}: {error}")),
        }
        Ok(())
    }

    /// Nothing shows whether a user has a password, so this is repeated. Says whether the user now has none.
    async fn disable_password(&mut self, user: &User, placeholder: &Sensitive) -> Result<bool> {
        let fields =
            vec![(field::USER, user.name.clone().into_bytes()), (field::PASSWORD, admin::hash(placeholder).await?)];
        // A server may forbid setting the password that a user has already.
        Ok([admin::OK, admin::FORBIDDEN_PASSWORD]
            .contains(&self.connection.admin(command::SET_PASSWORD, &fields).await?))
    }
}

fn user_changes(user: &User, held: Option<&Names>, hash: Option<Vec<u8>>) -> Result<Changes> {
    let name = (field::USER, user.name.clone().into_bytes());
    let wanted: Names = user.roles.iter().cloned().collect();
    let password = hash.map(|hash| (field::PASSWORD, hash));
    let Some(held) = held else {
        let fields = [name].into_iter().chain(password).chain([(field::ROLES, admin::role_list(&wanted)?)]);
        return Ok(vec![(command::CREATE_USER, fields.collect())]);
    };
    let mut changes = Changes::from_iter(password.map(|it| (command::SET_PASSWORD, vec![name.clone(), it])));
    for (command, roles) in [(command::GRANT_ROLES, &wanted - held), (command::REVOKE_ROLES, held - &wanted)] {
        if !roles.is_empty() {
            changes.push((command, vec![name.clone(), (field::ROLES, admin::role_list(&roles)?)]));
        }
    }
    Ok(changes)
}

fn role_changes(role: &CustomRole, held: Option<&Grants>) -> Result<Changes> {
    let name = (field::ROLE, role.name.clone().into_bytes());
    let wanted = Grants {
        privileges: role.privileges.iter().cloned().collect(),
        allowlist: role.allowlist.iter().cloned().collect(),
        quotas: [role.read_quota, role.write_quota],
    };
    let privileges = |names: &Names| anyhow::Ok((field::PRIVILEGES, admin::privilege_list(names)?));
    let allowlist = (!role.allowlist.is_empty()).then(|| (field::ALLOWLIST, role.allowlist.join(",").into_bytes()));
    let quotas = [(field::READ_QUOTA, role.read_quota), (field::WRITE_QUOTA, role.write_quota)];
    let quota = |(id, quota): (u8, u32)| (id, quota.to_be_bytes().to_vec());
    let Some(held) = held else {
        let mut fields = vec![name];
        fields.extend((!wanted.privileges.is_empty()).then(|| privileges(&wanted.privileges)).transpose()?);
        fields.extend(allowlist.into_iter().chain(quotas.into_iter().filter(|(_, it)| *it > 0).map(quota)));
        return Ok(vec![(command::CREATE_ROLE, fields)]);
    };
    let mut changes = Changes::new();
    // Limits come first, so that a new privilege is never without them.
    if held.allowlist != wanted.allowlist {
        changes.push((command::SET_ALLOWLIST, [name.clone()].into_iter().chain(allowlist).collect()));
    }
    if held.quotas != wanted.quotas {
        changes.push((command::SET_QUOTAS, [name.clone()].into_iter().chain(quotas.map(quota)).collect()));
    }
    for (command, names) in [
        (command::GRANT_PRIVILEGES, &wanted.privileges - &held.privileges),
        (command::REVOKE_PRIVILEGES, &held.privileges - &wanted.privileges),
    ] {
        if !names.is_empty() {
            changes.push((command, vec![name.clone(), privileges(&names)?]));
        }
    }
    Ok(changes)
}
