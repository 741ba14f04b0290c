//! The Secret in the operator's namespace that holds an Ops Manager's API key.

use holdfast_members::Refusal;
use holdfast_members::secrets::value_of;
use holdfast_protocol::Sensitive;
use holdfast_runtime::{Deadline, Key, posting};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use kube::{Api, ResourceExt};

use super::{Attempt, Pass};
use crate::ops_manager::client::ApiKey;

/// On the key's Secret: the `NAMESPACE/NAME` that it belongs to. Its own name does not tell a-b/c from a/b-c.
const OWNER: &str = "holdfast.dev/ops-manager";

impl Pass<'_> {
    pub(super) async fn stored_api_key(&self) -> Attempt<Option<ApiKey>> {
        Ok(key_in(&find(&Api::default_namespaced(self.turn.client()), &self.turn.key).await?))
    }

    pub(super) async fn store_api_key(&self, key: ApiKey) -> Attempt<()> {
        let secrets = Api::default_namespaced(self.turn.client());
        let secret = find(&secrets, &self.turn.key).await?;
        if key_in(&secret).as_ref() != Some(&key) {
            write(&secrets, secret, &key).await?;
        }
        Ok(())
    }
}

pub(super) async fn find(secrets: &Api<Secret>, owner: &Key) -> Attempt<Secret> {
    let mut found = Vec::new();
    for name in names(owner) {
        found.push(secrets.get_opt(&name).deadline().await?);
    }
    Ok(choose(owner, &found)?)
}

pub(super) async fn write(secrets: &Api<Secret>, mut secret: Secret, key: &ApiKey) -> holdfast_runtime::Result<Secret> {
    put_key(&mut secret, key);
    match secret.metadata.resource_version {
        Some(_) => secrets.replace(&secret.name_any(), &posting(), &secret).deadline().await,
        None => secrets.create(&posting(), &secret).deadline().await,
    }
}

/// The original's older name, its usual one, and one that no other resource can come to.
fn names(owner: &Key) -> [String; 3] {
    let (namespace, name) = (owner.namespace(), owner.name());
    [format!("{name}-admin-key"), format!("{namespace}-{name}-admin-key"), format!("{namespace}.{name}.admin-key")]
}

/// The resource's Secret among those `found` under its [`names`], or the one to create.
fn choose(owner: &Key, found: &[Option<Secret>]) -> Result<Secret, Refusal> {
    let claimant = |secret: &Secret| secret.annotations().get(OWNER).cloned();
    if let Some(ours) = found.iter().flatten().find(|secret| claimant(secret) == Some(owner.to_string())) {
        return Ok(ours.clone());
    }
    let is_free = |at: &usize| found[*at].as_ref().is_none_or(|secret| claimant(secret).is_none());
    let at = [1, 2].into_iter().find(is_free).unwrap_or(2);
    let name = names(owner)[at].clone();
    if found[at].is_some() {
        let message = format!(
            "Secret {name} in the operator's namespace does not say whose key it holds; if it is this resource's, \
             annotate it with {OWNER}={owner}"
        );
        return Err(Refusal::new("NameTaken", message));
    }
    let annotations = Some([(OWNER.into(), owner.to_string())].into());
    Ok(Secret { metadata: ObjectMeta { name: Some(name), annotations, ..Default::default() }, ..Secret::default() })
}

/// Every earlier key stays beside the new one, in case that came from the wrong Ops Manager.
fn put_key(secret: &mut Secret, key: &ApiKey) {
    let earlier = key_in(secret).filter(|earlier| earlier != key);
    let data = secret.data.get_or_insert_default();
    let suffixes = std::iter::once(String::new()).chain((2..).map(|number: u32| number.to_string()));
    let mut spare = suffixes.map(|it| [format!("previousPublicKey{it}"), format!("previousPrivateKey{it}")]);
    let spare = spare.find(|names| names.iter().all(|name| !data.contains_key(name)));
    for (names, key) in
        spare.zip(earlier.as_ref()).into_iter().chain([(["publicKey", "privateKey"].map(String::from), key)])
    {
        data.extend(names.into_iter().zip([&key.public, key.private.expose()].map(|text| ByteString(text.into()))));
    }
}

pub(super) fn key_in(secret: &Secret) -> Option<ApiKey> {
    let text = |key| Some(str::from_utf8(value_of(secret, key)?).ok()?.trim()).filter(|text| !text.is_empty());
    let (public, private) = text("publicKey").zip(text("privateKey")).or(text("user").zip(text("publicApiKey")))?;
    Some(ApiKey { public: public.into(), private: Sensitive::new(private) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_earlier_key_is_overwritten() {
        let mut secret = Secret::default();
        for text in ["a", "b", "c", "c"] {
            put_key(&mut secret, &ApiKey { public: text.into(), private: Sensitive::new(text) });
        }
        let got =
            ["previousPrivateKey", "previousPrivateKey2", "privateKey"].map(|name| value_of(&secret, name).unwrap());
        assert_eq!((got.concat(), secret.data.as_ref().unwrap().len()), (b"abc".to_vec(), 6));
    }

    #[test]
    fn no_resource_gets_anothers_key() {
        let owner = Key::new("a", "b-c");
        for (case, claimants, want) in [
            ("the first", [None, None, None], "a-b-c-admin-key"),
            ("after a-b/c", [None, Some("a-b/c"), None], "a.b-c.admin-key"),
            ("after a-b/c's key went", [None, None, Some("a/b-c")], "a.b-c.admin-key"),
            ("b/c has the older name", [Some("b/c"), None, None], "a-b-c-admin-key"),
            ("an older key of its own", [Some("a/b-c"), Some("a/b-c"), None], "b-c-admin-key"),
            ("an unmarked key", [None, Some(""), None], "NameTaken"),
        ] {
            let found = claimants.into_iter().zip(names(&owner)).map(|(claimant, name)| {
                let annotations =
                    Some(claimant?).filter(|it| !it.is_empty()).map(|it| [(OWNER.into(), it.into())].into());
                let metadata = ObjectMeta { name: Some(name), annotations, ..Default::default() };
                Some(Secret { metadata, ..Default::default() })
            });
            let got = choose(&owner, &found.collect::<Vec<_>>());
            assert_eq!(got.map_or_else(|refusal| refusal.reason.into(), |secret| secret.name_any()), want, "{case}");
        }
    }
}
