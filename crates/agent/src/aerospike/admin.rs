//! The admin protocol: logins, users and roles.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use holdfast_protocol::Sensitive;
use holdfast_protocol::aerospike::{PRIVILEGES, is_scoped};

use super::wire::Connection;

const ADMIN: u8 = 2;
const HEADER: usize = 16;
/// Every client hashes passwords with this salt: `7EqJtq98hPqEX7fNZaFWoO` in bcrypt's base 64.
const SALT: [u8; 16] = 0xf46b0bbe_cffe8d1b_0667d84f_6dc1d8a9_u128.to_be_bytes();
/// From this code up, a privilege is followed by a namespace and a set, which may be empty.
const FIRST_WITH_SCOPE: u8 = 10;
const COST: u32 = 10;
const MAX_KEPT_HASHES: usize = 1024;

pub mod command {
    pub const CREATE_USER: u8 = 1;
    pub const DROP_USER: u8 = 2;
    pub const SET_PASSWORD: u8 = 3;
    pub const GRANT_ROLES: u8 = 5;
    pub const REVOKE_ROLES: u8 = 6;
    pub const QUERY_USERS: u8 = 9;
    pub const CREATE_ROLE: u8 = 10;
    pub const DROP_ROLE: u8 = 11;
    pub const GRANT_PRIVILEGES: u8 = 12;
    pub const REVOKE_PRIVILEGES: u8 = 13;
    pub const SET_ALLOWLIST: u8 = 14;
    pub const SET_QUOTAS: u8 = 15;
    pub const QUERY_ROLES: u8 = 16;
    pub const LOGIN: u8 = 20;
}

pub mod field {
    pub const USER: u8 = 0;
    pub const PASSWORD: u8 = 1;
    pub const CREDENTIAL: u8 = 3;
    pub const ROLES: u8 = 10;
    pub const ROLE: u8 = 11;
    pub const PRIVILEGES: u8 = 12;
    pub const ALLOWLIST: u8 = 13;
    pub const READ_QUOTA: u8 = 14;
    pub const WRITE_QUOTA: u8 = 15;
}

pub const OK: u8 = 0;
const QUERY_END: u8 = 50;
pub const FORBIDDEN_PASSWORD: u8 = 64;
/// Community Edition's answer, and that of a server without a `security` section.
pub const NO_SECURITY: [u8; 2] = [51, 52];

pub type Fields = Vec<(u8, Vec<u8>)>;
pub type Names = BTreeSet<String>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grants {
    pub privileges: Names,
    pub allowlist: Names,
    /// For reads and for writes.
    pub quotas: [u32; 2],
}

pub fn explain(result: u8) -> String {
    let meaning = match result {
        60 => "no such user",
        61 => "the user exists",
        62 | 65 => "wrong password",
        FORBIDDEN_PASSWORD => "the password is forbidden",
        70 => "no such role",
        71 => "the role exists",
        72 => "a privilege is not valid",
        73 => "the allowlist is not valid",
        74 => "quotas need security.enable-quotas",
        75 => "a quota is not valid",
        80 => "not logged in",
        81 => "not allowed",
        82 => "not on the allowlist",
        _ => "refused",
    };
    format!("{meaning} (result {result})")
}

/// A password as it goes over the wire. That is slow to work out by design, so it is kept.
pub async fn hash(password: &Sensitive) -> Result<Vec<u8>> {
    static KEPT: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    let password = password.expose().to_owned();
    let hashing = move || {
        let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
        if kept.len() > MAX_KEPT_HASHES {
            kept.clear();
        }
        if !kept.contains_key(&password) {
            let parts = bcrypt::hash_with_salt(&password, COST, SALT).ok().context("a password cannot be hashed")?;
            kept.insert(password.clone(), parts.format_for_version(bcrypt::Version::TwoA));
        }
        Ok(kept[&password].clone().into_bytes())
    };
    tokio::task::spawn_blocking(hashing).await?
}

impl Connection {
    /// Returns the server's result code.
    pub async fn admin(&mut self, command: u8, fields: &Fields) -> Result<u8> {
        self.send(ADMIN, &encode(command, fields)).await?;
        Ok(record(&mut &self.receive().await?.1[..])?.0)
    }

