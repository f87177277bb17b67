//! One writer per cluster. The lock names its holder, and a dead holder's is taken over.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::error::StoreError;
use super::{Store, current_user, host_name};
use crate::digest::{fingerprint, random_hex};
use crate::error::{Context, Result};
use crate::home;

pub const LOCK_KEY: &str = "lock.json";
/// How long a run goes on after it has seen its lock. Whoever breaks a lock waits as long.
const LEASE: Duration = Duration::from_secs(4);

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
    asked_at: SystemTime,
}

/// Someone else's lock.
pub struct FoundLock {
    content: bytes::Bytes,
    holder: Option<Holder>,
}

impl Holder {
    fn this_run(command: &str) -> Result<bytes::Bytes> {
        let holder = Self {
            user: current_user(),
            host: host_name(),
            processes: process_namespace(),
            pid: rustix::process::getpid().as_raw_nonzero().get(),
            command: command.into(),
            since: Utc::now(),
            nonce: random_hex(16),
        };
        Ok(serde_json::to_vec(&holder)
            .context("cannot encode the lock")?
            .into())
    }

    fn is_here(&self) -> bool {
        self.host == host_name() && self.processes == process_namespace()
    }

    fn is_known_dead(&self) -> bool {
        let is_gone = |pid| rustix::process::test_kill_process(pid) == Err(rustix::io::Errno::SRCH);
        self.is_here() && rustix::process::Pid::from_raw(self.pid.max(0)).is_some_and(is_gone)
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
        let content = Holder::this_run(command)?;
        // A store cannot delete conditionally, so two takeovers on this computer must not overlap.
        let _only_taker = home::lock_file(
            home::root()
                .join("locks")
                .join(fingerprint(&store.location)),
        )
        .await?;
        let mut other = None;
        for _ in 0..3 {
            let asked_at = SystemTime::now();
            if store.put_new(LOCK_KEY, content.clone()).await? {
                return Ok(Self {
                    store: store.clone(),
                    content,
                    asked_at,
                });
            }
            other = FoundLock::read(store).await?;
            if other.as_ref().is_some_and(FoundLock::is_known_dead) {
                store.delete(LOCK_KEY).await?;
            }
        }
        let holder = other.map_or(UNKNOWN.into(), |other| other.holder());
        Err(StoreError::Locked { holder }.into())
    }

    /// Lets `work` advance only while this lock has been seen lately. A run that was suspended therefore looks at
    /// its lock before it sends anything more. The time is the wall clock's, which also counts a laptop's sleep.
    pub async fn guard<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = pin!(work);
        let mut seen_at = self.asked_at;
        loop {
            let age = move || seen_at.elapsed().unwrap_or(LEASE);
            let advancing = poll_fn(|context| {
                if age() < LEASE {
                    work.as_mut().poll(context)
                } else {
                    Poll::Pending
                }
            });
            let renewing = async {
                // In steps, because a timer stands still while the computer sleeps.
                while age() < LEASE / 2 {
                    tokio::time::sleep(LEASE / 16).await;
                }
                self.confirm().await
            };
            seen_at = tokio::select! {
                outcome = advancing => return outcome,
                renewed = renewing => renewed?,
            };
        }
    }

    /// Returns the time from which the lease counts.
    async fn confirm(&self) -> Result<SystemTime> {
        let asked_at = SystemTime::now();
        // The paused work may hold what this read needs, such as a login under way. Short sleeps are counted
        // so that a suspension does not pass for a slow store.
        let too_slow = async {
            for _ in 0..16 {
                tokio::time::sleep(LEASE / 16).await;
            }
        };
        tokio::select! {
            is_held = self.is_held() => if is_held? { Ok(asked_at) } else { Err(StoreError::LockLost.into()) },
            () = too_slow => Ok(SystemTime::now()),
        }
    }

    async fn is_held(&self) -> Result<bool> {
        Ok(self.store.get(LOCK_KEY).await?.as_ref() == Some(&self.content))
    }

    /// Leaves alone a lock that someone broke and took, or that went with the store.
    pub async fn release(self) -> Result<()> {
        if self.is_held().await? {
            self.store.delete(LOCK_KEY).await?;
        }
        Ok(())
    }
}

const UNKNOWN: &str = "an unknown holder";

impl FoundLock {
    pub async fn read(store: &Store) -> Result<Option<Self>> {
        let found = store.get_for_update(LOCK_KEY).await?;
        Ok(found.map(|content| Self {
            holder: serde_json::from_slice(&content).ok(),
            content,
        }))
    }

    pub fn holder(&self) -> String {
        self.holder
            .as_ref()
            .map_or(UNKNOWN.into(), Holder::describe)
    }

    fn is_known_dead(&self) -> bool {
        self.holder.as_ref().is_some_and(Holder::is_known_dead)
    }

    pub fn is_alive_here(&self) -> bool {
        self.holder
            .as_ref()
            .is_some_and(|holder| holder.is_here() && !holder.is_known_dead())
    }

    /// Frees this lock and no later one. It returns once a holder that still lives must have noticed.
    pub async fn free(self, store: &Store) -> Result<()> {
        match Self::read(store).await? {
            None => return Ok(()),
            Some(now) if now.content == self.content => {}
            Some(now) => {
                return Err(StoreError::Locked {
                    holder: now.holder(),
                }
                .into());
            }
        }
        let own = Lock {
            store: store.clone(),
            content: Holder::this_run("scaleout unlock")?,
            asked_at: SystemTime::now(),
        };
        store.update(LOCK_KEY, own.content.clone()).await?;
        if !self.is_known_dead() {
            tokio::time::sleep(LEASE).await;
        }
        own.release().await
    }
}
