//! Elastic IPs. They depend on nothing, so certificates can name them before any network exists.

use async_trait::async_trait;
use serde_json::json;

use super::Kind;
use crate::engine::{Live, Resource, poll, retry};
use crate::error::{Error, Result};
use crate::provider::aws::api::{Listing, Node, Service};
use crate::provider::aws::cloud::{Cloud, Creation, Details, detail, id_of};

pub const KIND: &str = "address";
pub const LISTING: Listing = Listing::ec2("DescribeAddresses", "addressesSet", None);
const CREATION: Creation = Creation {
    action: "AllocateAddress",
    resource_type: "elastic-ip",
    id_at: "allocationId",
    takes_token: false,
};

pub struct Address;

#[async_trait]
impl Kind for Address {
    async fn list(&self, cloud: &Cloud) -> Result<Vec<Live>> {
        let live = |address: &Node| {
            cloud
                .found(KIND, address, "allocationId")
                .with("ip", address.text("publicIp"))
        };
        let found: Vec<Live> = cloud.marked(&LISTING).await?.iter().map(live).collect();
        let addresses = found
            .iter()
            .filter_map(|live| Some((id_of(live).into(), detail(live, "ip").parse().ok()?)));
        cloud.known().public_addresses.extend(addresses);
        Ok(found)
    }

    async fn create(&self, cloud: &Cloud, resource: &Resource) -> Result<()> {
        let id = cloud
            .create_once(resource, &CREATION, json!({"Domain": "vpc"}))
            .await?;
        poll("the address to be listed", cloud.patience(), || async {
            Ok(self
                .list(cloud)
                .await?
                .iter()
                .any(|live| id_of(live) == id)
                .then_some(()))
        })
        .await
    }

    async fn delete(&self, cloud: &Cloud, live: &Live) -> Result<()> {
        retry(|| async {
            match cloud
                .api
                .attempt(
                    Service::Ec2,
                    "ReleaseAddress",
                    &json!({"AllocationId": id_of(live)}),
                )
                .await
            {
                // AWS's answer while a deleted NAT gateway still holds the address.
                Err(failure) if failure.is(&["AuthFailure"]) => Err(Error::passing(failure.error)),
                Err(failure) if !failure.is(&["NotFound"]) => Err(failure.error),
                _ => Ok(()),
            }
        })
        .await
    }
}
