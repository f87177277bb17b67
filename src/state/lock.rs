//! One writer per cluster. The lock names its holder, and a dead holder's is taken over.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::error::StoreError;
use super::{Store, current_user, host_name};
use crate::digest::{fingerprint, random_hex};
use crate::error::{Context, Result};
use crate::home;

pub const LOCK_KEY: &str = "lock.json";

#[derive(Serialize, Deserialize)]
struct Holder {
    user: String,
    host: String,
    /// Where `pid` has meaning: containers can share a host name and not their processes.
    processes: String,
    pid: i32,
    command: String,
    since: DateTime<Utc>,
    nonce: String,
}

/// Release it by [`Lock::release`]; dropping cannot wait for a bucket.
#[must_use]
pub struct Lock {
    store: Store,
    content: bytes::Bytes,
}

impl Holder {
    fn is_known_dead(&self) -> bool {
        let is_gone = |pid| rustix::process::test_kill_process(pid) == Err(rustix::io::Errno::SRCH);
        self.host == host_name()
            && self.processes == process_namespace()
            && rustix::process::Pid::from_raw(self.pid.max(0)).is_some_and(is_gone)
    }

    fn describe(&self) -> String {
        format!(
            "`{}` of {} (process {}) since {}",
            self.command,
            self.user,
            self.pid,
            self.since.format("%Y-%m-%d %H:%M:%S UTC")
        )
    }
}

fn process_namespace() -> String {
    std::fs::read_link("/proc/self/ns/pid")
        .map(|link| link.display().to_string())
        .unwrap_or_default()
}

impl Lock {
    pub async fn acquire(store: &Store, command: &str) -> Result<Self> {
        let holder = Holder {
            user: current_user(),
            host: host_name(),
            processes: process_namespace(),
            pid: rustix::process::getpid().as_raw_nonzero().get(),
            command: command.into(),
            since: Utc::now(),
            nonce: random_hex(16),
        };
        let content =
            bytes::Bytes::from(serde_json::to_vec(&holder).context("cannot encode the lock")?);
        // A store cannot delete conditionally, so two takeovers on this computer must not overlap.
        let _only_taker = home::lock_file(
            home::root()
                .join("locks")
                .join(fingerprint(&store.location)),
        )
        .await?;
        let mut other = None;
        for _ in 0..3 {
            if store.put_new(LOCK_KEY, content.clone()).await? {
                return Ok(Self {
                    store: store.clone(),
                    content,
                });
            }
            other = read(store).await?;
            if other.as_ref().is_some_and(Holder::is_known_dead) {
                store.delete(LOCK_KEY).await?;
            }
        }
        let holder = other.map_or("an unknown holder".into(), |other| other.describe());
        Err(StoreError::Locked { holder }.into())
    }

    /// Leaves alone a lock that someone broke and took, or that went with the store.
    pub async fn release(self) -> Result<()> {
        match self.store.get(LOCK_KEY).await? {
            Some(found) if found == self.content => self.store.delete(LOCK_KEY).await,
            _ => Ok(()),
        }
    }

    pub async fn holder(store: &Store) -> Result<Option<String>> {
        let is_locked = store.get(LOCK_KEY).await?.is_some();
        Ok(read(store)
            .await?
            .map(|holder| holder.describe())
            .or_else(|| is_locked.then(|| "an unknown holder".into())))
    }
}

async fn read(store: &Store) -> Result<Option<Holder>> {
    Ok(store
        .get(LOCK_KEY)
        .await?
        .and_then(|bytes| serde_json::from_slice(&bytes).ok()))
}
