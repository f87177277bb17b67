//! A plan from profiles alone.

use std::collections::BTreeSet;

use super::{NO_CLUSTER_ID, NO_STORE_NAME, Options, Plan, design};
use crate::blueprint::Blueprint;
use crate::bundle;
use crate::cluster::fleet::View;
use crate::cluster::{Addons, graph, rollout, tenants};
use crate::distribution::PublicAddresses;
use crate::engine::{self, Resource};
use crate::error::Result;
use crate::profile::Loaded;
use crate::provider::{self, Machine};
use crate::release::Artifacts;

fn offline_resources(
    blueprint: &Blueprint,
    addons: &Addons,
    options: Options,
) -> Result<Vec<Resource>> {
    let artifacts =
        Artifacts::placeholders(&blueprint.profile, &graph::wanted_artifacts(blueprint)?);
    let images = blueprint
        .groups
        .iter()
        .map(|group| (group.image.clone(), group.image.clone()))
        .collect();
    let scripts = provider::scripts(&blueprint.profile, NO_STORE_NAME)?;
    let bundles = bundle::Inputs {
        scripts: &scripts,
        artifacts: &artifacts,
        public: &PublicAddresses::new(),
        generation: 1,
    };
    let inputs = graph::Inputs {
        cluster_id: NO_CLUSTER_ID,
        images: &images,
        bundles,
        addons,
        machines_only: options.machines_only,
    };
    graph::resources(blueprint, &inputs)
}

/// Needs no credentials, network or release. Starts from nothing, or from `against` as if that were applied.
pub fn offline(loaded: &Loaded, against: Option<&Loaded>, options: Options) -> Result<Plan> {
    let old = against.map(|old| design(old, None)).transpose()?;
    let (blueprint, addons) = design(loaded, old.as_ref().map(|(old, _)| old))?;
    let wanted = offline_resources(&blueprint, &addons, options)?;
    let (mut found, mut view) = (Vec::new(), View::default());
    if let Some((old, old_addons)) = &old {
        tenants::refuse_stranding(old, &blueprint, Vec::new())?;
        let ids: BTreeSet<&str> = wanted.iter().map(|resource| resource.id.as_str()).collect();
        // These go with their machines, or stay; no step removes them.
        let is_removable = |resource: &Resource| match resource.kind.as_str() {
            graph::BOOT | graph::MANIFESTS | graph::NETWORKS | graph::TENANT => false,
            graph::ADDONS => blueprint.plane(&resource.name).is_some(),
            _ => true,
        };
        let applied = offline_resources(old, old_addons, options)?;
        found = applied
            .iter()
            .filter(|resource| ids.contains(resource.id.as_str()) || is_removable(resource))
            .map(|resource| resource.as_live(NO_CLUSTER_ID))
            .collect();
        let machine = |group: &str, name| Machine {
            name,
            group: group.into(),
            address: None,
            public_address: None,
            running: true,
            handle: String::new(),
        };
        view.machines = old
            .groups
            .iter()
            .flat_map(|group| {
                group
                    .fixed_names()
                    .into_iter()
                    .map(|name| machine(&group.name, name))
            })
            .collect();
    }
    let changes = rollout::order(
        engine::diff(wanted, found, NO_CLUSTER_ID)?,
        &blueprint,
        (!options.machines_only).then_some(&view),
    )?;
    Ok(Plan {
        blueprint,
        addons,
        changes,
        old: old.map(|(old, _)| old),
    })
}
