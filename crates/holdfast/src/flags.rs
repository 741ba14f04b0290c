//! The values of flags that several commands take.

use std::time::Duration;

use holdfast_runtime::syntax::{is_dns_label, is_dns_subdomain};

/// Reads a flag such as `90s` or `5m`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = text.parse::<kube::core::Duration>().ok().filter(|duration| !duration.is_negative());
    duration.map(Duration::from).ok_or_else(|| "write it with h, m and s, such as 90s or 5m".into())
}

fn checked(text: &str, is_valid: impl Fn(&str) -> bool, remedy: &str) -> Result<String, String> {
    Some(text.trim()).filter(|text| is_valid(text)).map(String::from).ok_or_else(|| remedy.to_owned())
}

pub fn parse_namespace(name: &str) -> Result<String, String> {
    checked(name, is_dns_label, "a namespace's name has lower-case letters, digits and inner dashes")
}

pub fn parse_name(name: &str) -> Result<String, String> {
    checked(name, is_dns_subdomain, "an object's name has lower-case letters, digits, '-' and '.'")
}
