//! The arguments of an info command.

pub struct Arguments<'a>(pub Vec<(&'a str, &'a str)>);

impl<'a> Arguments<'a> {
    pub fn get(&self, key: &str) -> Option<&'a str> {
        self.0.iter().find(|(found, _)| *found == key).map(|(_, value)| *value)
    }

    pub fn need(&self, key: &str) -> Result<&'a str, String> {
        self.get(key).ok_or_else(|| format!("ERROR:4:missing '{key}'"))
    }

    /// Only the first counts.
    pub fn setting(&self) -> Option<(&'a str, &'a str)> {
        self.0.iter().copied().find(|(key, _)| !["context", "namespace", "id", "set", "dc"].contains(key))
    }
}
