//! The internet gateway of the cluster's own VPC.

use async_trait::async_trait;
use serde_json::json;

use super::{Kind, differs};
use crate::engine::{Live, Resource};
use crate::error::Result;
use crate::provider::aws::api::{Listing, Node, filters};
use crate::provider::aws::cloud::{Cloud, Creation, Details, detail, id_of};

pub const KIND: &str = "internet-gateway";
/// Must outlast whatever has a public address.
pub const ANY: &str = "internet-gateway/*";
const LISTING: Listing = Listing::ec2("DescribeInternetGateways", "internetGatewaySet", Some(1000));
const CREATION: Creation = Creation {
    action: "CreateInternetGateway",
    resource_type: "internet-gateway",
    id_at: "internetGateway/internetGatewayId",
    takes_token: false,
};

pub struct InternetGateway;

#[async_trait]
impl Kind for InternetGateway {
    async fn list(&self, cloud: &Cloud) -> Result<Vec<Live>> {
        let live = |gateway: &Node| {
            let vpc = gateway.text("attachmentSet/item/vpcId");
            cloud
                .found(KIND, gateway, "internetGatewayId")
                .link("vpc", vpc)
                .with("vpc", vpc)
        };
        Ok(cloud.marked(&LISTING).await?.iter().map(live).collect())
    }

    async fn create(&self, cloud: &Cloud, resource: &Resource) -> Result<()> {
        attach(
            cloud,
            resource,
            &cloud.create_once(resource, &CREATION, json!({})).await?,
        )
        .await
    }

    async fn update(&self, cloud: &Cloud, resource: &Resource, live: &Live) -> Result<()> {
        if differs(resource, live, "vpc") {
            detach(cloud, live).await?;
            attach(cloud, resource, id_of(live)).await?;
        }
        cloud.relabel(&[id_of(live)], resource, live).await
    }

    async fn delete(&self, cloud: &Cloud, live: &Live) -> Result<()> {
        detach(cloud, live).await?;
        cloud
            .api
            .ec2(
                "DeleteInternetGateway",
                json!({"InternetGatewayId": id_of(live)}),
                &["NotFound"],
            )
            .await
    }
}

async fn attach(cloud: &Cloud, resource: &Resource, id: &str) -> Result<()> {
    let params = json!({"InternetGatewayId": id, "VpcId": cloud.target(resource, "vpc")?});
    cloud
        .api
        .ec2(
            "AttachInternetGateway",
            params,
            &["Resource.AlreadyAssociated"],
        )
        .await
}

async fn detach(cloud: &Cloud, live: &Live) -> Result<()> {
    if detail(live, "vpc").is_empty() {
        return Ok(());
    }
    let params = json!({"InternetGatewayId": id_of(live), "VpcId": detail(live, "vpc")});
    cloud
        .api
        .ec2(
            "DetachInternetGateway",
            params,
            &["Gateway.NotAttached", "NotFound"],
        )
        .await
}

/// The gateway that the owner of an existing VPC has attached to it.
pub async fn of_vpc(cloud: &Cloud, vpc: &str) -> Result<Option<String>> {
    let found = cloud
        .api
        .list_once(&LISTING, filters(&[("attachment.vpc-id", vpc)]))
        .await?;
    Ok(found
        .first()
        .map(|gateway| gateway.text("internetGatewayId").into()))
}
