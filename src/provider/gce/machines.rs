//! The cluster's machines, whether they stand alone or in a managed group: listing, power and removal.

use std::collections::BTreeMap;

use futures::future::join_all;
use google_cloud_compute_v1::model::Instance;

use super::api::{Api, list};
use super::shape::metadata_value;
use super::site::text;
use super::{instance, members};
use crate::engine::retry;
use crate::error::Result;
use crate::id::MachineId;
use crate::provider::{Machine, NAME_MARK};

pub async fn instances(api: &Api) -> Result<Vec<Instance>> {
    list!(
        api,
        api.clients
            .instances
            .list()
            .set_project(&api.site.project)
            .set_zone(&api.site.zone)
    )
    .await
}

pub async fn cluster_names(api: &Api) -> Result<Vec<String>> {
    Ok(instances(api)
        .await?
        .iter()
        .filter_map(|instance| instance.labels.get(NAME_MARK).cloned())
        .collect())
}

/// The name of the managed group that made a machine.
pub fn manager(instance: &Instance) -> Option<&str> {
    Some(
        metadata_value(&instance.metadata, "created-by")?
            .split_once("/instanceGroupManagers/")?
            .1,
    )
}

/// A machine's handle is the name of its managed group, and empty if it stands alone.
pub async fn list(api: &Api, cluster_id: &str) -> Result<Vec<Machine>> {
    let machine = |found: &Instance| {
        let mark = api
            .site
            .mark(text(&found.description))
            .filter(|mark| mark.id == cluster_id)?;
        let name = text(&found.name);
        Some(Machine {
            name: MachineId::new(name),
            group: mark.group?,
            is_node: manager(found).is_some(),
            address: found
                .network_interfaces
                .first()
                .and_then(|interface| text(&interface.network_ip).parse().ok()),
            public_address: instance::public_address(found),
            running: instance::is_running(found),
            handle: manager(found).unwrap_or_default().into(),
        })
    };
    Ok(instances(api).await?.iter().filter_map(machine).collect())
}

/// What one request can cover: the members of a managed group, or under None a machine that stands alone.
fn batches(machines: &[Machine]) -> Vec<(Option<&str>, Vec<&str>)> {
    let mut managed: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    let mut batches = Vec::new();
    for machine in machines {
        match machine.handle.as_str() {
            "" => batches.push((None, vec![&*machine.name])),
            manager => managed.entry(manager).or_default().push(&machine.name),
        }
    }
    batches.extend(
        managed
            .into_iter()
            .map(|(manager, names)| (Some(manager), names)),
    );
    batches
}

pub async fn set_running(api: &Api, machines: &[Machine], running: bool) -> Result<()> {
    let batches = batches(machines);
    let steps = batches.iter().map(|(manager, names)| async move {
        let attempt = || async {
            match manager {
                Some(manager) => members::set_running(api, manager, names, running).await,
                None => instance::set_running(api, &names.concat(), running).await,
            }
        };
        let verb = if running { "start" } else { "stop" };
        retry(attempt)
            .await
            .map_err(|error| error.during(format!("cannot {verb} {}", names.join(", "))))
    });
    join_all(steps).await.into_iter().collect()
}

pub async fn remove(api: &Api, machines: &[Machine]) -> Result<()> {
    let batches = batches(machines);
    let steps = batches.iter().map(|(manager, names)| async move {
        let attempt = || async {
            match manager {
                Some(manager) => members::remove(api, manager, names).await,
                None => instance::delete(api, &names.concat()).await,
            }
        };
        retry(attempt)
            .await
            .map_err(|error| error.during(format!("cannot remove {}", names.join(", "))))
    });
    join_all(steps).await.into_iter().collect()
}
