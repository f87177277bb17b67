//! What instances and launch templates have in common: image, boot disk, identity and user data.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::cloud::Cloud;
use super::images;
use super::kinds::volume::gigabytes;
use super::tags::{self, PART_OF};
use crate::engine::Resource;
use crate::error::Result;

/// Stands in the boot script for the serial number of the data volume, and is as long as one.
pub const NO_VOLUME_YET: &str = "vol00000000000000000";

pub fn user_data(script: &str) -> String {
    STANDARD.encode(script)
}

pub async fn settings(
    cloud: &Cloud,
    resource: &Resource,
    data_volume: Option<&str>,
) -> Result<Value> {
    let image = images::describe(cloud, resource.value("image")).await?;
    let (size, kind) = boot_disk(resource);
    let script = resource.spec["script"].as_str().unwrap_or_default();
    let serial = data_volume.map_or(NO_VOLUME_YET.into(), |id| id.replace('-', ""));
    Ok(json!({
        "ImageId": resource.value("image"),
        "InstanceType": resource.value("machineType"),
        "IamInstanceProfile": {"Name": resource.spec["profile"]},
        "UserData": user_data(&script.replace(NO_VOLUME_YET, &serial)),
        // With one hop, pods off the host's network cannot take the machine's identity.
        "MetadataOptions": {"HttpEndpoint": "enabled", "HttpTokens": "required", "HttpPutResponseHopLimit": 1},
        "BlockDeviceMapping": [{
            "DeviceName": image.root_device,
            "Ebs": {"VolumeSize": size, "VolumeType": kind, "Encrypted": true, "DeleteOnTermination": true},
        }],
    }))
}

/// Size and type, from a field such as `50GB gp3`.
pub fn boot_disk(resource: &Resource) -> (u64, &str) {
    let (size, kind) = resource
        .value("bootDisk")
        .split_once(' ')
        .unwrap_or_default();
    (gigabytes(size), kind)
}

pub fn boot_volume_tags(cloud: &Cloud, resource: &Resource) -> Value {
    let mut own = tags::wanted(&cloud.cluster, resource);
    own.insert(PART_OF.into(), resource.name.clone());
    tags::specification("volume", &own)
}
