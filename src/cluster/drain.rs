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
use crate::kube::{Api, Object};
use crate::provider::Machine;

pub async fn drain(cluster: &Cluster, pool: &str, names: &str, limit: Duration) -> Result<()> {
    let view = cluster.fleet.view().await?;
    let machines: Vec<Machine> = view
        .machines_of(pool)
        .filter(|machine| names.split(' ').any(|name| name == machine.name))
        .cloned()
        .collect();
    // The pool, and its partitions, may be in the old profile only.
    let previous = cluster
        .state
        .previous
        .as_ref()
        .map(|layout| layout.blueprint())
        .transpose()?
        .filter(|old| old.group(pool).is_some());
    let old = Cluster {
        blueprint: previous.unwrap_or_else(|| cluster.blueprint.clone()),
        ..cluster.clone()
    };
    let Some(rp) = old
        .blueprint
        .group(pool)
        .and_then(|group| old.blueprint.rp(&group.partition))
    else {
        return cluster.provider.remove_machines(&machines).await;
    };
    let home = old.api_of(&rp.home).await?;
    let is_theirs = |node: &String| {
        machines.iter().any(|machine| {
            *node == machine.name
                || node
                    .rsplit_once("-h")
                    .is_some_and(|(host, _)| host == machine.name)
        })
    };
    let nodes: BTreeSet<String> = home
        .list_as("/api/v1/nodes", |node| node.name().to_string())
        .await?
        .into_iter()
        .filter(is_theirs)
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
    let awake: BTreeSet<String> = nodes
        .iter()
        .filter(|node| {
            machines
                .iter()
                .any(|machine| machine.running && node.starts_with(&machine.name))
        })
        .cloned()
        .collect();
    let serving = old.blueprint.tps.iter().filter(|tp| {
        cluster.blueprint.tp(&tp.name).is_some()
            && (old.blueprint.profile.is_arktos() || tp.name == rp.home)
    });
    try_join_all(serving.map(async |tp| {
        evict(&old.api_of(&tp.name).await?, &awake, limit)
            .await
            .map_err(|error| error.during(&tp.name))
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
        .forget(|name| machines.iter().any(|machine| machine.name == name))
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
                let eviction = json!({"apiVersion": if api.is_arktos { "policy/v1beta1" } else { "policy/v1" }, "kind": "Eviction", "metadata": identity});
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
        holding.map_or(Ok(Some(())), |why| Err(Error::passing(why)))
    };
    let hint = "the nodes are cordoned and kept. Relax the pod's disruption budget or delete it, then run `scaleout up` again";
    poll("pods to leave the nodes", limit, attempt)
        .await
        .map_err(|error| error.hint(hint))
}
