//! The cluster's instances as machines: listing, stopping, starting and removing them.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::try_join_all;
use serde_json::json;

use super::api::{Listing, Node, Service, filters};
use super::cloud::Cloud;
use super::encryption;
use super::kinds::group::{self, HEALING};
use super::tags::{PART_OF, owner_of};
use crate::engine::{poll, retry};
use crate::error::{Error, Result};
use crate::id::{GroupId, MachineId};
use crate::provider::{Machine, NAME_MARK};

pub const LISTING: Listing = Listing::ec2("DescribeInstances", "reservationSet", Some(1000));
const IDS_PER_CALL: usize = 500;

/// Instances come wrapped in reservations, and stay listed for a while after their end.
pub struct Instances(pub Arc<Vec<Node>>);

impl Instances {
    pub fn iter(&self) -> impl Iterator<Item = &Node> {
        self.all()
            .filter(|instance| state(instance) != "terminated")
    }

    fn all(&self) -> impl Iterator<Item = &Node> {
        self.0
            .iter()
            .flat_map(|reservation| reservation.items("instancesSet"))
    }

    fn by_id(&self) -> HashMap<&str, &Node> {
        self.all()
            .map(|instance| (instance.text("instanceId"), instance))
            .collect()
    }
}

pub async fn instances(cloud: &Cloud) -> Result<Instances> {
    cloud.marked(&LISTING).await.map(Instances)
}

pub async fn cluster_names(cloud: &Cloud) -> Result<Vec<String>> {
    let marked = Instances(
        cloud
            .api
            .list(&LISTING, filters(&[(&format!("tag:{NAME_MARK}"), "*")]))
            .await?,
    );
    Ok(marked
        .iter()
        .filter_map(|instance| instance.tag(NAME_MARK).map(String::from))
        .collect())
}

pub fn state(instance: &Node) -> &str {
    instance.text("instanceState/name")
}

pub fn is_spot(instance: &Node) -> bool {
    instance.text("instanceLifecycle") == "spot"
}

pub fn is_ending(instance: &Node) -> bool {
    matches!(state(instance), "shutting-down" | "terminated")
}

pub fn group_of(instance: &Node) -> Option<&str> {
    instance.tag("aws:autoscaling:groupName")
}

pub fn members<'a>(instances: &'a Instances, group: &'a str) -> impl Iterator<Item = &'a Node> {
    instances
        .iter()
        .filter(move |instance| group_of(instance) == Some(group))
}

pub fn name(instance: &Node) -> MachineId {
    MachineId::new(match instance.tag(PART_OF) {
        Some(pool) => format!(
            "{pool}-{}",
            instance.text("instanceId").trim_start_matches("i-")
        ),
        None => instance.tag("Name").unwrap_or_default().into(),
    })
}

pub async fn list(cloud: &Cloud, cluster_id: &str) -> Result<Vec<Machine>> {
    let machine = |instance: &Node| {
        let (id, own_name) = (
            instance.text("instanceId"),
            instance.tag("Name").unwrap_or_default(),
        );
        let pool = instance.tag(PART_OF);
        Machine {
            name: name(instance),
            group: GroupId::new(pool.unwrap_or(own_name)),
            is_node: pool.is_some(),
            address: instance.text("privateIpAddress").parse().ok(),
            public_address: instance.text("ipAddress").parse().ok(),
            running: state(instance) == "running",
            handle: id.into(),
        }
    };
    let is_ours = |instance: &&Node| {
        owner_of(&cloud.cluster, instance).as_deref() == Some(cluster_id) && !is_ending(instance)
    };
    let mut machines: Vec<Machine> = instances(cloud)
        .await?
        .iter()
        .filter(is_ours)
        .map(machine)
        .collect();
    machines.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(machines)
}

pub async fn await_state(cloud: &Cloud, ids: &[&str], wanted: &str) -> Result<()> {
    poll(
        &format!("machines to be {wanted}"),
        cloud.patience(),
        || async {
            let instances = instances(cloud).await?;
            let found = instances.by_id();
            let mut arrived = 0;
            for (id, instance) in ids.iter().filter_map(|id| Some((id, found.get(id)?))) {
                if is_ending(instance) {
                    let reason = instance.text("stateReason/message");
                    let error = Error::failed(format!("{id} was terminated: {reason}"));
                    return Err(match encryption::remedy(reason) {
                        Some(remedy) => error.hint(remedy),
                        None => error,
                    });
                }
                arrived += usize::from(state(instance) == wanted);
            }
            Ok((arrived == ids.len()).then_some(()))
        },
    )
    .await
}

