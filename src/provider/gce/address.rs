//! The reserved addresses of a master or the proxy, which outlive its machine.

use google_cloud_compute_v1::model::Address;
use google_cloud_compute_v1::model::address::AddressType;

use super::api::{Api, change, read, remove, still_there};
use super::site::{Design, Site, description, id, text};
use super::subnet;
use crate::blueprint::Group;
use crate::engine::{Live, OnChange, Resource};
use crate::error::Result;

pub const KIND: &str = "address";
pub const INTERNAL_FIELD: &str = "internal";

pub fn internal_name(group: &str) -> String {
    format!("{group}-internal")
}

/// In a subnet that is shared with nodes or strangers, the internal address needs reserving too.
pub fn internal_id(design: &Design, group: &Group) -> Option<String> {
    design
        .settings
        .subnet
        .as_ref()
        .and(group.address)
        .map(|_| id(KIND, &internal_name(&group.name)))
}

pub fn wanted(design: &Design, group: &Group) -> Vec<Resource> {
    let mut addresses = Vec::new();
    if design.settings.has_public_masters() {
        addresses.push(
            design
                .marked(KIND, &group.name)
                .field("assigned", true, OnChange::Update),
        );
    }
    if let Some((existing, address)) = design.settings.subnet.as_ref().zip(group.address) {
        let mut internal = design.marked(KIND, &internal_name(&group.name));
        internal.spec["subnet"] = design.site.regional("subnetworks", existing).into();
        addresses.push(internal.field(INTERNAL_FIELD, address, subnet::NEVER_MOVES));
    }
    addresses
}

pub fn found(api: &Api, address: &Address) -> Live {
    let live = api.site.live(KIND, &address.name, &address.description);
    if address.address_type == Some(AddressType::Internal) {
        return live.field(INTERNAL_FIELD, text(&address.address));
    }
    // A run that was killed can leave an address that is listed before it has its value.
    let assigned = live.owner.is_some() && remember(api, address).is_some();
    live.field("assigned", assigned)
}

fn remember(api: &Api, address: &Address) -> Option<()> {
    api.known_addresses().insert(
        text(&address.name).into(),
        text(&address.address).parse().ok()?,
    );
    Some(())
}

pub async fn create(api: &Api, resource: &Resource) -> Result<()> {
    let Site {
        project, region, ..
    } = &api.site;
    let mut body = Address::new()
        .set_name(&resource.name)
        .set_description(description(resource));
    let subnet = resource.spec["subnet"].as_str();
    if let Some(subnet) = subnet {
        body = body
            .set_address_type(AddressType::Internal)
            .set_subnetwork(subnet);
        body = body.set_address(resource.value(INTERNAL_FIELD));
    }
    change!(
        api,
        &resource.name,
        api.clients
            .addresses
            .insert()
            .set_project(project)
            .set_region(region)
            .set_body(body.clone())
    )
    .await?;
    if subnet.is_none() {
        learn(api, &resource.name).await
    } else {
        Ok(())
    }
}

/// Finds out which public address GCE chose.
pub async fn learn(api: &Api, name: &str) -> Result<()> {
    let Site {
        project, region, ..
    } = &api.site;
    let request = || {
        api.clients
            .addresses
            .get()
            .set_project(project)
            .set_region(region)
            .set_address(name)
    };
    api.wait_for("its value", || async {
        Ok(remember(
            api,
            &still_there(read!(api, name, request()).await?)?,
        ))
    })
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
            .addresses
            .delete()
            .set_project(project)
            .set_region(region)
            .set_address(name)
    )
    .await
}
