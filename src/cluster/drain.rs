//! Empties machines that are about to go, on every tenant partition, and removes them.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
use reqwest::Method;
use serde_json::{Value, json};

use super::Cluster;
use crate::engine::poll;
use crate::error::{Error, Result};
use crate::id::{GroupId, MachineId};
use crate::kube::{Api, Object};
use crate::provider::Machine;

pub async fn drain(
    cluster: &Cluster,
    pool: &GroupId,
    leaving: &[MachineId],
    limit: Duration,
) -> Result<()> {
    let view = cluster.fleet.view().await?;
    let machines: Vec<Machine> = view
        .machines_of(pool)
        .filter(|machine| leaving.contains(&machine.name))
        .cloned()
        .collect();
    // The pool, and its partitions, may be in the old profile only.
    let blueprint = match cluster.previous_blueprint()? {
        Some(previous) if previous.group(pool).is_some() => previous,
        _ => cluster.blueprint.clone(),
    };
    let old = Cluster {
        blueprint,
        ..cluster.clone()
    };
    let Some(rp) = old
        .blueprint
        .group(pool)
        .and_then(|group| old.blueprint.rp_of_pool(group))
    else {
        return cluster.provider.remove_machines(&machines).await;
    };
    let home = old.api_of(rp.home).await?;
    // The pool's new bundle may or may not have reached them.
    let hollow_counts = [
        old.blueprint.hollow_nodes_of(pool),
        cluster.blueprint.hollow_nodes_of(pool),
    ];
    let nodes_of = |machine: &Machine| {
        hollow_counts
            .map(|count| machine.name.nodes(count))
            .concat()
            .into_iter()
            .map(|node| node.to_string())
    };
    let registered: BTreeSet<String> = home
        .list_as("/api/v1/nodes", |node| node.name().to_string())
        .await?
        .into_iter()
        .collect();
    let nodes: BTreeSet<String> = machines
        .iter()
        .flat_map(nodes_of)
        .filter(|node| registered.contains(node))
        .collect();
    let paths: Vec<String> = nodes
        .iter()
        .map(|node| format!("/api/v1/nodes/{node}"))
        .collect();
    let home = &home;
    let cordon = |path: String| async move {
        home.merge(&path, &json!({"spec": {"unschedulable": true}}))
            .await
    };
    futures::stream::iter(paths.clone())
        .map(cordon)
        .buffer_unordered(16)
        .try_collect::<()>()
        .await?;

    // A kubelet that is off can confirm no eviction.
    let awake: BTreeSet<String> = machines
        .iter()
        .filter(|machine| machine.running)
        .flat_map(nodes_of)
        .collect();
    let serving = old.blueprint.tps.iter().filter(|tp| {
        cluster.blueprint.tp(tp.id).is_some()
            && (old.blueprint.flavor.is_scale_out() || tp.id == rp.home)
    });
    try_join_all(serving.map(async |tp| {
        evict(&old.api_of(tp.id).await?, &awake, limit)
            .await
            .map_err(|error| error.during(tp.id))
    }))
    .await?;

    cluster.provider.remove_machines(&machines).await?;
    let forget = |path: String| async move { home.delete(&path).await };
    futures::stream::iter(paths)
        .map(forget)
        .buffer_unordered(16)
        .try_collect::<()>()
        .await?;
    cluster
        .fleet
        .forget(|name| machines.iter().any(|machine| *machine.name == *name))
        .await
}

/// Evictions respect disruption budgets, so one that allows none holds the drain up until its deadline.
async fn evict(api: &Api, nodes: &BTreeSet<String>, limit: Duration) -> Result<()> {
    let must_go = |pod: &Value| {
        let belongs_to_node = pod
            .items("/metadata/ownerReferences")
            .iter()
            .any(|owner| owner["kind"] == "DaemonSet" || owner["kind"] == "Node");
        nodes.contains(pod.text("/spec/nodeName")) && !belongs_to_node
    };
    let attempt = || async {
        let listed = api
            .list_as(&format!("{}/pods", api.scope("v1", "all")), |pod| {
                must_go(&pod).then_some(pod)
            })
            .await?;
        let mut holding = None;
        for pod in listed.into_iter().flatten() {
            let mut why = "is still stopping".to_string();
            if !pod.is_leaving() {
                let identity =
                    json!({"name": pod.name(), "namespace": pod.text("/metadata/namespace")});
                let eviction = json!({"apiVersion": api.flavor.api.eviction_version(), "kind": "Eviction", "metadata": identity});
                let reply = api
                    .send(
                        Method::POST,
                        &format!("{}/eviction", api.pod_path(&pod)),
                        Some(("application/json", &eviction)),
                    )
                    .await?;
                why = if reply.status.is_success() {
                    why
                } else {
                    reply.complaint()
                };
            }
            holding = Some(format!(
                "pod {}/{} {why}",
                pod.text("/metadata/namespace"),
                pod.name()
            ));
        }
        holding.map_or(Ok(Some(())), |why| Err(Error::retryable(why)))
    };
    let hint = "the nodes are cordoned and kept. Relax the pod's disruption budget or delete it, then run `scaleout up` again";
    poll("pods to leave the nodes", limit, attempt)
        .await
        .map_err(|error| error.hint(hint))
}
