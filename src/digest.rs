//! SHA-256 digests and randomness, from the library that also serves TLS.

use std::io::Read;
use std::path::Path;

use aws_lc_rs::digest::{Context as Hasher, SHA256};

use crate::error::{Context, Result};

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(aws_lc_rs::digest::digest(&SHA256, bytes.as_ref()))
}

/// A short digest that tells versions of our own content apart.
pub fn fingerprint(bytes: impl AsRef<[u8]>) -> String {
    let mut digest = sha256(bytes);
    digest.truncate(16);
    digest
}

/// Reads in pieces, so memory does not grow with the file.
pub fn sha256_of_file(path: &Path) -> Result<String> {
    let reading = format!("cannot read {}", path.display());
    let mut file = std::fs::File::open(path).context(&reading)?;
    let mut hasher = Hasher::new(&SHA256);
    let mut buffer = vec![0; 256 * 1024];
    loop {
        match file.read(&mut buffer).context(&reading)? {
            0 => return Ok(hex::encode(hasher.finish())),
            length => hasher.update(&buffer[..length]),
        }
    }
}

pub fn random_hex(digits: usize) -> String {
    let mut text = sha256(
        [
            *uuid::Uuid::new_v4().as_bytes(),
            *uuid::Uuid::new_v4().as_bytes(),
        ]
        .concat(),
    );
    text.truncate(digits);
    text
}
