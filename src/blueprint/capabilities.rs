//! What differs between providers. Each supplies this, and other code asks its fields, never which provider it has.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug)]
pub struct Capabilities {
    /// Its key in a profile.
    pub name: &'static str,
    /// Where the cluster is, as far as that can never change. Only compared.
    pub location: Vec<Option<String>>,
    pub machine_defaults: MachineDefaults,
    /// Whether machine types, disks and images mean anything here.
    pub sizes_machines: bool,
    /// The one image there is, if there is no choice.
    pub only_image: Option<&'static str>,
    pub max_machines: Option<u32>,
    pub pod_routing: PodRouting,
    /// The plan names the nodes and fixes their addresses. Otherwise the provider does so as they start.
    pub plans_nodes: bool,
    /// The machines share a subnet that is not ours to divide.
    pub has_existing_subnet: bool,
    pub exposure: Exposure,
    /// How to give machines a way out, if they have none.
    pub outbound_remedy: Option<&'static str>,
    /// A machine runs as soon as its step has ended, so one that is off after that has failed.
    pub starts_at_once: bool,
    /// How often a settled machine reads the store. Clouds charge for each read.
    pub agent_interval: Duration,
    /// How long a listing of machines and reports is reused.
    pub listing_interval: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MachineDefaults {
    pub master_type: String,
    pub node_type: String,
    pub boot_disk_type: String,
    pub data_disk_type: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PodRouting {
    /// The network routes each node's block to it, and its firewall sees pods' own addresses.
    Native,
    /// The network carries no pod address, so they travel in a tunnel. A node's block follows from its address.
    Overlay,
}

/// Who can reach the machines.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exposure {
    /// Only this computer, which has an address for each master and the proxy.
    ThisHost,
    /// Whoever is in `network.allowedCidrs`.
    Firewalled {
        public_masters: bool,
        public_nodes: bool,
    },
}

impl Capabilities {
    pub fn is_firewalled(&self) -> bool {
        self.exposure != Exposure::ThisHost
    }

    /// Otherwise this computer reaches every machine by its internal address.
    pub fn has_public_masters(&self) -> bool {
        match self.exposure {
            Exposure::ThisHost => true,
            Exposure::Firewalled { public_masters, .. } => public_masters,
        }
    }
}
