//! The cluster's own VPC.

use async_trait::async_trait;
use serde_json::json;

use super::Kind;
use crate::engine::{Live, Resource, poll};
use crate::error::Result;
use crate::provider::aws::api::Listing;
use crate::provider::aws::blockers::delete_naming_blockers;
use crate::provider::aws::cloud::{Cloud, Creation};

pub const KIND: &str = "vpc";
pub const LISTING: Listing = Listing::ec2("DescribeVpcs", "vpcSet", Some(1000));
const CREATION: Creation = Creation {
    action: "CreateVpc",
    resource_type: "vpc",
    id_at: "vpc/vpcId",
    takes_token: false,
};

pub struct Vpc;

#[async_trait]
impl Kind for Vpc {
    async fn list(&self, cloud: &Cloud) -> Result<Vec<Live>> {
        let found = cloud.marked(&LISTING).await?;
        Ok(found
            .iter()
            .map(|vpc| {
                cloud
                    .found(KIND, vpc, "vpcId")
                    .field("range", vpc.text("cidrBlock"))
            })
            .collect())
    }

    async fn create(&self, cloud: &Cloud, resource: &Resource) -> Result<()> {
        let id = cloud
            .create_once(
                resource,
                &CREATION,
                json!({"CidrBlock": resource.value("range")}),
            )
            .await?;
        poll("the VPC to become available", cloud.patience(), || async {
            let found = cloud.marked(&LISTING).await?;
            Ok(found
                .iter()
                .any(|vpc| vpc.text("vpcId") == id && vpc.text("state") == "available")
                .then_some(()))
        })
        .await
    }

    async fn delete(&self, cloud: &Cloud, live: &Live) -> Result<()> {
        delete_naming_blockers(cloud, live, "DeleteVpc", "VpcId", "vpc-id").await
    }
}
