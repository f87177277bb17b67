//! The steps that keep each partition's data: lost disks, members that come and go, backups and restores.

use std::collections::BTreeMap;

use super::{Planner, Step, Task, Turn};
use crate::blueprint::{Blueprint, ControlPlane, Replica};
use crate::cluster::etcd::Order;
use crate::cluster::observed::{Health, History, PartitionHealth};
use crate::engine::{Action, Change, Graph, Handle, ResourceId};
use crate::id::{GroupId, PartitionId};
use crate::provider::platform;

/// What becomes of one partition's data.
#[derive(Default)]
pub(super) struct Data {
    /// By master, also of those that leave.
    disks: BTreeMap<GroupId, Handle>,
    /// Masters whose disks have vanished.
    lost: Vec<GroupId>,
    has_survivors: bool,
    /// For all masters alike, where the data is replaced.
    reset: Option<Order>,
    joining: Vec<GroupId>,
    leaving: Vec<Replica>,
}

pub(super) type DataByPartition = BTreeMap<PartitionId, Data>;

/// Also corrects `health` for the rest of the plan: what was seen of data that is about to be replaced is void.
pub(super) fn assess(
    blueprint: &Blueprint,
    changes: &Graph<Change>,
    history: &History,
    health: &mut Health,
) -> DataByPartition {
    let by_id: BTreeMap<&ResourceId, Handle> = changes
        .entries()
        .map(|(handle, change)| (&change.id, handle))
        .collect();
    let condemned: Vec<&str> = changes
        .tasks()
        .filter_map(|change| change.live.as_ref())
        .flat_map(|live| &live.condemned)
        .map(|machine| &**machine)
        .collect();
    let platform = platform(&blueprint.profile.provider);
    let mut all = DataByPartition::new();
    for control_plane in &blueprint.control_planes {
        let earlier = history
            .replicas
            .get(&control_plane.id)
            .map_or(&[][..], Vec::as_slice);
        let leaving = earlier
            .get(control_plane.replicas.len()..)
            .unwrap_or_default()
            .to_vec();
        let masters = || {
            control_plane
                .masters()
                .chain(leaving.iter().map(|replica| &replica.group))
        };
        let disk =
            |master: &GroupId| Some((master.clone(), *by_id.get(&platform.data_disk_id(master))?));
        let disks: BTreeMap<GroupId, Handle> = masters().filter_map(disk).collect();
        let has_disk = |master: &GroupId| {
            disks
                .get(master)
                .is_some_and(|disk| changes[*disk].live.is_some())
        };
        let members: Vec<&GroupId> = masters()
            .filter(|master| history.data_disks.contains(*master))
            .collect();
        let survivors = members.iter().filter(|master| has_disk(master)).count();
        let lost: Vec<GroupId> = control_plane
            .masters()
            .filter(|master| members.contains(master) && !has_disk(master))
            .cloned()
            .collect();

        let is_old = history
            .masters
            .contains(&control_plane.first_master().group);
        let is_newcomer = |master: &&GroupId| {
            is_old && !history.masters.contains(*master) && !health.is_etcd_up(master)
        };
        let newcomers: Vec<GroupId> = control_plane
            .masters()
            .filter(is_newcomer)
            .cloned()
            .collect();
        health.newcomers.extend(newcomers.iter().cloned());
        let has_quorum = health.has_quorum(control_plane);
        let keeps_data =
            lost.is_empty() || survivors > members.len() / 2 || has_quorum && survivors > 0;
        let reset = match history.restored.contains(&control_plane.id) {
            true => Some(Order::Restore),
            false => (!keeps_data).then_some(Order::Found),
        };
        let must_join = |master: &&GroupId| {
            let is_replaced =
                has_quorum && control_plane.is_replicated() && condemned.contains(&&***master);
            is_replaced || lost.contains(master) || newcomers.contains(master) && !has_disk(master)
        };
        let joining = control_plane
            .masters()
            .filter(|_| reset.is_none())
            .filter(must_join)
            .cloned()
            .collect();
        if reset.is_some() {
            forget_data(control_plane, health);
        }
        let has_survivors = masters().any(has_disk);
        all.insert(
            control_plane.id,
            Data {
                disks,
                lost,
                has_survivors,
                reset,
                joining,
                leaving,
            },
        );
    }
    all
}

fn forget_data(control_plane: &ControlPlane, health: &mut Health) {
    health
        .partitions
        .entry(control_plane.id)
        .and_modify(|found| *found = PartitionHealth::Unreachable);
    health
        .newcomers
        .retain(|newcomer| control_plane.masters().all(|master| master != newcomer));
    let masters = health
        .machines
        .iter_mut()
        .filter(|machine| !machine.is_node && machine.partition == Some(control_plane.id));
    for agent in masters.filter_map(|machine| machine.agent.as_mut()) {
        agent.is_api_up = false;
    }
}

