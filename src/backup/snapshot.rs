//! A compressed snapshot of etcd, which ends with the SHA-256 of all that comes before.

use std::io::{Error, Read, Result};
use std::path::Path;

use aws_lc_rs::digest::{Context, SHA256, SHA256_OUTPUT_LEN};
use flate2::read::GzDecoder;

pub fn check(path: &Path) -> Result<()> {
    let mut input = GzDecoder::new(std::fs::File::open(path)?).take(super::MAX_SNAPSHOT_BYTES);
    let (mut hasher, mut held, mut is_empty) = (Context::new(&SHA256), Vec::new(), true);
    while input.by_ref().take(1 << 20).read_to_end(&mut held)? > 0 {
        let body = held.len().saturating_sub(SHA256_OUTPUT_LEN);
        hasher.update(&held[..body]);
        held.drain(..body);
        is_empty &= body == 0;
    }
    if is_empty || hasher.finish().as_ref() != held {
        return Err(Error::other(
            "it does not have the digest that etcd gave it",
        ));
    }
    Ok(())
}
