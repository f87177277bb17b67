//! Checks a finished rollout with code that knows the rules but not how it was made.

use std::collections::{BTreeMap, BTreeSet};

use super::{Extent, Rollout, Step};
use crate::blueprint::{Blueprint, ControlPlane, Role};
use crate::cluster::observed::Health;
use crate::engine::{Action, Handle, Runs, Task as _};
use crate::id::GroupId;

struct Checker<'a> {
    rollout: &'a Rollout,
    blueprint: &'a Blueprint,
    health: &'a Health,
    /// By group, the pending steps that change its machines or what they run.
    changes: BTreeMap<&'a GroupId, Vec<Handle>>,
    boots: BTreeMap<&'a GroupId, Handle>,
    violations: Vec<String>,
}

pub fn violations(
    rollout: &Rollout,
    blueprint: &Blueprint,
    health: &Health,
    extent: Extent,
) -> Vec<String> {
    let mut checker = Checker {
        rollout,
        blueprint,
        health,
        changes: BTreeMap::new(),
        boots: BTreeMap::new(),
        violations: Vec::new(),
    };
    for (handle, task) in rollout.entries().filter(|(_, task)| task.is_pending()) {
        let changed = match &task.step {
            Step::Cloud(change) => change.runs().map(Runs::group),
            Step::Publish(publish) => Some(&publish.group),
            Step::Release(batch) => Some(&batch.pool),
            _ => None,
        };
        if let Some(group) = changed {
            checker.changes.entry(group).or_default().push(handle);
        }
        if let Step::AwaitBoot(group) = &task.step {
            checker.boots.insert(group, handle);
        }
    }
    checker.deletions_come_last();
    if extent == Extent::Everything {
        checker.replicas_change_one_at_a_time();
        checker.control_planes_precede_nodes();
        checker.batches_are_small_and_in_series();
        checker.replacements_keep_capacity();
        checker.a_backup_precedes_the_masters();
    }
    if extent != Extent::MachinesOnly {
        checker.nodes_are_drained_before_they_go();
        checker.room_precedes_a_drain();
    }
    checker.violations
}

