//! The admin protocol, and who may do what. Scopes and quotas are stored, but not enforced.

use std::collections::BTreeSet;
use std::net::IpAddr;

use crate::metadata::{Metadata, NO_PASSWORD, Role, User};
use crate::net;
use crate::node::Node;

const PREDEFINED: [(&str, u8); 13] = [
    ("user-admin", 0),
    ("sys-admin", 1),
    ("data-admin", 2),
    ("udf-admin", 3),
    ("sindex-admin", 4),
    ("read", 10),
    ("read-write", 11),
    ("read-write-udf", 12),
    ("write", 13),
    ("truncate", 14),
    ("masking-admin", 15),
    ("read-masked", 16),
    ("write-masked", 17),
];
const USER_ADMINS: [u8; 1] = [0];
pub const SYSTEM_ADMINS: [u8; 1] = [1];
pub const READERS: [u8; 3] = [10, 11, 12];
pub const WRITERS: [u8; 3] = [11, 12, 13];

pub const LOGIN: u8 = 20;
const AUTHENTICATE: u8 = 0;
const QUERY_USERS: u8 = 9;
const QUERY_ROLES: u8 = 16;

pub const USER: u8 = 0;
const PASSWORD: u8 = 1;
pub const CREDENTIAL: u8 = 3;
const TOKEN: u8 = 5;
const TOKEN_LIFETIME: u8 = 6;
const ROLES: u8 = 10;
const ROLE: u8 = 11;
const PRIVILEGES: u8 = 12;
const ALLOWLIST: u8 = 13;
const QUOTAS: [u8; 2] = [14, 15];

const QUERY_END: u8 = 50;
const NOT_SUPPORTED: u8 = 51;
pub const NOT_ENABLED: u8 = 52;
const BAD_COMMAND: u8 = 54;
const BAD_FIELD: u8 = 55;
const BAD_USER: u8 = 60;
const USER_EXISTS: u8 = 61;
const FORBIDDEN_PASSWORD: u8 = 64;
const BAD_CREDENTIAL: u8 = 65;
const BAD_ROLE: u8 = 70;
const ROLE_EXISTS: u8 = 71;
const BAD_PRIVILEGE: u8 = 72;
const QUOTAS_OFF: u8 = 74;
pub const NOT_AUTHENTICATED: u8 = 80;
const FORBIDDEN: u8 = 81;
const NOT_ALLOWLISTED: u8 = 82;

pub struct Session {
    pub user: Option<String>,
    pub remote: IpAddr,
    /// The common name of the client's certificate.
    pub client_name: Option<String>,
}

impl Session {
    /// Fails with a result code unless the user has one of these privileges. With none given, any user will do.
    pub fn needs(&self, node: &Node, codes: &[u8]) -> Result<(), u8> {
        if !node.is_secured() {
            return Ok(());
        }
        let metadata = &node.state().metadata;
        let user: User = self.user.as_ref().and_then(|name| metadata.get("user", name)).ok_or(NOT_AUTHENTICATED)?;
        let mut held = user.roles.iter().filter_map(|name| role(metadata, name)).flat_map(|role| role.privileges);
        (codes.is_empty() || held.any(|privilege| codes.contains(&privilege[0]))).then_some(()).ok_or(FORBIDDEN)
    }
}

struct Request<'a>(Vec<(u8, &'a [u8])>);

impl<'a> Request<'a> {
    fn bytes(&self, id: u8) -> Option<&'a [u8]> {
        self.0.iter().find(|(found, _)| *found == id).map(|(_, data)| *data)
    }

    fn text(&self, id: u8) -> Result<&'a str, u8> {
        self.bytes(id).and_then(|data| std::str::from_utf8(data).ok()).ok_or(BAD_FIELD)
    }

    /// A count, then that many items, whose lengths `measure` tells.
    fn list(&self, id: u8, measure: fn(&[u8]) -> Option<usize>) -> Result<Vec<&'a [u8]>, u8> {
        let (count, mut rest) = self.bytes(id).unwrap_or(&[0]).split_first().ok_or(BAD_FIELD)?;
        let items = (0..*count).map(|_| measure(rest).and_then(|length| rest.split_off(..length)));
        items.collect::<Option<_>>().filter(|_| rest.is_empty()).ok_or(BAD_FIELD)
    }

    fn roles(&self, metadata: &Metadata) -> Result<BTreeSet<String>, u8> {
        let items = self.list(ROLES, |rest| Some(1 + usize::from(*rest.first()?)))?;
        let names = items.into_iter().map(|item| String::from_utf8_lossy(&item[1..]).into_owned());
        names.map(|name| role(metadata, &name).map(|_| name).ok_or(BAD_ROLE)).collect()
    }

    fn privileges(&self) -> Result<BTreeSet<Vec<u8>>, u8> {
        let items = self.list(PRIVILEGES, |rest| match is_scoped(*rest.first()?) {
            true => {
                rest.get(1).map(|it| 2 + usize::from(*it)).and_then(|at| Some(at + 1 + usize::from(*rest.get(at)?)))
            }
            false => Some(1),
        })?;
        let is_known = items.iter().all(|item| PREDEFINED.iter().any(|(_, code)| *code == item[0]));
        is_known.then(|| items.into_iter().map(Vec::from).collect()).ok_or(BAD_PRIVILEGE)
    }
}

