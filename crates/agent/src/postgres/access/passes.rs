//! One pass over everything that is declared, and what is remembered from one to the next.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use holdfast_protocol::access::{Declaration, Entry, Failure, Outcome, Settings, reason};
use holdfast_protocol::{Problem, Sensitive};

use super::catalog::Catalog;
use super::contents::{Contents, Problems, refused};
use super::plan::{self, is_grantable};
use crate::clock;
use crate::postgres::sql::Session;
use crate::postgres::verifier;

/// A role, its database, that database's rights, and a grant on it.
const MOST_ROUNDS: usize = 6;
/// A look inside a database takes a connection, so a pass that has no news looks only into the few that waited longest.
const LOOKS_IN_A_PASS: usize = 5;
const LOOK_AFTER: Duration = Duration::from_secs(4);
/// The outcome must fit in its Secret.
const MOST_MESSAGES: usize = 200;
const LONGEST_MESSAGE: usize = 400;

#[derive(Default)]
pub struct Passes {
    pub verifiers: Verifiers,
    looks: BTreeMap<String, Look>,
}

struct Look {
    contents: Contents,
    at: Duration,
    problems: Problems,
}

/// By role: a password, and a verifier that is known to fit it.
#[derive(Default)]
pub struct Verifiers(BTreeMap<String, (Sensitive, String)>);

impl Verifiers {
    pub fn wanted(&mut self, role: &str, password: &Sensitive, current: &str) -> String {
        // The known one also undoes a change, so that poolers' keys fit again.
        if let Some((_, verifier)) = self.0.get(role).filter(|(known, _)| known == password) {
            return verifier.clone();
        }
        let verifier = verifier::for_password(password, current);
        self.0.insert(role.into(), (password.clone(), verifier.clone()));
        verifier
    }
}

impl Passes {
    /// It fails only if the server cannot be asked. What the server refuses is one entry's failure.
    pub async fn run(
        &mut self,
        session: &Session,
        superuser: &str,
        settings: &Settings,
        declaration: &Declaration,
    ) -> Result<Outcome> {
        let (catalog, mut problems) = self.converge(session, declaration).await?;
        let wanted = wanted_contents(declaration, settings, &catalog);
        self.look_inside(session, superuser, wanted).await;
        // A server that is stopping refuses everything, which is no entry's fault.
        session.rows("SELECT").await?;
        for entry in declaration.entries.values().filter(|entry| entry.removal.is_none()) {
            let inside = |database: &String| self.looks.get(database).map(|look| &look.problems);
            let own = entry.database.iter().filter_map(|database| inside(&database.name)?.owner.as_ref());
            let granted = entry.grants.keys().filter_map(|database| inside(database)?.grants.as_ref());
            if let Some(problem) = own.chain(granted).next() {
                problems.entry(entry.revision).or_insert(problem.clone());
            }
        }
        Ok(Outcome { serial: declaration.serial, failures: failures(problems) })
    }

    /// Returns the last catalog, and the problems by revision.
    async fn converge(
        &mut self,
        session: &Session,
        declaration: &Declaration,
    ) -> Result<(Catalog, BTreeMap<u64, Problem>)> {
        let mut refusals = BTreeMap::new();
        for round in 1.. {
            let catalog = Catalog::read(session).await?;
            let groups = plan::missing_groups(declaration.entries.values(), &catalog);
            let (mut problems, mut has_written) = (BTreeMap::new(), !groups.is_empty());
            for statement in groups {
                session.execute(&statement).await?;
            }
            for (name, entry) in &declaration.entries {
                if refusals.contains_key(&entry.revision) {
                    continue;
                }
                let plan = plan::plan(name, entry, &catalog, |has| self.verifiers.wanted(name, &entry.password, has));
                problems.extend(plan.problem.map(|problem| (entry.revision, problem)));
                if plan.statements.is_empty() {
                    continue;
                }
                let outcome = match round < MOST_ROUNDS {
                    true => execute(session, &plan.statements).await,
                    false => Err(anyhow::anyhow!(
                        "it accepts a change but does not keep it, as with a membership that another role granted"
                    )),
                };
                match outcome {
                    Ok(()) => tracing::info!("updated the role {name:?} or its database"),
                    Err(error) => _ = refusals.insert(entry.revision, refused(error)),
                }
                has_written |= round < MOST_ROUNDS;
            }
            if !has_written || round >= MOST_ROUNDS {
                problems.extend(refusals);
                return Ok((catalog, problems));
            }
        }
        unreachable!("the rounds are bounded")
    }

    async fn look_inside(&mut self, session: &Session, superuser: &str, wanted: BTreeMap<String, Contents>) {
        self.looks.retain(|name, look| wanted.get(name) == Some(&look.contents));
        let mut due: Vec<&String> = wanted.keys().filter(|name| !self.looks.contains_key(*name)).collect();
        if due.is_empty() {
            due = wanted.keys().filter(|name| clock::since(self.looks[*name].at) > LOOK_AFTER).collect();
            due.sort_by_key(|name| self.looks[*name].at);
            due.truncate(LOOKS_IN_A_PASS);
        }
        for name in due {
            let problems = wanted[name].ensure(session, superuser, name).await;
            self.looks.insert(name.clone(), Look { contents: wanted[name].clone(), at: clock::now(), problems });
        }
    }
}

async fn execute(session: &Session, statements: &[String]) -> Result<()> {
    for statement in statements {
        session.execute(statement).await?;
    }
    Ok(())
}

fn wanted_contents(declaration: &Declaration, settings: &Settings, catalog: &Catalog) -> BTreeMap<String, Contents> {
    let mut wanted = BTreeMap::new();
    let blank = |name: &String| {
        let found = &catalog.databases[name];
        Contents { oid: found.oid, owner: found.owner.clone(), ..Contents::default() }
    };
    let is_live = |(_, entry): &(&String, &Entry)| entry.removal.is_none();
    for (role, entry) in declaration.entries.iter().filter(is_live) {
        let is_owned = |name: &String| is_grantable(name, catalog) && catalog.databases[name].owner == *role;
        if let Some(database) =
            entry.database.as_ref().filter(|it| is_owned(&it.name) && catalog.privilege_within(role).is_none())
        {
            let contents = wanted.entry(database.name.clone()).or_insert_with(|| blank(&database.name));
            contents.is_declared = true;
            let extensions = database.extensions.iter();
            contents.extensions = extensions.map(|it| (it.clone(), settings.allowed_extensions.contains(it))).collect();
        }
        for (name, level) in entry.grants.iter().filter(|(name, _)| is_grantable(name, catalog)) {
            wanted.entry(name.clone()).or_insert_with(|| blank(name)).levels.insert(*level);
        }
    }
    wanted
}

fn failures(problems: BTreeMap<u64, Problem>) -> Vec<Failure> {
    let mut grouped = BTreeMap::<(String, String), BTreeSet<u64>>::new();
    for (revision, Problem { reason, message }) in problems {
        let mut key = (reason, message.chars().take(LONGEST_MESSAGE).collect());
        if grouped.len() >= MOST_MESSAGES && !grouped.contains_key(&key) {
            key = (
                reason::SERVER_REFUSED.into(),
                "too many objects fail to say why of each; correct the others first".into(),
            );
        }
        grouped.entry(key).or_default().insert(revision);
    }
    grouped
        .into_iter()
        .map(|((reason, message), revisions)| Failure { problem: Problem { reason, message }, revisions })
        .collect()
}
