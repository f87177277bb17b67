//! The order in which a live cluster is changed. Pure.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::fleet::View;
use super::graph::{ARTIFACT, BOOT, BUNDLE, DRAIN, MANIFESTS, READY, STATE_FIELD};
use crate::blueprint::Blueprint;
use crate::engine::{self, Action, Change, Resource};
use crate::error::Result;
use crate::provider::RUNNING_FIELD;

/// `view` is None when nothing waits for machines, and so nothing can be drained or rolled.
pub fn order(
    mut changes: Vec<Change>,
    blueprint: &Blueprint,
    view: Option<&View>,
) -> Result<Vec<Change>> {
    follow_new_addresses(&mut changes);
    follow_dependencies(&mut changes);
    if let Some(view) = view {
        new_partitions_first(&mut changes, blueprint);
        one_replica_at_a_time(&mut changes, blueprint);
        drain_first(&mut changes, blueprint, view);
    }
    deletions_last(&mut changes);
    engine::sort(changes)
}

fn ids(changes: &[Change], wanted: impl Fn(&Change) -> bool) -> Vec<String> {
    changes
        .iter()
        .filter(|change| wanted(change))
        .map(|change| change.resource.id.clone())
        .collect()
}

fn add_edges(changes: &mut [Change], waits: impl Fn(&Change) -> bool, first: &[String]) {
    changes
        .iter_mut()
        .filter(|change| waits(change))
        .for_each(|change| change.resource.depends_on.extend_from_slice(first));
}

fn is_bundle_update(change: &Change) -> bool {
    change.resource.kind == BUNDLE && change.action == Action::Update
}

/// Certificates name public addresses. One that is yet to be reserved is in no digest, so its bundles look unchanged.
fn follow_new_addresses(changes: &mut [Change]) {
    let is_new =
        |change: &Change| change.action == Action::Create && change.resource.kind != ARTIFACT;
    let new: HashSet<String> = ids(changes, is_new).into_iter().collect();
    for change in changes
        .iter_mut()
        .filter(|change| change.resource.kind == BUNDLE && !change.is_pending())
    {
        if change.resource.depends_on.iter().any(|id| new.contains(id)) {
            change.action = Action::Update;
        }
    }
}

/// A boot is awaited again whenever its bundle or its machines change.
fn follow_dependencies(changes: &mut [Change]) {
    let pending: HashSet<String> = ids(changes, Change::is_pending).into_iter().collect();
    for change in changes
        .iter_mut()
        .filter(|change| change.resource.kind == BOOT && !change.is_pending())
    {
        if change
            .resource
            .depends_on
            .iter()
            .any(|id| pending.contains(id))
        {
            change.action = Action::Update;
        }
    }
}

/// Running components are pointed at a new partition only once it answers.
fn new_partitions_first(changes: &mut [Change], blueprint: &Blueprint) {
    let new_bundles: HashSet<String> = ids(changes, |change| {
        change.resource.kind == BUNDLE && change.action == Action::Create
    })
    .into_iter()
    .collect();
    let new_planes = blueprint.planes.iter().filter(|plane| {
        plane
            .replicas
            .iter()
            .all(|(name, _)| new_bundles.contains(&format!("{BUNDLE}/{name}")))
    });
    let first: Vec<String> = new_planes
        .map(|plane| format!("{MANIFESTS}/{}", plane.name))
        .collect();
    // A new replicated master's certificate needs only the proxy's address, never its bundle.
    add_edges(changes, is_bundle_update, &first);
}

/// Each replica waits until the one before is healthy again. One that is already unwell goes first,
/// since restarting another could cost the quorum; if several are, there is none to protect.
fn one_replica_at_a_time(changes: &mut [Change], blueprint: &Blueprint) {
    for plane in blueprint
        .planes
        .iter()
        .filter(|plane| plane.is_replicated())
    {
        let is_well = |name: &String| {
            let boot = changes
                .iter()
                .find(|change| change.resource.kind == BOOT && change.resource.name == *name);
            boot.and_then(|boot| boot.live.as_ref())
                .is_some_and(|live| live.value(STATE_FIELD) == READY)
                && changes.iter().all(|change| {
                    change.resource.group.as_ref() != Some(name) || change.live.is_some()
                })
        };
        let (well, unwell): (Vec<&String>, Vec<&String>) = plane
            .replicas
            .iter()
            .map(|(name, _)| name)
            .partition(|name| is_well(name));
        if well.len() <= plane.replicas.len() / 2 {
            continue;
        }
        let mut first: Vec<String> = unwell.iter().map(|name| format!("{BOOT}/{name}")).collect();
        for name in well {
            let disturbs = |change: &Change| {
                change.is_pending()
                    && (change.resource.group.as_ref() == Some(name)
                        || is_bundle_update(change) && change.resource.name == *name)
            };
            add_edges(changes, disturbs, &first);
            first.push(format!("{BOOT}/{name}"));
        }
    }
}

/// Adds a step for each pool that loses machines; nothing that could cut their pods off starts before it.
fn drain_first(changes: &mut Vec<Change>, blueprint: &Blueprint, view: &View) {
    let mut pools: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for machine in view
        .machines
        .iter()
        .filter(|machine| machine.name != machine.group)
    {
        pools.entry(&machine.group).or_default().push(&machine.name);
    }
    for (pool, machines) in pools {
        let of_pool = |change: &Change| change.resource.group.as_deref() == Some(pool);
        let is_replaced = changes
            .iter()
            .any(|change| of_pool(change) && change.action == Action::Replace);
        let staying = blueprint
            .group(pool)
            .filter(|_| !is_replaced)
            .map_or(0, |group| group.count as usize);
        let removed: BTreeSet<&str> = changes
            .iter()
            .filter(|change| of_pool(change) && change.action == Action::Delete)
            .map(|change| change.resource.name.as_str())
            .collect();
        // Where each machine is a resource of its own, the plan has already chosen.
        let named: Vec<&str> = machines
            .iter()
            .copied()
            .filter(|name| removed.contains(name))
            .collect();
        let leaving = if named.is_empty() {
            machines.get(staying..).unwrap_or_default()
        } else {
            &named
        };
        let shrinks = |change: &Change| {
            of_pool(change)
                && change.is_pending()
                && (change.action != Action::Update
                    || change
                        .differences
                        .iter()
                        .any(|difference| difference.field != RUNNING_FIELD))
        };
        if leaving.is_empty() || !changes.iter().any(shrinks) {
            continue;
        }
        let resource = Resource::new(DRAIN, pool).field(
            "machines",
            leaving.join(" "),
            engine::OnChange::Update,
        );
        add_edges(
            changes,
            |change| of_pool(change) || is_bundle_update(change),
            std::slice::from_ref(&resource.id),
        );
        changes.push(Change {
            action: Action::Create,
            resource,
            live: None,
            differences: Vec::new(),
        });
    }
}

/// Nothing is removed until the rest of the change has worked.
fn deletions_last(changes: &mut [Change]) {
    let builds = |change: &Change| change.is_pending() && change.action != Action::Delete;
    let covered: HashSet<&String> = changes
        .iter()
        .filter(|change| builds(change))
        .flat_map(|change| &change.resource.depends_on)
        .collect();
    let last = ids(changes, |change| {
        builds(change) && !covered.contains(&change.resource.id)
    });
    add_edges(changes, |change| change.action == Action::Delete, &last);
}
