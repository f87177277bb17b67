//! A plan from profiles alone.

use super::{NO_CLUSTER_ID, NO_STORE_NAME, Options, Plan, design};
use crate::blueprint::Blueprint;
use crate::bundle;
use crate::cluster::desired::{self, Desired};
use crate::cluster::observed::Observed;
use crate::cluster::{Addons, rollout, tenants};
use crate::distribution::PublicAddresses;
use crate::error::Result;
use crate::profile::Loaded;
use crate::provider;
use crate::release::Artifacts;

/// With placeholders for all that only a provider or a release could tell.
pub fn desired_offline(blueprint: &Blueprint, addons: &Addons) -> Result<Desired> {
    let artifacts =
        Artifacts::placeholders(&blueprint.profile, &desired::wanted_artifacts(blueprint)?);
    let images = blueprint
        .groups
        .iter()
        .map(|group| (group.image.clone(), group.image.clone()))
        .collect();
    let scripts = provider::scripts(blueprint, NO_STORE_NAME)?;
    let bundles = bundle::Inputs {
        scripts: &scripts,
        artifacts: &artifacts,
        public: &PublicAddresses::new(),
        generation: 1,
    };
    Desired::new(
        blueprint,
        &desired::Inputs {
            cluster_id: NO_CLUSTER_ID,
            images: &images,
            bundles,
            addons,
        },
    )
}

/// Needs no credentials, network or release. Starts from nothing, or from `against` as if that were applied.
pub fn offline(loaded: &Loaded, against: Option<&Loaded>, options: Options) -> Result<Plan> {
    let old = against.map(|old| design(old, None)).transpose()?;
    let (blueprint, addons) = design(loaded, old.as_ref().map(|(old, _)| old))?;
    let mut observed = Observed::default();
    if let Some((old, old_addons)) = &old {
        tenants::refuse_stranding(old, &blueprint, Vec::new())?;
        observed = Observed::after_applying(old, desired_offline(old, old_addons)?);
    }
    let desired = desired_offline(&blueprint, &addons)?;
    let rollout = rollout::plan(
        &blueprint,
        desired,
        observed,
        NO_CLUSTER_ID,
        options.extent(),
    )?;
    Ok(Plan {
        blueprint,
        addons,
        rollout,
        old: old.map(|(old, _)| old),
    })
}
