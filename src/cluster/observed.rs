//! What exists and how healthy it is, as far as a plan needs to know. Plain data; `observe` finds it.

use std::collections::{BTreeMap, BTreeSet};

use super::desired::Desired;
use crate::blueprint::{Blueprint, Role};
use crate::engine::{Live, Resource};
use crate::id::{GroupId, MachineId, PartitionId};

#[derive(Clone, Default)]
pub struct Observed {
    pub resources: Vec<Live>,
    /// By key in the store.
    pub artifacts: BTreeSet<String>,
    pub bundles: BTreeMap<GroupId, StoredBundle>,
    pub health: Health,
}

#[derive(Clone)]
pub struct StoredBundle {
    pub folder: String,
    /// None when a run ended half way between two bundles.
    pub digest: Option<String>,
    /// The fingerprint of each unit. Read only where the digest is not the desired one.
    pub units: BTreeMap<String, String>,
}

/// What machines and API servers say.
#[derive(Clone, Default)]
pub struct Health {
    /// Those of one group are in the order of their names, shorter ones first.
    pub machines: Vec<MachineHealth>,
    /// Those that have a master.
    pub partitions: BTreeMap<PartitionId, PartitionHealth>,
}

#[derive(Clone)]
pub struct MachineHealth {
    pub id: MachineId,
    pub group: GroupId,
    pub is_node: bool,
    /// None for the proxy, and where no recorded profile has its group.
    pub partition: Option<PartitionId>,
    /// What keeps it from running its group's stored bundle.
    pub obstacle: Option<String>,
    /// None while it is off or silent.
    pub agent: Option<AgentHealth>,
}

#[derive(Clone)]
pub struct AgentHealth {
    /// The digest of the bundle that it runs.
    pub applied: String,
    pub follows_pins: bool,
    pub is_etcd_up: bool,
    pub is_api_up: bool,
}

#[derive(Clone)]
pub enum PartitionHealth {
    Unreachable,
    Serving(PartitionContents),
}

#[derive(Clone, Default)]
pub struct PartitionContents {
    /// The digest of scaleout's own objects, once they have been applied.
    pub manifests: Option<String>,
    pub addons: Option<String>,
    /// The declared ones that have their administrator.
    pub tenants: BTreeSet<String>,
    pub network_fault: Option<String>,
    /// The names of Nodes whose machine is gone.
    pub orphans: Vec<String>,
}

impl Health {
    pub fn machines_of<'a>(
        &'a self,
        group: &'a GroupId,
    ) -> impl Iterator<Item = &'a MachineHealth> {
        self.machines
            .iter()
            .filter(move |machine| machine.group == *group)
    }

    /// Whether a pool's resource partition is still there after the change.
    pub fn partition_stays(&self, pool: &GroupId, blueprint: &Blueprint) -> bool {
        self.machines_of(pool).any(|machine| {
            machine
                .partition
                .is_some_and(|rp| blueprint.rp(rp).is_some())
        })
    }

    pub fn agent_of<'a>(&'a self, master: &'a GroupId) -> Option<&'a AgentHealth> {
        self.machines_of(master).next()?.agent.as_ref()
    }
}

impl Observed {
    /// What would be found once a blueprint is applied and healthy; lets two profiles be compared offline.
    pub fn after_applying(blueprint: &Blueprint, desired: Desired) -> Self {
        let mut observed = Self {
            resources: desired.resources.iter().map(Resource::as_live).collect(),
            artifacts: desired.artifacts.into_keys().collect(),
            ..Self::default()
        };
        for (group, bundle) in blueprint.groups.iter().zip(desired.bundles) {
            let is_master = group.role.is_master();
            let agent = AgentHealth {
                applied: bundle.digest.clone(),
                follows_pins: true,
                is_etcd_up: is_master,
                is_api_up: is_master,
            };
            observed
                .health
                .machines
                .extend(group.fixed_names().into_iter().map(|id| MachineHealth {
                    id,
                    group: group.name.clone(),
                    is_node: group.role == Role::Node,
                    partition: group.partition,
                    obstacle: None,
                    agent: Some(agent.clone()),
                }));
            let stored = StoredBundle {
                folder: bundle.folder,
                digest: Some(bundle.digest),
                units: bundle.units,
            };
            observed.bundles.insert(bundle.group, stored);
        }
        for partition in desired.partitions {
            let contents = PartitionContents {
                manifests: Some(partition.manifests),
                addons: partition.addons,
                tenants: partition.tenants.into_iter().collect(),
                ..PartitionContents::default()
            };
            observed
                .health
                .partitions
                .insert(partition.id, PartitionHealth::Serving(contents));
        }
        observed
    }
}
