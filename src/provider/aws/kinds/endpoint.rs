//! The free gateway to S3, without which nodes would fetch the release through the NAT gateway, at a price.

use async_trait::async_trait;
use futures::try_join;
use serde_json::json;

use super::{Kind, differs, route_table};
use crate::engine::{Live, Resource, poll};
use crate::error::{Error, Result};
use crate::provider::aws::api::{Listing, Node, Service};
use crate::provider::aws::cloud::{Cloud, Creation, Details, id_of};

pub const KIND: &str = "vpc-endpoint";
const LISTING: Listing = Listing::ec2("DescribeVpcEndpoints", "vpcEndpointSet", Some(1000));
const CREATION: Creation = Creation {
    action: "CreateVpcEndpoint",
    resource_type: "vpc-endpoint",
    id_at: "vpcEndpoint/vpcEndpointId",
    takes_token: true,
};

pub struct Endpoint;

#[async_trait]
impl Kind for Endpoint {
    async fn list(&self, cloud: &Cloud) -> Result<Vec<Live>> {
        let (endpoints, tables) =
            try_join!(cloud.marked(&LISTING), cloud.marked(&route_table::LISTING))?;
        let live = |endpoint: &Node| {
            let mut served = endpoint.items("routeTableIdSet").iter().map(Node::own_text);
            let ours =
                served.find(|id| tables.iter().any(|table| table.text("routeTableId") == *id));
            cloud
                .found(KIND, endpoint, "vpcEndpointId")
                .field("state", state(endpoint))
                .link("vpc", endpoint.text("vpcId"))
                .link("routeTable", ours.unwrap_or_default())
        };
        Ok(endpoints
            .iter()
            .filter(|endpoint| state(endpoint) != "deleted")
            .map(live)
            .collect())
    }

    async fn create(&self, cloud: &Cloud, resource: &Resource) -> Result<()> {
        let params = json!({
            "VpcEndpointType": "Gateway",
            "VpcId": cloud.target(resource, "vpc")?,
            "ServiceName": format!("com.amazonaws.{}.s3", cloud.settings.region()),
            "RouteTableId": [cloud.target(resource, "routeTable")?],
        });
        await_available(
            cloud,
            &cloud.create_once(resource, &CREATION, params).await?,
        )
        .await
    }

    async fn update(&self, cloud: &Cloud, resource: &Resource, live: &Live) -> Result<()> {
        if !matches!(live.value("state"), "pending" | "available") {
            self.delete(cloud, live).await?;
            return self.create(cloud, resource).await;
        }
        if differs(resource, live, "routeTable") {
            let table = cloud.target(resource, "routeTable")?;
            let params = json!({"VpcEndpointId": id_of(live), "AddRouteTableId": [table]});
            cloud
                .api
                .ec2("ModifyVpcEndpoint", params, &["RouteAlreadyExists"])
                .await?;
        }
        cloud.relabel(&[id_of(live)], resource, live).await?;
        await_available(cloud, id_of(live)).await
    }

    async fn delete(&self, cloud: &Cloud, live: &Live) -> Result<()> {
        if live.value("state") != "deleting" {
            let params = json!({"VpcEndpointId": [id_of(live)]});
            let reply = cloud
                .api
                .call(Service::Ec2, "DeleteVpcEndpoints", params, &["NotFound"])
                .await?;
            // This call succeeds even when it deletes nothing.
            let reply = reply.unwrap_or_default();
            let (code, reason) = (
                reply.text("unsuccessful/item/error/code"),
                reply.text("unsuccessful/item/error/message"),
            );
            if !code.is_empty() && !code.ends_with("NotFound") {
                return Err(Error::failed(format!(
                    "DeleteVpcEndpoints: {code}: {reason}"
                )));
            }
        }
        cloud.await_removal(live).await
    }
}

/// AWS's model has capitals where its replies have none.
fn state(endpoint: &Node) -> String {
    endpoint.text("state").to_lowercase()
}

async fn await_available(cloud: &Cloud, id: &str) -> Result<()> {
    poll(
        "the S3 endpoint to become available",
        cloud.patience(),
        || async {
            let found = cloud.marked(&LISTING).await?;
            let Some(endpoint) = found.iter().find(|each| each.text("vpcEndpointId") == id) else {
                return Ok(None);
            };
            match state(endpoint).as_str() {
                "pending" => Ok(None),
                "available" => Ok(Some(())),
                state => Err(Error::failed(format!(
                    "{id} is {state}: {}",
                    endpoint.text("lastError/message")
                ))),
            }
        },
    )
    .await
}
