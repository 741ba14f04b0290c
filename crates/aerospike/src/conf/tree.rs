//! A configuration as the server reads it: lines and nested sections.

use std::fmt;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Section {
    /// Empty for the whole file.
    pub key: String,
    /// What follows the key in the header: a name or a type.
    pub name: Option<String>,
    /// Where the manifest has it.
    pub field: String,
    pub lines: Vec<Line>,
    pub children: Vec<Section>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub key: String,
    pub value: String,
    pub field: String,
}

impl Section {
    pub fn new(key: &str, name: Option<&str>, field: &str) -> Self {
        Self { key: key.into(), name: name.map(String::from), field: field.into(), ..Self::default() }
    }

    /// Reads back a file that [`Display`](fmt::Display) wrote, such as one in the bundle.
    pub fn parse(text: &str) -> Self {
        Self::default().read(&mut text.lines())
    }

    fn read(mut self, lines: &mut std::str::Lines) -> Self {
        while let Some(line) = lines.next().map(str::trim_start).filter(|line| *line != "}") {
            let header = line.strip_suffix(" {");
            let words = header.unwrap_or(line);
            let (key, rest) = words.split_once(' ').map_or((words, None), |(key, rest)| (key, Some(rest)));
            if header.is_some() {
                self.children.push(Self::new(key, rest, "").read(lines));
            } else {
                self.lines.push(Line { key: key.into(), value: rest.unwrap_or_default().into(), field: String::new() });
            }
        }
        self
    }

    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    pub fn line(&self, key: &str) -> Option<&Line> {
        self.lines.iter().find(|line| line.key == key)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.line(key).map(|line| line.value.as_str())
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.get(key) == Some("true")
    }

    pub fn child(&self, key: &str) -> Option<&Section> {
        self.children.iter().find(|child| child.key == key)
    }

    pub fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a Section> {
        self.children.iter().filter(move |child| child.key == key)
    }

    /// This section and every one below it.
    pub fn descendants(&self) -> Vec<&Section> {
        std::iter::once(self).chain(self.children.iter().flat_map(Section::descendants)).collect()
    }

    /// The child with this key, which is added if there is none.
    pub fn ensure(&mut self, key: &str) -> &mut Section {
        let index = self.children.iter().position(|child| child.key == key).unwrap_or_else(|| {
            let index = self.children.partition_point(|child| child.key.as_str() < key);
            self.children.insert(index, Section::new(key, None, &format!("{}.{key}", self.field)));
            index
        });
        &mut self.children[index]
    }

    /// Adds a line after those with this key or an earlier one.
    pub fn add(&mut self, key: &str, value: impl ToString) {
        let index = self.lines.iter().rposition(|line| line.key.as_str() <= key).map_or(0, |last| last + 1);
        let line = Line { key: key.into(), value: value.to_string(), field: format!("{}.{key}", self.field) };
        self.lines.insert(index, line);
    }

    pub fn remove(&mut self, key: &str) -> Vec<Line> {
        self.lines.extract_if(.., |line| line.key == key).collect()
    }

    fn write(&self, formatter: &mut fmt::Formatter<'_>, depth: usize) -> fmt::Result {
        let indent = "    ".repeat(depth);
        for Line { key, value, .. } in &self.lines {
            writeln!(formatter, "{indent}{}", format!("{key} {value}").trim_end())?;
        }
        for child in &self.children {
            let header = child.name.as_ref().map_or(child.key.clone(), |name| format!("{} {name}", child.key));
            if super::TYPED.contains(&child.key.as_str()) && child.lines.is_empty() && child.children.is_empty() {
                writeln!(formatter, "{indent}{header}")?;
                continue;
            }
            writeln!(formatter, "{indent}{header} {{")?;
            child.write(formatter, depth + 1)?;
            writeln!(formatter, "{indent}}}")?;
        }
        Ok(())
    }
}

impl fmt::Display for Section {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(formatter, 0)
    }
}
