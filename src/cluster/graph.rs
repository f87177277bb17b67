//! Everything that should exist for a blueprint: the provider's resources, then scaleout's own steps. Pure.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::Addons;
use crate::agent::manifest::unit_fingerprints;
use crate::blueprint::{Blueprint, ControlPlane, Group};
use crate::bundle::{self, Bundle};
use crate::distribution::{self, Artifact, PublicAddresses, manifests};
use crate::engine::{OnChange, Resource};
use crate::error::Result;
use crate::kube::ObjectSet;
use crate::provider;
use crate::release::Staged;

pub const ARTIFACT: &str = "artifact";
pub const BUNDLE: &str = "bundle";
/// Waits until a group's machines run their bundle.
pub const BOOT: &str = "boot";
pub const MANIFESTS: &str = "manifests";
pub const TENANT: &str = "tenant";
/// Every tenant of a partition has a ready Network, and its DNS keeps to real nodes.
pub const NETWORKS: &str = "networks";
pub const ADDONS: &str = "addons";
pub const DRAIN: &str = "drain";
/// Deletes the Nodes of a control plane whose machines are gone.
pub const ORPHANS: &str = "orphaned-nodes";
/// The kinds that scaleout handles itself; all others are the provider's.
pub const OWN_KINDS: [&str; 9] = [
    ARTIFACT, BUNDLE, BOOT, MANIFESTS, TENANT, NETWORKS, ADDONS, DRAIN, ORPHANS,
];

pub const DIGEST_FIELD: &str = "digest";
/// Followed by a unit's name. A difference in it is a restart.
pub const UNIT_FIELD: &str = "unit:";
pub const STATE_FIELD: &str = "state";
pub const READY: &str = "ready";

pub struct Inputs<'a> {
    pub cluster_id: &'a str,
    pub images: &'a BTreeMap<String, String>,
    pub bundles: bundle::Inputs<'a>,
    pub addons: &'a Addons,
    /// Leaves out every step that needs a machine to have booted.
    pub machines_only: bool,
}

pub fn wanted_artifacts(blueprint: &Blueprint) -> Result<BTreeSet<Artifact>> {
    let named = |group: &Group| {
        Ok(distribution::spec(blueprint, group, &PublicAddresses::new())?.artifacts)
    };
    Ok(per_group(blueprint, named)?
        .into_iter()
        .flat_map(BTreeMap::into_values)
        .collect())
}

/// On every core, since each Arktos partition is wired to all those of the other kind. Results keep their order.
fn per_group<T: Send>(
    blueprint: &Blueprint,
    work: impl Fn(&Group) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    blueprint.groups.par_iter().map(&work).collect()
}

/// A stored artifact's name and the start of its digest.
pub fn artifact_name(key: &str) -> &str {
    let name = key.trim_start_matches("shared/");
    name.get(..name.len().saturating_sub(52)).unwrap_or(name)
}

fn artifact(staged: &Staged) -> Resource {
    let key = staged.key();
    Resource {
        spec: serde_json::json!({"key": key, "path": staged.path.as_ref().map(|path| path.to_string_lossy())}),
        ..Resource::new(ARTIFACT, artifact_name(&key))
    }
}

