//! A file's text, as editors and shells save it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};

pub const MAX_FILE_MIB: usize = 32;

pub struct Text {
    pub content: String,
    /// Some bytes were not UTF-8. As in kubectl, each now reads as U+FFFD.
    pub is_lossy: bool,
    /// It is only the start of a file that is too large.
    pub is_cut: bool,
}

impl Text {
    pub fn read(path: &Path) -> Result<Self> {
        const LIMIT: usize = MAX_FILE_MIB << 20;
        let is_url = ["http://", "https://"].iter().any(|scheme| path.to_string_lossy().starts_with(scheme));
        ensure!(!is_url, "is a URL; download it, or pipe it to -f -");
        let source: Box<dyn Read> = if path == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        source.take(LIMIT as u64 + 1).read_to_end(&mut bytes)?;
        Ok(Self { is_cut: bytes.len() > LIMIT, ..Self::decode(&bytes) })
    }

    /// It follows a byte order mark, as in the UTF-16 that PowerShell writes. Joined files have more of them.
    pub fn decode(bytes: &[u8]) -> Self {
        let (text, _, is_lossy) = encoding_rs::UTF_8.decode(bytes);
        Self { content: text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n"), is_lossy, is_cut: false }
    }
}
