//! Plans: from nothing, from another profile, or from what is live.

mod design;
mod live;
mod offline;

pub use design::{design, fresh, restore};
pub use live::{LivePlan, live};
#[cfg(test)]
pub use offline::desired_offline;
pub use offline::offline;

use super::Addons;
use super::rollout::{Extent, Rollout, Task};
use crate::blueprint::Blueprint;
use crate::engine::{Change, Task as _};

/// Stands for the ID of a cluster that does not exist yet.
pub const NO_CLUSTER_ID: &str = "0000000000000000";
pub const NO_STORE_NAME: &str = "scaleout-bucket-named-when-applied";

pub struct Plan {
    pub blueprint: Blueprint,
    pub addons: Addons,
    pub rollout: Rollout,
    /// What it starts from.
    pub old: Option<Blueprint>,
}

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub machines_only: bool,
    pub renew_certificates: bool,
}

impl Plan {
    pub fn pending(&self) -> impl Iterator<Item = &Task> {
        self.rollout.tasks().filter(|task| task.is_pending())
    }

    pub fn has_changes(&self) -> bool {
        self.pending().next().is_some()
    }

    /// Of the provider's resources, those that are kept included.
    pub fn resource_changes(&self) -> Vec<&Change> {
        self.rollout.tasks().filter_map(Task::change).collect()
    }
}

impl Options {
    fn extent(self) -> Extent {
        if self.machines_only {
            Extent::MachinesOnly
        } else {
            Extent::Everything
        }
    }
}
