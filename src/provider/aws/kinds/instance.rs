//! The instance of a master or the proxy, on its interface and with its data volume.

use async_trait::async_trait;
use serde_json::json;

use super::{Kind, differs, instance_profile, interface, volume};
use crate::engine::{Live, Resource};
use crate::error::Result;
use crate::provider::aws::api::{Node, merged};
use crate::provider::aws::cloud::{Cloud, Creation, Details, detail, id_of};
use crate::provider::aws::tags::{self, PART_OF};
use crate::provider::aws::{launch, machines};
use crate::provider::{COUNT_FIELD, RUNNING_FIELD};

pub const KIND: &str = "instance";
const DATA_VOLUME: &str = "scaleout-data-volume";
const CREATION: Creation = Creation {
    action: "RunInstances",
    resource_type: "instance",
    id_at: "instancesSet/item/instanceId",
    takes_token: true,
};

pub struct Instance;

#[async_trait]
impl Kind for Instance {
    async fn list(&self, cloud: &Cloud) -> Result<Vec<Live>> {
        let live = |instance: &Node| {
            let id = instance.text("instanceId");
            // A node that was detached from its group has nobody else to remove it.
            let name = instance
                .tag("Name")
                .filter(|_| instance.tag(PART_OF).is_none());
            let disks = instance.items("blockDeviceMapping");
            let data = disks
                .iter()
                .find(|disk| disk.text("deviceName") == volume::DEVICE);
            let own = [volume::KIND, interface::KIND]
                .map(|kind| format!("{kind}/{}", name.unwrap_or(id)));
            let found = tags::found(&cloud.cluster, KIND, name.unwrap_or(id), id, instance);
            Live {
                group: name.map(Into::into),
                ..found
            }
            .field("machineType", instance.text("instanceType"))
            .field("image", instance.text("imageId"))
            .field(COUNT_FIELD, 1)
            .field(RUNNING_FIELD, machines::state(instance) == "running")
            .link(
                "dataDisk",
                data.map_or("", |disk| disk.text("ebs/volumeId")),
            )
            .with("state", machines::state(instance))
            .with("launchedFor", instance.tag(DATA_VOLUME))
            .needs(
                own.iter()
                    .map(String::as_str)
                    .chain([instance.text("subnetId"), instance_profile::ANY]),
            )
        };
        let instances = machines::instances(cloud).await?;
        Ok(instances
            .iter()
            .filter(|instance| machines::group_of(instance).is_none())
            .map(live)
            .collect())
    }

    async fn create(&self, cloud: &Cloud, resource: &Resource) -> Result<()> {
        let data_volume = data_volume(cloud, resource)?;
        let own = tags::wanted(&cloud.cluster, resource)
            .into_iter()
            .chain(tags::notes(resource, &["bootDisk"]));
        let own = own.chain(
            data_volume
                .clone()
                .map(|volume| (DATA_VOLUME.into(), volume)),
        );
        let params = json!({
            "MinCount": 1,
            "MaxCount": 1,
            "NetworkInterface": [{"DeviceIndex": 0, "NetworkInterfaceId": cloud.target(resource, "interface")?}],
            "TagSpecification": [tags::specification("instance", &own.collect()), launch::boot_volume_tags(cloud, resource)],
        });
        let params = merged(
            launch::settings(cloud, resource, data_volume.as_deref()).await?,
            params,
        );
        let id = cloud.create_once(resource, &CREATION, params).await?;
        machines::await_state(cloud, &[&id], "running").await?;
        match data_volume {
            Some(volume) => volume::attach(cloud, &volume, &id).await,
            None => Ok(()),
        }
    }

    async fn update(&self, cloud: &Cloud, resource: &Resource, live: &Live) -> Result<()> {
        let id = id_of(live);
        let data_volume = data_volume(cloud, resource)?;
        // Its boot script names the volume that it was launched for, and would never mount another.
        if detail(live, "state") == "shutting-down"
            || data_volume.as_deref().unwrap_or_default() != detail(live, "launchedFor")
        {
            self.delete(cloud, live).await?;
            return self.create(cloud, resource).await;
        }
        if differs(resource, live, RUNNING_FIELD) {
            machines::power(cloud, &[id], true).await?;
        }
        if let Some(volume) = data_volume.filter(|_| differs(resource, live, "dataDisk")) {
            volume::attach(cloud, &volume, id).await?;
        }
        cloud.relabel(&[id], resource, live).await
    }

    async fn delete(&self, cloud: &Cloud, live: &Live) -> Result<()> {
        cloud
            .api
            .ec2(
                "TerminateInstances",
                json!({"InstanceId": [id_of(live)]}),
                &["NotFound"],
            )
            .await?;
        cloud.await_removal(live).await
    }
}

fn data_volume(cloud: &Cloud, resource: &Resource) -> Result<Option<String>> {
    resource
        .fields
        .contains_key("dataDisk")
        .then(|| cloud.target(resource, "dataDisk"))
        .transpose()
}
