//! Brings the cluster's users and roles in line with the bundle. Every step can be repeated.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::{Result, ensure};
use holdfast_protocol::Sensitive;
use holdfast_protocol::aerospike::{AGENT_USER, Access, CustomRole, User};

use super::admin::{self, Fields, Grants, Names, command, field};
use super::dial::Dialer;
use super::wire::Connection;

const AGENT_ROLES: [&str; 2] = ["sys-admin", "user-admin"];
/// From this version on, the server takes [`NO_PASSWORD`] to mean that only a certificate will do.
const CERTIFICATE_ONLY_SINCE: [u32; 2] = [8, 1];
const NO_PASSWORD: &str = "nopassword";

/// Makes the agents' own user, as the first user may do little else. A node needs it even to be told of its peers.
pub async fn create_agent_user(dialer: &Dialer, address: IpAddr) -> Result<()> {
    let mut session = Session { connection: dialer.dial(address).await?, dialer, address, refused: Vec::new() };
    let password = dialer.mounted.bundle.access.as_ref().map(|access| access.agent_password.clone());
    let user = User { name: AGENT_USER.into(), password, roles: AGENT_ROLES.map(Into::into).into() };
    let users = session.connection.users().await?;
    session.user(&user, users.get(AGENT_USER)).await?;
    // A refusal may only mean that another agent was quicker.
    let is_enrolled = dialer.dial(address).await?.user.as_deref() == Some(AGENT_USER);
    ensure!(is_enrolled, "{AGENT_USER} cannot log in yet. {}", session.refused.join("; "));
    Ok(())
}

/// Returns what the server refused. One refusal does not stop the rest.
pub async fn apply(dialer: &Dialer, address: IpAddr, access: &Access) -> Result<Vec<String>> {
    let mut session = Session { connection: dialer.dial(address).await?, dialer, address, refused: Vec::new() };
    ensure!(session.connection.user.as_deref() == Some(AGENT_USER), "{AGENT_USER} cannot log in yet");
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
    refused: Vec<String>,
}

impl Session<'_> {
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
        if user.password.is_none() {
            let [build] = self.connection.info(["build"]).await?;
            if build.split('.').map_while(|part| part.parse::<u32>().ok()).lt(CERTIFICATE_ONLY_SINCE) {
                self.refused.push(format!("{what}: authMode PKIOnly needs server 8.1, and this is {build}"));
                return Ok(());
            }
        }
        let password = user.password.clone().unwrap_or_else(|| Sensitive::new(NO_PASSWORD));
        // A password cannot be read back, only tried.
        let is_set =
            held.is_some() && self.dialer.open(self.address).await?.log_in(&user.name, &password).await? == admin::OK;
        let hash = if is_set { None } else { Some(admin::hash(&password).await?) };
        match user_changes(user, held, hash) {
            Ok(changes) => self.send(&what, changes).await?,
            Err(error) => self.refused.push(format!("{what}: {error}")),
        }
        Ok(())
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
