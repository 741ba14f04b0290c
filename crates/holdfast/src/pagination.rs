//! Listing a page at a time, so that only what the caller keeps takes memory.

use holdfast_runtime::{Deadline, Result, Watched};
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, Client};

const PAGE_SIZE: u32 = 200;

/// A kind's objects in one namespace, or in all.
pub fn any_kind(client: &Client, namespace: Option<&str>, resource: &ApiResource) -> Api<DynamicObject> {
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
        None => Api::all_with(client.clone(), resource),
    }
}

pub async fn visit_all<K: Watched>(api: &Api<K>, parameters: ListParams, mut visit: impl FnMut(K)) -> Result<()> {
    let mut parameters = parameters.limit(PAGE_SIZE);
    loop {
        let page = api.list(&parameters).deadline().await?;
        page.items.into_iter().for_each(&mut visit);
        match page.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => parameters = parameters.continue_token(&token),
            None => return Ok(()),
        }
    }
}

pub async fn list_all<K: Watched>(api: &Api<K>, parameters: ListParams) -> Result<Vec<K>> {
    let mut objects = Vec::new();
    visit_all(api, parameters, |object| objects.push(object)).await?;
    Ok(objects)
}
