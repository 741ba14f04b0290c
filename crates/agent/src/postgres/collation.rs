//! Keeps data away from an image that sorts text differently, where its indexes would miss rows and admit duplicates.
//!
//! Data carries a note of the libraries that sorted it, which copies, rewinds and backups take along. Where it has
//! none, the collation versions in its catalog decide.

mod catalog;

use std::path::Path;

use anyhow::{Result, bail};

use super::control::Control;
use super::image::{self, Libraries};
use super::{paths, wal};
use crate::files;
use catalog::Collation;

/// `musl` or `glibc`. It is all that the first release wrote and reads.
const LIBC_FILE: &str = "holdfast.libc";
/// Such as `glibc 2.41, ICU 76`.
const NOTE_FILE: &str = "holdfast.collation";
/// Its value names the image's libraries, so that one which is left behind accepts no later change.
const ACCEPT_VARIABLE: &str = "HOLDFAST_ACCEPT_COLLATION";
const ICU: &str = "ICU";

/// Compares the data's note, if it has one, with the image.
pub async fn check_note(directory: &str) -> Result<()> {
    let Some(note) = read(directory, NOTE_FILE).or_else(|| read(directory, LIBC_FILE)) else { return Ok(()) };
    let image = image::libraries().await;
    if fits(&note, image) {
        Ok(())
    } else if is_accepted(image) {
        write_note(directory, image, note.contains(ICU))
    } else {
        bail!("the data was written with {note}, and the image has {}{}", describe(image, true), remedy(image))
    }
}

/// Whether the programs of an image with these libraries can run in this one, and sort the member's data as it does.
pub async fn check_upgrade(next: &Libraries) -> Result<()> {
    let (image, note) = (image::libraries().await, read(paths::DATA, NOTE_FILE).unwrap_or_default());
    let with_icu = note.contains(ICU);
    let [now, then] = [image, next].map(|libraries| describe(libraries, with_icu));
    anyhow::ensure!(
        now == then,
        "the data is sorted by {now}, and the new image has {then}, so indexes on text could miss rows; choose an image \
         of the same operating system release"
    );
    Ok(())
}

/// Gives a member's own data a note if it has none. No server may be running.
pub async fn adopt() -> Result<()> {
    let directory = paths::DATA;
    if has_note(directory) {
        return Ok(());
    }
    let image = image::libraries().await;
    if read(directory, LIBC_FILE).is_some() {
        // The first release ran it on this image. A full volume must not keep it from starting.
        return write_note(directory, image, false).or(Ok(()));
    }
    let control = Control::read(directory).await?;
    // It has just come from a primary, and cannot be opened before more WAL does.
    if Path::new(directory).join("backup_label").exists()
        || wal::read_end(control).await?.0.offset < control.consistent_at
    {
        return Ok(());
    }
    match catalog::read_stopped(control).await {
        Ok(collations) => judge(directory, collations, image),
        Err(_) if is_accepted(image) => write_note(directory, image, true),
        Err(error) => bail!("the data's collations cannot be read: {error:#}{}", remedy(image)),
    }
}

/// The same for data whose server is running.
pub async fn note_from_catalog(directory: &str, username: &str) -> Result<()> {
    if has_note(directory) {
        return Ok(());
    }
    judge(directory, &catalog::read(username).await?, image::libraries().await)
}

fn judge(directory: &str, collations: &[Collation], image: &Libraries) -> Result<()> {
    match collations.iter().find(|it| it.recorded != it.actual) {
        Some(changed) if !is_accepted(image) => bail!("{changed}{}", remedy(image)),
        _ => write_note(directory, image, collations.iter().any(|it| it.is_icu)),
    }
}

/// A library that is noted without a version fits any.
fn fits(note: &str, image: &Libraries) -> bool {
    let present = describe(image, true);
    note.split(", ").all(|library| library == image.libc || present.split(", ").any(|it| it == library))
}

fn describe(image: &Libraries, with_icu: bool) -> String {
    let mut text = image.libc.clone();
    text.extend(image.glibc_version.iter().map(|version| format!(" {version}")));
    text.extend(image.icu_version.iter().filter(|_| with_icu).map(|version| format!(", {ICU} {version}")));
    text
}

fn remedy(image: &Libraries) -> String {
    format!(
        "; indexes on text could miss rows, so use an image of the system that wrote the data, or else set \
         {ACCEPT_VARIABLE} to \"{}\" on the container postgres and REINDEX every database",
        describe(image, true)
    )
}

fn is_accepted(image: &Libraries) -> bool {
    std::env::var(ACCEPT_VARIABLE).is_ok_and(|accepted| accepted == describe(image, true))
}

fn has_note(directory: &str) -> bool {
    read(directory, NOTE_FILE).is_some()
}

fn read(directory: &str, file: &str) -> Option<String> {
    Some(std::fs::read_to_string(Path::new(directory).join(file)).ok()?.trim().into())
}

/// ICU is left out unless the data uses it, as Alpine's changes between minor versions of Postgres.
fn write_note(directory: &str, image: &Libraries, uses_icu: bool) -> Result<()> {
    files::store(&Path::new(directory).join(NOTE_FILE), &describe(image, uses_icu))?;
    files::store(&Path::new(directory).join(LIBC_FILE), &image.libc)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_fits_only_the_libraries_that_it_names() {
        let debian =
            Libraries { libc: "glibc".into(), glibc_version: Some("2.41".into()), icu_version: Some("76".into()) };
        let alpine = Libraries { libc: "musl".into(), glibc_version: None, icu_version: Some("74".into()) };
        for (note, fit) in [
            ("glibc", [true, false]),
            ("glibc 2.41", [true, false]),
            ("glibc 2.41, ICU 76", [true, false]),
            ("glibc 2.36", [false, false]),
            ("glibc 2.4", [false, false]),
            ("musl", [false, true]),
            ("musl, ICU 74", [false, true]),
            ("musl, ICU 76", [false, false]),
            ("", [false, false]),
        ] {
            assert_eq!([&debian, &alpine].map(|image| fits(note, image)), fit, "{note}");
        }
    }
}
