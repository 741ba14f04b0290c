//! Text for a terminal.

use std::io::{ErrorKind, Write};

pub use holdfast_runtime::quantity::size;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// The flag of a command that can also print JSON.
#[derive(clap::Args)]
pub struct Output {
    /// The format
    #[arg(short = 'o', long = "output", value_enum, default_value_t = Format::Text)]
    pub format: Format,
}

/// Prints a line. Unlike `println!`, it carries on when the reader has gone, as `head` does.
pub fn say(line: impl AsRef<str>) {
    if let Err(error) = writeln!(std::io::stdout(), "{}", printable(line.as_ref()))
        && error.kind() != ErrorKind::BrokenPipe
    {
        eprintln!("error: cannot write the output: {error}");
        std::process::exit(1);
    }
}

/// Prints a warning apart from the output.
pub fn warn(message: impl AsRef<str>) {
    eprintln!("warning: {}", printable(message.as_ref()));
}

/// Messages come from manifests and database servers, and must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', " ")
}

/// An error and its causes, without those that an outer message has quoted already.
pub fn describe(error: &anyhow::Error) -> String {
    let mut text = error.to_string();
    for cause in error.chain().skip(1).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    printable(&text)
}

/// Aligns rows in columns, as kubectl does.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> = [header.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default());
    let line = |row: &[String; N]| {
        let cells: Vec<String> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("   ").trim_end().replace('\n', " ")
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_are_disarmed() {
        assert_eq!(printable("a\u{1b}[2Jb\nc"), "a [2Jb\nc");
    }
}