/// An instance that is still on its way to the other state is refused for now, and so tried again.
pub async fn power(cloud: &Cloud, ids: &[&str], running: bool) -> Result<()> {
    let (action, wanted) = if running {
        ("StartInstances", "running")
    } else {
        ("StopInstances", "stopped")
    };
    try_join_all(
        ids.chunks(IDS_PER_CALL)
            .map(|ids| cloud.api.ec2(action, json!({"InstanceId": ids}), &[])),
    )
    .await?;
    await_state(cloud, ids, wanted).await
}

async fn set_healing(cloud: &Cloud, name: &str, heals: bool) -> Result<()> {
    let action = if heals {
        "ResumeProcesses"
    } else {
        "SuspendProcesses"
    };
    group::call(
        cloud,
        action,
        json!({"AutoScalingGroupName": name, "ScalingProcesses": HEALING}),
        &[],
    )
    .await
}

fn is_off(instance: &Node) -> bool {
    matches!(state(instance), "stopping" | "stopped")
}

pub async fn start_group(cloud: &Cloud, name: &str) -> Result<()> {
    let instances = instances(cloud).await?;
    let off: Vec<&str> = members(&instances, name)
        .filter(|each| is_off(each))
        .map(|each| each.text("instanceId"))
        .collect();
    power(cloud, &off, true).await?;
    set_healing(cloud, name, true).await
}

pub async fn set_running(cloud: &Cloud, machines: &[Machine], running: bool) -> Result<()> {
    let before = instances(cloud).await?;
    let found = before.by_id();
    let chosen = || {
        machines
            .iter()
            .filter_map(|machine| Some((machine, *found.get(machine.handle.as_str())?)))
    };
    if let Some((machine, _)) = chosen().find(|(_, instance)| !running && is_spot(instance)) {
        return Err(Error::failed(format!(
            "{} is a spot instance of a group, which AWS cannot stop",
            machine.name
        ))
        .hint("set the pool's count to 0 and run `scaleout up`, or stop other machines by name"));
    }
    let groups: BTreeSet<&str> = chosen()
        .filter_map(|(_, instance)| group_of(instance))
        .collect();
    if !running {
        try_join_all(groups.iter().map(|name| set_healing(cloud, name, false))).await?;
    }
    let changing = chosen()
        .filter(|(_, instance)| state(instance) != if running { "running" } else { "stopped" });
    power(
        cloud,
        &changing
            .map(|(machine, _)| machine.handle.as_str())
            .collect::<Vec<_>>(),
        running,
    )
    .await?;
    if running {
        let after = instances(cloud).await?;
        let whole = groups
            .iter()
            .filter(|name| !members(&after, name).any(is_off));
        try_join_all(whole.map(|name| set_healing(cloud, name, true))).await?;
    }
    Ok(())
}

pub async fn remove(cloud: &Cloud, machines: &[Machine]) -> Result<()> {
    let remove_one = |machine: &Machine| {
        let id = machine.handle.clone();
        async move {
            let params = json!({"InstanceId": id, "ShouldDecrementDesiredCapacity": true});
            // Each try looks first: repeating one that took would shrink the group twice.
            retry(|| async {
                if instances(cloud)
                    .await?
                    .iter()
                    .any(|each| each.text("instanceId") == id && !is_ending(each))
                {
                    cloud
                        .api
                        .attempt(
                            Service::AutoScaling,
                            "TerminateInstanceInAutoScalingGroup",
                            &params,
                        )
                        .await?;
                }
                Ok(())
            })
            .await
        }
    };
    try_join_all(machines.iter().map(remove_one)).await?;
    let ids: BTreeSet<&str> = machines
        .iter()
        .map(|machine| machine.handle.as_str())
        .collect();
    poll("machines to end", cloud.patience(), || async {
        Ok(instances(cloud)
            .await?
            .iter()
            .all(|each| !ids.contains(each.text("instanceId")))
            .then_some(()))
    })
    .await
}