/// As the C client has it: `masking-admin` too is followed by a scope, which is empty.
fn is_scoped(code: u8) -> bool {
    code >= 10
}

fn role(metadata: &Metadata, name: &str) -> Option<Role> {
    let Some(&(_, code)) = PREDEFINED.iter().find(|(known, _)| *known == name) else {
        return metadata.get("role", name);
    };
    Some(Role { privileges: [if is_scoped(code) { vec![code, 0, 0] } else { vec![code] }].into(), ..Role::default() })
}

pub fn message(result: u8, command: u8, fields: &[Vec<u8>]) -> Vec<u8> {
    [&[0, result, command, fields.len() as u8][..], &[0; 12], &fields.concat()].concat()
}

pub fn answer(node: &Node, session: &mut Session, body: &[u8]) -> Option<Vec<u8>> {
    let (header, mut rest) = body.split_at_checked(16)?;
    let (command, request) = (header[2], Request(net::fields(&mut rest, header[3].into())?));
    let outcome = match command {
        _ if !node.enterprise => Err(NOT_SUPPORTED),
        _ if !node.is_secured() => Err(NOT_ENABLED),
        LOGIN | AUTHENTICATE => log_in(node, session, command, &request),
        _ => session.needs(node, &USER_ADMINS).and_then(|()| {
            let mut state = node.state();
            let has_quotas = state.settings.get("security", "enable-quotas") == "true";
            match command {
                QUERY_USERS | QUERY_ROLES => query(&state.metadata, command, &request),
                ..QUERY_USERS => change_user(&mut state.metadata, command, &request).map(|()| message(0, 0, &[])),
                _ => change_role(&mut state.metadata, command, &request, has_quotas).map(|()| message(0, 0, &[])),
            }
        }),
    };
    Some(outcome.unwrap_or_else(|result| message(result, 0, &[])))
}

/// A request that names no user is by certificate.
fn log_in(node: &Node, session: &mut Session, command: u8, request: &Request) -> Result<Vec<u8>, u8> {
    let (metadata, named) = (&node.state().metadata, request.text(USER).ok());
    let name = &named.map(String::from).or(session.client_name.clone()).ok_or(BAD_USER)?;
    let user: User = metadata.get("user", name).ok_or(BAD_USER)?;
    // Any node honours a token, and it outlives a change of password.
    let token = format!("token of {name}");
    let is_proved = match named {
        _ if command == AUTHENTICATE => request.text(TOKEN)? == token,
        Some(_) => !node.federal && user.hash != NO_PASSWORD && request.text(CREDENTIAL)? == user.hash,
        None => true,
    };
    if !is_proved {
        return Err(BAD_CREDENTIAL);
    }
    let lists: Vec<_> = user.roles.iter().filter_map(|it| role(metadata, it)).map(|role| role.allowlist).collect();
    let mut networks = lists.iter().flat_map(|list| list.split(',')).filter(|network| !network.is_empty()).peekable();
    if networks.peek().is_some()
        && !networks.any(|network| holdfast_stand_ins::network_contains(network, session.remote).unwrap_or(false))
    {
        return Err(NOT_ALLOWLISTED);
    }
    session.user = Some(name.into());
    let fields = [net::field(TOKEN, token.as_bytes()), net::field(TOKEN_LIFETIME, &86400_u32.to_be_bytes())];
    Ok(message(0, 0, if command == LOGIN { &fields } else { &[] }))
}

