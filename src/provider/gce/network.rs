//! The cluster's own VPC network, unless the profile names an existing one.

use google_cloud_compute_v1::model::Network;

use super::api::{Api, change, remove};
use super::site::{Design, Site, description, id};
use crate::engine::{Live, OnChange, Resource};
use crate::error::{Context, Result};

pub const KIND: &str = "network";
pub const CANNOT_MOVE: OnChange =
    OnChange::Refuse("a cluster stays in its network; make a new cluster");
const USUAL_MTU: i32 = 1460;
/// Mizar's tunnels need jumbo frames.
pub const MIZAR_MTU: i32 = 8896;

pub fn name<'a>(design: &'a Design) -> &'a str {
    design
        .settings
        .network
        .as_deref()
        .unwrap_or(&design.site.cluster)
}

/// Puts a resource into the cluster's network.
pub fn within(design: &Design, resource: Resource) -> Resource {
    let own = design
        .settings
        .network
        .is_none()
        .then(|| id(KIND, name(design)));
    resource
        .field("network", name(design), CANNOT_MOVE)
        .after(own)
}

pub fn found_within(network: &str, live: Live) -> Live {
    Live {
        depends_on: vec![id(KIND, network)],
        ..live
    }
    .field("network", network)
}

pub fn link(site: &Site, resource: &Resource) -> String {
    site.global("networks", resource.value("network"))
}

pub fn wanted(design: &Design) -> Option<Resource> {
    let mtu = if design.blueprint.profile.is_mizar() {
        MIZAR_MTU
    } else {
        USUAL_MTU
    };
    let fixed = OnChange::Refuse("running machines keep their MTU; make a new cluster");
    design
        .settings
        .network
        .is_none()
        .then(|| design.marked(KIND, name(design)).field("mtu", mtu, fixed))
}

pub fn mtu(network: &Network) -> i32 {
    network.mtu.unwrap_or(USUAL_MTU)
}

pub fn found(site: &Site, network: &Network) -> Live {
    site.live(KIND, &network.name, &network.description)
        .field("mtu", mtu(network))
}

pub async fn create(api: &Api, resource: &Resource) -> Result<()> {
    let body = Network::new()
        .set_name(&resource.name)
        .set_description(description(resource))
        .set_auto_create_subnetworks(false)
        .set_mtu(resource.value("mtu").parse::<i32>().context("the MTU")?);
    change!(
        api,
        &resource.name,
        api.clients
            .networks
            .insert()
            .set_project(&api.site.project)
            .set_body(body.clone())
    )
    .await
}

pub async fn delete(api: &Api, name: &str) -> Result<()> {
    remove!(
        api,
        name,
        api.clients
            .networks
            .delete()
            .set_project(&api.site.project)
            .set_network(name)
    )
    .await
}
