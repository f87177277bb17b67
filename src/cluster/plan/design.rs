//! From a profile to its blueprint, refusing what a live cluster cannot become.

use crate::blueprint::{Blueprint, Capabilities, Role};
use crate::cluster::Addons;
use crate::distribution;
use crate::error::Result;
use crate::profile::{Loaded, Problem, Profile};
use crate::provider::platform;
use crate::state::Layout;

/// The blueprint of a profile, or all that is wrong with it.
pub fn design(loaded: &Loaded, old: Option<&Blueprint>) -> Result<(Blueprint, Addons)> {
    let mut problems = distribution::flag_problems(&loaded.profile);
    let capabilities = platform(&loaded.profile.provider).capabilities();
    if let Some(old) = old {
        problems.extend(fixed_for_life(
            old,
            &old.defaults.applied_to(&loaded.profile),
            &capabilities,
        ));
    }
    let blueprint = Blueprint::new(&loaded.profile, capabilities, old);
    let designed = blueprint.and_then(|blueprint| {
        Addons::read(&blueprint, &loaded.folder).map(|addons| (blueprint, addons))
    });
    loaded.check(match designed {
        Ok(designed) if problems.is_empty() => Ok(designed),
        other => Err([problems, other.err().unwrap_or_default()].concat()),
    })
}

/// The blueprint of a cluster that does not exist yet.
pub fn fresh(profile: &Profile) -> Result<Blueprint, Vec<Problem>> {
    Blueprint::new(profile, platform(&profile.provider).capabilities(), None)
}

/// The blueprint that state has recorded.
pub fn restore(layout: &Layout) -> Result<Blueprint> {
    layout.blueprint(platform(&layout.profile.provider).capabilities())
}

fn fixed_for_life(old: &Blueprint, after: &Profile, capabilities: &Capabilities) -> Vec<Problem> {
    let before = &old.profile;
    let (from, to) = (before.version(), after.version());
    let fixed = [
        ("name", before.name != after.name),
        (
            "provider",
            old.capabilities.name != capabilities.name
                || old.capabilities.location != capabilities.location,
        ),
        (
            "release.distribution",
            before.release.distribution != after.release.distribution,
        ),
        (
            "network.provider",
            before.network.provider != after.network.provider,
        ),
        (
            "network.serviceSupport",
            before.service_support() != after.service_support(),
        ),
        (
            "network.dnsDomain",
            before.dns_domain() != after.dns_domain(),
        ),
    ];
    let changed = fixed.into_iter().filter(|(_, differs)| *differs);
    let mut problems: Vec<Problem> = changed
        .map(|(field, _)| {
            Problem::new(
                field,
                "cannot change in a live cluster; change it back, or bring up a cluster with another name",
            )
        })
        .collect();
    if after.flavor().upgrades_by_minor_version
        && old.flavor.upgrades_by_minor_version
        && (to.major != from.major || to.minor < from.minor || to.minor - from.minor > 1)
    {
        problems.push(Problem::new(
            "release.version",
            format!(
                "the cluster has {from}, and Kubernetes moves only forward, one minor version at a time; go in steps"
            ),
        ));
    }
    let staying = after.partition_ids();
    for control_plane in old
        .control_planes
        .iter()
        .filter(|control_plane| staying.contains(&control_plane.id))
    {
        if after.master(control_plane.id).replicas.unwrap_or(1) as usize
            == control_plane.replicas.len()
        {
            continue;
        }
        let field = if control_plane.role == Role::TpMaster {
            "tenantPartitions.master.replicas"
        } else {
            "resourcePartitions.master.replicas"
        };
        let message = format!(
            "{0} has {1}, and etcd's members are fixed; keep that under `overrides.{0}`, and give a new partition the new number",
            control_plane.id,
            control_plane.replicas.len()
        );
        problems.push(Problem::new(field, message));
    }
    problems
}
