//! The Auto Scaling group of a pool.

use async_trait::async_trait;
use futures::try_join;
use serde_json::{Value, json};

use super::{Kind, differs, instance_profile, internet_gateway, launch_template};
use crate::engine::{Live, Resource, poll};
use crate::error::Result;
use crate::provider::aws::api::{Listing, Node, Service, merged};
use crate::provider::aws::cloud::{Cloud, Details};
use crate::provider::aws::tags::{self, PART_OF, Tags};
use crate::provider::aws::{activities, machines};
use crate::provider::{COUNT_FIELD, RUNNING_FIELD};

pub const KIND: &str = "auto-scaling-group";
/// What the group's machines were made with. The template cannot tell, as it changes first.
const NOTED: [&str; 5] = [
    "machineType",
    "image",
    "bootDisk",
    "spot",
    "publicAddresses",
];
/// Suspended while a machine is off on purpose, or the group would replace it.
pub const HEALING: [&str; 2] = ["HealthCheck", "ReplaceUnhealthy"];
const LISTING: Listing = Listing {
    service: Service::AutoScaling,
    action: "DescribeAutoScalingGroups",
    entries: "AutoScalingGroups",
    page: Some(100),
};

pub struct Group;

#[async_trait]
impl Kind for Group {
    async fn list(&self, cloud: &Cloud) -> Result<Vec<Live>> {
        let groups = cloud.api.list(&LISTING, json!({"IncludeInstances": false}));
        let (groups, instances) = try_join!(groups, machines::instances(cloud))?;
        let live = |group: &Node| {
            let name = group.text("AutoScalingGroupName");
            let running = machines::members(&instances, name)
                .filter(|member| machines::state(member) == "running");
            let is_ending = !group.text("Status").is_empty();
            let heals = !group
                .items("SuspendedProcesses")
                .iter()
                .any(|each| HEALING.contains(&each.text("ProcessName")));
            let is_whole =
                running.count() as u64 >= group.number("DesiredCapacity") && heals && !is_ending;
            let template = format!("{}/{name}", launch_template::KIND);
            Live {
                group: Some(name.into()),
                ..tags::found(
                    &cloud.cluster,
                    KIND,
                    name,
                    group.text("AutoScalingGroupARN"),
                    group,
                )
            }
            .field(COUNT_FIELD, group.number("DesiredCapacity"))
            .field(RUNNING_FIELD, is_whole)
            .link("subnet", group.text("VPCZoneIdentifier"))
            .link("template", group.text("LaunchTemplate/LaunchTemplateId"))
            .with("ending", is_ending)
            .needs([&template, instance_profile::ANY, internet_gateway::ANY])
        };
        Ok(groups
            .iter()
            .filter(|group| {
                group
                    .text("AutoScalingGroupName")
                    .starts_with(&cloud.cluster)
            })
            .map(live)
            .collect())
    }

    async fn create(&self, cloud: &Cloud, resource: &Resource) -> Result<()> {
        let mut own = tags::wanted(&cloud.cluster, resource);
        own.extend(
            tags::notes(resource, &NOTED)
                .into_iter()
                .chain([(PART_OF.into(), resource.name.clone())]),
        );
        let params = json!({"VPCZoneIdentifier": cloud.target(resource, "subnet")?, "Tags": tag_list(resource, &own)});
        call(
            cloud,
            "CreateAutoScalingGroup",
            merged(shape(cloud, resource)?, params),
            &["AlreadyExists"],
        )
        .await?;
        await_size(cloud, resource, "").await
    }

    async fn update(&self, cloud: &Cloud, resource: &Resource, live: &Live) -> Result<()> {
        if live.handle["ending"] == true {
            cloud.await_removal(live).await?;
            return self.create(cloud, resource).await;
        }
        relabel(cloud, resource, live).await?;
        if ![COUNT_FIELD, RUNNING_FIELD, "template"]
            .iter()
            .any(|field| differs(resource, live, field))
        {
            return Ok(());
        }
        let earlier = activities::latest_id(cloud, &resource.name).await?;
        if differs(resource, live, RUNNING_FIELD) {
            machines::start_group(cloud, &resource.name).await?;
        }
        call(
            cloud,
            "UpdateAutoScalingGroup",
            shape(cloud, resource)?,
            &[],
        )
        .await?;
        await_size(cloud, resource, &earlier).await
    }

    async fn delete(&self, cloud: &Cloud, live: &Live) -> Result<()> {
        // A group that is gone, or going, gives a ValidationError; the wait tells those from others.
        let params = json!({"AutoScalingGroupName": live.name, "ForceDelete": true});
        call(
            cloud,
            "DeleteAutoScalingGroup",
            params,
            &["ValidationError"],
        )
        .await?;
        cloud.await_removal(live).await?;
        poll("its machines to end", cloud.patience(), || async {
            Ok(
                machines::members(&machines::instances(cloud).await?, &live.name)
                    .next()
                    .is_none()
                    .then_some(()),
            )
        })
        .await
    }
}

pub async fn call(cloud: &Cloud, action: &str, params: Value, accepted: &[&str]) -> Result<()> {
    cloud
        .api
        .call(Service::AutoScaling, action, params, accepted)
        .await
        .map(drop)
}

/// The minimum is zero so that drained machines can be taken out one by one.
fn shape(cloud: &Cloud, resource: &Resource) -> Result<Value> {
    Ok(json!({
        "AutoScalingGroupName": resource.name,
        "LaunchTemplate": {"LaunchTemplateId": cloud.target(resource, "template")?, "Version": "$Latest"},
        "MinSize": 0,
        "MaxSize": resource.value(COUNT_FIELD),
        "DesiredCapacity": resource.value(COUNT_FIELD),
    }))
}

fn tag_list(resource: &Resource, tags: &Tags) -> Vec<Value> {
    let place = json!({"ResourceId": resource.name, "ResourceType": "auto-scaling-group", "PropagateAtLaunch": true});
    tags::list(tags)
        .into_iter()
        .map(|tag| merged(tag, place.clone()))
        .collect()
}

/// Machines first: the group's own tags are the record that this is done.
async fn relabel(cloud: &Cloud, resource: &Resource, live: &Live) -> Result<()> {
    let Some((labels, stale)) = tags::relabelling(resource, live) else {
        return Ok(());
    };
    let instances = machines::instances(cloud).await?;
    let ids: Vec<&str> = machines::members(&instances, &resource.name)
        .map(|member| member.text("instanceId"))
        .collect();
    cloud.relabel(&ids, resource, live).await?;
    let place = json!({"ResourceId": resource.name, "ResourceType": "auto-scaling-group"});
    let stale = stale
        .iter()
        .map(|key| merged(json!({"Key": key}), place.clone()))
        .collect();
    for (action, tags) in [
        ("CreateOrUpdateTags", tag_list(resource, &labels)),
        ("DeleteTags", stale),
    ] {
        if !tags.is_empty() {
            call(cloud, action, json!({"Tags": tags}), &[]).await?;
        }
    }
    Ok(())
}

async fn await_size(cloud: &Cloud, resource: &Resource, last_earlier: &str) -> Result<()> {
    let wanted = resource.value(COUNT_FIELD).parse().unwrap_or(0);
    activities::await_size(cloud, &resource.name, wanted, last_earlier).await
}
