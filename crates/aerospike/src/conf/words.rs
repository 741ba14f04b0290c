//! One value, as the words of a line.

use serde_json::Value;

/// The server reads 1023 bytes of a line, and takes the rest for another line. This leaves room for indent and key.
const MAX_VALUE_BYTES: usize = 900;
/// Above this a floating-point number no longer holds every integer.
const MAX_EXACT: f64 = (1u64 << 53) as f64;
/// LDAP's two variables, as users write them and as Aerospike's operator stores them.
const LDAP_VARIABLES: [(&str, &str); 2] = [("${un}", "$${_DNE}{un}"), ("${dn}", "$${_DNE}{dn}")];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Word,
    /// A path, and perhaps its shadow.
    Paths,
    /// A namespace, and perhaps a set.
    Scope,
    /// A host, a port, and perhaps a TLS name.
    Endpoint,
    /// One word that may hold LDAP's variables.
    Pattern,
}

impl Shape {
    pub fn of(key: &str) -> Self {
        match key {
            "device" | "file" => Self::Paths,
            "report-data-op" => Self::Scope,
            _ if key.ends_with("address-port") => Self::Endpoint,
            _ if key.ends_with("-pattern") => Self::Pattern,
            _ => Self::Word,
        }
    }
}

pub fn is_key(key: &str) -> bool {
    (1..=64).contains(&key.len()) && key.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

/// The error gives the cause and the remedy.
pub fn text(value: &Value, shape: Shape) -> Result<String, String> {
    match value {
        Value::Bool(flag) => Ok(flag.to_string()),
        Value::Number(number) => match number.as_f64().filter(|_| number.is_f64()) {
            None => Ok(number.to_string()),
            Some(whole) if whole.fract() == 0.0 && whole.abs() <= MAX_EXACT => Ok((whole as i64).to_string()),
            Some(_) => Err(format!("{number} is no exact whole number; write all its digits, with no fraction")),
        },
        Value::String(text) => words(text, shape),
        _ => Err("is a list or a map where a value belongs; give a single value".into()),
    }
}

fn words(given: &str, shape: Shape) -> Result<String, String> {
    let (mut text, mut bare) = (given.to_owned(), given.to_owned());
    if shape == Shape::Pattern {
        text = LDAP_VARIABLES.iter().fold(text, |text, (plain, stored)| text.replace(stored, plain));
        bare = LDAP_VARIABLES.iter().fold(text.clone(), |text, (plain, _)| text.replace(plain, "_"));
    }
    if let Some(c) = bare.chars().find(|&c| "#{}".contains(c) || c.is_control() && c != '\t') {
        return Err(format!("{given:?} holds {c:?}, which aerospike.conf cannot quote; leave it out"));
    }
    if text.len() > MAX_VALUE_BYTES {
        return Err(format!("has {} bytes, too many for a line; use {MAX_VALUE_BYTES} or fewer", text.len()));
    }
    let mut words: Vec<_> = text.split_ascii_whitespace().collect();
    if let [only] = words[..] {
        words = split_colons(only, shape);
    }
    let (counts, remedy) = match shape {
        Shape::Word | Shape::Pattern => (1..=1, "the server would read only its first word; leave out the spaces"),
        Shape::Paths => (1..=2, "give one path, or a path and its shadow"),
        Shape::Scope => (1..=2, "give a namespace, or a namespace and a set"),
        Shape::Endpoint => (2..=3, "write HOST:PORT or HOST:PORT:TLS-NAME, with an IPv6 address in brackets"),
    };
    let has_port = shape != Shape::Endpoint || words.get(1).is_some_and(|port| port.parse::<u16>().is_ok());
    if !counts.contains(&words.len()) || words.contains(&"") || !has_port {
        return Err(format!("{given:?} cannot be written to aerospike.conf: {remedy}"));
    }
    Ok(words.join(" "))
}

/// A colon may stand for the space between two words. Those inside an address or a path stay.
fn split_colons(word: &str, shape: Shape) -> Vec<&str> {
    match shape {
        Shape::Word | Shape::Pattern => vec![word],
        Shape::Paths => word.find(":/").map_or(vec![word], |colon| vec![&word[..colon], &word[colon + 1..]]),
        Shape::Scope => word.split(':').collect(),
        Shape::Endpoint => match word.strip_prefix('[').and_then(|rest| rest.split_once("]:")) {
            Some((host, rest)) => std::iter::once(host).chain(rest.split(':')).collect(),
            None => word.split(':').collect(),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_value_stays_on_its_line_and_reads_the_same_again() {
        holdfast_test_support::fuzz_text(
            &["/dev/a:/dev/b", "[2001:db8::1]:3000:name", "test:set", "uid=$${_DNE}{un}"],
            |given| {
                let is_accepted = |shape| {
                    let Ok(line) = words(given, shape) else { return false };
                    assert!(!line.contains(['\n', '\r', '#']) && line.len() <= MAX_VALUE_BYTES);
                    assert_eq!(words(&line, shape), Ok(line));
                    true
                };
                [Shape::Word, Shape::Paths, Shape::Scope, Shape::Endpoint, Shape::Pattern]
                    .map(is_accepted)
                    .contains(&true)
            },
        );
    }
}
