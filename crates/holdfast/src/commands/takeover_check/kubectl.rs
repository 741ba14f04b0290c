//! Lines of kubectl for the user to run, against the cluster that was checked.

use std::ffi::OsString;

#[derive(Clone, Default)]
pub struct Kubectl {
    flags: Vec<String>,
}

impl Kubectl {
    pub fn new(flags: Vec<OsString>) -> Self {
        Self { flags: flags.iter().map(|flag| flag.to_string_lossy().into()).collect() }
    }

    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { flags: [self.flags.clone(), vec!["-n".into(), namespace.into()]].concat() }
    }

    pub fn line(&self, arguments: &[impl AsRef<str>]) -> String {
        let words = self.flags.iter().map(String::as_str).chain(arguments.iter().map(AsRef::as_ref));
        ["kubectl"].into_iter().chain(words).map(quote).collect::<Vec<_>>().join(" ")
    }
}

fn quote(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=:,".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_gets_each_word_back() {
        let words = ["--context", "my cluster", "-n", "shop", r#"{"$patch":"it's `id`"}"#, ""];
        let line = Kubectl::new(words[..2].iter().map(Into::into).collect()).in_namespace("shop").line(&words[4..]);
        let script = format!("kubectl() {{ printf '%s\\n' \"$@\"; }}; {line}");
        let printed = std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
        assert_eq!(String::from_utf8(printed).unwrap().lines().collect::<Vec<_>>(), words);
    }
}
