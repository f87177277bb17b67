//! Takes the binaries out of a tarball, streaming.
//!
//! Only regular files with known names are written, and only by that name, so no path or link
//! in an archive can reach outside the folder.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use crate::error::{Context, Error, Result};
use crate::home;

const BINARIES: [&str; 11] = [
    "arktos-network-controller",
    "coredns",
    "etcd",
    "etcdutl",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-proxy",
    "kube-scheduler",
    "kubectl",
    "kubelet",
    "kubemark",
];
const MAX_BINARY_BYTES: u64 = 1 << 30;
/// Arktos' server tarball unpacks to about 2 GiB.
const MAX_TOTAL_BYTES: u64 = 16 << 30;

/// Does nothing when `folder` exists, since it appears only whole.
pub fn binaries(tarball: &Path, folder: &Path) -> Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    let parent = folder.parent().unwrap_or(folder);
    home::create_private_dir(parent)?;
    let staging =
        tempfile::tempdir_in(parent).context(format!("cannot write in {}", parent.display()))?;
    let file =
        std::fs::File::open(tarball).context(format!("cannot read {}", tarball.display()))?;
    extract(file, staging.path()).map_err(|error| {
        Error::invalid(format!("cannot unpack {}: {error}", tarball.display()))
            .hint("a release is a whole .tar.gz or .tar file; download it again")
    })?;
    match std::fs::rename(staging.path(), folder) {
        // A parallel run was first.
        Err(_) if folder.is_dir() => Ok(()),
        other => other.context(format!("cannot create {}", folder.display())),
    }
}

pub fn extract(input: impl Read, folder: &Path) -> std::io::Result<()> {
    let mut input = BufReader::new(input);
    let is_gzip = input.fill_buf()?.starts_with(&[0x1f, 0x8b]);
    let plain: Box<dyn Read> = if is_gzip {
        Box::new(flate2::bufread::MultiGzDecoder::new(input))
    } else {
        Box::new(input)
    };
    let mut archive = tar::Archive::new(plain.take(MAX_TOTAL_BYTES));
    // Raw, because the library would read a long-name entry of any size into memory.
    for entry in archive.entries()?.raw(true) {
        let mut entry = entry?;
        let path = entry.header().path_bytes().into_owned();
        let last = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
        let Some(name) = BINARIES.iter().find(|name| name.as_bytes() == last) else {
            continue;
        };
        if !entry.header().entry_type().is_file() {
            continue;
        }
        let size = entry.size();
        if size > MAX_BINARY_BYTES {
            return Err(std::io::Error::other(format!(
                "{name} is larger than 1 GiB"
            )));
        }
        let mut options = std::fs::OpenOptions::new();
        let created =
            std::os::unix::fs::OpenOptionsExt::mode(options.write(true).create_new(true), 0o755)
                .open(folder.join(name));
        let mut file = created.map_err(|error| {
            std::io::Error::other(format!(
                "{name} is in it twice or cannot be written: {error}"
            ))
        })?;
        if std::io::copy(&mut entry, &mut file)? < size {
            return Err(std::io::Error::other(format!(
                "it ends in the middle of {name}"
            )));
        }
    }
    // Reading to the end checks gzip's checksum.
    std::io::copy(&mut archive.into_inner(), &mut std::io::sink()).map(drop)
}
