//! A master's data volume, which holds etcd and outlives the instance.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use serde_json::json;
use tokio::sync::Mutex;

use super::{Kind, differs};
use crate::engine::{Live, Resource, poll, retry};
use crate::error::{Error, Result};
use crate::provider::aws::api::{Listing, Node, Service};
use crate::provider::aws::cloud::{Cloud, Creation, Details, detail, id_of};
use crate::provider::aws::encryption;
use crate::provider::aws::tags::PART_OF;

pub const KIND: &str = "volume";
pub const LISTING: Listing = Listing::ec2("DescribeVolumes", "volumeSet", Some(500));
pub const DEVICE: &str = "/dev/xvdf";
/// How long listings may lack a new volume, and one that they have shown already.
const FIRST_LISTING: Duration = Duration::from_secs(120);
const STALE_LISTING: Duration = Duration::from_secs(5);
const CREATION: Creation = Creation {
    action: "CreateVolume",
    resource_type: "volume",
    id_at: "volumeId",
    takes_token: true,
};

pub struct Volume;

#[async_trait]
impl Kind for Volume {
    async fn list(&self, cloud: &Cloud) -> Result<Vec<Live>> {
        let live = |volume: &Node| {
            Live {
                holds_data: true,
                ..cloud.found(KIND, volume, "volumeId")
            }
            .field("size", format!("{}GB", volume.text("size")))
            .field("type", volume.text("volumeType"))
            .field("zone", volume.text("availabilityZone"))
            .with("state", volume.text("status"))
            .with("instance", volume.text("attachmentSet/item/instanceId"))
        };
        let is_data = |volume: &&Node| {
            volume.tag(PART_OF).is_none() && !volume.text("status").starts_with("delet")
        };
        Ok(cloud
            .marked(&LISTING)
            .await?
            .iter()
            .filter(is_data)
            .map(live)
            .collect())
    }

    async fn create(&self, cloud: &Cloud, resource: &Resource) -> Result<()> {
        let params = json!({
            "AvailabilityZone": resource.value("zone"),
            "Size": gigabytes(resource.value("size")),
            "VolumeType": resource.value("type"),
            "Encrypted": true,
        });
        let id = cloud.create_once(resource, &CREATION, params).await?;
        await_available(cloud, &id).await
    }

    async fn update(&self, cloud: &Cloud, resource: &Resource, live: &Live) -> Result<()> {
        let is_stale =
            |live: &Live| differs(resource, live, "size") || differs(resource, live, "type");
        let size = gigabytes(resource.value("size"));
        let params =
            json!({"VolumeId": id_of(live), "Size": size, "VolumeType": resource.value("type")});
        // AWS refuses a second modification for hours, so each try looks first.
        retry(|| async {
            if is_stale(live)
                && find(cloud, id_of(live))
                    .await?
                    .is_none_or(|now| is_stale(&now))
            {
                cloud
                    .api
                    .attempt(Service::Ec2, "ModifyVolume", &params)
                    .await?;
            }
            Ok(())
        })
        .await?;
        cloud.relabel(&[id_of(live)], resource, live).await
    }

    async fn delete(&self, cloud: &Cloud, live: &Live) -> Result<()> {
        cloud
            .api
            .ec2(
                "DeleteVolume",
                json!({"VolumeId": id_of(live)}),
                &["NotFound"],
            )
            .await
    }
}

async fn find(cloud: &Cloud, id: &str) -> Result<Option<Live>> {
    Ok(Volume
        .list(cloud)
        .await?
        .into_iter()
        .find(|live| id_of(live) == id))
}

/// A volume whose key cannot be used is accepted, and then fails or vanishes.
async fn await_available(cloud: &Cloud, id: &str) -> Result<()> {
    let missing_until = Mutex::new(Instant::now() + cloud.timeout.unwrap_or(FIRST_LISTING));
    let lost = |what: &str| {
        Error::failed(format!("{id} {what} while it was being created")).hint(encryption::REMEDY)
    };
    poll(
        "the volume to become available",
        cloud.patience(),
        || async {
            let mut missing_until = missing_until.lock().await;
            let Some(live) = find(cloud, id).await? else {
                return if Instant::now() < *missing_until {
                    Ok(None)
                } else {
                    Err(lost("vanished"))
                };
            };
            *missing_until = Instant::now() + STALE_LISTING;
            match detail(&live, "state") {
                "creating" => Ok(None),
                "error" => {
                    // It holds nothing yet, and the next run would take it for sound.
                    Volume.delete(cloud, &live).await?;
                    Err(lost("failed"))
                }
                _ => Ok(Some(())),
            }
        },
    )
    .await
}

pub async fn attach(cloud: &Cloud, volume: &str, instance: &str) -> Result<()> {
    let params = json!({"VolumeId": volume, "InstanceId": instance, "Device": DEVICE});
    retry(|| async {
        let Err(failure) = cloud
            .api
            .attempt(Service::Ec2, "AttachVolume", &params)
            .await
        else {
            return Ok(());
        };
        // It is in use either by a predecessor that is letting go, or by us after a lost reply.
        let is_ours = |live: Live| detail(&live, "instance") == instance;
        if failure.is(&["VolumeInUse"]) && find(cloud, volume).await?.is_some_and(is_ours) {
            return Ok(());
        }
        Err(failure.error)
    })
    .await
}

/// The number in a size such as `50GB`.
pub fn gigabytes(size: &str) -> u64 {
    size.trim_end_matches("GB").parse().unwrap_or(0)
}
