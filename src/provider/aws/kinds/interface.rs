//! The network interface of a master or the proxy. It keeps both addresses while its machine is replaced.

use async_trait::async_trait;
use futures::try_join;
use serde_json::json;

use super::{Kind, address, differs, internet_gateway};
use crate::engine::{Live, Resource};
use crate::error::Result;
use crate::provider::aws::api::{Listing, Node};
use crate::provider::aws::cloud::{Cloud, Creation, Details, detail, id_of};

pub const KIND: &str = "interface";
pub const LISTING: Listing = Listing::ec2(
    "DescribeNetworkInterfaces",
    "networkInterfaceSet",
    Some(1000),
);
const CREATION: Creation = Creation {
    action: "CreateNetworkInterface",
    resource_type: "network-interface",
    id_at: "networkInterface/networkInterfaceId",
    takes_token: true,
};

pub struct Interface;

#[async_trait]
impl Kind for Interface {
    async fn list(&self, cloud: &Cloud) -> Result<Vec<Live>> {
        let (interfaces, addresses) =
            try_join!(cloud.marked(&LISTING), cloud.marked(&address::LISTING))?;
        let live = |interface: &Node| {
            let id = interface.text("networkInterfaceId");
            let public = addresses
                .iter()
                .find(|address| address.text("networkInterfaceId") == id);
            let groups: Vec<&str> = interface
                .items("groupSet")
                .iter()
                .map(|group| group.text("groupId"))
                .collect();
            cloud
                .found(KIND, interface, "networkInterfaceId")
                .field("address", interface.text("privateIpAddress"))
                .link("subnet", interface.text("subnetId"))
                .link(
                    "publicAddress",
                    public.map_or("", |address| address.text("allocationId")),
                )
                .with(
                    "association",
                    public.map(|address| address.text("associationId")),
                )
                .field("securityGroup", groups.join(", "))
                .needs(groups.into_iter().chain([internet_gateway::ANY]))
        };
        Ok(interfaces.iter().map(live).collect())
    }

    async fn create(&self, cloud: &Cloud, resource: &Resource) -> Result<()> {
        let params = json!({
            "SubnetId": cloud.target(resource, "subnet")?,
            "PrivateIpAddress": resource.value("address"),
            "SecurityGroupId": [cloud.target(resource, "securityGroup")?],
        });
        associate(
            cloud,
            resource,
            &cloud.create_once(resource, &CREATION, params).await?,
        )
        .await
    }

    async fn update(&self, cloud: &Cloud, resource: &Resource, live: &Live) -> Result<()> {
        if differs(resource, live, "securityGroup") {
            let group = cloud.target(resource, "securityGroup")?;
            let params = json!({"NetworkInterfaceId": id_of(live), "SecurityGroupId": [group]});
            cloud
                .api
                .ec2("ModifyNetworkInterfaceAttribute", params, &[])
                .await?;
        }
        if differs(resource, live, "publicAddress") {
            associate(cloud, resource, id_of(live)).await?;
        }
        cloud.relabel(&[id_of(live)], resource, live).await
    }

    async fn delete(&self, cloud: &Cloud, live: &Live) -> Result<()> {
        if let Some(id) = Some(detail(live, "association")).filter(|id| !id.is_empty()) {
            cloud
                .api
                .ec2(
                    "DisassociateAddress",
                    json!({"AssociationId": id}),
                    &["NotFound"],
                )
                .await?;
        }
        cloud
            .api
            .ec2(
                "DeleteNetworkInterface",
                json!({"NetworkInterfaceId": id_of(live)}),
                &["NotFound"],
            )
            .await
    }
}

async fn associate(cloud: &Cloud, resource: &Resource, id: &str) -> Result<()> {
    let address = cloud.target(resource, "publicAddress")?;
    let params =
        json!({"NetworkInterfaceId": id, "AllocationId": address, "AllowReassociation": true});
    cloud.api.ec2("AssociateAddress", params, &[]).await
}
