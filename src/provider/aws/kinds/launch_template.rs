//! The launch template of a pool. A change adds a version, which only later machines use.

use async_trait::async_trait;
use futures::try_join;
use serde_json::{Value, json};

use super::{Kind, instance_profile};
use crate::digest::{fingerprint, sha256};
use crate::engine::{Live, Resource};
use crate::error::Result;
use crate::provider::aws::api::{Listing, Node, merged};
use crate::provider::aws::cloud::{Cloud, Creation, Details, detail, id_of};
use crate::provider::aws::{launch, tags};

pub const KIND: &str = "launch-template";
const LISTING: Listing = Listing::ec2("DescribeLaunchTemplates", "launchTemplates", Some(200));
const VERSIONS: Listing = Listing::ec2(
    "DescribeLaunchTemplateVersions",
    "launchTemplateVersionSet",
    Some(200),
);
const CREATION: Creation = Creation {
    action: "CreateLaunchTemplate",
    resource_type: "launch-template",
    id_at: "launchTemplate/launchTemplateId",
    takes_token: true,
};

pub struct LaunchTemplate;

#[async_trait]
impl Kind for LaunchTemplate {
    async fn list(&self, cloud: &Cloud) -> Result<Vec<Live>> {
        let latest = json!({"LaunchTemplateVersion": ["$Latest"]});
        let (templates, versions) = try_join!(
            cloud.api.list(&LISTING, json!({})),
            cloud.api.list(&VERSIONS, latest)
        )?;
        let live = |template: &Node| {
            let id = template.text("launchTemplateId");
            let live = tags::found(
                &cloud.cluster,
                KIND,
                template.text("launchTemplateName"),
                id,
                template,
            )
            .with("version", template.text("latestVersionNumber"));
            match versions
                .iter()
                .find(|version| version.text("launchTemplateId") == id)
            {
                Some(version) => with_content(live, version.at("launchTemplateData")),
                None => live,
            }
        };
        let is_near = |template: &&Node| {
            template
                .text("launchTemplateName")
                .starts_with(&cloud.cluster)
        };
        Ok(templates.iter().filter(is_near).map(live).collect())
    }

    async fn create(&self, cloud: &Cloud, resource: &Resource) -> Result<()> {
        let params = json!({"LaunchTemplateName": resource.name, "LaunchTemplateData": data(cloud, resource).await?});
        cloud
            .create_once(resource, &CREATION, params)
            .await
            .map(drop)
    }

    async fn update(&self, cloud: &Cloud, resource: &Resource, live: &Live) -> Result<()> {
        let params = json!({"LaunchTemplateId": id_of(live), "LaunchTemplateData": data(cloud, resource).await?});
        let token = json!({"ClientToken": sha256(format!("{} {params}", detail(live, "version")))});
        cloud
            .api
            .ec2("CreateLaunchTemplateVersion", merged(params, token), &[])
            .await?;
        cloud.relabel(&[id_of(live)], resource, live).await
    }

    async fn delete(&self, cloud: &Cloud, live: &Live) -> Result<()> {
        cloud
            .api
            .ec2(
                "DeleteLaunchTemplate",
                json!({"LaunchTemplateId": id_of(live)}),
                &["NotFound"],
            )
            .await
    }
}

fn with_content(live: Live, data: &Node) -> Live {
    let (disk, interface) = (
        data.at("blockDeviceMappingSet/item/ebs"),
        data.at("networkInterfaceSet/item"),
    );
    live.field("machineType", data.text("instanceType"))
        .field("image", data.text("imageId"))
        .field(
            "bootDisk",
            format!("{}GB {}", disk.text("volumeSize"), disk.text("volumeType")),
        )
        .field(
            "spot",
            data.text("instanceMarketOptions/marketType") == "spot",
        )
        .field(
            "publicAddresses",
            interface.text("associatePublicIpAddress") == "true",
        )
        .field("bootScript", fingerprint(data.text("userData")))
        .link(
            "securityGroup",
            interface
                .items("groupSet")
                .first()
                .map_or("", Node::own_text),
        )
        .needs([instance_profile::ANY])
}

async fn data(cloud: &Cloud, resource: &Resource) -> Result<Value> {
    let own = json!({
        "NetworkInterface": [{
            "DeviceIndex": 0,
            "AssociatePublicIpAddress": resource.value("publicAddresses"),
            "SecurityGroupId": [cloud.target(resource, "securityGroup")?],
            "DeleteOnTermination": true,
        }],
        "InstanceMarketOptions": (resource.value("spot") == "true").then(|| json!({"MarketType": "spot"})),
        "TagSpecification": [launch::boot_volume_tags(cloud, resource)],
    });
    Ok(merged(launch::settings(cloud, resource, None).await?, own))
}