    pub async fn log_in(&mut self, user: &str, password: &Sensitive) -> Result<u8> {
        let fields = vec![(field::USER, user.into()), (field::CREDENTIAL, hash(password).await?)];
        self.admin(command::LOGIN, &fields).await
    }

    /// The server takes the user from the client certificate's common name.
    pub async fn log_in_by_certificate(&mut self) -> Result<u8> {
        self.admin(command::LOGIN, &Vec::new()).await
    }

    /// Each user's roles.
    pub async fn users(&mut self) -> Result<BTreeMap<String, Names>> {
        let mut users = BTreeMap::new();
        for fields in self.query(command::QUERY_USERS).await? {
            let mut list = find(&fields, field::ROLES).unwrap_or(&[0]);
            let roles = (0..take(&mut list, 1)?[0]).map(|_| short_text(&mut list)).collect::<Result<_>>()?;
            users.extend(find(&fields, field::USER).map(|name| (text(name), roles)));
        }
        Ok(users)
    }

    pub async fn roles(&mut self) -> Result<BTreeMap<String, Grants>> {
        let mut roles = BTreeMap::new();
        for fields in self.query(command::QUERY_ROLES).await? {
            let quota = |id| find(&fields, id).and_then(|it| it.try_into().ok()).map_or(0, u32::from_be_bytes);
            let allowlist = text(find(&fields, field::ALLOWLIST).unwrap_or_default());
            let grants = Grants {
                privileges: read_privileges(find(&fields, field::PRIVILEGES).unwrap_or(&[0]))?,
                allowlist: allowlist.split(',').filter(|it| !it.is_empty()).map(Into::into).collect(),
                quotas: [field::READ_QUOTA, field::WRITE_QUOTA].map(quota),
            };
            roles.extend(find(&fields, field::ROLE).map(|name| (text(name), grants)));
        }
        Ok(roles)
    }

    async fn query(&mut self, command: u8) -> Result<Vec<Fields>> {
        self.send(ADMIN, &encode(command, &Vec::new())).await?;
        let mut records = Vec::new();
        loop {
            let (_, frame) = self.receive().await?;
            let mut rest = &frame[..];
            while !rest.is_empty() {
                match record(&mut rest)? {
                    (QUERY_END, _) => return Ok(records),
                    (OK, fields) => records.push(fields),
                    (result, _) => anyhow::bail!("listing users and roles: {}", explain(result)),
                }
            }
        }
    }
}

fn encode(command: u8, fields: &Fields) -> Vec<u8> {
    let mut body = vec![0; HEADER];
    (body[2], body[3]) = (command, fields.len() as u8);
    for (id, data) in fields {
        body.extend([&(data.len() as u32 + 1).to_be_bytes()[..], &[*id], data].concat());
    }
    body
}

fn record(rest: &mut &[u8]) -> Result<(u8, Fields)> {
    let header = take(rest, HEADER)?;
    let mut fields = Vec::new();
    for _ in 0..header[3] {
        let length = u32::from_be_bytes(take(rest, 4)?.try_into()?);
        let (id, data) = take(rest, length as usize)?.split_first().context("a field of the reply is empty")?;
        fields.push((*id, data.to_vec()));
    }
    Ok((header[1], fields))
}

pub fn role_list(roles: &Names) -> Result<Vec<u8>> {
    let mut list = vec![u8::try_from(roles.len()).context("a user can have 255 roles at most")?];
    roles.iter().try_for_each(|role| push_text(&mut list, role))?;
    Ok(list)
}

pub fn privilege_list(privileges: &Names) -> Result<Vec<u8>> {
    let mut list = vec![u8::try_from(privileges.len()).context("a role can have 255 privileges at most")?];
    for privilege in privileges {
        let mut parts = privilege.splitn(3, '.');
        let [name, namespace, set] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let known = PRIVILEGES.iter().find(|(known, _)| *known == name);
        let (_, code) = known.with_context(|| format!("{name} is no privilege"))?;
        list.push(*code);
        ensure!(is_scoped(*code) || name == privilege, "{name} cannot be limited to a namespace");
        if *code >= FIRST_WITH_SCOPE {
            [namespace, set].iter().try_for_each(|part| push_text(&mut list, part))?;
        }
    }
    Ok(list)
}

