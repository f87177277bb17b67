//! Tries each declared tenant's own credential: it must open that tenant and no other.

use futures::future::join_all;

use super::check::{Check, Fault, Skip};
use super::diagnosis::Cause;
use super::partitions::NO_API;
use super::snapshot::{Snapshot, healthy_urls};
use crate::cluster::{Cluster, tenant_token};
use crate::error::{Error, Result};
use crate::id::PartitionId;
use crate::kube::{Api, Credential};

const ID: &str = "tenant-isolation";

pub async fn checks(cluster: &Cluster, snapshot: &Snapshot) -> Vec<Check> {
    let check = async |name: &str, partition: PartitionId| {
        let Some(admin) = snapshot.api(cluster, partition) else {
            return Check::skipped(ID, partition, Skip::Blocked, NO_API);
        };
        let faults = try_credential(cluster, snapshot, &admin, partition, name)
            .await
            .unwrap_or_else(|error| vec![format!("{name}: {error}")]);
        Check::of(
            ID,
            partition,
            faults
                .into_iter()
                .map(|what| Fault::new(Cause::TenantIsolation, what)),
            format!("{name} reads its own pods and no other tenant's"),
        )
    };
    let blueprint = &cluster.blueprint;
    let declared = blueprint.profile.tenants.iter();
    join_all(
        declared
            .filter_map(|tenant| Some(check(&tenant.name, blueprint.tenants.owner(&tenant.name)?))),
    )
    .await
}

async fn try_credential(
    cluster: &Cluster,
    snapshot: &Snapshot,
    admin: &Api,
    partition: PartitionId,
    name: &str,
) -> Result<Vec<String>> {
    let token = tenant_token(admin, name)
        .await?
        .ok_or_else(|| Error::failed("it has no administrator; `scaleout up` makes one"))?;
    let servers = snapshot
        .control_planes
        .get(&partition)
        .map(|view| healthy_urls(&view.replicas))
        .unwrap_or_default();
    let api = cluster
        .client(servers, Credential::Token(token))?
        .allowing(snapshot.answer_limit);
    let neighbour = snapshot.contents(partition).and_then(|contents| {
        contents
            .tenants
            .iter()
            .find(|other| *other != name && *other != "system")
    });
    let mut faults = Vec::new();
    for target in [name, "system", "all"]
        .into_iter()
        .chain(neighbour.map(String::as_str))
    {
        let reply = api
            .ask(&format!("{}/pods?limit=1", api.scope("v1", target)))
            .await?;
        match reply.status.as_u16() {
            200 if target == name => {}
            403 if target != name => {}
            200 => faults.push(format!("{name} can read the pods of tenant {target}")),
            _ => faults.push(format!(
                "{name}, reading the pods of tenant {target}, got {}",
                reply.complaint()
            )),
        }
    }
    Ok(faults)
}
