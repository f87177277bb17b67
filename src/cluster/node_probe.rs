//! Proves that changed or new machines work, before a rollout goes on: each runs a pod that calls its API server.

use std::collections::HashSet;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use super::Cluster;
use crate::blueprint::Group;
use crate::digest::fingerprint;
use crate::distribution::{PROBE_IMAGE, PROBE_LABEL, PROBE_SCRIPT};
use crate::engine::{poll, retry};
use crate::error::{Error, Result};
use crate::id::MachineId;
use crate::kube::{Api, Object};

pub async fn await_ready(
    cluster: &Cluster,
    pool: &Group,
    machines: &[MachineId],
    limit: Duration,
) -> Result<()> {
    let Some(rp) = cluster
        .blueprint
        .rp_of_pool(pool)
        .filter(|_| pool.runs_pods())
    else {
        return Ok(());
    };
    let api = cluster.api_of(rp.home).await?;
    poll("Nodes to be Ready", limit, || async {
        let listed = api
            .list_as("/api/v1/nodes", |node| {
                node.is_ready().then(|| node.name().to_string())
            })
            .await?;
        let ready: HashSet<String> = listed.into_iter().flatten().collect();
        match machines.iter().find(|machine| !ready.contains(&***machine)) {
            Some(machine) => Err(Error::retryable(format!("{machine} is not"))),
            None => Ok(Some(())),
        }
    })
    .await
}

pub async fn prove(
    cluster: &Cluster,
    pool: &Group,
    machines: &[MachineId],
    limit: Duration,
) -> Result<()> {
    let blueprint = &cluster.blueprint;
    let rp = blueprint.rp_of_pool(pool).filter(|_| pool.runs_pods());
    let Some(tp) = rp.and_then(|rp| blueprint.tps_served_by(rp).next()) else {
        return Ok(());
    };
    let api = &cluster.api_of(tp).await?;
    let probing = futures::stream::iter(machines.to_vec()).map(|machine| async move {
        probe(api, &machine, limit)
            .await
            .map_err(|error| error.during(format!("{machine} cannot run a pod")))
    });
    probing.buffer_unordered(32).try_collect().await
}

async fn probe(api: &Api, machine: &MachineId, limit: Duration) -> Result<()> {
    let pod = pod(machine, limit);
    let collection = format!(
        "{}/namespaces/default/pods",
        api.scope("v1", api.flavor.system_tenant())
    );
    let path = format!("{collection}/{}", pod.name());
    let deletion = format!("{path}?gracePeriodSeconds=0");
    // What an interrupted run has left says nothing of the machine as it is now.
    retry(|| api.delete(&deletion)).await?;
    let attempt = || async {
        let Some(found) = api.get(&path).await? else {
            return api.create(&collection, &pod).await.map(|_| None);
        };
        let said = found.text("/status/containerStatuses/0/state/terminated/message");
        match (
            said.lines().find_map(|line| line.strip_prefix("api=")),
            found.text("/status/phase"),
        ) {
            (Some(result), _) if result.starts_with("ok") => Ok(Some(())),
            (Some(result), _) => Err(Error::failed(format!(
                "its call to the API service {result}"
            ))),
            // A full node has no place for one more, and shows by its pods that it works.
            (None, "Failed")
                if found
                    .text("/status/reason")
                    .eq_ignore_ascii_case("OutOfPods") =>
            {
                Ok(Some(()))
            }
            (None, "Failed") => Err(Error::failed(format!(
                "the probe has failed: {}",
                found.text("/status/message")
            ))),
            (None, phase) => Err(Error::retryable(format!(
                "it is {phase} {}",
                found.text("/status/containerStatuses/0/state/waiting/reason")
            ))),
        }
    };
    let outcome = poll("a probe pod", limit, attempt).await;
    let _ = api.delete(&deletion).await;
    outcome
}

/// It names its node, so no scheduler, cordon or taint stands in its way.
fn pod(machine: &MachineId, limit: Duration) -> Value {
    let seconds = (limit.as_secs() / 5).max(10).to_string();
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": format!("scaleout-node-{}", fingerprint(&**machine)), "labels": {PROBE_LABEL: "node"}},
        "spec": {
            "nodeName": machine,
            "restartPolicy": "Never",
            "activeDeadlineSeconds": limit.as_secs() + 1,
            "terminationGracePeriodSeconds": 1,
            "dnsPolicy": "Default",
            "tolerations": [{"operator": "Exists"}],
            "containers": [{
                "name": "probe",
                "image": PROBE_IMAGE,
                "imagePullPolicy": "Never",
                // The kubelet would read `$(...)` and `$$` as its own.
                "args": [PROBE_SCRIPT.replace('$', "$$")],
                "env": [{"name": "PROBE_TESTS", "value": "api"}, {"name": "PROBE_SECONDS", "value": seconds}],
            }],
        },
    })
}
