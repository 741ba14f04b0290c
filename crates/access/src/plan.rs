//! From the objects of one server, and what it was last told, to what it is told next and to each object's state. Pure,
//! but that it draws passwords.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use holdfast_protocol::Sensitive;
use holdfast_protocol::access::{Declaration, Entry, Outcome, Removal, Settings};
use holdfast_reconciler::secrets::random_text;
use holdfast_runtime::{Key, Next};
use jiff::Timestamp;
use serde_json::Value;

use crate::api::Kind;
use crate::connection::{self, Connection};
use crate::item::Item;
use crate::validate::Wanted;

/// The declaration shares a Secret of 1 MiB with the agent's answer.
const MOST_BYTES: usize = 768 * 1024;
/// Nothing tells when a Postgres goes, which ends the wait for a drop.
const WHILE_DROPPING: Duration = Duration::from_secs(5);

/// An object's name and kind.
pub type Id = (String, Kind);

pub struct Inputs<'a> {
    pub server: &'a Key,
    pub now: Timestamp,
    /// Oldest first, as that one gets a name that two want.
    pub items: &'a [&'a Item],
    pub declaration: &'a Declaration,
    pub outcome: &'a Outcome,
    /// Or why nothing can be declared to the server.
    pub settings: Result<&'a Settings, State>,
    /// By the name of the user's Secret, and of the role.
    pub passwords: &'a BTreeMap<(String, String), Result<Sensitive, State>>,
    /// By the name of each connection Secret that exists. Its password is there if the declaration lacks the object.
    pub connections: &'a BTreeMap<String, Option<Sensitive>>,
    /// The declared objects that a live read has shown to be gone.
    pub vanished: &'a BTreeSet<Id>,
    pub is_server_gone: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Ready,
    /// The agent should answer in a moment.
    Pending(String),
    Waiting(&'static str, String),
    /// It needs a person.
    Refused(String, String),
}

pub struct Plan {
    pub declaration: Declaration,
    /// In the order of the items.
    pub verdicts: Vec<Verdict>,
    pub next: Next,
}

#[derive(Debug)]
pub struct Verdict {
    pub has_finalizer: bool,
    /// Absent to leave it as it is.
    pub secret: Option<Value>,
    pub state: State,
}

pub fn id_of(entry: &Entry) -> Id {
    (entry.object.clone(), if entry.database.is_some() { Kind::Database } else { Kind::Role })
}

pub fn refused(reason: &str, message: impl ToString) -> State {
    State::Refused(reason.into(), message.to_string())
}

struct Planner<'a> {
    inputs: &'a Inputs<'a>,
    declaration: Declaration,
    /// The role of each declared object, and of each declared database.
    roles: BTreeMap<Id, String>,
    owners: BTreeMap<String, String>,
    bytes: usize,
    next: Next,
}

pub fn plan(inputs: &Inputs) -> Plan {
    let entries = || inputs.declaration.entries.iter();
    let mut planner = Planner {
        inputs,
        declaration: inputs.declaration.clone(),
        roles: entries().map(|(role, entry)| (id_of(entry), role.clone())).collect(),
        owners: entries()
            .filter_map(|(role, entry)| Some((entry.database.as_ref()?.name.clone(), role.clone())))
            .collect(),
        bytes: entries().map(|(role, entry)| size(role, entry)).sum(),
        next: Next::Rest,
    };
    let present: BTreeSet<Id> = inputs.items.iter().map(|item| (item.name.clone(), item.kind)).collect();
    for (role, entry) in entries().filter(|(_, entry)| !present.contains(&id_of(entry))) {
        if entry.removal == Some(Removal::Disable) && inputs.outcome.of(entry).is_some() {
            planner.forget(role);
        } else if entry.removal.is_some() || inputs.vanished.contains(&id_of(entry)) {
            // Only an object that is still there can ask for a drop.
            planner.remove(role, Removal::Disable);
        }
    }
    let judge = |item: &&Item| if item.is_deleted { planner.delete(item) } else { planner.declare(item) };
    let verdicts = inputs.items.iter().map(judge).collect();
    Plan { declaration: planner.declaration, verdicts, next: planner.next }
}

