//! Server versions, and the featureCompatibilityVersions that each can open.

use std::fmt;
use std::str::FromStr;

pub use crate::model::{Series, Version};

pub const OLDEST: Series = Series(4, 4);
const MAX_SUFFIX_CHARS: usize = 64;

/// The cause, then the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadVersion(String);

impl Series {
    /// Since 5.0, the series between two major releases have a minor number.
    pub fn is_major(self) -> bool {
        self.0 < 5 || self.1 == 0
    }

    /// The major release that an upgrade to this series starts from.
    pub fn previous(self) -> Self {
        match self {
            Self(5, 0) => OLDEST,
            Self(major @ ..5, minor) => Self(major, minor.saturating_sub(2)),
            Self(major, 0) => Self(major - 1, 0),
            Self(major, _) => Self(major, 0),
        }
    }

    /// The series just before this one, where that is no major release. Each major has three of those.
    fn previous_minor(self) -> Option<Self> {
        match self {
            Self(major @ 6.., 0) => Some(Self(major - 1, 3)),
            Self(major @ 5.., minor @ 2..) => Some(Self(major, minor - 1)),
            _ => None,
        }
    }
}

impl Version {
    /// Whether this server starts on data of that featureCompatibilityVersion.
    pub fn opens(&self, feature_version: Series) -> bool {
        [Some(self.series), Some(self.series.previous()), self.series.previous_minor()].contains(&Some(feature_version))
    }
}

/// Plain digits only, so that a version prints as it was written.
fn numbers<const N: usize>(text: &str) -> Option<[u32; N]> {
    let number = |part: &str| part.parse().ok().filter(|number: &u32| number.to_string() == part);
    text.split('.').map(number).collect::<Option<Vec<_>>>()?.try_into().ok()
}

impl FromStr for Series {
    type Err = BadVersion;

    fn from_str(text: &str) -> Result<Self, BadVersion> {
        let bad = || BadVersion(format!("{text:?} is no release series; write MAJOR.MINOR in quotes, such as \"8.0\""));
        numbers(text).map(|[major, minor]| Self(major, minor)).ok_or_else(bad)
    }
}

impl FromStr for Version {
    type Err = BadVersion;

    fn from_str(text: &str) -> Result<Self, BadVersion> {
        const FORM: &str = "write MAJOR.MINOR.PATCH with an optional suffix, such as 8.0.23 or 8.0.23-ubi8";
        if text.is_empty() {
            return Err(BadVersion(format!("is required; {FORM}")));
        }
        let (release, suffix) = text.split_once('-').map_or((text, None), |(release, suffix)| (release, Some(suffix)));
        let fits_a_tag = |suffix: &str| {
            (1..=MAX_SUFFIX_CHARS).contains(&suffix.len())
                && suffix.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        };
        let Some([major, minor, patch]) = numbers(release).filter(|_| suffix.is_none_or(fits_a_tag)) else {
            return Err(BadVersion(format!("{text:?} is no MongoDB version; {FORM}")));
        };
        let series = Series(major, minor);
        if series < OLDEST {
            return Err(BadVersion(format!(
                "MongoDB {series} is not supported; under the old operator, first upgrade existing data to {OLDEST}, \
                 one release series at a time, and set its featureCompatibilityVersion to \"{OLDEST}\". A new \
                 database can start at {OLDEST} or later"
            )));
        }
        if major < 5 && series != OLDEST {
            return Err(BadVersion(format!("MongoDB {series} is not supported; use {OLDEST}, or 5.0 or later")));
        }
        Ok(Self { series, patch, suffix: suffix.map(str::to_owned) })
    }
}

impl fmt::Display for Series {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.0, self.1)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.series, self.patch)?;
        self.suffix.iter().try_for_each(|suffix| write!(formatter, "-{suffix}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_prints_as_written_or_is_refused() {
        for text in ["4.4.0", "8.0.23", "8.2.1-ubi9", "4.4.11-ent", "10.0.0-ubi8-20260101T0000Z"] {
            assert_eq!(text.parse::<Version>().unwrap().to_string(), text);
        }
        for text in ["", "8", "8.0", "8.0.1.2", "v8.0.1", "8.00.1", "8.+0.1", "8.0.1-", "8.0.1-a/b", "4.2.24", "4.9.0"]
        {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_server_opens_its_own_series_and_the_one_before() {
        let all = ["4.2", "4.4", "5.0", "6.0", "7.0", "7.3", "8.0", "8.2", "8.3", "9.0"];
        for (version, want) in [
            ("4.4.1", "4.2 4.4"),
            ("5.0.1", "4.4 5.0"),
            ("7.0.1", "6.0 7.0"),
            ("8.0.1", "7.0 7.3 8.0"),
            ("8.2.1", "8.0 8.2"),
            ("8.3.1", "8.0 8.2 8.3"),
        ] {
            let server: Version = version.parse().unwrap();
            let opened: Vec<&str> = all.into_iter().filter(|series| server.opens(series.parse().unwrap())).collect();
            assert_eq!(opened.join(" "), want, "{version}");
        }
    }

    #[test]
    fn a_fuzzed_version_prints_as_it_was_written() {
        holdfast_test_support::fuzz_text(&["8.0.23", "4.4.0-ubi8", "7.3.1"], |text| {
            let Ok(version) = text.parse::<Version>() else { return false };
            assert!(version.to_string() == text && version.opens(version.series.previous()));
            true
        });
    }
}
