//! Users' connection-string Secrets, in the database's namespace or in one that accepts them.

use std::collections::BTreeMap;
use std::time::Duration;

use holdfast_protocol::Sensitive;
use holdfast_protocol::mongodb::Bundle;
use holdfast_reconciler::secrets::value_of;
use holdfast_reconciler::{Attempt, Desired, Identity, Inputs, Issue, ObjectRef, Reason, Record, catch};
use holdfast_runtime::Key;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::stored::StoredBundle;
use super::{tls, users};
use crate::footprint::{CONNECTION_OF, Exports, REMOVAL_POLL, is_export_of, read_if_allowed, remove_export};
use crate::model::{Connection, ReplicaSet, User};

/// Other namespaces are not watched.
const POLL: Duration = Duration::from_secs(30);
/// On a Namespace: the namespaces whose databases may put Secrets in it, with commas between them.
const ACCEPTS: &str = "holdfast.dev/accept-secrets-from";
/// On a connection Secret: the annotations that came from the manifest, and go when it drops them.
const COPIED: &str = "holdfast.dev/copied-annotations";
/// A driver gives up on a silent server after the sum of these, which by default is 20 to 30 s.
const TIMINGS: [(&str, &str); 2] = [("connectTimeoutMS", "3000"), ("heartbeatFrequencyMS", "1000")];

/// For a part of a connection string.
pub fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// `host:port` of each wanted member that holds data.
pub fn hosts(bundle: &Bundle) -> Vec<String> {
    bundle.members.iter().filter(|member| member.wanted && !member.arbiter).map(|member| member.host.clone()).collect()
}

/// How clients reach a replica set, or a cluster's routers.
#[derive(Clone, Debug, Default)]
pub struct Address {
    /// Absent for routers.
    pub set: Option<String>,
    pub hosts: Vec<String>,
    /// The headless Service's DNS name.
    pub service: String,
    pub tls: bool,
}

impl Address {
    pub fn of(set: &str, bundle: &Bundle) -> Self {
        let hosts = hosts(bundle);
        let service = hosts.first().and_then(|host| Some(host.split_once('.')?.1.rsplit_once(':')?.0.into()));
        Self {
            set: Some(set.into()),
            service: service.unwrap_or_default(),
            hosts,
            tls: tls::in_force(bundle).is_some(),
        }
    }

    pub fn entries(
        &self,
        user: &User,
        password: Option<&str>,
        options: &BTreeMap<String, String>,
    ) -> BTreeMap<String, ByteString> {
        let name = &user.name.name;
        let login = password.map(|password| format!("{}:{}@", escape(name), escape(password))).unwrap_or_default();
        // `$external` may stand only in the options.
        let (database, source) = match password {
            Some(_) => (escape(&user.name.db), ""),
            None => ("admin".into(), "&authSource=%24external&authMechanism=MONGODB-X509"),
        };
        // Lists and tag sets keep their separators.
        let value = |text: &str| escape(text).replace("%2C", ",").replace("%3A", ":");
        let timings = TIMINGS.into_iter().filter(|(ours, _)| !options.keys().any(|key| key.eq_ignore_ascii_case(ours)));
        let options = options.iter().map(|(key, text)| (key.as_str(), text.as_str())).chain(timings);
        let extra: String = options.map(|(key, text)| format!("&{}={}", escape(key), value(text))).collect();
        let set = self.set.as_ref().map(|set| format!("replicaSet={set}&")).unwrap_or_default();
        let rest = format!("{database}?{set}ssl={}{source}{extra}", self.tls);
        let entries = [
            ("username", Some(name.clone())),
            ("password", password.map(String::from)),
            ("connectionString.standard", Some(format!("mongodb://{login}{}/{rest}", self.hosts.join(",")))),
            ("connectionString.standardSrv", Some(format!("mongodb+srv://{login}{}/{rest}", self.service))),
        ];
        entries.into_iter().filter_map(|(key, text)| Some((key.into(), ByteString(text?.into())))).collect()
    }
}

fn key_of(connection: &Connection, identity: &Identity) -> Key {
    Key::new(connection.namespace.as_deref().unwrap_or(identity.key.namespace()), &connection.secret)
}

fn keys(model: &ReplicaSet, identity: &Identity) -> impl Iterator<Item = Key> {
    model.users.iter().flat_map(|user| &user.connection).map(|connection| key_of(connection, identity))
}

