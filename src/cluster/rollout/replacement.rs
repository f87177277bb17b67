//! Replaces a pool's machines in turns, so that it keeps the capacity that its pace promises.

use super::pools::in_batches;
use super::{Batch, Planner, Step, Task, Turn};
use crate::blueprint::{Group, Pace};
use crate::engine::{Action, Handle, Runs};
use crate::id::MachineId;

impl Planner<'_> {
    fn replacements_of(&self, pool: &Group) -> Vec<Handle> {
        let changes = self.machines.get(&pool.name).into_iter().flatten().copied();
        changes
            .filter(|change| self.graph[*change].action == Action::Replace)
            .collect()
    }

    /// The step of a provider that names the pool's machines itself, and how many it has now.
    fn managed_group(&self, pool: &Group) -> Option<(Handle, u32)> {
        let handle = *self.machines.get(&pool.name)?.first()?;
        match self.graph[handle].change()?.live.as_ref()?.runs {
            Some(Runs::Pool { count, .. }) => Some((handle, count)),
            _ => None,
        }
    }

    /// The machines that are to be replaced in turns, broken ones first. A group that holds them is then only updated.
    pub(super) fn take_replacement(&mut self, pool: &Group) -> Option<Vec<MachineId>> {
        let changes = self.replacements_of(pool);
        let mut machines = Vec::from_iter(self.health.machines_of(&pool.name));
        if changes.is_empty() || machines.is_empty() {
            return None;
        }
        machines.sort_by_key(|machine| machine.obstacle.is_none());
        let machines = machines.into_iter().map(|machine| machine.id.clone());
        let is_paced = self.pace_of(&pool.name).is_some();
        let Some((handle, _)) = self.managed_group(pool) else {
            return is_paced.then(|| {
                machines
                    .filter(|machine| self.replacement_of(pool, machine).is_some())
                    .collect()
            });
        };
        let task = &mut self.graph[handle];
        let Step::Cloud(change) = &mut task.step else {
            return None;
        };
        let live = change.live.as_ref()?;
        // An offline plan knows no members, and all of them are as their group is.
        let (mut outdated, fresh): (Vec<MachineId>, Vec<MachineId>) = machines
            .partition(|machine| live.members.is_empty() || change.outdated.contains(machine));
        if !is_paced && fresh.is_empty() && live.condemned.is_empty() {
            return None;
        }
        (task.action, change.action) = (Action::Update, Action::Update);
        outdated.extend(fresh.into_iter().skip(pool.count as usize));
        Some(outdated)
    }

    fn replacement_of(&self, pool: &Group, machine: &MachineId) -> Option<Handle> {
        let runs_it = |change: &Handle| {
            self.graph[*change]
                .change()
                .and_then(|change| change.live.as_ref())
                .is_some_and(|live| live.has_machine(machine))
        };
        self.replacements_of(pool).into_iter().find(runs_it)
    }

    /// `number` is that of its first drain.
    pub(super) fn add_replacement(
        &mut self,
        pool: &Group,
        outdated: &[MachineId],
        mut first: Vec<Handle>,
        number: usize,
    ) {
        let turn = |number, size| Turn {
            pool: pool.name.clone(),
            number,
            size,
        };
        let drain = |index, machines: &[MachineId]| {
            Task::new(
                Action::Create,
                Step::Drain(Batch {
                    pool: pool.name.clone(),
                    number: number + index,
                    machines: machines.to_vec(),
                }),
            )
        };
        let pace = self.pace_of(&pool.name);
        let Some((group, mut size)) = self.managed_group(pool) else {
            // A machine that keeps its name goes before its successor comes.
            for (index, machines) in
                in_batches(outdated, pace.map_or(1, Pace::in_place)).enumerate()
            {
                let drained = self.add_after(&first, drain(index, machines));
                let changes: Vec<Handle> = machines
                    .iter()
                    .filter_map(|machine| self.replacement_of(pool, machine))
                    .collect();
                self.order_all(&[drained], changes.clone());
                first = vec![self.add_after(
                    &changes,
                    Task::new(
                        Action::Update,
                        Step::AwaitReplacements(turn(index + 1, pool.count)),
                    ),
                )];
            }
            return self.graph.order(first, self.boots[&pool.name]);
        };
        first.extend(self.graph.needs(group));
        let (batches, surge): (Vec<&[MachineId]>, usize) = match pace {
            Some(Pace {
                unavailable: 0,
                surge: 0,
            }) => (in_batches(outdated, 1).collect(), 1),
            Some(pace) => (
                in_batches(outdated, pace.unavailable + pace.surge).collect(),
                pace.surge,
            ),
            None => (outdated.chunks(outdated.len().max(1)).collect(), 0),
        };
        for (index, machines) in batches.iter().enumerate() {
            size = size.max(pool.count + surge.min(machines.len()) as u32);
            let ready = self.add_turn(&first, turn(index + 1, size));
            first = vec![self.add_after(&[ready], drain(index, machines))];
            size = size.saturating_sub(machines.len() as u32);
        }
        let ready = self.add_turn(&first, turn(batches.len() + 1, pool.count));
        self.graph.order([ready], group);
    }

    fn add_turn(&mut self, first: &[Handle], turn: Turn) -> Handle {
        let resize = self.add_after(first, Task::new(Action::Update, Step::Resize(turn.clone())));
        let bundle = self.bundles[&turn.pool];
        self.add_after(
            &[resize, bundle],
            Task::new(Action::Update, Step::AwaitReplacements(turn)),
        )
    }
}
