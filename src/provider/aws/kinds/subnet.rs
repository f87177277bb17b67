//! Subnets, each with its association to a route table.

use async_trait::async_trait;
use futures::try_join;
use serde_json::json;

use super::{Kind, differs, route_table};
use crate::engine::{Live, Resource};
use crate::error::Result;
use crate::provider::aws::api::{Listing, Node};
use crate::provider::aws::blockers::delete_naming_blockers;
use crate::provider::aws::cloud::{Cloud, Creation, Details, detail, id_of};

pub const KIND: &str = "subnet";
pub const LISTING: Listing = Listing::ec2("DescribeSubnets", "subnetSet", Some(1000));
const CREATION: Creation = Creation {
    action: "CreateSubnet",
    resource_type: "subnet",
    id_at: "subnet/subnetId",
    takes_token: false,
};

pub struct Subnet;

#[async_trait]
impl Kind for Subnet {
    async fn list(&self, cloud: &Cloud) -> Result<Vec<Live>> {
        let (subnets, tables) =
            try_join!(cloud.marked(&LISTING), cloud.marked(&route_table::LISTING))?;
        let live = |subnet: &Node| {
            let routing = route_table::of_subnet(&tables, subnet.text("subnetId"));
            cloud
                .found(KIND, subnet, "subnetId")
                .field("range", subnet.text("cidrBlock"))
                .field("zone", subnet.text("availabilityZone"))
                .link("vpc", subnet.text("vpcId"))
                .link(
                    "routeTable",
                    routing.map_or("", |(table, _)| table.text("routeTableId")),
                )
                .with("association", routing.map(|(_, association)| association))
        };
        Ok(subnets.iter().map(live).collect())
    }

    async fn create(&self, cloud: &Cloud, resource: &Resource) -> Result<()> {
        let params = json!({
            "VpcId": cloud.target(resource, "vpc")?,
            "CidrBlock": resource.value("range"),
            "AvailabilityZone": resource.value("zone"),
        });
        let id = cloud.create_once(resource, &CREATION, params).await?;
        associate(cloud, resource, &id, &["Resource.AlreadyAssociated"]).await
    }

    async fn update(&self, cloud: &Cloud, resource: &Resource, live: &Live) -> Result<()> {
        if differs(resource, live, "routeTable") {
            disassociate(cloud, live).await?;
            associate(cloud, resource, id_of(live), &[]).await?;
        }
        cloud.relabel(&[id_of(live)], resource, live).await
    }

    async fn delete(&self, cloud: &Cloud, live: &Live) -> Result<()> {
        disassociate(cloud, live).await?;
        delete_naming_blockers(cloud, live, "DeleteSubnet", "SubnetId", "subnet-id").await
    }
}

async fn associate(cloud: &Cloud, resource: &Resource, id: &str, accepted: &[&str]) -> Result<()> {
    let params = json!({"SubnetId": id, "RouteTableId": cloud.target(resource, "routeTable")?});
    cloud.api.ec2("AssociateRouteTable", params, accepted).await
}

async fn disassociate(cloud: &Cloud, live: &Live) -> Result<()> {
    match detail(live, "association") {
        "" => Ok(()),
        id => {
            cloud
                .api
                .ec2(
                    "DisassociateRouteTable",
                    json!({"AssociationId": id}),
                    &["NotFound"],
                )
                .await
        }
    }
}