pub fn resources(blueprint: &Blueprint, inputs: &Inputs) -> Result<Vec<Resource>> {
    let boot_script = |group: &Group| Ok((group.name.clone(), inputs.bundles.scripts.boot(group)?));
    let boot_scripts = per_group(blueprint, boot_script)?.into_iter().collect();
    let mut resources = provider::resources(
        blueprint,
        &provider::Inputs {
            cluster_id: inputs.cluster_id,
            boot_scripts: &boot_scripts,
            images: inputs.images,
        },
    )?;
    // What must be applied before a group's machines can boot.
    let mut before_boot: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for resource in &resources {
        resource.group.iter().for_each(|group| {
            before_boot
                .entry(group.clone())
                .or_default()
                .push(resource.id.clone())
        });
    }
    let artifacts: BTreeMap<String, Resource> = inputs
        .bundles
        .artifacts
        .all()
        .map(artifact)
        .map(|resource| (resource.id.clone(), resource))
        .collect();
    resources.extend(artifacts.into_values());
    for bundle in per_group(blueprint, |group| bundle(blueprint, group, &inputs.bundles))? {
        before_boot
            .entry(bundle.name.clone())
            .or_default()
            .push(bundle.id.clone());
        resources.push(bundle);
    }
    if inputs.machines_only {
        return Ok(resources);
    }
    let before = |group: &str| before_boot.get(group).into_iter().flatten().cloned();
    resources.extend(
        blueprint
            .groups
            .iter()
            .map(|group| ready(BOOT, &group.name).after(before(&group.name))),
    );
    for plane in &blueprint.planes {
        // Not after the masters' boot: their controllers wait for these objects.
        let masters = plane.replicas.iter().flat_map(|(name, _)| before(name));
        resources.push(objects(MANIFESTS, plane, &manifests::of(blueprint, plane)?).after(masters));
        resources.extend(contents(blueprint, plane, inputs.addons));
    }
    Ok(resources)
}

fn ready(kind: &str, name: &str) -> Resource {
    Resource::new(kind, name).field(STATE_FIELD, READY, OnChange::Update)
}

fn objects(kind: &str, plane: &ControlPlane, objects: &[serde_json::Value]) -> Resource {
    Resource::new(kind, &plane.name).field(
        DIGEST_FIELD,
        ObjectSet::digest(objects),
        OnChange::Update,
    )
}

fn bundle(blueprint: &Blueprint, group: &Group, inputs: &bundle::Inputs) -> Result<Resource> {
    let bundle = Bundle::new(blueprint, group, inputs)?;
    let mut resource = Resource::new(BUNDLE, &group.name).field(
        DIGEST_FIELD,
        &bundle.fingerprint,
        OnChange::Update,
    );
    for (unit, fingerprint) in unit_fingerprints(bundle.listing.as_str()) {
        resource = resource.field(
            &format!("{UNIT_FIELD}{unit}"),
            fingerprint,
            OnChange::Update,
        );
    }
    let mut needed = BTreeSet::new();
    for wanted in &bundle.artifacts {
        needed.insert(artifact(inputs.artifacts.get(wanted)?).id);
    }
    // Serving certificates name the public addresses by which they are reached.
    let is_replica = blueprint
        .plane(&group.partition)
        .is_some_and(ControlPlane::is_replicated)
        && group.role.is_master();
    let named = [
        group.address.map(|_| group),
        blueprint.proxy().filter(|_| is_replica),
    ];
    if blueprint.profile.provider.has_public_masters() {
        needed.extend(
            named
                .into_iter()
                .flatten()
                .map(|group| provider::public_address_id(blueprint, group)),
        );
    }
    Ok(resource.after(needed))
}

/// What goes onto a partition once it runs.
fn contents(blueprint: &Blueprint, plane: &ControlPlane, addons: &Addons) -> Vec<Resource> {
    let mut running: Vec<String> = plane
        .replicas
        .iter()
        .map(|(name, _)| format!("{BOOT}/{name}"))
        .collect();
    running.push(format!("{MANIFESTS}/{}", plane.name));
    let owned = blueprint.tenants_on(&plane.name);
    let mut resources: Vec<Resource> = owned
        .map(|tenant| ready(TENANT, tenant).after(&running))
        .collect();
    running.extend(resources.iter().map(|tenant| tenant.id.clone()));
    if blueprint.profile.is_arktos() && blueprint.tp(&plane.name).is_some() {
        resources.push(ready(NETWORKS, &plane.name).after(&running));
    }
    if !addons.of(&plane.name).is_empty() {
        resources.push(objects(ADDONS, plane, addons.of(&plane.name)).after(&running));
    }
    resources
}
