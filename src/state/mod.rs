//! What a cluster remembers between runs.

mod clock;
mod error;
mod lock;
mod migrate;
mod store;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use clock::with_server_time;
pub use lock::{FoundLock, LOCK_KEY, Lock};
pub use store::Store;

use self::error::FormatError;
use crate::blueprint::{Allocations, Blueprint, Capabilities, Defaults};
use crate::error::{Context, Error, Result, bulleted};
use crate::id::GroupId;
use crate::pki::{Epochs, Mint, Rotation, Secrets};
use crate::profile::{self, Profile, Version};
use crate::release::Downloads;

pub const STATE_KEY: &str = "state.json";
/// A new version needs a step in `migrate` and a fixture.
pub const FORMAT_VERSION: u32 = 2;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    /// That in which it was read. It is always saved in the current one.
    pub format_version: u32,
    pub id: String,
    pub created_by: String,
    pub created_at: DateTime<Utc>,
    /// What the last `up` set out to make.
    pub layout: Layout,
    /// What it started from, until it has finished: leaving nodes are drained through this.
    pub previous: Option<Layout>,
    /// What other unfinished runs have set out to make since then, oldest first.
    #[serde(default)]
    pub abandoned: Vec<Layout>,
    /// The newest version that an API server has been seen to serve with this data.
    #[serde(default)]
    pub served: Option<Version>,
    /// The masters whose data disks have existed. None where the first release kept no record.
    #[serde(default)]
    pub data_disks: Option<BTreeSet<GroupId>>,
    pub downloads: Downloads,
    /// The exact image behind each image name.
    pub images: BTreeMap<String, String>,
    pub certificates: Certificates,
    pub secrets: Secrets,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// As the user wrote it.
    pub profile: Profile,
    pub defaults: Defaults,
    pub allocations: Allocations,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Certificates {
    pub generation: u32,
    pub not_after: DateTime<Utc>,
    #[serde(default)]
    pub rotation: Rotation,
    #[serde(default)]
    pub lineage: u32,
}

impl Certificates {
    pub fn epochs(self) -> Epochs {
        Epochs {
            generation: self.generation,
            rotation: self.rotation,
            lineage: self.lineage,
        }
    }
}

impl State {
    pub fn new(id: &str, blueprint: &Blueprint) -> Self {
        let now = Utc::now();
        Self {
            format_version: FORMAT_VERSION,
            id: id.into(),
            created_by: current_user(),
            created_at: now,
            layout: Layout::of(blueprint),
            previous: None,
            abandoned: Vec::new(),
            served: None,
            data_disks: Some(BTreeSet::new()),
            downloads: Downloads::default(),
            images: BTreeMap::new(),
            certificates: Certificates {
                generation: 1,
                rotation: Rotation::default(),
                lineage: 0,
                not_after: now + blueprint.profile.certificate_validity().duration(),
            },
            secrets: Secrets::default(),
        }
    }

    pub async fn load(store: &Store) -> Result<Option<Self>> {
        let Some(bytes) = store.get_for_update(STATE_KEY).await? else {
            return Ok(None);
        };
        Self::parse(&bytes, &format!("{}/{STATE_KEY}", store.location)).map(Some)
    }

    pub fn parse(bytes: &[u8], place: &str) -> Result<Self> {
        let remedy = "restore it from a copy, or remove the cluster with `scaleout down`, which needs no state";
        read_versioned(bytes, place, remedy, &[migrate::from_format_1])
    }

    pub fn to_json(&self) -> Result<Vec<u8>> {
        let current = Self {
            format_version: FORMAT_VERSION,
            ..self.clone()
        };
        serde_json::to_vec_pretty(&current).context("cannot encode the state")
    }

    /// Fails if another run has saved it since this one loaded it.
    pub async fn save(&self, store: &Store) -> Result<()> {
        store.update(STATE_KEY, self.to_json()?.into()).await
    }

    /// Makes `layout` what the cluster is to become, and remembers all that may still exist of earlier ones.
    pub fn aim_at(&mut self, layout: Layout) {
        if layout == self.layout {
            return;
        }
        let old = std::mem::replace(&mut self.layout, layout);
        match &self.previous {
            None => self.previous = Some(old),
            Some(previous) if *previous == old || self.abandoned.contains(&old) => {}
            Some(_) => self.abandoned.push(old),
        }
    }

    /// Newest first.
    pub fn earlier_layouts(&self) -> impl Iterator<Item = &Layout> {
        self.abandoned.iter().rev().chain(&self.previous)
    }

    pub fn mint(&self) -> Mint<'_> {
        Mint {
            secrets: &self.secrets,
            not_after: self.certificates.not_after,
        }
    }

    pub fn expires_at(&self) -> Option<DateTime<Utc>> {
        self.created_at
            .checked_add_signed(self.layout.profile.ttl?.duration())
    }
}

impl Layout {
    pub fn of(blueprint: &Blueprint) -> Self {
        Self {
            profile: blueprint.written.clone(),
            defaults: blueprint.defaults.clone(),
            allocations: blueprint.allocations.clone(),
        }
    }

    pub fn version(&self) -> Version {
        self.profile
            .release
            .version
            .unwrap_or(self.defaults.version)
    }

    pub fn blueprint(&self, capabilities: Capabilities) -> Result<Blueprint> {
        let profile = profile::reload_recorded(&self.profile)?;
        Blueprint::restore(
            &profile,
            capabilities,
            self.defaults.clone(),
            &self.allocations,
        )
        .map_err(|problems| Error::failed(bulleted("the cluster's state is damaged", problems)))
    }
}

/// Reads a JSON document that carries `formatVersion`. The first migration leads from format 1 to 2, and so on.
pub fn read_versioned<T: DeserializeOwned>(
    bytes: &[u8],
    place: &str,
    remedy: &str,
    migrations: &[fn(&mut serde_json::Value)],
) -> Result<T> {
    let damaged = |source| {
        Error::from(FormatError::Damaged {
            place: place.into(),
            source,
        })
        .hint(remedy)
    };
    let mut document: serde_json::Value = serde_json::from_slice(bytes).map_err(damaged)?;
    let Some(version @ 1..) = document["formatVersion"].as_u64() else {
        return Err(Error::from(FormatError::Unversioned {
            place: place.into(),
        })
        .hint(remedy));
    };
    let Some(needed) = migrations.get(version as usize - 1..) else {
        return Err(FormatError::TooNew {
            place: place.into(),
            version,
            newest: migrations.len() + 1,
        }
        .into());
    };
    for migrate in needed {
        migrate(&mut document);
    }
    serde_json::from_value(document).map_err(damaged)
}

fn host_name() -> String {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned()
}

fn current_user() -> String {
    let user = ["SUDO_USER", "USER", "LOGNAME"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok());
    format!(
        "{}@{}",
        user.unwrap_or_else(|| format!("uid-{}", rustix::process::getuid().as_raw())),
        host_name()
    )
}
