//! A subnet for the masters and one per resource partition, whose secondary range holds its pods.
//!
//! They are apart so that a node, whose address GCE chooses, can never take that of a future master.

use google_cloud_compute_v1::model::{Subnetwork, SubnetworkSecondaryRange};
use ipnet::Ipv4Net;

use super::api::{Api, change, remove};
use super::network;
use super::site::{Design, Site, description, name_in, text};
use crate::blueprint::Group;
use crate::engine::{Live, OnChange, Resource};
use crate::error::Result;

pub const KIND: &str = "subnet";
pub const POD_RANGE_NAME: &str = "pods";
pub const NEVER_MOVES: OnChange =
    OnChange::Refuse("addresses never move; use a new partition or cluster");

fn own_name(design: &Design, part: &str) -> String {
    format!("{}-{part}", design.site.cluster)
}

pub fn name_for(design: &Design, group: &Group) -> String {
    let part = if group.address.is_some() {
        "masters"
    } else {
        &group.partition
    };
    design
        .settings
        .subnet
        .clone()
        .unwrap_or_else(|| own_name(design, part))
}

pub fn wanted(design: &Design) -> Vec<Resource> {
    if design.settings.subnet.is_some() {
        return Vec::new();
    }
    let subnet = |part: &str, range: Ipv4Net| {
        network::within(design, design.marked(KIND, &own_name(design, part))).field(
            "range",
            range,
            NEVER_MOVES,
        )
    };
    let of_nodes = design
        .blueprint
        .rps
        .iter()
        .map(|rp| subnet(&rp.name, rp.node_range).field("pods", rp.pod_cidr, NEVER_MOVES));
    [subnet("masters", design.blueprint.master_range)]
        .into_iter()
        .chain(of_nodes)
        .collect()
}

pub fn found(site: &Site, subnet: &Subnetwork) -> Live {
    let pods = subnet
        .secondary_ip_ranges
        .iter()
        .find(|range| text(&range.range_name) == POD_RANGE_NAME);
    network::found_within(
        name_in(&subnet.network),
        site.live(KIND, &subnet.name, &subnet.description),
    )
    .field("range", text(&subnet.ip_cidr_range))
    .field(
        "pods",
        pods.map_or("none", |range| text(&range.ip_cidr_range)),
    )
}

pub async fn create(api: &Api, resource: &Resource) -> Result<()> {
    let Site {
        project, region, ..
    } = &api.site;
    let pods = resource.fields.get("pods").map(|pods| &pods.value);
    let pods = pods.map(|pods| {
        SubnetworkSecondaryRange::new()
            .set_range_name(POD_RANGE_NAME)
            .set_ip_cidr_range(pods)
    });
    let body = Subnetwork::new()
        .set_name(&resource.name)
        .set_description(description(resource))
        .set_network(network::link(&api.site, resource))
        .set_ip_cidr_range(resource.value("range"))
        .set_secondary_ip_ranges(pods)
        // Nodes reach the bucket without waiting for NAT, or paying for it.
        .set_private_ip_google_access(true);
    change!(
        api,
        &resource.name,
        api.clients
            .subnets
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
            .subnets
            .delete()
            .set_project(project)
            .set_region(region)
            .set_subnetwork(name)
    )
    .await
}
