//! An Ops Manager's API key, and the Secret in the operator's namespace that holds it.

use holdfast_protocol::Sensitive;
use holdfast_reconciler::secrets::value_of;
use holdfast_reconciler::{Attempt, Inputs, Issue, Reason};
use holdfast_runtime::Key;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde::Serialize;

/// On the key's Secret: the `NAMESPACE/NAME` that it belongs to. Its own name does not tell a-b/c from a/b-c.
pub const OWNER: &str = "holdfast.dev/ops-manager";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ApiKey {
    pub public: String,
    pub private: Sensitive,
}

/// The resource's Secret, or the one to create.
pub fn read_secret(inputs: &Inputs) -> Attempt<Secret> {
    let (owner, namespace) = (&inputs.identity.key, &inputs.operator_namespace);
    let mut found = Vec::new();
    for name in names(owner) {
        found.push(inputs.secret_at(Key::new(namespace, &name))?.cloned());
    }
    let mut secret = choose(owner, &found)?;
    secret.metadata.namespace = Some(namespace.to_string());
    Ok(secret)
}

/// The original's older name, its usual one, and one that no other resource can come to.
pub fn names(owner: &Key) -> [String; 3] {
    let (namespace, name) = (owner.namespace(), owner.name());
    [format!("{name}-admin-key"), format!("{namespace}-{name}-admin-key"), format!("{namespace}.{name}.admin-key")]
}

/// The resource's Secret among those `found` under its [`names`], or the one to create.
pub fn choose(owner: &Key, found: &[Option<Secret>]) -> Result<Secret, Issue> {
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
        return Err(Issue::new(Reason::NameTaken, message));
    }
    let annotations = Some([(OWNER.into(), owner.to_string())].into());
    Ok(Secret { metadata: ObjectMeta { name: Some(name), annotations, ..Default::default() }, ..Secret::default() })
}

impl ApiKey {
    /// Every earlier key stays beside the new one, in case that came from the wrong Ops Manager.
    pub fn put_in(&self, secret: &mut Secret) {
        let earlier = Self::read(secret).filter(|earlier| earlier != self);
        let data = secret.data.get_or_insert_default();
        let suffixes = std::iter::once(String::new()).chain((2..).map(|number: u32| number.to_string()));
        let mut spare = suffixes.map(|it| [format!("previousPublicKey{it}"), format!("previousPrivateKey{it}")]);
        let spare = spare.find(|names| names.iter().all(|name| !data.contains_key(name)));
        for (names, key) in
            spare.zip(earlier.as_ref()).into_iter().chain([(["publicKey", "privateKey"].map(String::from), self)])
        {
            data.extend(names.into_iter().zip([&key.public, key.private.expose()].map(|text| ByteString(text.into()))));
        }
    }

    pub fn read(secret: &Secret) -> Option<Self> {
        let text = |key| Some(str::from_utf8(value_of(secret, key)?).ok()?.trim()).filter(|text| !text.is_empty());
        let (public, private) = text("publicKey").zip(text("privateKey")).or(text("user").zip(text("publicApiKey")))?;
        Some(Self { public: public.into(), private: Sensitive::new(private) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_earlier_key_is_overwritten() {
        let mut secret = Secret::default();
        for text in ["a", "b", "c", "c"] {
            ApiKey { public: text.into(), private: Sensitive::new(text) }.put_in(&mut secret);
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
            assert_eq!(got.map_or_else(|issue| issue.reason.to_string(), |secret| secret.name_any()), want, "{case}");
        }
    }
}
