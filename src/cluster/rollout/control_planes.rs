//! The order that keeps control planes serving.

use super::{Planner, Step};
use crate::blueprint::ControlPlane;
use crate::cluster::observed::{Health, PartitionHealth};
use crate::engine::{Action, Handle};
use crate::id::GroupId;

impl Health {
    pub(super) fn is_etcd_up(&self, master: &GroupId) -> bool {
        self.agent_of(master).is_some_and(|agent| agent.is_etcd_up)
    }

    pub(super) fn members_of<'a>(
        &'a self,
        control_plane: &'a ControlPlane,
    ) -> impl Iterator<Item = &'a GroupId> {
        control_plane
            .masters()
            .filter(|master| !self.newcomers.contains(*master))
    }

    /// Whether there is a quorum to protect. etcd runs on without one, as when certificates have expired, but an API
    /// server is healthy only with one. Without its manifests no master can finish booting, so none can be waited for.
    pub(super) fn has_quorum(&self, control_plane: &ControlPlane) -> bool {
        let members = control_plane
            .masters()
            .filter(|master| self.is_etcd_up(master))
            .count();
        let serves = control_plane
            .masters()
            .any(|master| self.agent_of(master).is_some_and(|agent| agent.is_api_up));
        let lacks_manifests = matches!(self.partitions.get(&control_plane.id), Some(PartitionHealth::Serving(contents)) if contents.manifests.is_none());
        members > self.members_of(control_plane).count() / 2 && serves && !lacks_manifests
    }
}

impl Planner<'_> {
    /// Running components are pointed at a new partition only once it answers.
    pub(super) fn new_partitions_first(&mut self) {
        let is_new = |master: &GroupId| self.graph[self.bundles[master]].action == Action::Create;
        let new = self
            .blueprint
            .control_planes
            .iter()
            .filter(|control_plane| control_plane.masters().all(is_new));
        let first: Vec<Handle> = new
            .map(|control_plane| self.manifests[&control_plane.id])
            .collect();
        // A new replicated master's certificate needs only the proxy's address, never its bundle.
        for update in self.bundle_updates() {
            self.graph.order(first.iter().copied(), update);
        }
    }

    /// Members that are down come back first, since restarting another could cost the quorum. Then each of the others
    /// waits until the one before is healthy again, and those with a fault go before those that serve.
    pub(super) fn one_replica_at_a_time(&mut self) {
        let health = self.health;
        for control_plane in self
            .blueprint
            .control_planes
            .iter()
            .filter(|control_plane| {
                control_plane.is_replicated() && health.has_quorum(control_plane)
            })
        {
            let (mut up, down): (Vec<&GroupId>, Vec<&GroupId>) = health
                .members_of(control_plane)
                .partition(|master| health.is_etcd_up(master));
            up.sort_by_key(|master| {
                health
                    .machines_of(master)
                    .all(|machine| machine.obstacle.is_none())
            });
            let mut first: Vec<Handle> =
                down.into_iter().map(|master| self.boots[master]).collect();
            for master in up {
                // The wait counts too, because it may ask for a repair.
                let boot = self.boots[master];
                for task in self.setup_of(master).into_iter().chain([boot]) {
                    if self.is_pending(task) {
                        self.graph.order(first.iter().copied(), task);
                    }
                }
                first.push(boot);
            }
        }
    }

    /// A release that cannot serve reaches one partition only.
    pub(super) fn one_partition_first(&mut self) {
        if !self.history.is_upgrade {
            return;
        }
        let updates = |control_plane: &ControlPlane| -> Vec<Handle> {
            control_plane
                .masters()
                .map(|master| self.bundles[master])
                .filter(|bundle| self.graph[*bundle].action == Action::Update)
                .collect()
        };
        let mut upgraded = self
            .blueprint
            .control_planes
            .iter()
            .filter(|control_plane| !updates(control_plane).is_empty());
        let Some(first) = upgraded.next() else { return };
        let others: Vec<Handle> = upgraded.flat_map(updates).collect();
        let boots: Vec<Handle> = first.masters().map(|master| self.boots[master]).collect();
        self.order_all(&boots, others);
    }

    pub(super) fn mark_interruptions(&mut self) {
        for control_plane in &self.blueprint.control_planes {
            let [master] = Vec::from_iter(self.health.members_of(control_plane))[..] else {
                continue;
            };
            if !self.health.has_quorum(control_plane) {
                continue;
            }
            for handle in self.setup_of(master) {
                let task = &mut self.graph[handle];
                task.interrupts_api = match &task.step {
                    Step::Publish(publish) => publish
                        .unit_changes
                        .iter()
                        .any(|change| matches!(change.unit.as_str(), "etcd" | "kube-apiserver")),
                    _ => task.action == Action::Replace,
                };
            }
        }
    }

    /// The waits for masters that change or have a fault.
    pub(super) fn pending_master_boots(&self) -> Vec<Handle> {
        let masters = self
            .blueprint
            .control_planes
            .iter()
            .flat_map(ControlPlane::masters);
        masters
            .map(|master| self.boots[master])
            .filter(|boot| self.is_pending(*boot))
            .collect()
    }
}
