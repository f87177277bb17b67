//! From an image's name in a profile to an AMI.

use serde_json::json;

use super::api::{Listing, Node, Service, filters, merged};
use super::cloud::Cloud;
use crate::error::{Error, Result};

const LISTING: Listing = Listing::ec2("DescribeImages", "imagesSet", None);
/// The publishers' accounts. Anyone can publish an image under the same name.
const DEBIAN: &str = "136693071363";
const CANONICAL: &str = "099720109477";

#[derive(Clone)]
pub struct Image {
    pub root_device: String,
    pub gigabytes: u64,
    pub architecture: String,
}

/// An ID stays as it is, and so does a name that finds nothing: preflight reports it with all else.
pub async fn resolve(cloud: &Cloud, image: &str) -> Result<String> {
    let is_version =
        |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_digit() || c == '.');
    let (owner, pattern) = match image.split_once('-') {
        Some(("debian", version)) if is_version(version) => {
            (DEBIAN, format!("debian-{version}-amd64-*"))
        }
        Some(("ubuntu", version)) if is_version(version) => (
            CANONICAL,
            format!("ubuntu/images/hvm-ssd*/ubuntu-*-{version}-amd64-server-*"),
        ),
        _ => return Ok(image.into()),
    };
    let params = merged(
        filters(&[("name", &pattern), ("state", "available")]),
        json!({"Owner": [owner]}),
    );
    let found = cloud.api.list_once(&LISTING, params).await?;
    let Some(newest) = found.iter().max_by_key(|image| image.text("creationDate")) else {
        return Ok(image.into());
    };
    cloud
        .images
        .lock()
        .await
        .insert(newest.text("imageId").into(), read(newest));
    Ok(newest.text("imageId").into())
}

pub async fn describe(cloud: &Cloud, id: &str) -> Result<Image> {
    find(cloud, id)
        .await?
        .ok_or_else(|| Error::failed(missing(cloud, id)))
}

pub fn missing(cloud: &Cloud, id: &str) -> String {
    format!(
        "image {id} does not exist in {}; set `image` to debian-12, ubuntu-22.04 or the ID of an AMI there",
        cloud.settings.region()
    )
}

pub async fn find(cloud: &Cloud, id: &str) -> Result<Option<Image>> {
    let mut images = cloud.images.lock().await;
    if id.starts_with("ami-") && !images.contains_key(id) {
        let absent = [
            "InvalidAMIID.NotFound",
            "InvalidAMIID.Malformed",
            "InvalidAMIID.Unavailable",
        ];
        let reply = cloud
            .api
            .call(
                Service::Ec2,
                LISTING.action,
                json!({"ImageId": [id]}),
                &absent,
            )
            .await?;
        images.extend(
            reply
                .unwrap_or_default()
                .items(LISTING.entries)
                .first()
                .map(|image| (id.into(), read(image))),
        );
    }
    Ok(images.get(id).cloned())
}

fn read(image: &Node) -> Image {
    let root_device = image.text("rootDeviceName");
    let root = image
        .items("blockDeviceMapping")
        .iter()
        .find(|disk| disk.text("deviceName") == root_device);
    Image {
        root_device: root_device.into(),
        gigabytes: root.map_or(0, |disk| disk.number("ebs/volumeSize")),
        architecture: image.text("architecture").into(),
    }
}
