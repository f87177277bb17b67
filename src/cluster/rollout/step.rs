//! Everything that `up` can do.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::engine::{self, Action, Change, Difference, ResourceId};
use crate::id::{GroupId, MachineId, PartitionId};

pub enum Step {
    /// Creates, changes or deletes a resource of the provider.
    Cloud(Box<Change>),
    Upload {
        key: String,
        path: Option<PathBuf>,
    },
    DeleteArtifact {
        key: String,
    },
    /// Gives some machines of a pool their new bundle ahead of the others.
    Release(Batch),
    /// Waits until those machines are healthy with it, and takes it back from them if they are not.
    AwaitReady(Batch),
    /// Gives a group its bundle.
    Publish(Publish),
    DeleteBundle {
        group: GroupId,
        folder: String,
    },
    /// Waits until a group's machines run their bundle, and repairs them.
    AwaitBoot(GroupId),
    Manifests {
        partition: PartitionId,
        digest: String,
    },
    Tenant {
        partition: PartitionId,
        name: String,
    },
    /// Gives every tenant of a partition a ready Network, and keeps its DNS to real nodes.
    Networks(PartitionId),
    Addons {
        partition: PartitionId,
        digest: String,
    },
    DeleteAddons(PartitionId),
    /// Evicts the pods of these machines, then removes the machines and their Nodes.
    Drain {
        pool: GroupId,
        machines: Vec<MachineId>,
    },
    /// Deletes the Nodes whose machines are gone.
    DeleteOrphans {
        partition: PartitionId,
        nodes: Vec<String>,
    },
}

#[derive(Clone)]
pub struct Batch {
    pub pool: GroupId,
    /// From 1.
    pub number: usize,
    pub machines: Vec<MachineId>,
}

pub struct Publish {
    pub group: GroupId,
    pub digest: String,
    /// The fingerprint of each unit.
    pub units: BTreeMap<String, String>,
    pub unit_changes: Vec<UnitChange>,
    /// An earlier run stopped half way, so some machines may run a third bundle.
    pub was_interrupted: bool,
}

/// A unit's fingerprint before and after, where it has one.
pub struct UnitChange {
    pub unit: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

/// A step, and what it takes in this plan.
pub struct Task {
    pub step: Step,
    pub action: Action,
    pub differences: Vec<Difference>,
}

impl Publish {
    pub fn may_restart_units(&self) -> bool {
        self.was_interrupted || !self.unit_changes.is_empty()
    }
}

impl Task {
    pub fn new(action: Action, step: Step) -> Self {
        Self {
            step,
            action,
            differences: Vec::new(),
        }
    }

    pub fn change(&self) -> Option<&Change> {
        match &self.step {
            Step::Cloud(change) => Some(change),
            _ => None,
        }
    }

    pub fn loses_data(&self) -> bool {
        self.change().is_some_and(Change::loses_data)
    }

    /// What it is meant to bring about, which a saved plan records and compares.
    pub fn settings(&self) -> BTreeMap<String, String> {
        let one = |name: &str, value: &str| BTreeMap::from([(name.to_string(), value.to_string())]);
        match &self.step {
            Step::Cloud(change) => change
                .wanted
                .as_ref()
                .map(|wanted| wanted.fields.shown())
                .unwrap_or_default(),
            Step::Publish(publish) => {
                let mut settings = one("digest", &publish.digest);
                settings.extend(
                    publish
                        .units
                        .iter()
                        .map(|(unit, print)| (unit_field(unit), print.clone())),
                );
                settings
            }
            Step::Manifests { digest, .. } | Step::Addons { digest, .. } => one("digest", digest),
            Step::AwaitBoot(_) | Step::Tenant { .. } | Step::Networks(_) => one("state", "ready"),
            Step::Release(Batch { machines, .. })
            | Step::AwaitReady(Batch { machines, .. })
            | Step::Drain { machines, .. } => one("machines", &machines.join(" ")),
            Step::DeleteOrphans { nodes, .. } => one("nodes", &nodes.join(" ")),
            Step::Upload { .. }
            | Step::DeleteArtifact { .. }
            | Step::DeleteBundle { .. }
            | Step::DeleteAddons(_) => BTreeMap::new(),
        }
    }
}

pub(super) fn unit_field(unit: &str) -> String {
    format!("unit:{unit}")
}

/// A stored artifact's name and the start of its digest.
fn artifact_name(key: &str) -> &str {
    let name = key.trim_start_matches("shared/");
    name.get(..name.len().saturating_sub(52)).unwrap_or(name)
}

impl engine::Task for Task {
    /// These are part of the JSON output and of saved plans.
    fn id(&self) -> ResourceId {
        let numbered = |kind, batch: &Batch| ResourceId {
            number: Some(batch.number),
            ..ResourceId::new(kind, &batch.pool)
        };
        match &self.step {
            Step::Cloud(change) => change.id.clone(),
            Step::Upload { key, .. } | Step::DeleteArtifact { key } => {
                ResourceId::new("artifact", artifact_name(key))
            }
            Step::Release(batch) => numbered("batch", batch),
            Step::AwaitReady(batch) => numbered("batch-ready", batch),
            Step::Publish(Publish { group, .. }) | Step::DeleteBundle { group, .. } => {
                ResourceId::new("bundle", group)
            }
            Step::AwaitBoot(group) => ResourceId::new("boot", group),
            Step::Manifests { partition, .. } => ResourceId::new("manifests", partition),
            Step::Tenant { name, .. } => ResourceId::new("tenant", name),
            Step::Networks(partition) => ResourceId::new("networks", partition),
            Step::Addons { partition, .. } | Step::DeleteAddons(partition) => {
                ResourceId::new("addons", partition)
            }
            Step::Drain { pool, .. } => ResourceId::new("drain", pool),
            Step::DeleteOrphans { partition, .. } => ResourceId::new("orphaned-nodes", partition),
        }
    }

    fn action(&self) -> Action {
        self.action
    }

    fn is_interruptible(&self) -> bool {
        match self.step {
            Step::Cloud(_)
            | Step::Upload { .. }
            | Step::DeleteArtifact { .. }
            | Step::Release(_)
            | Step::Publish(_)
            | Step::DeleteBundle { .. } => false,
            // Its machines must not be left with a bundle that fails.
            Step::AwaitReady(_) => false,
            Step::AwaitBoot(_)
            | Step::Manifests { .. }
            | Step::Tenant { .. }
            | Step::Networks(_)
            | Step::Addons { .. }
            | Step::DeleteAddons(_)
            | Step::Drain { .. }
            | Step::DeleteOrphans { .. } => true,
        }
    }
}
