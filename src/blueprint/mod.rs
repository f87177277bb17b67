//! Every name, address and machine of a cluster, as a pure function of its profile and past allocations.

mod addresses;
mod compatibility;
mod firewall;
mod groups;
mod invariants;
mod machine_types;
mod ranges;
mod tenants;
#[cfg(test)]
mod tests;
mod warnings;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

pub use firewall::{FirewallRule, Protocol};
pub use machine_types::capacity;
pub use ranges::{nth, overlap};
pub use tenants::TenantMap;

use crate::profile::{Platform, Problem, Profile, Size};

pub const API_PORT: u16 = 6443;
pub const PROXY_PORT: u16 = 443;
/// Each node's share of its partition's pod range.
pub const POD_BLOCK_PREFIX: u8 = 24;

#[derive(Clone, Debug)]
pub struct Blueprint {
    pub profile: Profile,
    pub node_cidr: Ipv4Net,
    /// The part of `node_cidr` for masters and the proxy; all of it in an existing subnet.
    pub master_range: Ipv4Net,
    pub tps: Vec<TenantPartition>,
    pub rps: Vec<ResourcePartition>,
    /// Tenant partitions first, then Arktos' resource partitions.
    pub planes: Vec<ControlPlane>,
    pub groups: Vec<Group>,
    pub tenants: TenantMap,
    pub allocations: Allocations,
    pub warnings: Vec<String>,
}

/// What state records so that nothing is ever renumbered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Allocations {
    /// By purpose: `nodes`, `tp-1/services`, `rp-1/pods`, `rp-1/nodes`.
    pub ranges: BTreeMap<String, Ipv4Net>,
    /// First and last first octet of each tenant partition's Mizar VPCs.
    pub vpc_octets: BTreeMap<String, (u8, u8)>,
    /// Stock Kubernetes: the tenant partition that owns each resource partition.
    pub owners: BTreeMap<String, String>,
    /// `local`: each node's place in its partition's node and pod ranges.
    pub slots: BTreeMap<String, u32>,
    #[serde(default = "Pinned::first_release")]
    pub pinned: Pinned,
}

/// Choices that have changed between releases, as they were when the cluster was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pinned {
    /// Mizar's own script prepares its hosts, which must then run Ubuntu. A change would restart its daemons.
    pub mizar_prepares_hosts: bool,
    /// An image whose name does not tell its distribution is taken to have a usable etcd package.
    pub trusts_unknown_images: bool,
}

impl Pinned {
    fn first_release() -> Self {
        Self {
            mizar_prepares_hosts: true,
            trusts_unknown_images: true,
        }
    }
}

#[derive(Clone, Debug)]
pub struct TenantPartition {
    pub id: u32,
    pub name: String,
    pub service_cidr: Ipv4Net,
    pub vpc_octets: Option<(u8, u8)>,
}

#[derive(Clone, Debug)]
pub struct ResourcePartition {
    pub id: u32,
    pub name: String,
    pub pod_cidr: Ipv4Net,
    /// The part of `node_cidr` for this partition's nodes; all of it in an existing subnet.
    pub node_range: Ipv4Net,
    /// The control plane that holds its Node objects: its own with Arktos, else the owning tenant partition.
    pub home: String,
}

#[derive(Clone, Debug)]
pub struct ControlPlane {
    pub name: String,
    pub role: Role,
    pub service_cidr: Ipv4Net,
    /// Machine name and address of each replica.
    pub replicas: Vec<(String, Ipv4Addr)>,
    /// Where balancers listen for it when it has several replicas.
    pub balancer_port: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    TpMaster,
    RpMaster,
    Proxy,
    Node,
}

/// Machines that boot alike and share a bundle: one master, the proxy, or a pool of one partition.
#[derive(Clone, Debug)]
pub struct Group {
    /// For a master or the proxy, also the machine's name.
    pub name: String,
    pub role: Role,
    /// Empty for the proxy.
    pub partition: String,
    pub count: u32,
    /// The fixed internal address of a master or the proxy. These also get a public one, unless masters are private.
    pub address: Option<Ipv4Addr>,
    pub machine_type: String,
    /// `debian-12`, `ubuntu-22.04`, or the cloud's own name for an image.
    pub image: String,
    pub boot_disk: Disk,
    pub data_disk: Option<Disk>,
    pub spot: bool,
    pub pool: Option<PoolSettings>,
}

#[derive(Clone, Debug)]
pub struct PoolSettings {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<String>,
    /// Per machine.
    pub hollow_nodes: u32,
}

#[derive(Clone, Debug)]
pub struct Disk {
    pub size: Size,
    pub kind: String,
}

impl Blueprint {
    pub fn new(profile: &Profile, recorded: &Allocations) -> Result<Self, Vec<Problem>> {
        let mut problems = Vec::new();
        let mut plan = addresses::plan(profile, recorded, &mut problems);
        plan.allocations.pinned = recorded.pinned;
        let planes = groups::planes(profile, &plan, &mut problems);
        let mut blueprint = Self {
            profile: profile.clone(),
            node_cidr: plan.node_cidr,
            master_range: plan.master_range,
            groups: groups::groups(profile, &plan, &planes),
            tenants: TenantMap::new(profile),
            tps: plan.tps,
            rps: plan.rps,
            planes,
            allocations: plan.allocations,
            warnings: Vec::new(),
        };
        problems.extend(compatibility::problems(&blueprint));
        if problems.is_empty() {
            blueprint.allocations.slots = groups::slots(&blueprint, recorded);
            problems = invariants::violations(&blueprint);
        }
        blueprint.warnings = warnings::warnings(&blueprint);
        if problems.is_empty() {
            Ok(blueprint)
        } else {
            Err(problems)
        }
    }

