//! What the whole cluster shares and each node keeps in its work directory: users, roles and rosters.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::conf::Section;
use crate::log::{log, timestamp};

const SALT: [u8; 16] = 0xf46b0bbe_cffe8d1b_0667d84f_6dc1d8a9_u128.to_be_bytes();
/// Of the password `admin`.
const FIRST_HASH: &str = "$2a$10$7EqJtq98hPqEX7fNZaFWoO1mVO/4MLpGzsqojz6E9Gef6iXDjXdDa";
/// Of `nopassword`, which leaves a user only the login by certificate.
pub const NO_PASSWORD: &str = "$2a$10$7EqJtq98hPqEX7fNZaFWoOePA2sZy..tlOF99W2N0g5KZ3dLaw8WO";

/// By `KIND/NAME`: when it was last changed, and its value. Null has been deleted.
pub type Items = BTreeMap<String, (u64, Value)>;

#[derive(Default, Serialize, Deserialize)]
pub struct User {
    pub hash: String,
    pub roles: BTreeSet<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Role {
    /// Each as it goes over the wire.
    pub privileges: BTreeSet<Vec<u8>>,
    pub allowlist: String,
    pub quotas: [u32; 2],
}

pub struct Metadata {
    pub items: Items,
    file: PathBuf,
}

impl Metadata {
    pub fn open(conf: &Section) -> Result<Self> {
        let work = conf.at(&["service"]).get("work-directory").unwrap_or("/opt/aerospike");
        let lua = conf.at(&["mod-lua"]).get("user-path").unwrap_or("/opt/aerospike/usr/udf/lua");
        for (what, path) in [("work", work), ("Lua user", lua), ("system metadata", &format!("{work}/smd"))] {
            ensure!(
                Path::new(path).is_dir(),
                "{what} directory '{path}' is not set up properly: No such file or directory"
            );
        }
        let file = Path::new(work).join("smd/stand-in.json");
        let mut items: Items = std::fs::read(&file).map_or(Ok(Items::new()), |json| serde_json::from_slice(&json))?;
        let hash = match conf.at(&["security"]).get("default-password-file") {
            Some(path) => hash_file(path)?,
            None => FIRST_HASH.into(),
        };
        let first = serde_json::to_value(User { hash, roles: ["user-admin".into()].into() })?;
        items.entry("user/admin".into()).or_insert((0, first));
        Ok(Self { items, file })
    }

    pub fn get<T: DeserializeOwned>(&self, kind: &str, name: &str) -> Option<T> {
        T::deserialize(&self.items.get(&format!("{kind}/{name}"))?.1).ok()
    }

    pub fn all<T: DeserializeOwned>(&self, kind: &str) -> BTreeMap<String, T> {
        let names = self.items.keys().filter_map(|key| key.strip_prefix(kind)?.strip_prefix('/'));
        names.filter_map(|name| Some((name.into(), self.get(kind, name)?))).collect()
    }

    pub fn rosters(&self) -> BTreeMap<String, String> {
        self.all("roster")
    }

    pub fn put(&mut self, kind: &str, name: &str, value: impl Serialize) {
        self.merge([(format!("{kind}/{name}"), (timestamp(), serde_json::to_value(value).unwrap_or_default()))].into());
    }

    pub fn merge(&mut self, mut items: Items) {
        items.retain(|key, (at, _)| self.items.get(key).is_none_or(|(ours, _)| *ours < *at));
        if !items.is_empty() {
            self.items.append(&mut items);
            let (draft, json) =
                (self.file.with_extension("draft"), serde_json::to_vec(&self.items).unwrap_or_default());
            if let Err(error) = std::fs::write(&draft, json).and_then(|()| std::fs::rename(&draft, &self.file)) {
                log("WARNING", format!("cannot save the metadata: {error}"));
            }
        }
    }
}

pub fn hash_file(path: &str) -> Result<String> {
    let parts = bcrypt::hash_with_salt(std::fs::read_to_string(path)?.trim_end(), 10, SALT)?;
    Ok(parts.format_for_version(bcrypt::Version::TwoA))
}
