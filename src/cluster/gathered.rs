//! Reads the archives that machines send, trusting neither their paths nor their sizes.

use std::io::Read;
use std::path::Component;

use crate::error::{Context, Result};

const MAX_UNPACKED_BYTES: u64 = 8 << 30;

/// Calls `take` with the relative path and the content of each regular file.
pub fn each_file(
    archive: &[u8],
    mut take: impl FnMut(String, Vec<u8>) -> Result<()>,
) -> Result<()> {
    let reading = "the machine sent a damaged archive";
    let mut archive =
        tar::Archive::new(flate2::read::GzDecoder::new(archive).take(MAX_UNPACKED_BYTES));
    for entry in archive.entries().context(reading)? {
        let mut entry = entry.context(reading)?;
        if !entry.header().entry_type().is_file() {
            continue;
        }
        let path = entry.path().context(reading)?.into_owned();
        let parts: Vec<_> = path
            .components()
            .filter(|part| matches!(part, Component::Normal(_)))
            .map(|part| part.as_os_str().to_string_lossy())
            .collect();
        let mut content = Vec::new();
        entry.read_to_end(&mut content).context(reading)?;
        take(parts.join("/"), content)?;
    }
    Ok(())
}
