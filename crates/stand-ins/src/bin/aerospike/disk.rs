//! A namespace's file or device. It is written at a clean stop only.

use std::fs::File;
use std::io::{Read, Write};

use anyhow::{Context, Result, ensure};

use crate::conf::Section;

const MAGIC: &[u8] = b"STAND-IN";

pub struct Disk(String);

impl Disk {
    /// With what it holds. A namespace that is in memory alone has none.
    pub fn open(storage: &Section) -> Result<Option<(Self, Vec<u8>)>> {
        let Some(path) = storage.get("file").or(storage.get("device")) else { return Ok(None) };
        let file =
            File::options().read(true).write(true).create(storage.get("file").is_some()).truncate(false).open(path);
        let mut file = file.with_context(|| format!("unable to open {path}"))?;
        let (mut header, mut content) = (Vec::new(), Vec::new());
        (&mut file).take(16).read_to_end(&mut header)?;
        if storage.get("cold-start-empty") == Some("true") {
            File::options().write(true).open(path)?.write_all(&[0; 16])?;
        } else if let Some(length) = header.strip_prefix(MAGIC) {
            file.take(u64::from_be_bytes(length.try_into()?)).read_to_end(&mut content)?;
        } else {
            ensure!(header.iter().all(|byte| *byte == 0), "{path}: not an Aerospike device but not erased");
        }
        Ok(Some((Self(path.into()), content)))
    }

    pub fn save(&self, content: &[u8]) -> Result<()> {
        let mut file = File::options().write(true).open(&self.0)?;
        Ok(file.write_all(&[MAGIC, &(content.len() as u64).to_be_bytes(), content].concat())?)
    }
}
