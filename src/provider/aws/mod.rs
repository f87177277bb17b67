//! The AWS provider: one zone of EC2, with IAM roles and an S3 bucket.

mod activities;
mod api;
mod blockers;
mod bucket;
mod cloud;
mod console;
mod encryption;
mod graph;
mod images;
mod kinds;
mod launch;
mod machines;
mod preflight;
mod renewing;
mod tags;

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
pub use graph::resources;
use serde_json::json;

use self::cloud::{Cloud, id_of};
use super::{Machine, Provider};
use crate::blueprint::{Blueprint, Group};
use crate::engine::{Change, Driver, Live, Resource};
use crate::error::Result;
use crate::profile::Aws;
use crate::state::Store;
use crate::template;

pub fn public_address_id(group: &Group) -> String {
    address_id(&group.name)
}

fn address_id(group: &str) -> String {
    format!("{}/{group}", kinds::address::KIND)
}

pub fn boot_fragment(settings: &Aws, store_name: &str) -> Result<String> {
    let values = json!({"bucket": store_name, "region": settings.region(), "data_volume": launch::NO_VOLUME_YET});
    template::render(include_str!("../../../templates/boot/aws.sh"), &values)
}

pub async fn connect(
    settings: &Aws,
    cluster_name: &str,
    timeout: Option<Duration>,
) -> Result<Box<dyn Provider>> {
    Ok(Box::new(Cloud::new(settings, cluster_name, timeout)?))
}

#[async_trait]
impl Driver for Cloud {
    async fn create(&self, resource: &Resource) -> Result<()> {
        kinds::named(&resource.kind)?.create(self, resource).await
    }

    async fn update(&self, resource: &Resource, live: &Live) -> Result<()> {
        kinds::named(&resource.kind)?
            .update(self, resource, live)
            .await
    }

    async fn delete(&self, live: &Live) -> Result<()> {
        kinds::named(&live.kind)?.delete(self, live).await?;
        self.forget(live);
        Ok(())
    }
}

#[async_trait]
impl Provider for Cloud {
    fn place(&self) -> String {
        match self.account.get() {
            Some(account) => format!("AWS account {account}, zone {}", self.settings.zone),
            None => format!("AWS zone {}", self.settings.zone),
        }
    }

    async fn preflight(&self, blueprint: &Blueprint, changes: &[Change]) -> Result<Vec<String>> {
        preflight::problems(self, blueprint, changes).await
    }

    async fn warnings(&self, changes: &[Change]) -> Vec<String> {
        encryption::warning(self, changes)
            .await
            .into_iter()
            .collect()
    }

    async fn resolve_image(&self, image: &str) -> Result<String> {
        images::resolve(self, image).await
    }

    async fn store_name(&self) -> Result<String> {
        bucket::name(self).await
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
        let listed = try_join_all(kinds::ALL.map(|(_, kind)| kind.list(self))).await?;
        let found = with_our_names(listed.into_iter().flatten().collect());
        self.learn(&found);
        Ok(found)
    }

    fn public_address(&self, group: &str) -> Option<Ipv4Addr> {
        self.allocated(&address_id(group))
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
        console::read(self, &machine.handle).await
    }
}

/// Turns AWS's IDs in fields and dependencies into resource IDs, so that they compare with the plan's.
fn with_our_names(mut found: Vec<Live>) -> Vec<Live> {
    // Of twins the engine keeps the first, which should be the one in use.
    let used: HashSet<String> = found
        .iter()
        .flat_map(|live| live.depends_on.clone())
        .collect();
    found.sort_by_key(|live| (!used.contains(id_of(live)), live.depends_on.is_empty()));
    let owned = found
        .iter()
        .filter(|live| live.owner.is_some() && !id_of(live).is_empty());
    let names: HashMap<String, String> = owned
        .map(|live| (id_of(live).into(), live.id.clone()))
        .collect();
    for text in found
        .iter_mut()
        .flat_map(|live| live.fields.values_mut().chain(&mut live.depends_on))
    {
        if let Some(name) = names.get(text) {
            text.clone_from(name);
        }
    }
    found
}