/// Why a Secret may not be put there.
fn objection(inputs: &Inputs, key: &Key) -> Attempt<Option<Issue>> {
    let ours = inputs.identity.key.namespace();
    let theirs = key.namespace();
    if ours == theirs {
        return Ok(None);
    }
    let namespace = read_if_allowed(inputs, ObjectRef::new::<Namespace>(Key::new("", theirs)))?;
    let accepted = namespace.and_then(|namespace| namespace.annotations.as_ref()?.get(ACCEPTS));
    let message = format!(
        "connectionStringSecretNamespace: the namespace {theirs} does not accept Secrets from {ours}; its owner can \
         run: kubectl annotate namespace {theirs} {ACCEPTS}={ours}"
    );
    let is_accepted = accepted.is_some_and(|list| list.split(',').any(|name| name.trim() == ours));
    Ok((!is_accepted).then(|| Issue::new(Reason::NamespaceNotAccepting, message)))
}

/// Asks for all that [`export`] will read, and leaves the failures to that.
pub fn prefetch(inputs: &Inputs, identity: &Identity, model: &ReplicaSet) -> Attempt<()> {
    for key in keys(model, identity) {
        if catch(objection(inputs, &key))? == Ok(None) {
            catch(inputs.secret_at(key))?.ok();
        }
    }
    Ok(())
}

/// The Secrets that may exist from now on. One of `previous` that is no longer wanted is removed, and stays listed until
/// it is gone.
pub fn exported(
    inputs: &Inputs,
    identity: &Identity,
    model: &ReplicaSet,
    previous: &Exports,
    desired: &mut Desired,
) -> Attempt<Exports> {
    let mut exported = Exports::new();
    for key in keys(model, identity) {
        match objection(inputs, &key)? {
            Some(objection) => desired.issues.warnings.push(objection),
            None => drop(exported.insert((key.namespace().into(), key.name().into()))),
        }
    }
    for (namespace, name) in previous - &exported {
        if let Some(removal) = remove_export(inputs, identity, Key::new(&namespace, &name))? {
            desired.removals.push(removal);
            desired.requeue_after(REMOVAL_POLL);
            exported.insert((namespace, name));
        }
    }
    Ok(exported)
}

/// Renders a user's Secret if `stored` lists both. Without a `password`, the Secret keeps the one that it has.
pub fn export(
    inputs: &Inputs,
    identity: &Identity,
    stored: &StoredBundle,
    address: &Address,
    user: &User,
    password: Option<&Sensitive>,
    desired: &mut Desired,
) -> Attempt<()> {
    let Some(connection) = &user.connection else { return Ok(()) };
    let key = key_of(connection, identity);
    let is_local = key.namespace() == identity.key.namespace();
    if !is_local {
        desired.requeue_after(POLL);
    }
    let is_listed = stored.exported.contains(&(key.namespace().into(), key.name().into()));
    if !is_listed || users::in_use(&stored.bundle, &user.name).is_none() {
        return Ok(());
    }
    // The list is in the tenant's own Secret, and so proves no consent.
    if let Some(objection) = objection(inputs, &key)? {
        let warnings = &mut desired.issues.warnings;
        warnings.extend((!warnings.contains(&objection)).then_some(objection));
        return Ok(());
    }
    let found = inputs.secret_at(key.clone())?;
    if found.is_some_and(|found| !is_export_of(identity, &found.metadata)) {
        let message = format!(
            "connectionStringSecretName: Secret {key} is not this database's; delete it, or choose another name"
        );
        desired.issues.warnings.push(Issue::new(Reason::SecretTaken, message));
        return Ok(());
    }
    let earlier = found.and_then(|found| str::from_utf8(value_of(found, "password")?).ok());
    let password = password.map(Sensitive::expose).or(earlier).filter(|_| user.login.is_some());
    if password.is_none() && user.login.is_some() {
        return Ok(());
    }
    let mut secret = found.cloned().unwrap_or_default();
    secret.data = Some(address.entries(user, password, &connection.options));
    secret.metadata.name = Some(key.name().into());
    secret.metadata.namespace = Some(key.namespace().into());
    let annotations = secret.annotations_mut();
    let copied = annotations.remove(COPIED).unwrap_or_default();
    annotations.retain(|name, _| !copied.split(',').any(|copied| copied == name));
    annotations.extend(connection.annotations.clone());
    let copied = connection.annotations.keys().cloned().collect::<Vec<_>>().join(",");
    annotations.extend((!copied.is_empty()).then(|| (COPIED.into(), copied)));
    annotations.insert(CONNECTION_OF.into(), identity.key.to_string());
    if is_local {
        secret.labels_mut().extend(identity.labels.clone());
        secret.metadata.owner_references = identity.owner.clone().map(|owner| vec![owner]);
    }
    if found != Some(&secret) {
        desired.records.push(Record::Secret(secret));
    }
    Ok(())
}
