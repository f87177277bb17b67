//! Nodes whose machine is gone, as after a cloud has replaced it. Nothing else would ever remove them.

use std::collections::HashSet;

use futures::future::join_all;
use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use super::Cluster;
use super::graph::ORPHANS;
use crate::blueprint::ControlPlane;
use crate::distribution::POOL_LABEL;
use crate::engine::{OnChange, Resource};
use crate::error::Result;
use crate::kube::{Api, Object};

/// A step for each control plane that has any. One that does not answer has its own step already.
pub async fn steps(cluster: &Cluster) -> Vec<Resource> {
    let holding = cluster
        .blueprint
        .planes
        .iter()
        .filter(|plane| cluster.blueprint.rps.iter().any(|rp| rp.home == plane.name));
    let step = async |plane: &ControlPlane| {
        let orphans = find(cluster, &cluster.api(plane).await.ok()?).await.ok()?;
        let step =
            Resource::new(ORPHANS, &plane.name).field("nodes", orphans.join(" "), OnChange::Update);
        (!orphans.is_empty()).then_some(step)
    };
    join_all(holding.map(step))
        .await
        .into_iter()
        .flatten()
        .collect()
}

/// Looks again, since a machine of the same name may have been made since the plan.
pub async fn remove(cluster: &Cluster, partition: &str) -> Result<()> {
    cluster.fleet.refresh().await;
    let api = &cluster.api_of(partition).await?;
    let delete = |name: String| async move { api.delete(&format!("/api/v1/nodes/{name}")).await };
    futures::stream::iter(find(cluster, api).await?)
        .map(delete)
        .buffer_unordered(16)
        .try_collect()
        .await
}

async fn find(cluster: &Cluster, api: &Api) -> Result<Vec<String>> {
    // A cloud's listing can lag behind a new machine, so a Node that still reports is never taken for one.
    let silent = |node: Value| {
        let is_silent = node
            .items("/status/conditions")
            .iter()
            .any(|it| it["type"] == "Ready" && it["status"] == "Unknown");
        is_silent.then(|| node.name().to_string())
    };
    let silent = api
        .list_as(&format!("/api/v1/nodes?labelSelector={POOL_LABEL}"), silent)
        .await?;
    let view = cluster.fleet.view().await?;
    let mut machines: HashSet<String> = view
        .machines
        .iter()
        .map(|machine| machine.name.clone())
        .collect();
    // These are made again under the same name.
    machines.extend(cluster.blueprint.allocations.slots.keys().cloned());
    let has_machine = |node: &String| {
        machines.contains(node)
            || node
                .rsplit_once("-h")
                .is_some_and(|(host, _)| machines.contains(host))
    };
    Ok(silent
        .into_iter()
        .flatten()
        .filter(|node| !has_machine(node))
        .collect())
}