fn query(metadata: &Metadata, command: u8, request: &Request) -> Result<Vec<u8>, u8> {
    let counted = |items: Vec<Vec<u8>>| [vec![items.len() as u8], items.concat()].concat();
    let (id, missing) = if command == QUERY_USERS { (USER, BAD_USER) } else { (ROLE, BAD_ROLE) };
    let mut records = Vec::new();
    if command == QUERY_USERS {
        for (name, user) in metadata.all::<User>("user") {
            let roles = user.roles.iter().map(|role| [&[role.len() as u8], role.as_bytes()].concat()).collect();
            records.push((name, vec![net::field(ROLES, &counted(roles))]));
        }
    } else {
        for name in
            PREDEFINED.iter().map(|(name, _)| (*name).to_owned()).chain(metadata.all::<Role>("role").into_keys())
        {
            let Role { privileges, allowlist, quotas } = role(metadata, &name).unwrap_or_default();
            let mut fields = vec![net::field(PRIVILEGES, &counted(privileges.into_iter().collect()))];
            fields.extend((!allowlist.is_empty()).then(|| net::field(ALLOWLIST, allowlist.as_bytes())));
            let quotas = QUOTAS.into_iter().zip(quotas).filter(|(_, quota)| *quota > 0);
            fields.extend(quotas.map(|(id, quota)| net::field(id, &quota.to_be_bytes())));
            records.push((name, fields));
        }
    }
    records.retain(|(name, _)| request.text(id).ok().is_none_or(|only| only == name));
    let encode =
        |(name, fields): (String, Vec<_>)| message(0, 0, &[vec![net::field(id, name.as_bytes())], fields].concat());
    let listed: Vec<u8> = records.into_iter().flat_map(encode).collect();
    if listed.is_empty() { Err(missing) } else { Ok([listed, message(QUERY_END, 0, &[])].concat()) }
}

fn change_user(metadata: &mut Metadata, command: u8, request: &Request) -> Result<(), u8> {
    let (name, roles) = (request.text(USER)?, request.roles(metadata)?);
    let hash = || request.text(PASSWORD).map(String::from);
    let changed = match (command, metadata.get::<User>("user", name)) {
        (1, Some(_)) => return Err(USER_EXISTS),
        (1, None) => Some(User { hash: hash()?, roles }),
        (_, None) => return Err(BAD_USER),
        (2, _) => None,
        (3 | 4, Some(user)) if user.hash == NO_PASSWORD => return Err(FORBIDDEN_PASSWORD),
        (3 | 4, Some(user)) => Some(User { hash: hash()?, ..user }),
        (5, Some(user)) => Some(User { roles: &user.roles | &roles, ..user }),
        (6, Some(user)) => Some(User { roles: &user.roles - &roles, ..user }),
        _ => return Err(BAD_COMMAND),
    };
    metadata.put("user", name, changed);
    Ok(())
}

fn change_role(metadata: &mut Metadata, command: u8, request: &Request, has_quotas: bool) -> Result<(), u8> {
    let (name, privileges) = (request.text(ROLE)?, request.privileges()?);
    let allowlist = request.text(ALLOWLIST).unwrap_or_default().into();
    let quotas = QUOTAS.map(|id| request.bytes(id).and_then(|it| it.try_into().ok()).map_or(0, u32::from_be_bytes));
    let changed = match (command, metadata.get::<Role>("role", name)) {
        _ if quotas != [0, 0] && !has_quotas => return Err(QUOTAS_OFF),
        (10, _) if role(metadata, name).is_some() => return Err(ROLE_EXISTS),
        (10, _) => Some(Role { privileges, allowlist, quotas }),
        (_, None) => return Err(BAD_ROLE),
        (11, _) => None,
        (12, Some(role)) => Some(Role { privileges: &role.privileges | &privileges, ..role }),
        (13, Some(role)) => Some(Role { privileges: &role.privileges - &privileges, ..role }),
        (14, Some(role)) => Some(Role { allowlist, ..role }),
        (15, Some(role)) => Some(Role { quotas, ..role }),
        _ => return Err(BAD_COMMAND),
    };
    if changed.is_none() {
        for (holder, mut user) in metadata.all::<User>("user") {
            if user.roles.remove(name) {
                metadata.put("user", &holder, user);
            }
        }
    }
    metadata.put("role", name, changed);
    Ok(())
}
