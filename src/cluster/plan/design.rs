//! From a profile to its blueprint, refusing what a live cluster cannot become.

use crate::blueprint::{Allocations, Blueprint};
use crate::cluster::Addons;
use crate::distribution;
use crate::error::Result;
use crate::profile::{Loaded, Problem, Profile};

/// The blueprint of a profile, or all that is wrong with it.
pub fn design(loaded: &Loaded, old: Option<&Blueprint>) -> Result<(Blueprint, Addons)> {
    let mut problems = distribution::flag_problems(&loaded.profile);
    problems.extend(old.into_iter().flat_map(|old| fixed_for_life(old, loaded)));
    let blueprint = Blueprint::new(
        &loaded.profile,
        &old.map_or_else(Allocations::default, |old| old.allocations.clone()),
    );
    let designed = blueprint.and_then(|blueprint| {
        Addons::read(&blueprint, &loaded.folder).map(|addons| (blueprint, addons))
    });
    loaded.check(match designed {
        Ok(designed) if problems.is_empty() => Ok(designed),
        other => Err([problems, other.err().unwrap_or_default()].concat()),
    })
}

fn fixed_for_life(old: &Blueprint, loaded: &Loaded) -> Vec<Problem> {
    let (before, after) = (&old.profile, &loaded.profile);
    let (from, to) = (before.version(), after.version());
    let zone = |profile: &Profile| {
        let choice = &profile.provider;
        (
            choice
                .gce
                .clone()
                .map(|gce| (gce.project, gce.zone, gce.network, gce.subnet)),
            choice
                .aws
                .clone()
                .map(|aws| (aws.zone, aws.vpc, aws.subnet)),
        )
    };
    let fixed = [
        ("name", before.name != after.name),
        ("provider", zone(before) != zone(after)),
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
    if !after.is_arktos()
        && !before.is_arktos()
        && (to.0 != from.0 || to.1 < from.1 || to.1 - from.1 > 1)
    {
        problems.push(Problem::new(
            "release.version",
            format!(
                "the cluster has {from}, and Kubernetes moves only forward, one minor version at a time; go in steps"
            ),
        ));
    }
    let planes: Vec<String> = [("tp", after.tp_ids()), ("rp", after.rp_ids())]
        .iter()
        .flat_map(|(kind, ids)| ids.iter().map(move |id| format!("{kind}-{id}")))
        .collect();
    for plane in old.planes.iter().filter(|plane| {
        planes.contains(&plane.name)
            && after.master(&plane.name).replicas.unwrap_or(1) as usize != plane.replicas.len()
    }) {
        let field = if plane.name.starts_with("tp") {
            "tenantPartitions.master.replicas"
        } else {
            "resourcePartitions.master.replicas"
        };
        let message = format!(
            "{0} has {1}, and etcd's members are fixed; keep that under `overrides.{0}`, and give a new partition the new number",
            plane.name,
            plane.replicas.len()
        );
        problems.push(Problem::new(field, message));
    }
    problems
}
