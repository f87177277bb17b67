//! The GCE provider. Each resource kind has a file that says how it is wanted, found, created and deleted.

mod access;
mod account;
mod address;
mod api;
mod bucket;
mod console;
mod disk;
mod firewall;
mod group;
mod image;
mod instance;
mod login;
mod machines;
mod members;
mod network;
mod pod_range;
mod policy;
mod preflight;
mod quota;
mod refusal;
mod renewing;
mod router;
mod shape;
mod site;
mod subnet;
mod survey;
mod template;
mod trace;

use std::collections::HashSet;
use std::net::Ipv4Addr;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;

use self::api::Api;
use self::site::{Design, Site};
use super::{Inputs, Machine, Provider};
use crate::blueprint::{Blueprint, Group};
use crate::engine::{Change, Driver, Live, Resource};
use crate::error::{Error, Result};
use crate::profile::Gce;
use crate::state::Store;

pub fn resources(settings: &Gce, blueprint: &Blueprint, inputs: &Inputs) -> Result<Vec<Resource>> {
    let design = Design {
        settings,
        blueprint,
        inputs,
        site: Site::new(settings, blueprint.name()),
    };
    let mut resources = Vec::from_iter(network::wanted(&design));
    resources.extend(subnet::wanted(&design));
    resources.extend(pod_range::wanted(&design));
    resources.extend(firewall::wanted(&design));
    resources.extend(router::wanted(&design));
    resources.extend(account::wanted(&design));
    resources.push(access::wanted(&design));
    for group in &blueprint.groups {
        let shape = shape::Shape::of(&design, group)?;
        if group.address.is_some() {
            resources.extend(address::wanted(&design, group));
            resources.extend(disk::wanted(&design, group));
            resources.push(instance::wanted(&design, group, &shape));
        } else {
            let template = template::wanted(&design, group, &shape);
            let pool = group::wanted(&design, group, &shape, &template);
            resources.extend([template, pool]);
        }
    }
    check_names(&resources)?;
    Ok(resources)
}

/// Nothing is worth creating if a later resource could not have its name.
fn check_names(resources: &[Resource]) -> Result<()> {
    let mut taken = HashSet::new();
    for resource in resources {
        for name in group::names_taken_by(resource) {
            let limit = if resource.kind == group::KIND {
                group::LONGEST_NAME
            } else {
                site::LONGEST_NAME
            };
            let fault = if resource.name.len() > limit {
                format!("is longer than the {limit} characters that GCE allows")
            } else if !taken.insert((&resource.kind, name.clone())) {
                "would be used twice".into()
            } else {
                continue;
            };
            let error = Error::invalid(format!("the {} name {name} {fault}", resource.kind));
            return Err(
                error.hint("choose a shorter or different name for the cluster or the pool")
            );
        }
    }
    Ok(())
}

pub fn public_address_id(group: &Group) -> String {
    site::id(address::KIND, &group.name)
}

pub fn boot_fragment(_: &Gce, store_name: &str) -> Result<String> {
    crate::template::render(
        include_str!("../../../templates/boot/gce.sh"),
        &json!({"bucket": store_name}),
    )
}

pub async fn connect(
    settings: &Gce,
    cluster_name: &str,
    timeout: Option<Duration>,
) -> Result<Box<dyn Provider>> {
    Ok(Box::new(
        Api::new(Site::new(settings, cluster_name), timeout).await?,
    ))
}

fn unsupported(verb: &str, kind: &str) -> Error {
    Error::failed(format!("the GCE provider cannot {verb} a {kind}"))
}

#[async_trait]
impl Driver for Api {
    async fn create(&self, resource: &Resource) -> Result<()> {
        match resource.kind.as_str() {
            network::KIND => network::create(self, resource).await,
            subnet::KIND => subnet::create(self, resource).await,
            pod_range::KIND => pod_range::create(self, resource).await,
            firewall::KIND => firewall::create(self, resource).await,
            router::KIND => router::create(self, resource).await,
            account::KIND => account::create(self, resource).await,
            access::KIND => access::grant(self, resource).await,
            address::KIND => address::create(self, resource).await,
            disk::KIND => disk::create(self, resource).await,
            instance::KIND => instance::create(self, resource).await,
            template::KIND => template::create(self, resource).await,
            group::KIND => group::converge(self, resource, None).await,
            other => Err(unsupported("create", other)),
        }
    }

    async fn update(&self, resource: &Resource, live: &Live) -> Result<()> {
        match resource.kind.as_str() {
            firewall::KIND => firewall::update(self, resource).await,
            access::KIND => access::grant(self, resource).await,
            address::KIND => address::learn(self, &resource.name).await,
            disk::KIND => disk::update(self, resource).await,
            instance::KIND => instance::update(self, resource).await,
            group::KIND => group::converge(self, resource, Some(live)).await,
            other => Err(unsupported("update", other)),
        }
    }

    async fn delete(&self, live: &Live) -> Result<()> {
        match live.kind.as_str() {
            network::KIND => network::delete(self, &live.name).await,
            subnet::KIND => subnet::delete(self, &live.name).await,
            pod_range::KIND => pod_range::delete(self, live).await,
            firewall::KIND => firewall::delete(self, &live.name).await,
            router::KIND => router::delete(self, &live.name).await,
            account::KIND => account::delete(self, &live.name).await,
            access::KIND => access::revoke(self).await,
            address::KIND => address::delete(self, &live.name).await,
            disk::KIND => disk::delete(self, &live.name).await,
            instance::KIND => instance::delete(self, &live.name).await,
            template::KIND => template::delete(self, &live.name).await,
            group::KIND => group::delete(self, live).await,
            other => Err(unsupported("delete", other)),
        }
    }
}

#[async_trait]
impl Provider for Api {
    fn place(&self) -> String {
        format!("GCE project {}, zone {}", self.site.project, self.site.zone)
    }

    async fn preflight(&self, blueprint: &Blueprint, changes: &[Change]) -> Result<Vec<String>> {
        preflight::problems(self, blueprint, changes).await
    }

    async fn resolve_image(&self, image: &str) -> Result<String> {
        image::resolve(self, image).await
    }

    async fn store_name(&self) -> Result<String> {
        Ok(bucket::name(&self.site))
    }

    async fn open_store(&self) -> Result<Option<Store>> {
        bucket::open(self).await
    }

    async fn create_store(&self, cluster_id: &str) -> Result<Store> {
        bucket::create(self, cluster_id).await
    }

    async fn delete_store(&self) -> Result<()> {
        bucket::delete(self).await
    }

    async fn cluster_names(&self) -> Result<Vec<String>> {
        bucket::cluster_names(self).await
    }

    async fn observe(&self) -> Result<Vec<Live>> {
        survey::observe(self).await
    }

    fn public_address(&self, group: &str) -> Option<Ipv4Addr> {
        self.known_addresses().get(group).copied()
    }

    async fn machines(&self, cluster_id: &str) -> Result<Vec<Machine>> {
        machines::list(self, cluster_id).await
    }

    async fn set_running(&self, machines: &[Machine], running: bool) -> Result<()> {
        machines::set_running(self, machines, running).await
    }

    async fn remove_machines(&self, machines: &[Machine]) -> Result<()> {
        machines::remove(self, machines).await
    }

    async fn console(&self, machine: &Machine) -> Result<String> {
        console::tail(self, machine).await
    }

    fn silence_hint(&self) -> Option<&'static str> {
        Some(access::DELAY)
    }
}