impl Planner<'_> {
    /// An order is in the store before its master can boot on an empty disk.
    pub(super) fn add_orders(&mut self, all: &DataByPartition) {
        for control_plane in &self.blueprint.control_planes {
            let data = &all[&control_plane.id];
            for master in control_plane.masters() {
                let Some(order) = data
                    .reset
                    .or(data.joining.contains(master).then_some(Order::Join))
                else {
                    continue;
                };
                let step = self.graph.add(Task::new(
                    Action::Create,
                    Step::EtcdOrder {
                        master: master.clone(),
                        order,
                    },
                ));
                let disk = data.disks.get(master).copied();
                self.order_all(&[step], self.setup_of(master).into_iter().chain(disk));
                if let Some(disk) = disk {
                    self.graph[disk].loses_data |=
                        order == Order::Found && data.lost.contains(master);
                }
            }
            for disk in data
                .leaving
                .iter()
                .filter_map(|replica| data.disks.get(&replica.group))
            {
                self.graph[*disk].loses_data = false;
            }
        }
    }

    pub(super) fn add_resets(&mut self, all: &DataByPartition) {
        let (mut renewed, mut masters) = (Vec::new(), Vec::new());
        for control_plane in &self.blueprint.control_planes {
            let (partition, data) = (control_plane.id, &all[&control_plane.id]);
            let Some(order) = data.reset else { continue };
            let task = Task {
                loses_data: data.has_survivors,
                ..Task::new(Action::Update, Step::ResetEtcd { partition, order })
            };
            let reset = self.add_after(&self.masters_setup(control_plane), task);
            self.graph.order([reset], self.manifests[&partition]);
            for master in control_plane.masters() {
                self.await_again(master, reset);
                masters.push(master);
            }
            renewed.push(self.manifests[&partition]);
        }
        if renewed.is_empty() {
            return;
        }
        for group in self
            .blueprint
            .groups
            .iter()
            .filter(|group| group.partition.is_some() && !masters.contains(&&group.name))
        {
            let running = self
                .health
                .machines_of(&group.name)
                .filter(|machine| machine.agent.as_ref().is_some_and(|agent| agent.is_current));
            let machines: Vec<_> = running.map(|machine| machine.id.clone()).collect();
            if !machines.is_empty() {
                let first = [renewed.clone(), self.setup_of(&group.name)].concat();
                let restart = self.add_after(
                    &first,
                    Task::new(
                        Action::Update,
                        Step::RestartClients {
                            group: group.name.clone(),
                            machines,
                        },
                    ),
                );
                self.await_again(&group.name, restart);
            }
        }
        let booted: Vec<Handle> = self.boots.values().copied().chain(renewed).collect();
        if !self.history.restored.is_empty() {
            // A backup shows pods as they were then. A kubelet that has run a new one has also corrected the others.
            for pool in self
                .blueprint
                .groups
                .iter()
                .filter(|group| group.runs_pods())
            {
                let turn = Turn {
                    pool: pool.name.clone(),
                    number: 0,
                    size: pool.count,
                };
                self.add_after(
                    &booted,
                    Task::new(Action::Update, Step::AwaitReplacements(turn)),
                );
            }
        }
        for partition in self
            .history
            .restored
            .iter()
            .filter(|id| self.blueprint.rps.iter().any(|rp| rp.home == **id))
        {
            self.add_after(
                &booted,
                Task::new(
                    Action::Create,
                    Step::DeleteOrphans {
                        partition: *partition,
                        nodes: Vec::new(),
                    },
                ),
            );
        }
    }

    fn await_again(&mut self, group: &GroupId, after: Handle) {
        let boot = self.boots[group];
        self.graph.order([after], boot);
        if self.graph[boot].action == Action::Keep {
            self.graph[boot].action = Action::Update;
        }
    }

    /// A lone master's controllers hold no election. So it learns of replicas before they start, and forgets them
    /// only when they have stopped.
    pub(super) fn change_members(&mut self, all: &DataByPartition) {
        let health = self.health;
        for control_plane in &self.blueprint.control_planes {
            let (partition, data) = (control_plane.id, &all[&control_plane.id]);
            let (newcomers, members): (Vec<&GroupId>, Vec<&GroupId>) = control_plane
                .masters()
                .partition(|master| health.newcomers.contains(*master));
            let boots: Vec<Handle> = members.iter().map(|master| self.boots[*master]).collect();
            let unpublished = newcomers
                .iter()
                .map(|master| self.bundles[*master])
                .filter(|bundle| self.graph[*bundle].action == Action::Create);
            self.order_all(&boots, Vec::from_iter(unpublished));
            if data.reset.is_some() || data.leaving.is_empty() {
                continue;
            }
            let (up, down): (Vec<&GroupId>, Vec<&GroupId>) = members
                .into_iter()
                .partition(|master| health.is_etcd_up(master));
            let mut first: Vec<Handle> =
                down.into_iter().map(|master| self.boots[master]).collect();
            let mut leaving = data.leaving.clone();
            leaving.sort_by_key(|replica| health.is_etcd_up(&replica.group));
            for replica in leaving {
                first = vec![self.add_after(
                    &first,
                    Task::new(Action::Update, Step::RemoveMember { partition, replica }),
                )];
            }
            let changes: Vec<Handle> = up
                .into_iter()
                .flat_map(|master| self.setup_of(master))
                .collect();
            self.order_all(&first, changes);
        }
    }

    /// Before an upgrade reaches its first master.
    pub(super) fn add_backup(&mut self) {
        let can_give_snapshot = |master| {
            self.health
                .agent_of(master)
                .is_some_and(|agent| agent.is_current && agent.is_etcd_up)
        };
        let control_planes = || self.blueprint.control_planes.iter();
        let masters = || control_planes().flat_map(ControlPlane::masters);
        let is_upgraded =
            masters().any(|master| self.graph[self.bundles[master]].action == Action::Update);
        let partitions: Vec<PartitionId> = control_planes()
            .filter(|control_plane| control_plane.masters().any(can_give_snapshot))
            .map(|control_plane| control_plane.id)
            .collect();
        if !self.history.is_upgrade
            || !self.history.restored.is_empty()
            || !is_upgraded
            || partitions.is_empty()
        {
            return;
        }
        let changes: Vec<Handle> = masters().flat_map(|master| self.setup_of(master)).collect();
        let changes = [
            changes,
            self.graph
                .select(|task| matches!(task.step, Step::RemoveMember { .. })),
        ]
        .concat();
        let backup = self
            .graph
            .add(Task::new(Action::Create, Step::Backup(partitions)));
        self.order_all(&[backup], changes);
    }
}
