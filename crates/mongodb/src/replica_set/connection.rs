//! Users' connection-string Secrets, in the database's namespace or in one that accepts them.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdfast_members::secrets::value_of;
use holdfast_members::{Identity, Refusal};
use holdfast_protocol::Sensitive;
use holdfast_runtime::{Deadline, Key, Result, SecretReader, delete_exactly, posting};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::{Api, Client, ResourceExt};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::model::{Connection, User};

/// On a Namespace: the namespaces whose databases may put Secrets in it, with commas between them.
const ACCEPTS: &str = "holdfast.dev/accept-secrets-from";
/// On a connection Secret: its database. Labels would not tell two namespaces' databases apart.
const SOURCE: &str = "holdfast.dev/connection-of";
/// On a connection Secret: the annotations that came from the manifest, and go when it drops them.
const COPIED: &str = "holdfast.dev/copied-annotations";

/// For a part of a connection string.
pub fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// How clients reach the set.
pub struct Address {
    pub set: String,
    pub hosts: Vec<String>,
    /// The headless Service's DNS name.
    pub service: String,
    pub tls: bool,
}

impl Address {
    pub(super) fn entries(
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
        let extra: String = options.iter().map(|(key, text)| format!("&{}={}", escape(key), value(text))).collect();
        let rest = format!("{database}?replicaSet={}&ssl={}{source}{extra}", self.set, self.tls);
        let entries = [
            ("username", Some(name.clone())),
            ("password", password.map(String::from)),
            ("connectionString.standard", Some(format!("mongodb://{login}{}/{rest}", self.hosts.join(",")))),
            ("connectionString.standardSrv", Some(format!("mongodb+srv://{login}{}/{rest}", self.service))),
        ];
        entries.into_iter().filter_map(|(key, text)| Some((key.into(), ByteString(text?.into())))).collect()
    }
}

pub struct Exporter<'a> {
    pub client: Client,
    pub secrets: &'a SecretReader<'a>,
    pub identity: &'a Identity,
}

impl Connection {
    pub fn key(&self, database: &Key) -> Key {
        Key::new(self.namespace.as_deref().unwrap_or(database.namespace()), &self.secret)
    }
}

impl Exporter<'_> {
    /// Why a Secret may not be put there.
    pub async fn objection(&self, key: &Key) -> Result<Option<Refusal>> {
        let (ours, theirs) = (self.identity.key.namespace(), key.namespace());
        if ours == theirs {
            return Ok(None);
        }
        let namespace = match Api::<Namespace>::all(self.client.clone()).get_metadata_opt(theirs).deadline().await {
            Err(error) if error.is_lasting() => None,
            found => found?,
        };
        let accepted = namespace.as_ref().and_then(|namespace| namespace.annotations().get(ACCEPTS));
        let message = format!(
            "connectionStringSecretNamespace: the namespace {theirs} does not accept Secrets from {ours}; its owner \
             can run: kubectl annotate namespace {theirs} {ACCEPTS}={ours}"
        );
        let is_accepted = accepted.is_some_and(|list| list.split(',').any(|name| name.trim() == ours));
        Ok((!is_accepted).then(|| Refusal::new("NamespaceNotAccepting", message)))
    }

    /// Without a `password`, the Secret keeps the one that it has.
    pub async fn export(
        &self,
        address: &Address,
        user: &User,
        connection: &Connection,
        password: Option<&Sensitive>,
    ) -> Result<Option<Refusal>> {
        let key = connection.key(&self.identity.key);
        // The notes that announce it are in the tenant's own Secret, and so prove no consent.
        if let Some(objection) = self.objection(&key).await? {
            return Ok(Some(objection));
        }
        let found = self.read(&key).await?;
        if found.as_ref().is_some_and(|found| !self.is_ours(found)) {
            let message = format!(
                "connectionStringSecretName: Secret {key} is not this database's; delete it, or choose another name"
            );
            return Ok(Some(Refusal::new("SecretTaken", message)));
        }
        let stored = found.as_ref().and_then(|found| str::from_utf8(value_of(found, "password")?).ok());
        let password = password.map(Sensitive::expose).or(stored).filter(|_| user.login.is_some());
        if password.is_none() && user.login.is_some() {
            return Ok(None);
        }
        let mut secret = found.as_deref().cloned().unwrap_or_default();
        secret.data = Some(address.entries(user, password, &connection.options));
        (secret.metadata.name, secret.metadata.namespace) = (Some(key.name().into()), Some(key.namespace().into()));
        let annotations = secret.annotations_mut();
        let copied = annotations.remove(COPIED).unwrap_or_default();
        annotations.retain(|name, _| !copied.split(',').any(|copied| copied == name));
        annotations.extend(connection.annotations.clone());
        let copied = connection.annotations.keys().cloned().collect::<Vec<_>>().join(",");
        annotations.extend((!copied.is_empty()).then(|| (COPIED.into(), copied)));
        annotations.insert(SOURCE.into(), self.identity.key.to_string());
        if self.is_local(&key) {
            secret.labels_mut().extend(self.identity.labels.clone());
            secret.metadata.owner_references = self.identity.owner.clone().map(|owner| vec![owner]);
        }
        match found {
            Some(found) if *found == secret => {}
            _ if self.is_local(&key) => self.secrets.put(&secret).await?,
            Some(_) => drop(self.api(&key).replace(key.name(), &posting(), &secret).deadline().await?),
            None => drop(self.api(&key).create(&posting(), &secret).deadline().await?),
        }
        Ok(None)
    }

    pub async fn withdraw(&self, key: &Key) -> Result<()> {
        match self.api(key).get_opt(key.name()).deadline().await {
            Ok(Some(found)) if self.is_ours(&found) => {
                delete_exactly(&self.api(key), key.name(), &found.uid().unwrap_or_default()).await
            }
            Err(error) if !error.is_lasting() => Err(error),
            _ => Ok(()),
        }
    }

    async fn read(&self, key: &Key) -> Result<Option<Arc<Secret>>> {
        if self.is_local(key) {
            return self.secrets.get(key.name()).await;
        }
        Ok(self.api(key).get_opt(key.name()).deadline().await?.map(Arc::new))
    }

    /// The original operator's Secrets name the same owner.
    fn is_ours(&self, secret: &Secret) -> bool {
        secret.annotations().get(SOURCE) == Some(&self.identity.key.to_string()) || self.identity.owns(&secret.metadata)
    }

    fn is_local(&self, key: &Key) -> bool {
        key.namespace() == self.identity.key.namespace()
    }

    fn api(&self, key: &Key) -> Api<Secret> {
        Api::namespaced(self.client.clone(), key.namespace())
    }
}