fn size(role: &str, entry: &Entry) -> usize {
    role.len() + serde_json::to_string(entry).map_or(0, |text| text.len())
}

impl Planner<'_> {
    /// Stores the entry, under a new revision if it has changed.
    fn put(&mut self, role: &str, mut entry: Entry) -> &Entry {
        let known = self.declaration.entries.get(role).cloned();
        entry.revision = known.as_ref().map_or(0, |known| known.revision);
        if known.as_ref() != Some(&entry) {
            self.forget(role);
            self.declaration.serial = self.declaration.serial.max(self.inputs.outcome.serial) + 1;
            entry.revision = self.declaration.serial;
            self.bytes += size(role, &entry);
            self.roles.insert(id_of(&entry), role.into());
            self.owners.extend(entry.database.iter().map(|database| (database.name.clone(), role.into())));
            self.declaration.entries.insert(role.into(), entry);
        }
        &self.declaration.entries[role]
    }

    fn forget(&mut self, role: &str) {
        let Some(entry) = self.declaration.entries.remove(role) else { return };
        self.bytes -= size(role, &entry);
        let is_its = |found: Option<&String>| found.is_some_and(|found| found == role);
        if is_its(self.roles.get(&id_of(&entry))) {
            self.roles.remove(&id_of(&entry));
        }
        if let Some(database) = entry.database.filter(|database| is_its(self.owners.get(&database.name))) {
            self.owners.remove(&database.name);
        }
    }

    fn remove(&mut self, role: &str, removal: Removal) -> &Entry {
        let entry =
            Entry { removal: Some(removal), password: Sensitive::default(), ..self.declaration.entries[role].clone() };
        self.put(role, entry)
    }

    fn pending(&self) -> State {
        let name = self.inputs.server.name();
        State::Pending(format!("waiting for the primary of {name}; if this lasts, see kubectl holdfast status {name}"))
    }

    fn delete(&mut self, item: &Item) -> Verdict {
        let released = Verdict { has_finalizer: false, secret: None, state: self.pending() };
        let Some(role) = self.roles.get(&(item.name.clone(), item.kind)).cloned() else { return released };
        let is_its_own = self.declaration.entries[&role].uid == item.uid;
        if item.has_finalizer("orphan") {
            self.forget(&role);
            return released;
        } else if !item.asks_to_drop || !is_its_own || self.inputs.is_server_gone {
            self.remove(&role, Removal::Disable);
            return released;
        }
        let state = match self.inputs.outcome.of(self.remove(&role, Removal::Drop)) {
            Some(Ok(())) => {
                self.forget(&role);
                return released;
            }
            Some(Err(problem)) => refused(
                &problem.reason,
                format!("{}; clear that away, or set spec.deletionPolicy to Retain", problem.message),
            ),
            None => self.pending(),
        };
        self.next = self.next.or(Next::After(WHILE_DROPPING));
        Verdict { has_finalizer: true, secret: None, state }
    }

    fn declare(&mut self, item: &Item) -> Verdict {
        let declared = match (&item.wanted, &self.inputs.settings) {
            (Err(invalid), _) => Err(refused("InvalidSpec", invalid)),
            (_, Err(state)) => Err(state.clone()),
            (Ok(wanted), Ok(settings)) => self.entry_for(item, wanted).map(|entry| (wanted, *settings, entry)),
        };
        let (wanted, settings, entry) = match declared {
            Ok(declared) => declared,
            Err(state) => {
                return Verdict {
                    has_finalizer: self.roles.contains_key(&(item.name.clone(), item.kind)),
                    secret: None,
                    state,
                };
            }
        };
        let entry = self.put(&wanted.role, entry).clone();
        let outcome = self.inputs.outcome.of(&entry);
        // A role with a problem still has its new password, so a Secret that is in use must follow.
        let is_due = outcome
            .is_some_and(|it| it.is_ok() || self.inputs.connections.contains_key(&connection::secret_name(&item.name)));
        let owned_by = |role: &String| Some(&self.declaration.entries.get(role)?.database.as_ref()?.name);
        let database = wanted.first_database.as_ref().or_else(|| entry.member_of.iter().find_map(owned_by));
        let secret = settings.preferred.as_ref().filter(|_| is_due).map(|endpoint| {
            let database = database.map_or("postgres", String::as_str);
            let (username, password, direct) = (&wanted.role, &entry.password, &settings.direct);
            Connection { database, username, password, endpoint, direct }.secret(self.inputs.server, item)
        });
        let state = match outcome {
            None => self.pending(),
            Some(Err(problem)) => refused(&problem.reason, &problem.message),
            Some(Ok(())) if secret.is_some() => State::Ready,
            Some(Ok(())) => State::Waiting(
                "WaitingForPooler",
                "a PgBouncer that names this Postgres has yet to start; see its status".into(),
            ),
        };
        Verdict { has_finalizer: true, secret, state }
    }

    fn entry_for(&mut self, item: &Item, wanted: &Wanted) -> Result<Entry, State> {
        let id = (item.name.clone(), item.kind);
        let namesake = Kind::ALL.into_iter().find_map(|kind| self.roles.get(&(item.name.clone(), kind)));
        let owner = wanted.entry.database.as_ref().and_then(|database| self.owners.get(&database.name));
        for (what, role) in [("role", Some(&wanted.role)), ("database", owner), ("Secret", namesake)] {
            let holder = role
                .and_then(|role| self.declaration.entries.get(role))
                .filter(|it| it.removal != Some(Removal::Disable));
            if let Some((name, kind)) = holder.map(id_of).filter(|holder| *holder != id) {
                return Err(refused(
                    "NameTaken",
                    format!("the {} {name} has a {what} of this name; choose another", kind.name()),
                ));
            }
        }
        // An object that was replaced without a deletion of ours may have had another role.
        if let Some(earlier) = self.roles.get(&id).filter(|role| **role != wanted.role).cloned() {
            let entry = Entry { object: String::new(), ..self.remove(&earlier, Removal::Disable).clone() };
            self.put(&earlier, entry);
        }
        let known = self.declaration.entries.get(&wanted.role).filter(|known| known.removal.is_none()).cloned();
        let (password, generated_at) = self.password(item, wanted, known.as_ref())?;
        let entry = Entry { uid: item.uid.clone(), password, generated_at, ..wanted.entry.clone() };
        let growth = size(&wanted.role, &entry).saturating_sub(known.map_or(0, |known| size(&wanted.role, &known)));
        if growth > 0 && self.bytes + growth > MOST_BYTES {
            return Err(refused(
                "TooManyObjects",
                "this Postgres has as many databases and roles as can be declared; use another",
            ));
        }
        Ok(entry)
    }

    fn password(
        &mut self,
        item: &Item,
        wanted: &Wanted,
        known: Option<&Entry>,
    ) -> Result<(Sensitive, Option<i64>), State> {
        if let Some(name) = &wanted.password_secret {
            return Ok((self.inputs.passwords[&(name.clone(), wanted.role.clone())].clone()?, None));
        }
        let now = self.inputs.now.as_second();
        let published = || self.inputs.connections.get(&connection::secret_name(&item.name))?.clone();
        let mut current = match known {
            // A password from a Secret that is no longer named is not ours to keep.
            Some(known) => known.generated_at.map(|since| (known.password.clone(), since)),
            None => published().map(|password| (password, now)),
        };
        if let Some(after) = wanted.rotate_after {
            let age = |since: i64| Duration::from_secs(now.saturating_sub(since).max(0).unsigned_abs());
            current.take_if(|(_, since)| age(*since) >= after);
            self.next =
                self.next.or(Next::After(after - current.as_ref().map_or(Duration::ZERO, |(_, since)| age(*since))));
        }
        let (password, since) = current.unwrap_or_else(|| (random_text(32), now));
        Ok((password, Some(since)))
    }
}
