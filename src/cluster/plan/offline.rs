//! A plan from profiles alone.

use super::{NO_CLUSTER_ID, NO_STORE_NAME, Options, Plan, design, rules};
use crate::blueprint::Blueprint;
use crate::bundle;
use crate::cluster::desired::{self, Desired};
use crate::cluster::observed::{History, Observed};
use crate::cluster::{Addons, rollout, tenants};
use crate::distribution::PublicAddresses;
use crate::error::Result;
use crate::pki::Epochs;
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
        epochs: Epochs::FIRST,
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
pub fn offline(loaded: &Loaded, against: Option<&Loaded>, options: &Options) -> Result<Plan> {
    let old = against.map(|old| design(old, None)).transpose()?;
    let (blueprint, addons) = design(loaded, old.as_ref().map(|(old, _)| old))?;
    let mut observed = Observed::default();
    if let Some((old, old_addons)) = &old {
        tenants::refuse_stranding(old, &blueprint, Vec::new())?;
        let mut problems = rules::versions(
            &blueprint,
            std::slice::from_ref(old),
            Default::default(),
            Default::default(),
        );
        problems.extend(rules::replicas(&blueprint, old, |_| {
            options.machines_only.then_some(super::NEEDS_WAITING)
        }));
        loaded.check(if problems.is_empty() {
            Ok(())
        } else {
            Err(problems)
        })?;
        observed = Observed::after_applying(old, desired_offline(old, old_addons)?);
        observed.history = History::new(&blueprint, &[old], None);
    }
    let desired = desired_offline(&blueprint, &addons)?;
    let rollout = rollout::plan(
        &blueprint,
        desired,
        observed,
        NO_CLUSTER_ID,
        options.extent(),
    )?;
    let plan = Plan {
        blueprint,
        addons,
        rollout,
        old: old.map(|(old, _)| old),
    };
    plan.refuse_unordered_replicas(options, |_| true)?;
    Ok(plan)
}