impl Checker<'_> {
    fn changes_of(&self, group: &GroupId) -> Vec<Handle> {
        self.changes.get(group).cloned().unwrap_or_default()
    }

    fn require_order(&mut self, first: &[Handle], then: Handle, rule: &str) {
        if first.is_empty() {
            return;
        }
        let ancestors = self.rollout.ancestors([then]);
        if let Some(missed) = first.iter().find(|first| !ancestors.contains(first)) {
            self.violations.push(format!(
                "{} does not wait for {}, but {rule}",
                self.rollout[then].id(),
                self.rollout[*missed].id()
            ));
        }
    }

    fn deletions_come_last(&mut self) {
        let builds = self
            .rollout
            .select(|task| task.is_pending() && task.action != Action::Delete);
        let mut checked = BTreeSet::new();
        for deletion in self.rollout.select(|task| task.action == Action::Delete) {
            // Most share their edges, and one that follows another deletion is as late as that one.
            let needs = self.rollout.needs(deletion);
            if needs
                .iter()
                .all(|needed| self.rollout[*needed].action != Action::Delete)
                && checked.insert(needs)
            {
                self.require_order(
                    &builds,
                    deletion,
                    "nothing is removed until the rest has worked",
                );
            }
        }
    }

    /// Whether one master is healthy again before anything is done to the other.
    fn is_back_before(&self, first: &GroupId, then: &GroupId) -> bool {
        let Some(boot) = self.boots.get(first) else {
            return false;
        };
        self.changes_of(then)
            .into_iter()
            .all(|change| self.rollout.ancestors([change]).contains(boot))
    }

    fn replicas_change_one_at_a_time(&mut self) {
        for control_plane in self
            .blueprint
            .control_planes
            .iter()
            .filter(|control_plane| self.health.has_quorum(control_plane))
        {
            let disturbed = control_plane.masters().filter(|master| {
                self.changes.contains_key(master) && self.health.is_etcd_up(master)
            });
            for master in disturbed.collect::<Vec<_>>() {
                for other in self
                    .health
                    .members_of(control_plane)
                    .filter(|other| *other != master)
                {
                    let is_safe = if self.health.is_etcd_up(other) {
                        !self.changes.contains_key(other)
                            || self.is_back_before(other, master)
                            || self.is_back_before(master, other)
                    } else {
                        self.is_back_before(other, master)
                    };
                    if !is_safe {
                        self.violations
                            .push(format!("{master} could be changed while {other} is down"));
                    }
                }
            }
        }
    }

    fn control_planes_precede_nodes(&mut self) {
        let masters = self
            .blueprint
            .control_planes
            .iter()
            .flat_map(ControlPlane::masters);
        let changed: Vec<Handle> = masters
            .filter(|master| self.changes.contains_key(master))
            .filter_map(|master| self.boots.get(master).copied())
            .collect();
        for pool in self
            .blueprint
            .groups
            .iter()
            .filter(|group| group.role == Role::Node)
        {
            // The first is enough: batches are in series, and publishing follows them.
            let restart = self.changes_of(&pool.name).into_iter().find(|change| {
                match &self.rollout[*change].step {
                    Step::Publish(publish) => publish.may_restart_units(),
                    step => matches!(step, Step::Release(_)),
                }
            });
            if let Some(restart) = restart {
                self.require_order(
                    &changed,
                    restart,
                    "control planes change before their nodes",
                );
            }
        }
    }

    fn nodes_are_drained_before_they_go(&mut self) {
        let mut drains = BTreeMap::new();
        for (handle, task) in self.rollout.entries() {
            if let Step::Drain(batch) = &task.step {
                drains.extend(batch.machines.iter().map(|machine| (machine, handle)));
            }
        }
        for (handle, task) in self.rollout.entries().filter(|(_, task)| task.is_pending()) {
            let Some(change) = task.change() else {
                continue;
            };
            let Some(found) = change.live.as_ref().and_then(|live| live.runs.as_ref()) else {
                continue;
            };
            let staying = if change.to_delete().is_some() {
                0
            } else {
                change.runs().map_or(0, Runs::count)
            };
            if staying >= found.count() {
                continue;
            }
            let (mut kept, earlier) = (0, self.rollout.ancestors([handle]));
            for machine in self
                .health
                .machines_of(found.group())
                .filter(|machine| machine.is_node)
            {
                if matches!(found, Runs::Machine { machine: own, .. } if *own != machine.id) {
                    continue;
                }
                if !drains
                    .get(&machine.id)
                    .is_some_and(|drain| earlier.contains(drain))
                {
                    kept += 1;
                }
            }
            if kept > staying {
                self.violations.push(format!(
                    "{} removes machines that have not been drained",
                    task.id()
                ));
            }
        }
    }

    /// A pool that cannot come up until a drain has ended is excused, and so is one that loses machines itself.
    fn room_precedes_a_drain(&mut self) {
        // By pool, its first.
        let drains: BTreeMap<&GroupId, Handle> = Vec::from_iter(self.rollout.entries())
            .into_iter()
            .rev()
            .filter_map(|(handle, task)| match &task.step {
                Step::Drain(batch) => Some((&batch.pool, handle)),
                _ => None,
            })
            .collect();
        if drains.is_empty() {
            return;
        }
        let pools = self
            .blueprint
            .groups
            .iter()
            .filter(|group| group.role == Role::Node && !drains.contains_key(&group.name));
        let growing =
            pools.filter(|pool| self.health.machines_of(&pool.name).count() < pool.count as usize);
        let is_made = |pool: &GroupId| {
            self.changes_of(pool)
                .into_iter()
                .filter_map(|task| self.rollout[task].change())
                .any(|change| {
                    change
                        .live
                        .as_ref()
                        .and_then(|live| live.runs.as_ref())
                        .map_or(0, Runs::count)
                        < change.runs().map_or(0, Runs::count)
                })
        };
        let boots = growing
            .filter(|pool| is_made(&pool.name))
            .filter_map(|pool| self.boots.get(&pool.name).copied());
        let boots: Vec<(Handle, BTreeSet<Handle>)> = boots
            .map(|boot| (boot, self.rollout.ancestors([boot])))
            .collect();
        for drain in drains.into_values() {
            let room: Vec<Handle> = boots
                .iter()
                .filter(|(_, before)| !before.contains(&drain))
                .map(|(boot, _)| *boot)
                .collect();
            self.require_order(&room, drain, "there is room before a drain");
        }
    }

    /// Follows the size of each pool whose machines are replaced in turns, counting only machines that were proved.
    fn replacements_keep_capacity(&mut self) {
        let mut proved: BTreeMap<&GroupId, (Handle, usize)> = BTreeMap::new();
        for (handle, task) in self.rollout.entries() {
            match &task.step {
                Step::AwaitReplacements(turn) => {
                    proved.insert(&turn.pool, (handle, turn.size as usize));
                }
                Step::Drain(batch) => {
                    let pool = self
                        .blueprint
                        .group(&batch.pool)
                        .filter(|pool| pool.runs_pods());
                    let (Some(pool), Some((ready, size))) = (pool, proved.remove(&batch.pool))
                    else {
                        continue;
                    };
                    self.require_order(
                        &[ready],
                        handle,
                        "new machines are proved before more old ones go",
                    );
                    let pace = pool.pool.as_ref().map(|settings| settings.pace);
                    let allowed = pace.map_or(0, |pace| {
                        if self.blueprint.capabilities.plans_nodes {
                            pace.in_place()
                        } else {
                            pace.unavailable
                        }
                    });
                    if size + allowed < pool.count as usize + batch.machines.len() {
                        self.violations.push(format!(
                            "{} leaves its pool short by more than {allowed}",
                            task.id()
                        ));
                    }
                }
                _ => {}
            }
        }
    }

    fn a_backup_precedes_the_masters(&mut self) {
        let backups = self
            .rollout
            .select(|task| matches!(task.step, Step::Backup(_)));
        for master in self
            .blueprint
            .control_planes
            .iter()
            .flat_map(ControlPlane::masters)
        {
            for change in self.changes_of(master) {
                self.require_order(&backups, change, "an upgrade begins with a backup");
            }
        }
    }

    fn batches_are_small_and_in_series(&mut self) {
        // By pool, the wait for its latest batch. The rollout is sorted, so that one is seen before the next batch.
        let mut latest: BTreeMap<&GroupId, Vec<Handle>> = BTreeMap::new();
        for (handle, task) in self.rollout.entries() {
            match &task.step {
                Step::Release(batch) => {
                    let pool = self.blueprint.group(&batch.pool);
                    let share = pool.and_then(|pool| Some(pool.pool.as_ref()?.pace.in_place()));
                    let allowed = if latest.contains_key(&batch.pool) {
                        share.unwrap_or(1)
                    } else {
                        1
                    };
                    if batch.machines.len() > allowed {
                        self.violations.push(format!(
                            "{} restarts more than {allowed} machines",
                            task.id()
                        ));
                    }
                    let before = latest.insert(&batch.pool, vec![handle]).unwrap_or_default();
                    if before
                        .iter()
                        .any(|task| matches!(self.rollout[*task].step, Step::Release(_)))
                    {
                        self.violations.push(format!(
                            "{} follows a batch that nothing waits for",
                            task.id()
                        ));
                    }
                    self.require_order(&before, handle, "batches go one after another");
                }
                Step::AwaitReady(batch) => {
                    let release = latest.insert(&batch.pool, vec![handle]).unwrap_or_default();
                    self.require_order(&release, handle, "a batch is judged by its new bundle");
                }
                _ => {}
            }
        }
        for (pool, last) in latest {
            for change in self.changes_of(pool) {
                if matches!(self.rollout[change].step, Step::Publish(_)) {
                    self.require_order(&last, change, "the whole pool gets its bundle last");
                }
            }
        }
    }
}
