//! The user's arguments for initdb.

use crate::postgres::settings::name_in;

#[derive(Debug, Default, PartialEq)]
pub struct Arguments {
    /// Without a directory for the WAL: only the data volume outlives the pod, and standbys would have none.
    pub words: Vec<String>,
    /// The names that `-c` and `--set` give a value, in lower case.
    settings: Vec<String>,
}

impl From<Vec<String>> for Arguments {
    fn from(words: Vec<String>) -> Self {
        let (mut arguments, mut words) = (Self::default(), words.into_iter());
        while let Some(word) = words.next() {
            if let Some(directory) = value_of(["-X", "--waldir"], &word, &mut words) {
                tracing::warn!("keeping the WAL with the data, and not in {directory}");
            } else if let Some(setting) = value_of(["-c", "--set"], &word, &mut words) {
                arguments.settings.extend(name_in(&setting));
                arguments.words.push(format!("--set={setting}"));
            } else {
                arguments.words.push(word);
            }
        }
        arguments
    }
}

impl Arguments {
    /// The lines of initdb's `postgresql.conf` that the user asked for.
    pub fn chosen_settings(&self, file: &str) -> String {
        file.split_inclusive('\n')
            .filter(|line| name_in(line).is_some_and(|name| self.settings.contains(&name)))
            .collect()
    }
}

/// The option's value if `word` is that option, from the word itself or else from the next.
fn value_of([short, long]: [&str; 2], word: &str, rest: &mut impl Iterator<Item = String>) -> Option<String> {
    if word == short || word == long {
        return rest.next();
    }
    word.strip_prefix(short).or_else(|| word.strip_prefix(long)?.strip_prefix('=')).map(Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Arguments {
        Arguments::from(text.split(' ').map(String::from).collect::<Vec<_>>())
    }

    #[test]
    fn the_wal_directory_is_dropped_in_every_spelling() {
        for spelling in ["-X /wal", "-X/wal", "--waldir /wal", "--waldir=/wal"] {
            assert_eq!(read(&format!("-k {spelling} --wal-segsize=64")).words, ["-k", "--wal-segsize=64"]);
        }
    }

    #[test]
    fn only_the_settings_that_were_asked_for_are_chosen() {
        let file =
            "max_wal_size = 2GB\t# x\nmin_wal_size = 80MB\n#work_mem = 4MB\nwork_mem = 8MB\nDateStyle = 'iso, dmy'\n";
        let chosen = read("-c max_wal_size=2GB -cwork_mem=8MB --set=datestyle=iso,dmy").chosen_settings(file);
        assert_eq!(chosen, "max_wal_size = 2GB\t# x\nwork_mem = 8MB\nDateStyle = 'iso, dmy'\n");
    }

    #[test]
    fn fuzzed_arguments_are_the_same_when_read_again() {
        holdfast_test_support::fuzz_text(&["-c a=b --set=c=d -X /wal --waldir=/wal -k"], |text| {
            let arguments = read(text);
            assert_eq!(Arguments::from(arguments.words.clone()), arguments);
            !arguments.settings.is_empty()
        });
    }
}
