//! One file per kind of resource: how it is found, created, changed and deleted.

pub mod address;
pub mod endpoint;
pub mod group;
pub mod instance;
pub mod instance_profile;
pub mod interface;
pub mod internet_gateway;
pub mod launch_template;
pub mod nat_gateway;
pub mod role;
pub mod route;
pub mod route_table;
pub mod security_group;
pub mod subnet;
pub mod volume;
pub mod vpc;

use async_trait::async_trait;

use super::cloud::{Cloud, id_of};
use crate::engine::{Live, Resource};
use crate::error::{Error, Result};

/// Every method is safe to repeat. A kind that takes several calls to create has a field for each
/// later one, so that `update` finishes what a killed run began.
#[async_trait]
pub trait Kind: Sync {
    async fn list(&self, cloud: &Cloud) -> Result<Vec<Live>>;

    async fn create(&self, cloud: &Cloud, resource: &Resource) -> Result<()>;

    async fn update(&self, cloud: &Cloud, resource: &Resource, live: &Live) -> Result<()> {
        cloud.relabel(&[id_of(live)], resource, live).await
    }

    async fn delete(&self, cloud: &Cloud, live: &Live) -> Result<()>;
}

pub const ALL: [(&str, &dyn Kind); 16] = [
    (vpc::KIND, &vpc::Vpc),
    (internet_gateway::KIND, &internet_gateway::InternetGateway),
    (route_table::KIND, &route_table::RouteTable),
    (route::KIND, &route::Route),
    (subnet::KIND, &subnet::Subnet),
    (nat_gateway::KIND, &nat_gateway::NatGateway),
    (endpoint::KIND, &endpoint::Endpoint),
    (security_group::KIND, &security_group::SecurityGroup),
    (address::KIND, &address::Address),
    (interface::KIND, &interface::Interface),
    (volume::KIND, &volume::Volume),
    (instance::KIND, &instance::Instance),
    (launch_template::KIND, &launch_template::LaunchTemplate),
    (group::KIND, &group::Group),
    (role::KIND, &role::Role),
    (instance_profile::KIND, &instance_profile::InstanceProfile),
];

pub fn named(name: &str) -> Result<&'static dyn Kind> {
    let found = ALL.into_iter().find(|(kind, _)| *kind == name);
    found
        .map(|(_, kind)| kind)
        .ok_or_else(|| Error::failed(format!("AWS has no resources of kind {name}")))
}

/// Whether a field of `live` is not yet as wanted.
fn differs(resource: &Resource, live: &Live, field: &str) -> bool {
    resource.value(field) != live.value(field)
}
