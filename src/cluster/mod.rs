//! Whole-cluster work: planning against what is live, applying, and tearing down.

mod addons;
mod boot;
mod drain;
pub mod fleet;
pub mod gathered;
pub mod graph;
pub mod kubeconfigs;
mod observe;
mod orphans;
pub mod plan;
mod publish;
pub mod requests;
mod rollout;
pub mod steps;
pub mod teardown;
mod tenant_dns;
mod tenants;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

pub use addons::Addons;
pub use tenants::{names as tenant_names, network_fault, token as tenant_token};

use crate::blueprint::{API_PORT, Blueprint, ControlPlane, PROXY_PORT};
use crate::distribution::{Identity, PublicAddresses};
use crate::engine::retry;
use crate::error::{Error, Result};
use crate::kube::{Api, Credential};
use crate::pki::{Authority, Item};
use crate::provider::{Machine, Provider};
use crate::state::{State, Store};
use fleet::Fleet;

/// A line of progress.
pub type Note<'a> = &'a (dyn Fn(&str) + Sync);

/// A cluster that has a store and state.
#[derive(Clone)]
pub struct Cluster {
    pub provider: Arc<dyn Provider>,
    pub store: Store,
    pub state: State,
    pub blueprint: Blueprint,
    pub fleet: Arc<Fleet>,
}

pub fn not_found(provider: &dyn Provider, name: &str) -> Error {
    Error::failed(format!(
        "there is no cluster {name} in {}",
        provider.place()
    ))
    .hint("`scaleout list` shows the clusters there, and `scaleout up` makes one")
}

impl Cluster {
    pub fn new(
        provider: Arc<dyn Provider>,
        store: Store,
        state: State,
        blueprint: Blueprint,
    ) -> Self {
        let fleet = Arc::new(Fleet::new(
            provider.clone(),
            store.clone(),
            blueprint.profile.provider.is_local(),
        ));
        Self {
            provider,
            store,
            state,
            blueprint,
            fleet,
        }
    }

    /// As the last `up` left it, whatever the profile says now.
    pub async fn open(provider: Arc<dyn Provider>, name: &str) -> Result<Self> {
        let store = retry(|| provider.open_store())
            .await?
            .ok_or_else(|| not_found(&*provider, name))?;
        let lost = || {
            Error::failed(format!("{} holds no state", store.location))
                .hint("finish the cluster with `scaleout up`, or remove it with `scaleout down`")
        };
        let state = State::load(&store).await?.ok_or_else(lost)?;
        let blueprint = state.layout.blueprint()?;
        // For the public addresses.
        retry(|| provider.observe()).await?;
        Ok(Self::new(provider, store, state, blueprint))
    }

    pub fn authority(&self) -> Result<String> {
        self.state
            .mint()
            .pem(&Item::AuthorityCertificate(Authority::Servers))
    }

    pub fn admin(&self, plane: &ControlPlane) -> Result<(String, String)> {
        self.state.mint().client(
            &Authority::Clients(plane.name.clone()),
            &Identity::Admin.subject(self.blueprint.profile.is_arktos()),
        )
    }

    pub fn client(&self, servers: Vec<String>, credential: Credential) -> Result<Api> {
        Api::new(
            servers,
            &self.authority()?,
            credential,
            self.blueprint.profile.is_arktos(),
        )
    }

    pub fn admin_client(&self, plane: &ControlPlane, servers: Vec<String>) -> Result<Api> {
        let (certificate, key) = self.admin(plane)?;
        self.client(servers, Credential::Pem(certificate + &key))
    }

    /// Where this computer reaches a master or the proxy.
    pub fn address_of(&self, machine: &str) -> Option<Ipv4Addr> {
        if self.blueprint.profile.provider.has_public_masters() {
            self.provider.public_address(machine)
        } else {
            self.blueprint.group(machine)?.address
        }
    }

    /// None while the machine is off: its address may then lead anywhere.
    pub fn url_of(&self, machine: &str, port: u16, machines: &[Machine]) -> Option<String> {
        let found = machines
            .iter()
            .find(|found| found.name == machine && found.running)?;
        // While masters become public, an address is reserved before its machine has it.
        let was_private = self
            .state
            .previous
            .as_ref()
            .is_some_and(|old| !old.profile.provider.has_public_masters());
        let address = if was_private && found.public_address.is_none() {
            found.address
        } else {
            self.address_of(machine).or(found.public_address)
        };
        Some(format!("https://{}:{port}", address?))
    }

    /// Speaks to the replicas themselves, so that scaleout does not depend on the proxy.
    pub async fn api(&self, plane: &ControlPlane) -> Result<Api> {
        let view = self.fleet.view().await?;
        self.admin_client(
            plane,
            plane
                .replicas
                .iter()
                .filter_map(|(name, _)| self.url_of(name, API_PORT, &view.machines))
                .collect(),
        )
    }

    pub async fn api_of(&self, partition: &str) -> Result<Api> {
        self.api(
            self.blueprint
                .plane(partition)
                .ok_or_else(|| Error::failed(format!("{partition} has no control plane")))?,
        )
        .await
    }

    /// The machine and port that outlive any one replica.
    pub fn front_of<'a>(&'a self, plane: &'a ControlPlane) -> (&'a str, u16) {
        match self.blueprint.proxy().filter(|_| plane.is_replicated()) {
            Some(proxy) => (&proxy.name, plane.balancer_port),
            None => (plane.first_master(), API_PORT),
        }
    }

    /// The machine and port that route by tenant.
    pub fn router(&self) -> Option<(&str, u16)> {
        self.blueprint
            .proxy()
            .filter(|_| self.blueprint.profile.routes_tenants())
            .map(|proxy| (proxy.name.as_str(), PROXY_PORT))
    }
}

pub fn public_addresses(provider: &dyn Provider, blueprint: &Blueprint) -> PublicAddresses {
    let is_public = blueprint.profile.provider.has_public_masters();
    let fixed = blueprint
        .groups
        .iter()
        .filter(|group| is_public && group.address.is_some());
    fixed
        .filter_map(|group| Some((group.name.clone(), provider.public_address(&group.name)?)))
        .collect::<BTreeMap<String, Ipv4Addr>>()
}
