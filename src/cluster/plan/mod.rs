//! Plans: from nothing, from another profile, or from what is live.

mod design;
mod live;
mod offline;

pub use design::design;
pub use live::{LivePlan, live};
pub use offline::offline;

use super::Addons;
use crate::blueprint::Blueprint;
use crate::engine::Change;

/// Stands for the ID of a cluster that does not exist yet.
pub const NO_CLUSTER_ID: &str = "0000000000000000";
pub const NO_STORE_NAME: &str = "scaleout-bucket-named-when-applied";

pub struct Plan {
    pub blueprint: Blueprint,
    pub addons: Addons,
    pub changes: Vec<Change>,
    /// What it starts from.
    pub old: Option<Blueprint>,
}

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub machines_only: bool,
    pub renew_certificates: bool,
}
