//! Changes to etcd's members and data. Masters carry them out, by orders in the store and by requests.

use std::path::PathBuf;
use std::time::Duration;

use chrono::Utc;
use futures::future::try_join_all;

use super::Cluster;
use super::fleet::View;
use super::requests::PendingRequest;
use crate::agent::request::Verb;
use crate::backup::Backup;
use crate::blueprint::{Group, Replica};
use crate::bundle;
use crate::digest::{random_hex, sha256_of_file};
use crate::engine::retry;
use crate::error::{Error, Result};
use crate::home::blocking;
use crate::id::PartitionId;
use crate::profile::Version;

const ORDER: &str = "etcd-order";
const SNAPSHOT: &str = "etcd-snapshot";
const TOOL: &str = "etcdutl";
/// More than one etcd can take. A restored revision is moved on as if it had been written to at this rate.
const WRITES_PER_SECOND: i64 = 50_000;

/// How a master comes by its data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    /// From the other members, in place of any member that it was.
    Join,
    /// It starts empty, together with the other replicas.
    Found,
    Restore,
}

/// A backup, and the program that restores it.
pub struct Restore {
    pub backup: Backup,
    pub etcdutl: PathBuf,
}

/// The orders of one run. Replicas that start together must have the same.
pub struct Orders<'a> {
    cluster: &'a Cluster,
    restore: Option<&'a Restore>,
    nonce: String,
    bump: i64,
}

impl Order {
    pub fn name(self) -> &'static str {
        match self {
            Self::Join => "join",
            Self::Found => "found",
            Self::Restore => "restore",
        }
    }
}

/// The newest that any master has run.
pub fn version(view: &View) -> Option<Version> {
    view.machines
        .iter()
        .filter_map(|machine| view.reports.get(&machine.name)?.etcd)
        .max()
}

/// A master whose etcd runs, and by preference one whose API server shows that it is in a quorum.
pub async fn serving_master(cluster: &Cluster, partition: PartitionId) -> Result<&Group> {
    let view = cluster.fleet.view().await?;
    let masters = cluster.control_plane(partition)?.masters();
    let reports = masters.filter_map(|master| {
        Some((
            master,
            view.current_report(view.machines_of(master).next()?).ok()?,
        ))
    });
    let best = reports
        .filter(|(_, report)| report.is_unit_healthy("etcd"))
        .min_by_key(|(_, report)| !report.is_unit_healthy("kube-apiserver"));
    match best {
        Some((master, report)) if report.protocol == 0 => Err(Error::failed(format!(
            "the agent of {master} is too old for this"
        ))
        .hint("run `scaleout up` with the cluster's present profile first")),
        Some((master, _)) => cluster.group(master),
        None => Err(
            Error::failed(format!("no master of {partition} has a running etcd"))
                .hint("`scaleout verify` says why"),
        ),
    }
}

fn key(master: &Group, name: &str) -> String {
    format!("{}/{name}", bundle::folder(master))
}

impl<'a> Orders<'a> {
    pub fn new(cluster: &'a Cluster, restore: Option<&'a Restore>) -> Self {
        let age = restore.map_or(0, |restore| {
            (Utc::now() - restore.backup.header.taken_at).num_seconds()
        });
        Self {
            cluster,
            restore,
            nonce: random_hex(16),
            bump: (age.max(0) + 60) * WRITES_PER_SECOND,
        }
    }

    pub async fn give(&self, master: &Group, order: Order) -> Result<()> {
        let store = &self.cluster.store;
        let mut words = vec![self.nonce.clone(), order.name().into()];
        if let (Order::Restore, Some(restore), Some(partition)) =
            (order, self.restore, master.partition)
        {
            for (name, path) in [
                (SNAPSHOT, restore.backup.snapshot(partition)),
                (TOOL, restore.etcdutl.clone()),
            ] {
                store.upload(&key(master, name), &path).await?;
                words.push(blocking(move || sha256_of_file(&path)).await?);
            }
            words.push(self.bump.to_string());
        }
        store.put(&key(master, ORDER), words.join(" ") + "\n").await
    }

    /// Has every master of a partition follow its order now, whatever data it holds.
    pub async fn reset(&self, partition: PartitionId, order: Order, limit: Duration) -> Result<()> {
        let cluster = self.cluster;
        let reset_one = async |name| {
            let master = cluster.group(name)?;
            PendingRequest::perform(
                cluster,
                master,
                Verb::ResetEtcd,
                &master.fixed_names(),
                limit,
            )
            .await?;
            if order == Order::Restore {
                cluster
                    .store
                    .delete_all([ORDER, SNAPSHOT, TOOL].map(|name| key(master, name)).into())
                    .await?;
            }
            Ok::<_, Error>(())
        };
        try_join_all(cluster.control_plane(partition)?.masters().map(reset_one))
            .await
            .map(drop)
    }

    /// Also powers it off, or its controllers would go on beside those of a master that no longer holds elections.
    pub async fn remove_member(
        &self,
        partition: PartitionId,
        leaving: &Replica,
        limit: Duration,
    ) -> Result<()> {
        let cluster = self.cluster;
        let staying = serving_master(cluster, partition).await?;
        PendingRequest::perform(
            cluster,
            staying,
            Verb::RemoveMember(leaving.address),
            &staying.fixed_names(),
            limit,
        )
        .await?;
        // In case the profile is restored before its disk has gone.
        self.give(
            &Group {
                name: leaving.group.clone(),
                ..staying.clone()
            },
            Order::Join,
        )
        .await?;
        let view = cluster.fleet.view().await?;
        let running: Vec<_> = view
            .machines_of(&leaving.group)
            .filter(|machine| machine.running)
            .cloned()
            .collect();
        retry(|| cluster.provider.set_running(&running, false)).await
    }
}
