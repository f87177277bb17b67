//! Sends requests through the proxy machine and sees which partition answered.

use futures::future::join_all;

use super::check::{Check, Fault, Skip};
use super::diagnosis::Cause;
use super::partitions::NO_API;
use super::snapshot::Snapshot;
use crate::blueprint::ControlPlane;
use crate::cluster::{Cluster, Endpoint};
use crate::distribution::{ANSWER_HEADER, PARTITION_PREFIX};
use crate::error::{Error, Result};
use crate::kube::{Api, Credential, Object};

/// Every partition has one, with a UID of its own.
const LANDMARK: &str = "/api/v1/namespaces/kube-system";

pub async fn checks(cluster: &Cluster, snapshot: &Snapshot) -> Vec<Check> {
    let Some(proxy) = cluster.blueprint.proxy() else {
        return Vec::new();
    };
    let check = async |control_plane: &ControlPlane| {
        let Some(direct) = snapshot.api(cluster, control_plane.id) else {
            return Check::skipped("proxy", control_plane.id, Skip::Blocked, NO_API);
        };
        let fault = routes(cluster, snapshot, control_plane, &direct)
            .await
            .err()
            .map(|error| Fault::new(Cause::ProxyRoute, error).on(&proxy.name));
        Check::of(
            "proxy",
            control_plane.id,
            fault,
            "requests for it are answered by it",
        )
    };
    let served = cluster
        .blueprint
        .control_planes
        .iter()
        .filter(|control_plane| cluster.router().is_some() || control_plane.is_replicated());
    join_all(served.map(check)).await
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(Error::failed(otherwise()))
    }
}

async fn routes(
    cluster: &Cluster,
    snapshot: &Snapshot,
    control_plane: &ControlPlane,
    direct: &Api,
) -> Result<()> {
    let url = |endpoint: Endpoint| {
        cluster
            .url_of(endpoint, &snapshot.fleet.machines)
            .ok_or_else(|| Error::failed(format!("{} is not running", endpoint.group)))
    };
    let uid = async |api: &Api, path: &str| {
        Ok::<_, Error>(
            api.get(path)
                .await?
                .unwrap_or_default()
                .text("/metadata/uid")
                .to_string(),
        )
    };
    let own = uid(direct, LANDMARK).await?;
    if control_plane.is_replicated() {
        let balanced = cluster
            .admin_client(control_plane, vec![url(cluster.front_of(control_plane))?])?
            .allowing(snapshot.answer_limit);
        require(uid(&balanced, LANDMARK).await? == own, || {
            format!(
                "port {} leads to another partition",
                control_plane.balancer_port
            )
        })?;
    }
    let Some(router) = cluster.router() else {
        return Ok(());
    };
    let client = |credential| {
        Ok::<_, Error>(
            cluster
                .client(vec![url(router)?], credential)?
                .allowing(snapshot.answer_limit),
        )
    };
    let admin = client(Credential::Token(cluster.state.secrets.admin_token.clone()))?;
    let prefixed = format!("{PARTITION_PREFIX}{}{LANDMARK}", control_plane.id);
    require(uid(&admin, &prefixed).await? == own, || {
        format!("{prefixed} leads to another partition")
    })?;
    let anonymous = client(Credential::Anonymous)?.ask(&prefixed).await?;
    require(!anonymous.status.is_success(), || {
        "a request without credentials was served".into()
    })?;

    let tenants = &cluster.blueprint.tenants;
    let living = snapshot
        .contents(control_plane.id)
        .into_iter()
        .flat_map(|contents| &contents.tenants)
        .filter(|name| *name != "system")
        .cloned();
    let edges = tenants
        .span(control_plane.id)
        .into_iter()
        .flat_map(|(first, last)| [first, last])
        .map(|start| format!("{start}0"));
    for name in living
        .take(200)
        .chain(edges.filter(|name| tenants.owner(name) == Some(control_plane.id)))
    {
        let reply = admin.ask(&format!("/api/v1/tenants/{name}")).await?;
        let answered = reply
            .headers
            .get(ANSWER_HEADER)
            .and_then(|value| value.to_str().ok())
            .unwrap_or("no partition");
        require(answered == control_plane.id.to_string(), || {
            format!(
                "a request for tenant {name} was answered by {answered}; pin it to {} under `tenants`",
                control_plane.id
            )
        })?;
    }
    Ok(())
}
