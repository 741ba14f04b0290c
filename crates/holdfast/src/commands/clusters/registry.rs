//! The Secret and the ConfigMap from which the operator learns its member clusters.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use holdfast_reconciler::clusters::{KUBECONFIG_KEY, KUBECONFIG_SECRET, MEMBER_LIST};
use holdfast_reconciler::secrets::value_of;
use holdfast_runtime::Deadline;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::json;

use super::kubeconfig::Kubeconfig;

const CONFLICT_RETRIES: u32 = 10;

pub async fn read(client: &Client) -> Result<Kubeconfig> {
    Ok(fetch(client).await?.1)
}

async fn fetch(client: &Client) -> Result<(Option<Secret>, Kubeconfig)> {
    let secret = Api::<Secret>::default_namespaced(client.clone()).get_opt(KUBECONFIG_SECRET).deadline().await;
    let secret = secret.with_context(|| format!("cannot read the Secret {KUBECONFIG_SECRET}"))?;
    let kubeconfig = match secret.as_ref().and_then(|secret| value_of(secret, KUBECONFIG_KEY)) {
        Some(bytes) => Kubeconfig::parse(bytes)
            .with_context(|| format!("the Secret {KUBECONFIG_SECRET} holds no kubeconfig; repair it, or delete it"))?,
        None => Kubeconfig::default(),
    };
    Ok((secret, kubeconfig))
}

/// Returns whether that changed anything.
pub async fn edit(client: &Client, change: impl Fn(&mut Kubeconfig)) -> Result<bool> {
    let secrets = Api::<Secret>::default_namespaced(client.clone());
    for _ in 0..CONFLICT_RETRIES {
        let (live, before) = fetch(client).await?;
        let mut kubeconfig = before.clone();
        change(&mut kubeconfig);
        if kubeconfig == before {
            return Ok(false);
        }
        let mut secret = live.clone().unwrap_or_default();
        secret.metadata.name = Some(KUBECONFIG_SECRET.into());
        let bytes = kubeconfig.to_bytes().with_context(|| {
            format!("the kubeconfig in the Secret {KUBECONFIG_SECRET} has a key too long to be read again; shorten it")
        })?;
        secret.data.get_or_insert_default().insert(KUBECONFIG_KEY.into(), ByteString(bytes));
        let written = match live {
            Some(_) => secrets.replace(KUBECONFIG_SECRET, &PostParams::default(), &secret).deadline().await,
            None => secrets.create(&PostParams::default(), &secret).deadline().await,
        };
        match written {
            Err(error) if error.is_conflict() => {}
            written => {
                return written.map(|_| true).with_context(|| format!("cannot write the Secret {KUBECONFIG_SECRET}"));
            }
        }
    }
    bail!("the Secret {KUBECONFIG_SECRET} keeps changing; try again")
}

/// Where this ConfigMap exists, the operator uses only the clusters that it has a key for.
pub async fn member_list(client: &Client) -> Result<Option<BTreeMap<String, String>>> {
    let list = Api::<ConfigMap>::default_namespaced(client.clone()).get_opt(MEMBER_LIST).deadline().await;
    Ok(list.with_context(|| format!("cannot read the ConfigMap {MEMBER_LIST}"))?.map(|it| it.data.unwrap_or_default()))
}

pub async fn list_member(client: &Client, name: &str, listed: bool) -> Result<()> {
    if member_list(client).await?.is_some_and(|list| list.contains_key(name) != listed) {
        let lists = Api::<ConfigMap>::default_namespaced(client.clone());
        let patch = json!({"data": {name: listed.then_some("")}});
        let patched = lists.patch(MEMBER_LIST, &PatchParams::default(), &Patch::Merge(patch)).deadline().await;
        patched.with_context(|| format!("cannot change the ConfigMap {MEMBER_LIST}"))?;
    }
    Ok(())
}
