//! Takes backups through the masters' agents, and finds those that the store holds.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use futures::future::try_join_all;
use serde::Serialize;

use super::requests::PendingRequest;
use super::{Cluster, etcd};
use crate::agent::request::Verb;
use crate::backup::Backup;
use crate::blueprint::Role;
use crate::error::{Error, Result};
use crate::home::blocking;
use crate::id::PartitionId;
use crate::state::Store;

const FOLDER: &str = "backups";
/// Of those that upgrades take.
const KEPT: usize = 5;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stored {
    pub name: String,
    pub taken_at: DateTime<Utc>,
    pub bytes: u64,
    #[serde(skip)]
    content: Content,
}

/// By key in the store.
enum Content {
    Whole(String),
    Snapshots(BTreeMap<PartitionId, String>),
}

/// The partitions are asked together, so their snapshots are seconds apart.
pub async fn take(
    cluster: &Cluster,
    partitions: &[PartitionId],
    limit: Duration,
) -> Result<Backup> {
    let mut backup = Backup::new(
        &cluster.state,
        Utc::now(),
        etcd::version(&*cluster.fleet.view().await?),
    )?;
    let take_one = async |partition: &PartitionId| {
        let master = etcd::serving_master(cluster, *partition).await?;
        let request = PendingRequest::send(cluster, master, Verb::Snapshot, None).await?;
        request.await_success(&master.name, limit).await?;
        let key = request.answer_key(&master.name, "gz");
        request.withdraw().await?;
        download(&cluster.store, &key, &backup.snapshot(*partition)).await?;
        cluster.store.delete(&key).await
    };
    let named = async |partition| {
        take_one(partition)
            .await
            .map_err(|error| error.during(format!("cannot take a snapshot of {partition}")))
    };
    try_join_all(partitions.iter().map(named)).await?;
    backup.header.partitions.extend(partitions);
    Ok(backup)
}

pub async fn take_before_upgrade(
    cluster: &Cluster,
    partitions: &[PartitionId],
    limit: Duration,
) -> Result<String> {
    let backup = Arc::new(take(cluster, partitions, limit).await?);
    let name = name("upgrade", backup.header.taken_at);
    let path = backup.scratch_file();
    let (written, target) = (backup.clone(), path.clone());
    blocking(move || written.write(&target)).await?;
    let store = &cluster.store;
    store.upload(&format!("{FOLDER}/{name}"), &path).await?;
    let mut keys = store.keys(FOLDER).await?;
    keys.sort();
    keys.truncate(keys.len().saturating_sub(KEPT));
    store.delete_all(keys).await?;
    Ok(name)
}

fn name(kind: &str, time: DateTime<Utc>) -> String {
    format!("{kind}-{}", time.format("%Y%m%d-%H%M%S"))
}

/// Newest first. Scheduled snapshots of one turn count as one backup.
pub async fn list(store: &Store) -> Result<Vec<Stored>> {
    let [tps, rps] =
        [Role::TpMaster, Role::RpMaster].map(|role| format!("reports/{}", role.name()));
    let (whole, tps, rps) =
        tokio::try_join!(store.list(FOLDER), store.list(&tps), store.list(&rps))?;
    let mut turns: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for meta in tps.iter().chain(&rps) {
        if let Some((partition, turn)) = meta
            .location
            .filename()
            .and_then(|name| name.split_once(".backup-"))
            && let Ok(partition) = partition.parse::<PartitionId>()
        {
            turns.entry(turn).or_default().push((partition, meta));
        }
    }
    let mut found = Vec::new();
    for snapshots in turns.into_values() {
        let taken_at = snapshots
            .iter()
            .map(|(_, meta)| meta.last_modified)
            .min()
            .unwrap_or_default();
        found.push(Stored {
            name: name("scheduled", taken_at),
            taken_at,
            bytes: snapshots.iter().map(|(_, meta)| meta.size).sum(),
            content: Content::Snapshots(
                snapshots
                    .iter()
                    .map(|(partition, meta)| (*partition, meta.location.to_string()))
                    .collect(),
            ),
        });
    }
    found.extend(whole.into_iter().map(|meta| Stored {
        name: meta.location.filename().unwrap_or_default().into(),
        taken_at: meta.last_modified,
        bytes: meta.size,
        content: Content::Whole(meta.location.into()),
    }));
    found.sort_by_key(|stored| std::cmp::Reverse(stored.taken_at));
    Ok(found)
}

/// Scheduled snapshots get the cluster's present keys.
pub async fn fetch(cluster: &Cluster, stored: &Stored) -> Result<Backup> {
    let mut backup = Backup::new(
        &cluster.state,
        stored.taken_at,
        etcd::version(&*cluster.fleet.view().await?),
    )?;
    match &stored.content {
        Content::Whole(key) => {
            let path = backup.scratch_file();
            download(&cluster.store, key, &path).await?;
            return blocking(move || Backup::open(&path)).await;
        }
        Content::Snapshots(keys) => {
            for (partition, key) in keys
                .iter()
                .filter(|(id, _)| cluster.blueprint.control_plane(**id).is_some())
            {
                download(&cluster.store, key, &backup.snapshot(*partition)).await?;
                backup.header.partitions.insert(*partition);
            }
        }
    }
    Ok(backup)
}

async fn download(store: &Store, key: &str, path: &std::path::Path) -> Result<()> {
    if store.download(key, path).await? {
        Ok(())
    } else {
        Err(Error::failed(format!(
            "{}/{key} has vanished",
            store.location
        )))
    }
}