    pub fn name(&self) -> &str {
        &self.profile.name
    }

    pub fn plane(&self, name: &str) -> Option<&ControlPlane> {
        self.planes.iter().find(|plane| plane.name == name)
    }

    pub fn tp(&self, name: &str) -> Option<&TenantPartition> {
        self.tps.iter().find(|tp| tp.name == name)
    }

    pub fn rp(&self, name: &str) -> Option<&ResourcePartition> {
        self.rps.iter().find(|rp| rp.name == name)
    }

    pub fn group(&self, name: &str) -> Option<&Group> {
        self.groups.iter().find(|group| group.name == name)
    }

    pub fn proxy(&self) -> Option<&Group> {
        self.groups.iter().find(|group| group.role == Role::Proxy)
    }

    pub fn planes_of(&self, role: Role) -> impl Iterator<Item = &ControlPlane> {
        self.planes.iter().filter(move |plane| plane.role == role)
    }

    pub fn pools_of<'a>(&'a self, rp: &'a str) -> impl Iterator<Item = &'a Group> {
        self.groups
            .iter()
            .filter(move |group| group.role == Role::Node && group.partition == rp)
    }

    /// The resource partitions whose nodes run this tenant partition's pods.
    pub fn rps_serving<'a>(&'a self, tp: &'a str) -> impl Iterator<Item = &'a ResourcePartition> {
        self.rps
            .iter()
            .filter(move |rp| self.profile.is_arktos() || rp.home == tp)
    }

    /// Hollow ones included.
    pub fn nodes_in(&self, rp: &str) -> u32 {
        self.pools_of(rp).map(Group::nodes).sum()
    }

    pub fn hollow_nodes_in(&self, rp: &str) -> u32 {
        self.pools_of(rp)
            .map(|pool| pool.count * pool.hollow_nodes())
            .sum()
    }

    pub fn has_real_nodes(&self, tp: &str) -> bool {
        self.rps_serving(tp)
            .flat_map(|rp| self.pools_of(&rp.name))
            .any(|pool| pool.runs_pods() && pool.count > 0)
    }

    /// The declared tenants that live on this partition.
    pub fn tenants_on<'a>(&'a self, tp: &'a str) -> impl Iterator<Item = &'a str> {
        let declared = self
            .profile
            .tenants
            .iter()
            .map(|tenant| tenant.name.as_str());
        declared.filter(move |name| self.tenants.owner(name) == Some(tp))
    }

    /// The Node objects that a control plane holds, hollow ones included.
    pub fn nodes_held_by(&self, plane: &str) -> u32 {
        self.rps
            .iter()
            .filter(|rp| rp.home == plane)
            .map(|rp| self.nodes_in(&rp.name))
            .sum()
    }

    /// EC2 carries no pod addresses, so there they travel in a tunnel.
    pub fn has_overlay(&self) -> bool {
        matches!(self.profile.provider.platform(), Platform::Aws(_))
    }

    pub fn pod_ranges(&self) -> Vec<Ipv4Net> {
        Ipv4Net::aggregate(&self.rps.iter().map(|rp| rp.pod_cidr).collect())
    }

    /// The address and pod block of a `local` node, where no cloud hands them out.
    pub fn fixed_node(&self, rp: &ResourcePartition, machine: &str) -> Option<(Ipv4Addr, Ipv4Net)> {
        let slot = *self.allocations.slots.get(machine)?;
        let block = Ipv4Net::new(
            nth(rp.pod_cidr, slot << (32 - POD_BLOCK_PREFIX)),
            POD_BLOCK_PREFIX,
        )
        .ok()?;
        Some((nth(rp.node_range, addresses::FIRST_USABLE + slot), block))
    }
}

impl TenantPartition {
    pub fn api_service_ip(&self) -> Ipv4Addr {
        nth(self.service_cidr, 1)
    }

    pub fn dns_service_ip(&self) -> Ipv4Addr {
        nth(self.service_cidr, 10)
    }
}

impl ControlPlane {
    pub fn first_master(&self) -> &str {
        self.replicas.first().map_or("", |(name, _)| name)
    }

    pub fn is_replicated(&self) -> bool {
        self.replicas.len() > 1
    }
}

impl Role {
    pub const ALL: [Self; 4] = [Self::TpMaster, Self::RpMaster, Self::Proxy, Self::Node];

    pub fn name(self) -> &'static str {
        match self {
            Self::TpMaster => "tp-master",
            Self::RpMaster => "rp-master",
            Self::Proxy => "proxy",
            Self::Node => "node",
        }
    }

    pub fn is_master(self) -> bool {
        matches!(self, Self::TpMaster | Self::RpMaster)
    }
}

impl Group {
    pub fn hollow_nodes(&self) -> u32 {
        self.pool.as_ref().map_or(0, |pool| pool.hollow_nodes)
    }

    /// The Node objects that a pool's machines register.
    pub fn nodes(&self) -> u32 {
        self.count * self.hollow_nodes().max(1)
    }

    pub fn runs_pods(&self) -> bool {
        self.role == Role::Node && self.hollow_nodes() == 0
    }

    /// The names that `local` gives the machines. Clouds name a pool's machines themselves.
    pub fn fixed_names(&self) -> Vec<String> {
        match self.role {
            Role::Node => (1..=self.count)
                .map(|number| format!("{}-{number}", self.name))
                .collect(),
            _ => vec![self.name.clone()],
        }
    }
}
