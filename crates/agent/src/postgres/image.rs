//! What the database's image holds, beside the server.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::process::Command;
use tokio::sync::OnceCell;

use super::{SUPERUSER, paths};
use crate::{files, program};

const USERS: &str = "/opt/holdfast/passwd";
const GROUPS: &str = "/opt/holdfast/group";
const USERS_VARIABLE: &str = "NSS_WRAPPER_PASSWD";

/// The libraries that sort text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Libraries {
    /// `musl` or `glibc`.
    pub libc: String,
    /// musl sorts by code point in every version.
    pub glibc_version: Option<String>,
    pub icu_version: Option<String>,
}

pub async fn libraries() -> &'static Libraries {
    static FOUND: OnceCell<Libraries> = OnceCell::const_new();
    FOUND
        .get_or_init(async || {
            let has_musl = Path::new(&format!("/lib/ld-musl-{}.so.1", std::env::consts::ARCH)).exists();
            // Debian can have musl installed beside its own library.
            let is_musl = has_musl && !Path::new("/etc/debian_version").exists();
            let major = |(_, rest): (PathBuf, String)| rest.split('.').next().map(String::from);
            Libraries {
                libc: if is_musl { "musl" } else { "glibc" }.into(),
                glibc_version: if is_musl { None } else { glibc_version().await },
                icu_version: find_library("libicui18n.so.").and_then(major),
            }
        })
        .await
}

/// The library is a program too, which prints its release.
async fn glibc_version() -> Option<String> {
    let banner = program::run(&mut Command::new(find_library("libc.so.6")?.0)).await.ok()?;
    let version = banner.split_once(" version ")?.1.split(|it: char| !it.is_ascii_digit() && it != '.').next()?;
    Some(version.trim_end_matches('.').into())
}

/// The path of the first shared library whose name starts like this, and the rest of that name.
pub fn find_library(prefix: &str) -> Option<(PathBuf, String)> {
    let debians = format!("{}-linux-gnu", std::env::consts::ARCH);
    let roots = ["/usr/local/lib", "/usr/lib64", "/usr/lib", "/lib64", "/lib"].map(Path::new);
    roots.into_iter().flat_map(|root| [root.join(&debians), root.into()]).find_map(|folder| {
        let names = files::names(&folder).ok()?;
        names.iter().find_map(|name| Some((folder.join(name), name.strip_prefix(prefix)?.into())))
    })
}

/// initdb, pg_rewind and libpq insist on a name for their user, and the official images carry nss_wrapper for a pod
/// whose user has none. The agent then starts afresh with it, so that every program inherits it.
pub fn ensure_user_has_name() -> Result<()> {
    let (user, group) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
    let users = std::fs::read_to_string("/etc/passwd").unwrap_or_default();
    let has_name = users.lines().any(|line| line.split(':').nth(2) == Some(&user.to_string()));
    if has_name || std::env::var_os(USERS_VARIABLE).is_some() {
        return Ok(());
    }
    let Some((wrapper, _)) = find_library("libnss_wrapper.so") else { return Ok(()) };
    files::update(Path::new(USERS), &format!("{SUPERUSER}:x:{user}:{group}::{}:/bin/false\n", paths::VOLUME))?;
    files::update(Path::new(GROUPS), &format!("{SUPERUSER}:x:{group}:\n"))?;
    let preloads = format!("{} {}", wrapper.display(), std::env::var("LD_PRELOAD").unwrap_or_default());
    let mut agent = std::process::Command::new(std::env::current_exe()?);
    agent.envs([("LD_PRELOAD", preloads.trim_end()), (USERS_VARIABLE, USERS), ("NSS_WRAPPER_GROUP", GROUPS)]);
    Err(agent.args(std::env::args_os().skip(1)).exec()).context("starting the agent with a name for its user")
}
