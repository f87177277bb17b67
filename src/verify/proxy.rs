//! Sends requests through the proxy machine and sees which partition answered.

use futures::future::join_all;

use super::check::{Check, Fault, Skip};
use super::diagnosis::Cause;
use super::partitions::NO_API;
use super::snapshot::Snapshot;
use crate::blueprint::ControlPlane;
use crate::cluster::Cluster;
use crate::distribution::{ANSWER_HEADER, PARTITION_PREFIX};
use crate::error::{Error, Result};
use crate::kube::{Api, Credential, Object};

/// Every partition has one, with a UID of its own.
const LANDMARK: &str = "/api/v1/namespaces/kube-system";

pub async fn checks(cluster: &Cluster, snapshot: &Snapshot) -> Vec<Check> {
    let Some(proxy) = cluster.blueprint.proxy() else {
        return Vec::new();
    };
    let check = async |plane: &ControlPlane| {
        let Some(direct) = snapshot.api(cluster, &plane.name) else {
            return Check::skipped("proxy", &plane.name, Skip::Blocked, NO_API);
        };
        let fault = routes(cluster, snapshot, plane, &direct)
            .await
            .err()
            .map(|error| Fault::new(Cause::ProxyRoute, error).on(&proxy.name));
        Check::of(
            "proxy",
            &plane.name,
            fault,
            "requests for it are answered by it",
        )
    };
    let served = cluster
        .blueprint
        .planes
        .iter()
        .filter(|plane| cluster.router().is_some() || plane.is_replicated());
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
    plane: &ControlPlane,
    direct: &Api,
) -> Result<()> {
    let url = |(machine, port): (&str, u16)| {
        cluster
            .url_of(machine, port, &snapshot.fleet.machines)
            .ok_or_else(|| Error::failed(format!("{machine} is not running")))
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
    if plane.is_replicated() {
        let balanced = cluster
            .admin_client(plane, vec![url(cluster.front_of(plane))?])?
            .allowing(snapshot.answer_limit);
        require(uid(&balanced, LANDMARK).await? == own, || {
            format!("port {} leads to another partition", plane.balancer_port)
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
    let prefixed = format!("{PARTITION_PREFIX}{}{LANDMARK}", plane.name);
    require(uid(&admin, &prefixed).await? == own, || {
        format!("{prefixed} leads to another partition")
    })?;
    let anonymous = client(Credential::Anonymous)?.ask(&prefixed).await?;
    require(!anonymous.status.is_success(), || {
        "a request without credentials was served".into()
    })?;

    let tenants = &cluster.blueprint.tenants;
    let living = snapshot
        .contents(&plane.name)
        .into_iter()
        .flat_map(|contents| &contents.tenants)
        .filter(|name| *name != "system")
        .cloned();
    let edges = tenants
        .span(&plane.name)
        .into_iter()
        .flat_map(|(first, last)| [first, last])
        .map(|start| format!("{start}0"));
    for name in living
        .take(200)
        .chain(edges.filter(|name| tenants.owner(name) == Some(&plane.name)))
    {
        let reply = admin.ask(&format!("/api/v1/tenants/{name}")).await?;
        let answered = reply
            .headers
            .get(ANSWER_HEADER)
            .and_then(|value| value.to_str().ok())
            .unwrap_or("no partition");
        require(answered == plane.name, || {
            format!(
                "a request for tenant {name} was answered by {answered}; pin it to {} under `tenants`",
                plane.name
            )
        })?;
    }
    Ok(())
}
