//! The init container's part: copies this image's server to where the database's container finds it.
//!
//! Postgres finds its modules and shared files relative to its programs, so each folder keeps its path under the copy.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tokio::process::Command;

use crate::postgres::programs::{self, CARRIED_DIR, CARRIED_FILE, CARRIED_LIBRARIES, Carried};
use crate::postgres::{data, image};
use crate::{files, program};

/// They belong with the loader, which is the other image's.
const C_LIBRARY: [&str; 8] = ["ld-", "libc.", "libm.", "libdl.", "librt.", "libpthread.", "libresolv.", "libutil."];

/// A failure is left for the rehearsal to report, as the old server must start whatever happens here.
pub async fn run(data_format: &str) -> Result<()> {
    let carried = carry(data_format).await.map_err(|error| format!("{error:#}"));
    if carried.is_err() {
        files::remove(Path::new(CARRIED_DIR))?;
    }
    files::update(Path::new(CARRIED_FILE), &serde_json::to_string(&carried)?).map(drop)
}

async fn carry(data_format: &str) -> Result<Carried> {
    let (bin, root) = (programs::image_bin()?, Path::new(CARRIED_DIR));
    let listed = program::run(Command::new(bin.join("pg_config")).args(["--pkglibdir", "--sharedir"])).await?;
    let [modules, shared] = listed.lines().map(Path::new).collect::<Vec<_>>()[..] else {
        bail!("pg_config names no folders")
    };
    let copy_of = |folder: &Path| root.join(folder.strip_prefix("/").unwrap_or(folder));
    files::remove(root)?;
    for folder in [&bin, modules, shared, Path::new(programs::ICU_DATA)] {
        copy_folder(folder, &copy_of(folder)).with_context(|| format!("copying {}", folder.display()))?;
    }
    fs::create_dir_all(CARRIED_LIBRARIES)?;
    for (name, path) in needed_libraries(&[&bin, modules]).await? {
        if !path.canonicalize()?.starts_with(modules) {
            fs::copy(&path, Path::new(CARRIED_LIBRARIES).join(name))
                .with_context(|| format!("copying {}", path.display()))?;
        }
    }
    let (major, libraries) = (data::image_major().await?, image::libraries().await.clone());
    let carried = Carried { major, data_format: data_format.into(), bin: copy_of(&bin), libraries };
    let found = program::run(carried.command("pg_config").arg("--pkglibdir")).await?;
    ensure!(
        found.starts_with(CARRIED_DIR),
        "this build of Postgres works only in {}; use another image",
        bin.display()
    );
    Ok(carried)
}

/// A link stays one only within its folder. Any other would lead into the other image.
fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for name in files::names(from)? {
        let (from, to) = (from.join(&name), to.join(&name));
        match fs::read_link(&from) {
            Ok(target) if target.components().count() == 1 => std::os::unix::fs::symlink(target, to)?,
            _ if from.is_dir() => copy_folder(&from, &to)?,
            _ if from.is_file() => drop(fs::copy(from, to)?),
            _ => {}
        }
    }
    Ok(())
}

async fn needed_libraries(folders: &[&Path]) -> Result<BTreeSet<(String, PathBuf)>> {
    let loader = image::find_library("ld-musl-").filter(|_| !Path::new("/etc/debian_version").exists());
    let (loader, _) = loader.or_else(|| image::find_library("ld-linux")).context("the image has no dynamic loader")?;
    let mut needed = BTreeSet::new();
    for folder in folders {
        for path in files::names(folder)?.into_iter().map(|name| folder.join(name)).filter(|path| path.is_file()) {
            // musl lists them and then fails, as a module needs the server's symbols.
            let listing = Command::new(&loader).arg("--list").arg(path).output().await?.stdout;
            needed.extend(String::from_utf8_lossy(&listing).lines().filter_map(library));
        }
    }
    Ok(needed)
}

fn library(line: &str) -> Option<(String, PathBuf)> {
    let (name, rest) = line.trim().split_once(" => /")?;
    let path = Path::new("/").join(rest.split(" (").next()?);
    let is_wanted = !name.contains('/') && C_LIBRARY.iter().all(|prefix| !name.starts_with(prefix));
    is_wanted.then(|| (name.into(), path))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LISTING: &str = "\tlinux-vdso.so.1 (0x00007f)\n\tlibssl.so.3 => /lib/libssl.so.3 (0x7f)\n\tlibc.so.6 => /lib/libc.so.6 (0x7f)\n\
        \tlibc.musl-x86_64.so.1 => /lib/ld-musl-x86_64.so.1 (0x7f)\n\tlibgone.so => not found\n\t/lib64/ld-linux-x86-64.so.2 (0x7f)";

    #[test]
    fn every_library_is_carried_but_the_c_library() {
        let found: Vec<_> = LISTING.lines().filter_map(library).collect();
        assert_eq!(found, [("libssl.so.3".into(), "/lib/libssl.so.3".into())]);
    }

    #[test]
    fn a_fuzzed_listing_names_no_file_outside_the_folder() {
        holdfast_test_support::fuzz_text(&[LISTING], |text| {
            text.lines().filter_map(library).inspect(|(name, _)| assert!(!name.contains('/'))).count() > 0
        });
    }
}
