//! What instances and launch templates have in common: image, boot disk, identity and user data.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::cloud::Cloud;
use super::images;
use super::kinds::{Group, Instance};
use super::tags::{self, PART_OF};
use crate::blueprint::Disk;
use crate::engine::{Fields, Resource};
use crate::error::Result;

/// Stands in the boot script for the serial number of the data volume, and is as long as one.
pub const NO_VOLUME_YET: &str = "vol00000000000000000";

pub fn user_data(script: &str) -> String {
    STANDARD.encode(script)
}

/// What only a new machine can change.
#[derive(Clone)]
pub struct Shape {
    pub machine_type: String,
    pub image: String,
    pub boot_disk: Disk,
    /// These two are for pools only.
    pub spot: bool,
    pub public_addresses: bool,
}

pub struct Launch {
    pub shape: Shape,
    pub script: String,
    pub instance_profile: String,
}

impl Shape {
    /// None for a resource that runs no machine.
    pub fn of(resource: &Resource) -> Option<&Self> {
        match resource.spec::<Instance>() {
            Some(instance) => Some(&instance.launch.shape),
            None => resource.spec::<Group>().map(|group| &group.shape),
        }
    }

    pub fn fields(&self) -> Fields {
        Fields::default()
            .replaces("machineType", &self.machine_type)
            .replaces("image", &self.image)
            .replaces(
                "bootDisk",
                format!("{} {}", self.boot_disk.size, self.boot_disk.kind),
            )
    }

    pub fn pool_fields(&self) -> Fields {
        self.fields()
            .replaces("spot", self.spot)
            .replaces("publicAddresses", self.public_addresses)
    }
}

impl Launch {
    pub async fn settings(&self, cloud: &Cloud, data_volume: Option<&str>) -> Result<Value> {
        let Shape {
            machine_type,
            image,
            boot_disk,
            ..
        } = &self.shape;
        let serial = data_volume.map_or(NO_VOLUME_YET.into(), |id| id.replace('-', ""));
        let root_device = images::describe(cloud, image).await?.root_device;
        Ok(json!({
            "ImageId": image,
            "InstanceType": machine_type,
            "IamInstanceProfile": {"Name": self.instance_profile},
            "UserData": user_data(&self.script.replace(NO_VOLUME_YET, &serial)),
            // With one hop, pods off the host's network cannot take the machine's identity.
            "MetadataOptions": {"HttpEndpoint": "enabled", "HttpTokens": "required", "HttpPutResponseHopLimit": 1},
            "BlockDeviceMapping": [{
                "DeviceName": root_device,
                "Ebs": {"VolumeSize": boot_disk.size.0, "VolumeType": boot_disk.kind, "Encrypted": true, "DeleteOnTermination": true},
            }],
        }))
    }
}

pub fn boot_volume_tags(cloud: &Cloud, resource: &Resource) -> Value {
    let mut own = tags::wanted(&cloud.cluster, resource);
    own.insert(PART_OF.into(), resource.name().into());
    tags::specification("volume", &own)
}
