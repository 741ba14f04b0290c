//! Gives the standbys the upgraded catalog, and has them link their own files where the primary has linked its own.
//!
//! It travels over the peer port as a tar stream in parts, sealed like a backup's under a key that only members have.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use holdfast_archive::{Key, PART_BYTES, open, seal};
use holdfast_protocol::Sensitive;
use holdfast_protocol::layout::PEER_PORT;
use http::StatusCode;
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde::{Deserialize, Serialize};

use crate::backup::Unpacker;
use crate::postgres::paths;
use crate::{files, peers};

pub const PATH: &str = "/v1/upgrade/";
const PARTS: &str = "/var/pv/holdfast.upgrade/parts";
/// In the stream: [`Links`] as JSON.
const LINKS: &str = "links.json";
const DEADLINE: Duration = Duration::from_secs(30);

/// Each linked file's path in the new data, and in the old.
type Links = Vec<(PathBuf, PathBuf)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Catalog {
    pub identity: u64,
    pub parts: u32,
}

impl Catalog {
    fn part_name(self, number: u32) -> String {
        format!("{}-{number}", self.identity)
    }
}

fn key(peer_key: &Sensitive) -> Key {
    Key::new(&peers::derive(peer_key, "upgrade"))
}

pub fn pack(identity: u64, peer_key: &Sensitive) -> Result<Catalog> {
    fs::create_dir_all(PARTS)?;
    let mut parts = Parts { catalog: Catalog { identity, parts: 0 }, key: key(peer_key), pending: Vec::new() };
    write_tar(Path::new(paths::DATA), Path::new(paths::UPGRADED), &mut parts)?;
    Ok(parts.catalog)
}

fn write_tar(old: &Path, new: &Path, sink: impl Write) -> Result<()> {
    let originals: HashMap<u64, PathBuf> =
        walk(old, Path::new("base"))?.into_iter().map(|(path, it)| (it.ino(), path)).collect();
    let (mut tar, mut links) = (tar::Builder::new(sink), Links::new());
    tar.sparse(false);
    for (path, metadata) in walk(new, Path::new(""))? {
        match originals.get(&metadata.ino()).filter(|_| metadata.is_file() && metadata.nlink() > 1) {
            Some(original) => links.push((path, original.clone())),
            None => tar.append_path_with_name(new.join(&path), &path)?,
        }
    }
    let (json, mut header) = (serde_json::to_vec(&links)?, tar::Header::new_gnu());
    header.set_size(json.len() as u64);
    header.set_mode(0o600);
    tar.append_data(&mut header, LINKS, &json[..])?;
    Ok(tar.into_inner()?.flush()?)
}

/// Everything under a folder of `root`, each folder before its content.
fn walk(root: &Path, folder: &Path) -> Result<Vec<(PathBuf, fs::Metadata)>> {
    let mut found = Vec::new();
    for path in files::names(&root.join(folder))?.into_iter().map(|name| folder.join(name)) {
        let metadata = root.join(&path).metadata()?;
        let inside = if metadata.is_dir() { walk(root, &path)? } else { Vec::new() };
        found.push((path, metadata));
        found.extend(inside);
    }
    Ok(found)
}

struct Parts {
    catalog: Catalog,
    key: Key,
    pending: Vec<u8>,
}

impl Write for Parts {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.pending.len() >= PART_BYTES {
            self.flush()?;
        }
        self.pending.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        let name = self.catalog.part_name(self.catalog.parts);
        fs::write(
            Path::new(PARTS).join(&name),
            seal(&name, &self.pending, Some(&self.key)).map_err(io::Error::other)?,
        )?;
        self.catalog.parts += 1;
        self.pending.clear();
        Ok(())
    }
}

pub async fn respond(name: &str) -> crate::http::Answer {
    let is_part = name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
    match if is_part { tokio::fs::read(Path::new(PARTS).join(name)).await.ok() } else { None } {
        Some(part) => crate::http::answer(StatusCode::OK, "application/octet-stream", part),
        None => crate::http::plain(StatusCode::NOT_FOUND),
    }
}

/// The member's server must have stopped where the primary's did.
pub async fn fetch(primary: IpAddr, catalog: Catalog, peer_key: &Sensitive) -> Result<()> {
    let (client, key) = (Client::builder(TokioExecutor::new()).build_http::<Empty<Bytes>>(), key(peer_key));
    let mut unpacker = Unpacker::start(Path::new(paths::UPGRADED));
    for name in (0..catalog.parts).map(|number| catalog.part_name(number)) {
        let download = async {
            let answer =
                client.get(format!("http://{}{PATH}{name}", SocketAddr::new(primary, PEER_PORT)).parse()?).await?;
            ensure!(answer.status().is_success(), "the primary answers {}", answer.status());
            Limited::new(answer.into_body(), 2 * PART_BYTES).collect().await.map_err(|error| anyhow!(error))
        };
        let part = tokio::time::timeout(DEADLINE, download).await?.context("fetching the new catalog")?.to_bytes();
        unpacker.feed(open(&name, part.into(), Some(&key)).context("a part of the new catalog")?).await?;
    }
    unpacker.finish().await?;
    link(Path::new(paths::DATA), Path::new(paths::UPGRADED))
}

fn link(old: &Path, new: &Path) -> Result<()> {
    let links: Links = serde_json::from_slice(&fs::read(new.join(LINKS))?)?;
    for (path, original) in links {
        // The WAL brings no maps of free space, no pages that were never written, and nothing of an unlogged table.
        let is_first_segment =
            path.file_name().is_some_and(|name| name.as_encoded_bytes().iter().all(u8::is_ascii_digit));
        let is_needed = || is_first_segment && !new.join(format!("{}_init", path.display())).exists();
        match fs::hard_link(old.join(&original), new.join(&path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !is_needed() => {}
            outcome => outcome.with_context(|| format!("linking {}", original.display()))?,
        }
    }
    files::remove(&new.join(LINKS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_standby_gets_the_catalog_and_links_its_own_tables() {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            path
        };
        for (old, new) in [("20", "30"), ("20_fsm", "30_fsm"), ("21", "31")] {
            fs::write(at(&format!("old/base/5/{old}")), "the primary's").unwrap();
            fs::hard_link(at(&format!("old/base/5/{old}")), at(&format!("new/base/6/{new}"))).unwrap();
        }
        fs::write(at("new/base/6/31_init"), "unlogged").unwrap();
        let mut stream = Vec::new();
        write_tar(&at("old"), &at("new"), &mut stream).unwrap();

        tar::Archive::new(&stream[..]).unpack(at("staged")).unwrap();
        assert!(link(&at("own"), &at("staged")).unwrap_err().to_string().contains("base/5/20"));
        fs::write(at("own/base/5/20"), "the standby's").unwrap();
        link(&at("own"), &at("staged")).unwrap();
        assert_eq!(files::names(&at("staged/base/6")).unwrap(), ["30", "31_init"]);
        assert_eq!(fs::read_to_string(at("staged/base/6/30")).unwrap(), "the standby's");
    }
}
