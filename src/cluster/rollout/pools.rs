//! The order that keeps pods running: control planes before nodes, room before a drain, and restarts in batches.

use std::collections::BTreeMap;

use super::{Batch, Planner, Step, Task};
use crate::blueprint::{Group, Role};
use crate::cluster::observed::MachineHealth;
use crate::engine::{Action, Change, Handle, Runs};
use crate::id::{GroupId, MachineId};

impl Planner<'_> {
    pub(super) fn order_pools(&mut self) {
        let leaving = self.leaving_machines();
        let masters = self.pending_master_boots();
        let pools: Vec<&Group> = self
            .blueprint
            .groups
            .iter()
            .filter(|group| group.role == Role::Node)
            .collect();
        for pool in &pools {
            if self.restarts_units(&pool.name) {
                self.graph
                    .order(masters.iter().copied(), self.bundles[&pool.name]);
            }
        }
        let growing: Vec<&GroupId> = pools
            .iter()
            .map(|pool| &pool.name)
            .filter(|pool| !leaving.contains_key(*pool) && self.gains_machines(pool))
            .collect();
        for (pool, machines) in &leaving {
            self.add_drain(pool, machines, &masters, &growing);
        }
        // Last, because the first batch waits for all that its bundle waits for.
        for pool in pools {
            self.add_batches(pool, leaving.get(&pool.name).map_or(&[], Vec::as_slice));
        }
    }

    fn changes_of(&self, group: &GroupId) -> impl Iterator<Item = &Change> {
        self.machines
            .get(group)
            .into_iter()
            .flatten()
            .filter_map(|task| self.graph[*task].change())
    }

    fn restarts_units(&self, pool: &GroupId) -> bool {
        matches!(&self.graph[self.bundles[pool]].step, Step::Publish(publish) if publish.may_restart_units())
    }

    fn gains_machines(&self, pool: &GroupId) -> bool {
        let count = |runs: Option<&Runs>| runs.map_or(0, Runs::count);
        self.changes_of(pool).any(|change| {
            let wanted = count(change.to_write().and_then(|wanted| wanted.runs.as_ref()));
            wanted > count(change.live.as_ref().and_then(|live| live.runs.as_ref()))
        })
    }

    /// By pool, the machines that the provider's steps would remove.
    fn leaving_machines(&self) -> BTreeMap<GroupId, Vec<MachineId>> {
        let mut pools: BTreeMap<GroupId, Vec<MachineId>> = BTreeMap::new();
        for machine in self
            .health
            .machines
            .iter()
            .filter(|machine| machine.is_node)
        {
            pools
                .entry(machine.group.clone())
                .or_default()
                .push(machine.id.clone());
        }
        pools.retain(|pool, machines| {
            let mut leaving = Vec::new();
            for change in self.changes_of(pool) {
                leaving.extend(removed_by(change, machines));
            }
            machines.retain(|machine| leaving.contains(machine));
            !machines.is_empty()
        });
        pools
    }

    fn add_drain(
        &mut self,
        pool: &GroupId,
        machines: &[MachineId],
        masters: &[Handle],
        growing: &[&GroupId],
    ) {
        let step = Step::Drain {
            pool: pool.clone(),
            machines: machines.to_vec(),
        };
        let drain = self.graph.add(Task::new(Action::Create, step));
        for removal in self.machines.get(pool).into_iter().flatten() {
            self.graph.order([drain], *removal);
        }
        let mut room = growing.to_vec();
        if self.health.partition_stays(pool, self.blueprint) {
            self.graph.order(masters.iter().copied(), drain);
        } else {
            // Bundles that no longer know the partition would cut its pods off, so a pool that waits for one is no room.
            for update in self.bundle_updates() {
                self.graph.order([drain], update);
            }
            room.retain(|pool| self.graph[self.bundles[*pool]].action != Action::Update);
        }
        self.graph
            .order(room.into_iter().map(|pool| self.boots[pool]), drain);
    }

    /// One machine first, then as many at a time as the pool allows. Publishing then gives the bundle to the group.
    fn add_batches(&mut self, pool: &Group, leaving: &[MachineId]) {
        let Some(share) = pool
            .pool
            .as_ref()
            .and_then(|settings| settings.max_unavailable)
        else {
            return;
        };
        let publishing = self.bundles[&pool.name];
        let Step::Publish(publish) = &self.graph[publishing].step else {
            return;
        };
        if !pool.runs_pods() || !publish.may_restart_units() {
            return;
        }
        let needs_turn = |machine: &&MachineHealth| {
            let runs_other_bundle = machine
                .agent
                .as_ref()
                .is_some_and(|agent| agent.follows_pins && agent.applied != publish.digest);
            runs_other_bundle && !leaving.contains(&machine.id)
        };
        let waiting: Vec<MachineId> = self
            .health
            .machines_of(&pool.name)
            .filter(needs_turn)
            .map(|machine| machine.id.clone())
            .collect();
        let Some((first, rest)) = waiting.split_at_checked(1) else {
            return;
        };

        let mut before = self.graph.needs(publishing).to_vec();
        for (index, machines) in [first]
            .into_iter()
            .chain(rest.chunks(share.of(pool.count)))
            .enumerate()
        {
            let batch = Batch {
                pool: pool.name.clone(),
                number: index + 1,
                machines: machines.to_vec(),
            };
            let release = self
                .graph
                .add(Task::new(Action::Update, Step::Release(batch.clone())));
            self.graph.order(before, release);
            let ready = self
                .graph
                .add(Task::new(Action::Update, Step::AwaitReady(batch)));
            self.graph.order([release], ready);
            before = vec![ready];
        }
        self.graph.order(before, publishing);
        // Machines that joined earlier would boot the old bundle, and then all restart together.
        for machines in self.machines.get(&pool.name).into_iter().flatten() {
            if self.graph[*machines]
                .change()
                .is_some_and(|change| change.to_write().is_some())
            {
                self.graph.order([publishing], *machines);
            }
        }
    }
}

/// Which of a pool's machines this change takes away. A pool that shrinks loses its last ones.
fn removed_by(change: &Change, machines: &[MachineId]) -> Vec<MachineId> {
    let Some(found) = change.live.as_ref().and_then(|live| live.runs.as_ref()) else {
        return Vec::new();
    };
    let staying = match (change.action, change.runs()) {
        (Action::Replace | Action::Delete, _) => 0,
        (Action::Update, Some(wanted)) if wanted.count() < found.count() => wanted.count() as usize,
        (Action::Create | Action::Update | Action::Keep, _) => return Vec::new(),
    };
    match found {
        Runs::Machine { machine, .. } => vec![machine.clone()],
        Runs::Pool { .. } => machines.get(staying..).unwrap_or_default().to_vec(),
    }
}
