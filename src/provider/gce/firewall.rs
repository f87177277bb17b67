//! The blueprint's firewall rules, aimed at machines by the network tag of their role.

use google_cloud_compute_v1::model::Firewall;
use google_cloud_compute_v1::model::firewall::Allowed;

use super::api::{Api, change, remove};
use super::network;
use super::site::{Design, Site, description, listed, name_in, text};
use crate::blueprint::FirewallRule;
use crate::engine::OnChange::Update;
use crate::engine::{Live, Resource};
use crate::error::Result;

pub const KIND: &str = "firewall";

pub fn wanted(design: &Design) -> Vec<Resource> {
    let firewall = |rule: FirewallRule| {
        network::within(
            design,
            design.marked(KIND, &format!("{}-{}", design.site.cluster, rule.name)),
        )
        .field(
            "sources",
            listed(rule.sources.iter().map(ToString::to_string)),
            Update,
        )
        .field(
            "targets",
            listed(rule.targets.iter().map(|role| design.site.tag(*role))),
            Update,
        )
        .field("allows", &rule.protocol, Update)
        .field("enabled", true, Update)
    };
    design
        .blueprint
        .firewall_rules()
        .into_iter()
        .map(firewall)
        .collect()
}

pub fn found(site: &Site, firewall: &Firewall) -> Live {
    let allows = firewall
        .allowed
        .iter()
        .map(|allowed| match &allowed.ports[..] {
            [] => text(&allowed.ip_protocol).into(),
            ports => format!("{}:{}", text(&allowed.ip_protocol), ports.join(",")),
        });
    let sources = [
        &firewall.source_ranges,
        &firewall.source_tags,
        &firewall.source_service_accounts,
    ];
    network::found_within(
        name_in(&firewall.network),
        site.live(KIND, &firewall.name, &firewall.description),
    )
    .field("sources", listed(sources.into_iter().flatten().cloned()))
    .field("targets", listed(firewall.target_tags.clone()))
    .field("allows", listed(allows))
    .field("enabled", firewall.disabled != Some(true))
}

fn body(site: &Site, resource: &Resource) -> Firewall {
    let allowed = match resource.value("allows").split_once(':') {
        Some((protocol, ports)) => Allowed::new()
            .set_ip_protocol(protocol)
            .set_ports(ports.split(',')),
        None => Allowed::new().set_ip_protocol(resource.value("allows")),
    };
    Firewall::new()
        .set_name(&resource.name)
        .set_description(description(resource))
        .set_network(network::link(site, resource))
        .set_source_ranges(resource.value("sources").split(','))
        .set_target_tags(resource.value("targets").split(','))
        .set_allowed([allowed])
        .set_disabled(false)
}

pub async fn create(api: &Api, resource: &Resource) -> Result<()> {
    change!(
        api,
        &resource.name,
        api.clients
            .firewalls
            .insert()
            .set_project(&api.site.project)
            .set_body(body(&api.site, resource))
    )
    .await
}

/// Replaces the whole rule, so that whatever somebody added to it goes.
pub async fn update(api: &Api, resource: &Resource) -> Result<()> {
    let request = || {
        api.clients
            .firewalls
            .update()
            .set_project(&api.site.project)
            .set_firewall(&resource.name)
    };
    change!(
        api,
        &resource.name,
        request().set_body(body(&api.site, resource))
    )
    .await
}

pub async fn delete(api: &Api, name: &str) -> Result<()> {
    remove!(
        api,
        name,
        api.clients
            .firewalls
            .delete()
            .set_project(&api.site.project)
            .set_firewall(name)
    )
    .await
}