/// The official clients disagree on whether an empty scope follows `masking-admin`, so either will do.
fn read_privileges(list: &[u8]) -> Result<Names> {
    read_privileges_as(list, |code| code >= FIRST_WITH_SCOPE).or_else(|_| read_privileges_as(list, is_scoped))
}

fn read_privileges_as(mut list: &[u8], has_scope: fn(u8) -> bool) -> Result<Names> {
    let mut privileges = Names::new();
    for _ in 0..take(&mut list, 1)?[0] {
        let code = take(&mut list, 1)?[0];
        let known = PRIVILEGES.iter().find(|(_, known)| *known == code);
        let mut parts = vec![known.map_or_else(|| format!("privilege {code}"), |(name, _)| (*name).into())];
        if has_scope(code) {
            parts.extend([short_text(&mut list)?, short_text(&mut list)?].into_iter().filter(|it| !it.is_empty()));
        }
        privileges.insert(parts.join("."));
    }
    ensure!(list.is_empty(), "the server's list of privileges is too long");
    Ok(privileges)
}

fn find(fields: &Fields, id: u8) -> Option<&[u8]> {
    fields.iter().find(|(found, _)| *found == id).map(|(_, data)| &data[..])
}

fn take<'a>(rest: &mut &'a [u8], length: usize) -> Result<&'a [u8]> {
    rest.split_off(..length).context("the server's reply is cut short")
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn short_text(rest: &mut &[u8]) -> Result<String> {
    let length = take(rest, 1)?[0];
    take(rest, length.into()).map(text)
}

fn push_text(list: &mut Vec<u8>, text: &str) -> Result<()> {
    list.push(u8::try_from(text.len()).with_context(|| format!("{text} is over 255 bytes long"))?);
    list.extend(text.as_bytes());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_password_is_hashed_with_the_salt_that_clients_use() {
        let hash = text(&hash(&Sensitive::new("admin")).await.unwrap());
        assert!(hash.starts_with("$2a$10$7EqJtq98hPqEX7fNZaFWoO") && hash.len() == 60, "{hash}");
    }

    #[test]
    fn privileges_survive_the_wire_and_a_cut_list_is_an_error() {
        let privileges: Names = ["masking-admin", "read", "sys-admin", "write.a.b.c"].map(Into::into).into();
        let list = privilege_list(&privileges).unwrap();
        assert_eq!(list, b"\x04\x0f\0\0\x0a\0\0\x01\x0d\x01a\x03b.c");
        assert_eq!(read_privileges(&list).unwrap(), privileges);
        assert_eq!(read_privileges(&[&list[..2], &list[4..]].concat()).unwrap(), privileges);
        // Without `masking-admin` a list has only one reading.
        let plain = [&[3], &list[4..]].concat();
        assert_eq!(read_privileges(&plain).unwrap().len(), 3);
        assert!((0..plain.len()).all(|length| read_privileges(&plain[..length]).is_err()));
        assert!(["fly", "sys-admin.a"].iter().all(|bad| privilege_list(&[(*bad).into()].into()).is_err()));
    }

    #[test]
    fn a_fuzzed_record_is_refused_or_survives_the_wire() {
        let privileges = privilege_list(&["read.a.b", "sys-admin"].map(Into::into).into()).unwrap();
        let sample = encode(command::QUERY_ROLES, &vec![(field::ROLE, b"r".into()), (field::PRIVILEGES, privileges)]);
        holdfast_test_support::fuzz(&[sample], |mut bytes| {
            let Ok((_, fields)) = record(&mut bytes) else { return false };
            assert_eq!(record(&mut &encode(0, &fields)[..]).unwrap().1, fields);
            find(&fields, field::PRIVILEGES).is_some_and(|list| read_privileges(list).is_ok())
        });
    }
}
