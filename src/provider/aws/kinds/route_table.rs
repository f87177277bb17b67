//! Route tables: one for the masters' subnet, one for all subnets of nodes.

use async_trait::async_trait;
use serde_json::json;

use super::Kind;
use crate::engine::{Live, Resource};
use crate::error::Result;
use crate::provider::aws::api::{Listing, Node};
use crate::provider::aws::cloud::{Cloud, Creation, Details, id_of};

pub const KIND: &str = "route-table";
pub const LISTING: Listing = Listing::ec2("DescribeRouteTables", "routeTableSet", Some(100));
const CREATION: Creation = Creation {
    action: "CreateRouteTable",
    resource_type: "route-table",
    id_at: "routeTable/routeTableId",
    takes_token: true,
};

pub struct RouteTable;

#[async_trait]
impl Kind for RouteTable {
    async fn list(&self, cloud: &Cloud) -> Result<Vec<Live>> {
        let live = |table: &Node| {
            cloud
                .found(KIND, table, "routeTableId")
                .link("vpc", table.text("vpcId"))
        };
        Ok(cloud.marked(&LISTING).await?.iter().map(live).collect())
    }

    async fn create(&self, cloud: &Cloud, resource: &Resource) -> Result<()> {
        cloud
            .create_once(
                resource,
                &CREATION,
                json!({"VpcId": cloud.target(resource, "vpc")?}),
            )
            .await
            .map(drop)
    }

    async fn delete(&self, cloud: &Cloud, live: &Live) -> Result<()> {
        cloud
            .api
            .ec2(
                "DeleteRouteTable",
                json!({"RouteTableId": id_of(live)}),
                &["NotFound"],
            )
            .await
    }
}

/// The table among these that is associated with the subnet, and the association's ID.
pub fn of_subnet<'a>(tables: &'a [Node], subnet: &str) -> Option<(&'a Node, &'a str)> {
    tables.iter().find_map(|table| {
        let link = table
            .items("associationSet")
            .iter()
            .find(|link| link.text("subnetId") == subnet)?;
        Some((table, link.text("routeTableAssociationId")))
    })
}
