//! Gives machines their bundle through the store: a whole group, or some of its machines first.

use std::collections::HashMap;

use tokio::sync::{Mutex, Semaphore};

use super::plan::LivePlan;
use super::{Cluster, public_addresses};
use crate::agent::manifest::Pinned;
use crate::blueprint::Group;
use crate::bundle::{self, Bundle, Packed};
use crate::digest::sha256;
use crate::error::{Context, Error, Result};
use crate::id::{GroupId, MachineId};

/// Each holds a bundle in memory.
const PARALLEL_BUNDLES: usize = 32;

pub struct Publisher<'a> {
    cluster: &'a Cluster,
    planned: &'a LivePlan,
    turns: Semaphore,
    /// The manifests of pools that get their bundle in batches.
    staged: Mutex<HashMap<GroupId, Staged>>,
}

/// A bundle whose archive is in the store.
#[derive(Clone)]
struct Staged {
    fingerprint: String,
    manifest: String,
}

impl<'a> Publisher<'a> {
    pub fn new(cluster: &'a Cluster, planned: &'a LivePlan) -> Self {
        Self {
            cluster,
            planned,
            turns: Semaphore::new(PARALLEL_BUNDLES),
            staged: Mutex::default(),
        }
    }

    /// Returns the bundle's fingerprint.
    pub async fn publish(&self, group: &Group, has_older: bool) -> Result<String> {
        let _turn = self
            .turns
            .acquire()
            .await
            .context("cannot queue a bundle")?;
        let (store, folder) = (&self.cluster.store, bundle::folder(group));
        let released = self.staged.lock().await.remove(&group.name);
        let Staged {
            fingerprint,
            manifest,
        } = match released {
            Some(staged) => staged,
            None if has_older => self.find_or_store_archive(group).await?,
            None => self.store_archive(group, self.bundle(group)?).await?,
        };
        // Machines follow the manifest, so it comes after its archive and before the old one goes.
        store.put(&format!("{folder}/manifest"), manifest).await?;
        if has_older {
            let current = format!("{folder}/{fingerprint}.tar.gz");
            let keys = store.keys(&folder).await?;
            // While an old archive is left, the next plan sees that there is more to do.
            for ending in [".manifest", ".tar.gz"] {
                store
                    .delete_all(
                        keys.iter()
                            .filter(|key| key.ends_with(ending) && **key != current)
                            .cloned()
                            .collect(),
                    )
                    .await?;
            }
        }
        Ok(fingerprint)
    }

    /// Pins these machines to the group's new bundle, and returns its fingerprint.
    pub async fn release(&self, group: &Group, machines: &[MachineId]) -> Result<String> {
        let mut current = self.current(group).await?;
        let fingerprint = self.stage(group).await?;
        current.pins.extend(
            machines
                .iter()
                .map(|machine| (machine.clone(), fingerprint.clone())),
        );
        self.set_current(group, &current).await?;
        Ok(fingerprint)
    }

    /// Sends these machines back to the group's own bundle.
    pub async fn take_back(&self, group: &Group, machines: &[MachineId]) -> Result<()> {
        let mut current = self.current(group).await?;
        current
            .pins
            .retain(|machine, _| !machines.contains(machine));
        self.set_current(group, &current).await
    }

    /// Pins without a manifest are never written: no machine could read them, and they would pass for a bundle.
    async fn current(&self, group: &Group) -> Result<Pinned> {
        let key = format!("{}/manifest", bundle::folder(group));
        let text = self.cluster.store.get(&key).await?.ok_or_else(|| {
            Error::failed(format!("{key} has gone from the cluster's store"))
                .hint("run `scaleout up` again, which writes it anew")
        })?;
        Ok(Pinned::parse(&String::from_utf8_lossy(&text)))
    }

    async fn set_current(&self, group: &Group, current: &Pinned) -> Result<()> {
        self.cluster
            .store
            .put(
                &format!("{}/manifest", bundle::folder(group)),
                current.to_string(),
            )
            .await
    }

    /// Puts the new bundle beside the current one.
    async fn stage(&self, group: &Group) -> Result<String> {
        if let Some(staged) = self.staged.lock().await.get(&group.name) {
            return Ok(staged.fingerprint.clone());
        }
        let _turn = self
            .turns
            .acquire()
            .await
            .context("cannot queue a bundle")?;
        let staged = self.find_or_store_archive(group).await?;
        let fingerprint = staged.fingerprint.clone();
        let key = format!("{}/{fingerprint}.manifest", bundle::folder(group));
        let store = &self.cluster.store;
        store.put(&key, staged.manifest.clone()).await?;
        self.staged.lock().await.insert(group.name.clone(), staged);
        Ok(fingerprint)
    }

    /// Keeps an archive that matches its stored manifest. Packing it again would give it other keys, and all
    /// machines that follow it would install it again, with nothing in their reports to wait for.
    async fn find_or_store_archive(&self, group: &Group) -> Result<Staged> {
        let (store, folder) = (&self.cluster.store, bundle::folder(group));
        let bundle = self.bundle(group)?;
        let fingerprint = bundle.fingerprint.clone();
        if let Some(archive) = store.get(&format!("{folder}/{fingerprint}.tar.gz")).await? {
            let manifest = bundle.listing.manifest(&fingerprint, &sha256(&archive));
            for name in ["manifest", &format!("{fingerprint}.manifest")] {
                if let Some(text) = store.get(&format!("{folder}/{name}")).await?
                    && Pinned::parse(&String::from_utf8_lossy(&text)).manifest == manifest
                {
                    return Ok(Staged {
                        fingerprint,
                        manifest,
                    });
                }
            }
        }
        self.store_archive(group, bundle).await
    }

    /// Made again here, because a new cluster's public addresses are known only now.
    fn bundle(&self, group: &Group) -> Result<Bundle> {
        let cluster = self.cluster;
        let inputs = bundle::Inputs {
            scripts: &self.planned.scripts,
            artifacts: &self.planned.artifacts,
            public: &public_addresses(&*cluster.provider, &cluster.blueprint),
            epochs: cluster.state.certificates.epochs(),
        };
        Bundle::new(&cluster.blueprint, group, &inputs)
    }

    async fn store_archive(&self, group: &Group, bundle: Bundle) -> Result<Staged> {
        let Packed { archive, manifest } = bundle::pack(&bundle, &self.cluster.state.mint())?;
        let fingerprint = bundle.fingerprint.clone();
        drop(bundle);
        self.cluster
            .store
            .put(
                &format!("{}/{fingerprint}.tar.gz", bundle::folder(group)),
                archive,
            )
            .await?;
        Ok(Staged {
            fingerprint,
            manifest,
        })
    }
}
