//! The router whose NAT lets machines without a public address fetch packages and images.
//!
//! An existing network gets none: a NAT for all subnets must be its only one, and that is for its owner to decide.

use google_cloud_compute_v1::model::router_nat::{
    NatIpAllocateOption, SourceSubnetworkIpRangesToNat as Coverage,
};
use google_cloud_compute_v1::model::{Router, RouterNat};

use super::api::{Api, change, remove};
use super::site::{Design, Site, description, name_in};
use super::{network, subnet};
use crate::engine::{Live, OnChange, Resource};
use crate::error::Result;

pub const KIND: &str = "router";

pub fn wanted(design: &Design) -> Option<Resource> {
    (design.settings.network.is_none() && !design.settings.public_nodes).then(|| {
        // A network is not ready for a router while it is getting a subnet.
        let subnets = subnet::wanted(design).into_iter().map(|subnet| subnet.id);
        let router = network::within(design, design.marked(KIND, &design.site.cluster));
        router.field("nat", true, OnChange::Replace).after(subnets)
    })
}

pub fn found(site: &Site, router: &Router) -> Live {
    network::found_within(
        name_in(&router.network),
        site.live(KIND, &router.name, &router.description),
    )
    .field("nat", translates(router, None))
}

/// Whether machines get out through this router: those of the named subnet, or with None those of any new one.
pub fn translates(router: &Router, subnet: Option<&str>) -> bool {
    router
        .nats
        .iter()
        .any(|nat| match nat.source_subnetwork_ip_ranges_to_nat {
            Some(
                Coverage::AllSubnetworksAllIpRanges | Coverage::AllSubnetworksAllPrimaryIpRanges,
            ) => true,
            _ => nat
                .subnetworks
                .iter()
                .any(|listed| Some(name_in(&listed.name)) == subnet),
        })
}

pub async fn create(api: &Api, resource: &Resource) -> Result<()> {
    let Site {
        project, region, ..
    } = &api.site;
    let nat = RouterNat::new()
        .set_name(&resource.name)
        .set_source_subnetwork_ip_ranges_to_nat(Coverage::AllSubnetworksAllIpRanges)
        .set_nat_ip_allocate_option(NatIpAllocateOption::AutoOnly)
        // Static allocation would give each node with an alias range 1,024 ports: 63 nodes per address.
        .set_enable_dynamic_port_allocation(true)
        .set_enable_endpoint_independent_mapping(false);
    let body = Router::new()
        .set_name(&resource.name)
        .set_description(description(resource))
        .set_network(network::link(&api.site, resource))
        .set_nats([nat]);
    change!(
        api,
        &resource.name,
        api.clients
            .routers
            .insert()
            .set_project(project)
            .set_region(region)
            .set_body(body.clone())
    )
    .await
}

pub async fn delete(api: &Api, name: &str) -> Result<()> {
    let Site {
        project, region, ..
    } = &api.site;
    remove!(
        api,
        name,
        api.clients
            .routers
            .delete()
            .set_project(project)
            .set_region(region)
            .set_router(name)
    )
    .await
}
