//! Nodes whose machine is gone, as after a cloud has replaced it. Nothing else would ever remove them.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use super::Cluster;
use crate::distribution::POOL_LABEL;
use crate::error::Result;
use crate::id::PartitionId;
use crate::kube::{Api, Object};

/// Looks again, since a machine of the same name may have been made since the plan.
pub async fn remove(cluster: &Cluster, partition: PartitionId) -> Result<()> {
    cluster.fleet.refresh().await;
    let api = &cluster.api_of(partition).await?;
    let delete = |name: String| async move { api.delete(&format!("/api/v1/nodes/{name}")).await };
    futures::stream::iter(find(cluster, api).await?)
        .map(delete)
        .buffer_unordered(16)
        .try_collect()
        .await
}

pub async fn find(cluster: &Cluster, api: &Api) -> Result<Vec<String>> {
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
    let mut silent: Vec<String> = silent.into_iter().flatten().collect();
    if silent.is_empty() {
        return Ok(silent);
    }
    let (view, blueprint) = (cluster.fleet.view().await?, &cluster.blueprint);
    let mut hosted = Vec::new();
    for machine in &view.machines {
        hosted.extend(
            machine
                .name
                .nodes(blueprint.hollow_nodes_of(&machine.group)),
        );
    }
    if blueprint.capabilities.plans_nodes {
        // These are made again under the same name.
        for group in &blueprint.groups {
            hosted.extend(
                group
                    .fixed_names()
                    .iter()
                    .flat_map(|machine| machine.nodes(group.hollow_nodes())),
            );
        }
    }
    let hosted: HashSet<String> = hosted.iter().map(ToString::to_string).collect();
    silent.retain(|node| !hosted.contains(node));
    Ok(silent)
}
