//! A backup: a `.tar.gz` of `backup.json`, the cluster's `state.json`, and `etcd/PARTITION.db.gz` for each partition.

mod snapshot;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::error::{Class, Context, Error, Result};
use crate::home;
use crate::id::PartitionId;
use crate::profile::Version;
use crate::state::{STATE_KEY, State, read_versioned};

/// A new version needs a migration and a fixture.
const FORMAT_VERSION: u32 = 1;
const HEADER: &str = "backup.json";
const MAX_DOCUMENT_BYTES: u64 = 64 << 20;
/// Twice the largest database that etcd's authors advise.
const MAX_SNAPSHOT_BYTES: u64 = 16 << 30;
const REMEDY: &str = "nothing was changed; use another copy of it, or another backup";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    format_version: u32,
    pub taken_at: DateTime<Utc>,
    /// Of the API servers that wrote the data.
    pub version: Version,
    pub etcd_version: Option<Version>,
    pub partitions: BTreeSet<PartitionId>,
}

/// Its snapshots lie in a private folder that ends with it.
pub struct Backup {
    pub header: Header,
    pub state: State,
    folder: TempDir,
}

fn scratch_folder() -> Result<TempDir> {
    // Not the system's temporary folder, which is often too small.
    let parent = home::root().join("tmp");
    home::create_private_dir(&parent)?;
    tempfile::tempdir_in(&parent).context(format!("cannot write in {}", parent.display()))
}

fn entry_name(partition: PartitionId) -> String {
    format!("etcd/{partition}.db.gz")
}

impl Backup {
    /// Has no snapshot yet. During an unfinished change it describes the cluster as it was before.
    pub fn new(
        state: &State,
        taken_at: DateTime<Utc>,
        etcd_version: Option<Version>,
    ) -> Result<Self> {
        let mut state = state.clone();
        state.abandoned.clear();
        if let Some(previous) = state.previous.take() {
            state.layout = previous;
        }
        let version = state.served.unwrap_or(state.layout.version());
        let header = Header {
            format_version: FORMAT_VERSION,
            taken_at,
            version,
            etcd_version,
            partitions: BTreeSet::new(),
        };
        Ok(Self {
            header,
            state,
            folder: scratch_folder()?,
        })
    }

    pub fn snapshot(&self, partition: PartitionId) -> PathBuf {
        self.folder.path().join(format!("{partition}.db.gz"))
    }

    /// A place for a whole backup on its way to or from the store.
    pub fn scratch_file(&self) -> PathBuf {
        self.folder.path().join("backup.tar.gz")
    }

    /// Writes a file of mode 0600, and reads it back before it gives it its name.
    pub fn write(&self, path: &Path) -> Result<()> {
        let writing = format!("cannot write {}", path.display());
        let absolute = std::path::absolute(path).context(&writing)?;
        let file = tempfile::NamedTempFile::new_in(absolute.parent().unwrap_or(&absolute))
            .context(&writing)?;
        // The snapshots are compressed already. gzip is here for its checksum.
        let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::none()));
        let header = serde_json::to_vec_pretty(&self.header).context(&writing)?;
        for (name, content) in [(HEADER, header), (STATE_KEY, self.state.to_json()?)] {
            append(&mut archive, name, content.len() as u64, &content[..]).context(&writing)?;
        }
        for partition in &self.header.partitions {
            let snapshot = File::open(self.snapshot(*partition)).context(&writing)?;
            let size = snapshot.metadata().context(&writing)?.len();
            append(&mut archive, &entry_name(*partition), size, snapshot).context(&writing)?;
        }
        let file = archive
            .into_inner()
            .and_then(GzEncoder::finish)
            .context(&writing)?;
        file.as_file().sync_all().context(&writing)?;
        Self::open(file.path()).map_err(|error| {
            error
                .with_class(Class::Failed)
                .hint("take it again")
                .during(&writing)
        })?;
        file.persist(path).map(drop).context(&writing)
    }

    /// Checks all of it.
    pub fn open(path: &Path) -> Result<Self> {
        let place = path.display().to_string();
        let invalid = |error: Error| error.with_class(Class::Invalid);
        let file = File::open(path)
            .context(format!("cannot read the backup {place}"))
            .map_err(invalid)?;
        Self::read(file, &place, scratch_folder()?).map_err(|error| invalid(error).or_hint(REMEDY))
    }

    fn read(input: impl Read, place: &str, folder: TempDir) -> Result<Self> {
        let damaged = format!("{place} is damaged, or is no backup");
        let mut archive = tar::Archive::new(GzDecoder::new(input));
        // Raw, because the library would read a long-name entry of any size into memory.
        let mut entries = archive.entries().context(&damaged)?.raw(true);
        let mut next =
            |name: &str, limit: u64| match entries.next().transpose().context(&damaged)? {
                Some(entry) if *entry.path_bytes() == *name.as_bytes() && entry.size() <= limit => {
                    Ok(entry)
                }
                _ => Err(Error::failed(format!("it lacks {name}")).during(&damaged)),
            };
        let mut document = |name: &str| -> Result<Vec<u8>> {
            let mut bytes = Vec::new();
            next(name, MAX_DOCUMENT_BYTES)?
                .read_to_end(&mut bytes)
                .context(&damaged)?;
            Ok(bytes)
        };
        let header: Header = read_versioned(&document(HEADER)?, place, REMEDY, &[])?;
        let state =
            State::parse(&document(STATE_KEY)?, place).map_err(|error| error.hint(REMEDY))?;
        if header.partitions.is_empty()
            || !state
                .secrets
                .has_keys_of(&Vec::from_iter(header.partitions.iter().copied()))
        {
            return Err(Error::failed("it lacks its partitions' keys").during(&damaged));
        }
        let backup = Self {
            header,
            state,
            folder,
        };
        for partition in &backup.header.partitions {
            let path = backup.snapshot(*partition);
            let mut file =
                File::create(&path).context(format!("cannot write {}", path.display()))?;
            std::io::copy(
                &mut next(&entry_name(*partition), MAX_SNAPSHOT_BYTES)?,
                &mut file,
            )
            .context(&damaged)?;
            snapshot::check(&path).context(format!("{damaged}: the snapshot of {partition}"))?;
        }
        // Reading to the end checks gzip's checksum.
        std::io::copy(
            &mut archive.into_inner().take(MAX_DOCUMENT_BYTES),
            &mut std::io::sink(),
        )
        .context(&damaged)?;
        Ok(backup)
    }
}

fn append(
    archive: &mut tar::Builder<impl std::io::Write>,
    name: &str,
    size: u64,
    content: impl Read,
) -> std::io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_size(size);
    header.set_mode(0o600);
    archive.append_data(&mut header, name, content)
}
