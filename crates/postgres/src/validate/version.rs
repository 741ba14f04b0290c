//! Version names, and the official images that they stand for.

use std::fmt;
use std::str::FromStr;

use holdfast_runtime::findings::Finding;

pub(super) const FIELD: &str = "spec.version";
/// The first release that can cap a slot's WAL and change its primary without a restart.
pub(super) const OLDEST_MAJOR: u32 = 13;

/// A name such as `17.4` or `17.4-bookworm`. It displays in a form that parses back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub flavour: Flavour,
    /// The image's user, if a PostgresVersion states it. It is no part of the name.
    pub user: Option<i64>,
}

/// The image's operating system. Each has its own C library, and so its own order of text in indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    Alpine,
    Bullseye,
    Bookworm,
    Trixie,
    /// A PostgresVersion's image that says none of these. Only the agent can tell whether it suits the data.
    Other,
}

impl Flavour {
    const OFFICIAL: [Self; 4] = [Self::Alpine, Self::Bullseye, Self::Bookworm, Self::Trixie];

    /// The one that is a word of this text, such as `17.4-alpine3.21`.
    pub(super) fn named_in(text: &str) -> Option<Self> {
        let mut words = text.split(|c: char| !c.is_ascii_alphabetic());
        words.find_map(|word| Self::OFFICIAL.into_iter().find(|flavour| flavour.suffix().eq_ignore_ascii_case(word)))
    }

    fn suffix(self) -> &'static str {
        match self {
            Self::Alpine => "alpine",
            Self::Bullseye => "bullseye",
            Self::Bookworm => "bookworm",
            Self::Trixie => "trixie",
            Self::Other => "other",
        }
    }
}

impl Version {
    /// What a volume's data format says. Unlike a manifest, it may be of the flavour [`Flavour::Other`].
    pub fn of_data(format: &str) -> Option<Self> {
        match format.strip_suffix("-other") {
            Some(release) => release.parse().ok().map(|version| Self { flavour: Flavour::Other, ..version }),
            None => format.parse().ok(),
        }
    }

    /// The tag of the official `postgres` image.
    pub fn image_tag(&self) -> String {
        format!("{}.{}-{}", self.major, self.minor, self.flavour.suffix())
    }

    /// The user and group `postgres` in that image.
    pub fn uid(&self) -> i64 {
        self.user.unwrap_or(if self.flavour == Flavour::Alpine { 70 } else { 999 })
    }

    /// Whether this version can take over the files that `running` wrote, after an upgrade if it is a later major.
    pub fn check_change(&self, running: &Self) -> Result<(), Finding> {
        let cause = if self.major < running.major {
            "an earlier major version cannot read the data files, and an upgrade has no way back once the new server has started"
        } else if self.flavour != running.flavour && ![self.flavour, running.flavour].contains(&Flavour::Other) {
            "an image of another operating system sorts text differently, which corrupts indexes"
        } else {
            return Ok(());
        };
        let remedy = format!(
            "set it back to {running}, or to the PostgresVersion that it named, and move the data to a new database \
             with pg_dump, or restore a backup that {self} can read"
        );
        Err(Finding::new(FIELD, format!("cannot change from {running} to {self}: {cause}; {remedy}")))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.flavour {
            Flavour::Alpine => write!(formatter, "{}.{}", self.major, self.minor),
            _ => formatter.write_str(&self.image_tag()),
        }
    }
}

impl FromStr for Version {
    type Err = Finding;

    fn from_str(name: &str) -> Result<Self, Finding> {
        if name.is_empty() {
            return Err(Finding::new(FIELD, "is required; set it to a release such as \"17.4\""));
        }
        let number = |text: &str| text.parse::<u32>().ok().filter(|number| number.to_string() == text);
        let (release, suffix) = name.split_once('-').unwrap_or((name, "alpine"));
        let release = release.split_once('.').and_then(|(major, minor)| number(major).zip(number(minor)));
        let flavour = Flavour::OFFICIAL.into_iter().find(|flavour| flavour.suffix() == suffix);
        let Some(((major, minor), flavour)) = release.zip(flavour) else {
            let remedy = "write MAJOR.MINOR for Alpine, such as \"17.4\", or add -bullseye, -bookworm or -trixie for \
                          Debian. For extensions, create a PostgresVersion of this name. If there is one, `check` needs \
                          its file too, and the operator the permission to list and watch postgresversions";
            let cause = format!("{name:?} names no official image, and no PostgresVersion that can be read");
            return Err(Finding::new(FIELD, format!("{cause}; {remedy}")));
        };
        if major < OLDEST_MAJOR {
            return Err(Finding::new(FIELD, format!("{name} is too old; use Postgres {OLDEST_MAJOR} or later")));
        }
        Ok(Self { major, minor, flavour, user: None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_version_parses_back() {
        holdfast_test_support::fuzz_text(&["17.4", "18.0-bookworm"], |text| {
            text.parse::<Version>().inspect(|version| assert_eq!(version.to_string().parse(), Ok(*version))).is_ok()
        });
    }
}
