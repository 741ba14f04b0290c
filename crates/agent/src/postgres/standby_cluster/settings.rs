//! The settings that come along with a copy of a source's data.

use std::path::Path;

use anyhow::Result;

use crate::files;
use crate::postgres::settings::name_in;

/// Later files win. Patroni moves what initdb wrote into the first.
const FILES: [&str; 3] = ["postgresql.base.conf", "postgresql.conf", "postgresql.auto.conf"];
/// What queries' results depend on.
const KEPT: [&str; 8] = [
    "datestyle",
    "default_text_search_config",
    "intervalstyle",
    "lc_monetary",
    "lc_numeric",
    "lc_time",
    "log_timezone",
    "timezone",
];

/// The rest names the source's files, libraries, archive and passwords. It would keep the server from starting, or have
/// it write into the source's backups.
pub fn cut_down(directory: &str) -> Result<()> {
    let [base, main, auto] = FILES.map(|name| Path::new(directory).join(name));
    let text = |path| String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
    let all = [&base, &main, &auto].map(text).join("\n");
    let kept = all.lines().filter(|line| name_in(line).is_some_and(|name| KEPT.contains(&&*name)));
    files::store(&main, &kept.flat_map(|line| [line, "\n"]).collect::<String>())?;
    files::store(&auto, "")?;
    files::remove(&base)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_shapes_results_is_kept() {
        let directory = tempfile::tempdir().unwrap();
        let texts = ["TimeZone = 'Asia/Tokyo'", "include 'a'\narchive_command = 'b'", "timezone='UTC'\nport=1"];
        FILES.iter().zip(texts).for_each(|(name, text)| std::fs::write(directory.path().join(name), text).unwrap());
        cut_down(directory.path().to_str().unwrap()).unwrap();
        let left = FILES.map(|name| std::fs::read_to_string(directory.path().join(name)).unwrap_or_default());
        assert_eq!(left, ["", "TimeZone = 'Asia/Tokyo'\ntimezone='UTC'\n", ""]);
    }
}
