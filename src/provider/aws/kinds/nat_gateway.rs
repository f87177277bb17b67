//! The NAT gateway through which nodes without a public address reach outside.

use async_trait::async_trait;
use serde_json::json;

use super::{Kind, internet_gateway};
use crate::engine::{Live, Resource, poll};
use crate::error::{Error, Result};
use crate::provider::aws::api::{Listing, Node};
use crate::provider::aws::cloud::{Cloud, Creation, Details, id_of};

pub const KIND: &str = "nat-gateway";
const LISTING: Listing = Listing::ec2("DescribeNatGateways", "natGatewaySet", Some(1000));
const CREATION: Creation = Creation {
    action: "CreateNatGateway",
    resource_type: "natgateway",
    id_at: "natGateway/natGatewayId",
    takes_token: true,
};

pub struct NatGateway;

#[async_trait]
impl Kind for NatGateway {
    async fn list(&self, cloud: &Cloud) -> Result<Vec<Live>> {
        let live = |nat: &Node| {
            let address = nat.text("natGatewayAddressSet/item/allocationId");
            let live = cloud
                .found(KIND, nat, "natGatewayId")
                .field("state", nat.text("state"));
            live.needs([nat.text("subnetId"), address, internet_gateway::ANY])
        };
        // AWS lists these for an hour more, but they hold nothing.
        let exists = |nat: &&Node| !matches!(nat.text("state"), "deleted" | "failed");
        Ok(cloud
            .marked(&LISTING)
            .await?
            .iter()
            .filter(exists)
            .map(live)
            .collect())
    }

    async fn create(&self, cloud: &Cloud, resource: &Resource) -> Result<()> {
        let params = json!({
            "SubnetId": cloud.target(resource, "subnet")?,
            "AllocationId": cloud.target(resource, "publicAddress")?,
            // Left to itself, it could take the address of a master.
            "PrivateIpAddress": resource.value("address"),
        });
        let id = cloud.create_once(resource, &CREATION, params).await?;
        poll(
            "the NAT gateway to become available",
            cloud.patience(),
            || async {
                let found = cloud.marked(&LISTING).await?;
                let Some(nat) = found.iter().find(|nat| nat.text("natGatewayId") == id) else {
                    return Ok(None);
                };
                match nat.text("state") {
                    "pending" => Ok(None),
                    "available" => Ok(Some(())),
                    state => Err(Error::failed(format!(
                        "{id} is {state}: {}",
                        nat.text("failureMessage")
                    ))),
                }
            },
        )
        .await
    }

    async fn update(&self, cloud: &Cloud, resource: &Resource, live: &Live) -> Result<()> {
        match live.value("state") {
            "deleting" => cloud.await_removal(live).await?,
            _ => cloud.relabel(&[id_of(live)], resource, live).await?,
        }
        self.create(cloud, resource).await
    }

    async fn delete(&self, cloud: &Cloud, live: &Live) -> Result<()> {
        cloud
            .api
            .ec2(
                "DeleteNatGateway",
                json!({"NatGatewayId": id_of(live)}),
                &["NotFound"],
            )
            .await?;
        cloud.await_removal(live).await
    }
}
