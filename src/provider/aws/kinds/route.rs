//! The default route of a table. It takes no tags, so it belongs to whoever owns the table.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{Kind, internet_gateway, nat_gateway, route_table};
use crate::engine::{Live, Resource};
use crate::error::{Error, Result};
use crate::provider::aws::api::Node;
use crate::provider::aws::cloud::{Cloud, Details, detail};

pub const KIND: &str = "route";
/// The values of the field `via`.
pub const INTERNET: &str = internet_gateway::KIND;
pub const NAT: &str = nat_gateway::KIND;
const EVERYWHERE: &str = "0.0.0.0/0";

pub struct Route;

#[async_trait]
impl Kind for Route {
    async fn list(&self, cloud: &Cloud) -> Result<Vec<Live>> {
        let live = |table: &Node| {
            let (route, holder) = (default_of(table)?, cloud.found(KIND, table, "routeTableId"));
            let table = table.text("routeTableId");
            let live = Live::new(KIND, holder.name, holder.owner)
                .field("via", via(route))
                .with("table", table);
            Some(live.needs([table, route.text("gatewayId"), route.text("natGatewayId")]))
        };
        Ok(cloud
            .marked(&route_table::LISTING)
            .await?
            .iter()
            .filter_map(live)
            .collect())
    }

    async fn create(&self, cloud: &Cloud, resource: &Resource) -> Result<()> {
        cloud
            .api
            .ec2(
                "CreateRoute",
                params(cloud, resource).await?,
                &["RouteAlreadyExists"],
            )
            .await
    }

    async fn update(&self, cloud: &Cloud, resource: &Resource, _: &Live) -> Result<()> {
        cloud
            .api
            .ec2("ReplaceRoute", params(cloud, resource).await?, &[])
            .await
    }

    async fn delete(&self, cloud: &Cloud, live: &Live) -> Result<()> {
        let params =
            json!({"RouteTableId": detail(live, "table"), "DestinationCidrBlock": EVERYWHERE});
        cloud.api.ec2("DeleteRoute", params, &["NotFound"]).await
    }
}

async fn params(cloud: &Cloud, resource: &Resource) -> Result<Value> {
    let own = |kind: &str| cloud.id(resource, &format!("{kind}/{}", cloud.cluster));
    let (key, gateway) = match (resource.value("via"), &cloud.settings.vpc) {
        (NAT, _) => ("NatGatewayId", own(NAT)?),
        (_, None) => ("GatewayId", own(INTERNET)?),
        (_, Some(vpc)) => {
            let attached = internet_gateway::of_vpc(cloud, vpc).await?;
            (
                "GatewayId",
                attached.ok_or_else(|| Error::failed(format!("{vpc} has no internet gateway")))?,
            )
        }
    };
    let table = cloud.id(
        resource,
        &format!("{}/{}", route_table::KIND, resource.name),
    )?;
    Ok(json!({"RouteTableId": table, "DestinationCidrBlock": EVERYWHERE, key: gateway}))
}

pub fn default_of(table: &Node) -> Option<&Node> {
    table
        .items("routeSet")
        .iter()
        .find(|route| route.text("destinationCidrBlock") == EVERYWHERE)
}

pub fn via(route: &Node) -> &'static str {
    if route.text("state") == "blackhole" {
        "nothing"
    } else if route.text("gatewayId").starts_with("igw-") {
        INTERNET
    } else if route.text("natGatewayId").is_empty() {
        "something else"
    } else {
        NAT
    }
}
