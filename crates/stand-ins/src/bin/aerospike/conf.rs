//! The syntax of `aerospike.conf`.

use anyhow::{Result, bail, ensure};

#[derive(Debug, Default)]
pub struct Section {
    pub kind: String,
    pub name: String,
    pub line: usize,
    pub entries: Vec<Entry>,
    pub sections: Vec<Section>,
}

#[derive(Debug)]
pub struct Entry {
    pub key: String,
    pub words: Vec<String>,
    pub line: usize,
}

static ABSENT: Section =
    Section { kind: String::new(), name: String::new(), line: 0, entries: Vec::new(), sections: Vec::new() };

impl Section {
    pub fn parse(text: &str) -> Result<Self> {
        let (mut outer, mut current) = (Vec::new(), Self::default());
        for (line, text) in (1..).zip(text.lines()) {
            let words: Vec<&str> = text.split('#').next().unwrap_or_default().split_whitespace().collect();
            match words[..] {
                [] => {}
                ["}"] => {
                    let Some(parent) = outer.pop() else { bail!("line {line} :: unknown config parameter name '}}'") };
                    let closed = std::mem::replace(&mut current, parent);
                    current.sections.push(closed);
                }
                [kind, ref name @ .., "{"] => {
                    let opened = Self { kind: kind.into(), name: name.join(" "), line, ..Self::default() };
                    outer.push(std::mem::replace(&mut current, opened));
                }
                [key, ref words @ ..] => {
                    ensure!(!words.is_empty(), "line {line} :: {key} must have a value specified");
                    let words = words.iter().map(|word| (*word).into()).collect();
                    current.entries.push(Entry { key: key.into(), words, line });
                }
            }
        }
        ensure!(outer.is_empty(), "line {} :: final context missing closing brace", current.line);
        Ok(current)
    }

    pub fn all<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Self> {
        self.sections.iter().filter(move |section| section.kind == kind)
    }

    /// One that is absent is empty.
    pub fn at(&self, path: &[&str]) -> &Self {
        path.iter().fold(self, |outer, kind| outer.sections.iter().find(|it| it.kind == *kind).unwrap_or(&ABSENT))
    }

    /// The words of each line with this key.
    pub fn each<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a [String]> {
        self.entries.iter().filter(move |entry| entry.key == key).map(|entry| &entry.words[..])
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.entries.iter().find(|entry| entry.key == key).map(|entry| &*entry.words[0])
    }

    pub fn port(&self, key: &str) -> Option<u16> {
        self.get(key)?.parse().ok().filter(|port| *port != 0)
    }
}

/// A count, a size or a time, with or without a suffix.
pub fn number(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(|it: char| it.is_ascii_alphabetic());
    let unit = match &text[digits.len()..] {
        "" | "s" => 1,
        "m" => 60,
        "h" => 3600,
        "d" => 86400,
        "K" => 1 << 10,
        "M" => 1 << 20,
        "G" => 1 << 30,
        "T" => 1 << 40,
        _ => return None,
    };
    digits.parse::<u64>().ok()?.checked_mul(unit)
}
