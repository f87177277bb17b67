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
mod platform;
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

use std::net::Ipv4Addr;

use async_trait::async_trait;

use self::api::Api;
use super::{Machine, Provider};
use crate::blueprint::Blueprint;
use crate::engine::{Change, Client, Live};
use crate::error::Result;
use crate::id::GroupId;
use crate::state::Store;

impl Client for Api {}

#[async_trait]
impl Provider for Api {
    fn place(&self) -> String {
        format!("GCE project {}, zone {}", self.site.project, self.site.zone)
    }

    async fn preflight(&self, blueprint: &Blueprint, changes: &[&Change]) -> Result<Vec<String>> {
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
        let (stored, running) =
            futures::try_join!(bucket::cluster_names(self), machines::cluster_names(self))?;
        Ok([stored, running].concat())
    }

    async fn observe(&self) -> Result<Vec<Live>> {
        survey::observe(self).await
    }

    fn public_address(&self, group: &GroupId) -> Option<Ipv4Addr> {
        self.known_addresses().get(&**group).copied()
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

    async fn resize_pool(&self, change: &Change, size: u32) -> Result<()> {
        group::resize(self, change, size).await
    }

    async fn console(&self, machine: &Machine) -> Result<String> {
        console::tail(self, machine).await
    }

    fn silence_hint(&self) -> Option<&'static str> {
        Some(access::DELAY)
    }
}
