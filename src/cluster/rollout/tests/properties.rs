//! Rules that hold for any pair of profiles in any state of health.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::{AWS, Case, GCE, break_unit, text};
use crate::blueprint::ControlPlane;
use crate::cluster::Addons;
use crate::cluster::observed::Observed;
use crate::cluster::plan::desired_offline;
use crate::cluster::rollout::{Rollout, Step};
use crate::engine::{Handle, Task as _};
use crate::id::GroupId;
use crate::testing::seeded;

/// What a live cluster cannot change.
fn lasting() -> impl Strategy<Value = String> {
    let provider = prop::sample::select(vec!["provider: {local: {}}", GCE, AWS]);
    let distribution = prop::sample::select(vec!["arktos", "kubernetes"]);
    (provider, distribution).prop_map(|(provider, distribution)| {
        format!("{provider}\nrelease: {{distribution: {distribution}, etcdVersion: ETCD}}")
    })
}

#[derive(Clone, Debug)]
struct Edit {
    replicas: u32,
    etcd: u32,
    tps: u32,
    rps: u32,
    counts: [Option<u32>; 2],
    sizes: [u32; 2],
    log_level: u32,
    max_unavailable: Option<u32>,
}

prop_compose! {
    fn edit()(replicas in prop::sample::select(vec![1, 3, 3, 3, 5]), etcd in 16..18u32, tps in 1..=2u32, rps in 2..=3u32, counts in [prop::option::of(0..5u32), prop::option::of(0..5u32)], sizes in [50..52u32, 50..52u32], log_level in 1..3u32, max_unavailable in prop::option::of(1..3u32)) -> Edit {
        Edit { replicas, etcd, tps, rps, counts, sizes, log_level, max_unavailable }
    }
}

impl Edit {
    fn profile(&self, lasting: &str) -> String {
        let lasting = lasting.replace("ETCD", &format!("3.5.{}", self.etcd));
        let Self {
            replicas,
            etcd: _,
            tps,
            rps,
            counts,
            sizes: [master_disk, node_disk],
            log_level,
            max_unavailable,
        } = self;
        let pool = |(name, count): (&str, &Option<u32>)| {
            Some(format!(
                "{name}: {{count: {}, bootDisk: {node_disk}GB}}",
                (*count)?
            ))
        };
        let pools: Vec<String> = ["a", "b"]
            .into_iter()
            .zip(counts)
            .filter_map(pool)
            .collect();
        let rollout = max_unavailable
            .map(|most| format!("rollout: {{maxUnavailable: {most}}}"))
            .unwrap_or_default();
        format!(
            "{lasting}\nlogLevel: {log_level}\n{rollout}\n\
             tenantPartitions: {{count: {tps}, master: {{replicas: {replicas}, bootDisk: {master_disk}GB}}}}\n\
             resourcePartitions: {{count: {rps}, pools: {{{}}}}}",
            pools.join(", ")
        )
    }
}

/// Runs a rollout as early as its edges allow, and returns for each etcd the most members down at a time, and those down at first.
fn most_members_down(case: &Case, rollout: &Rollout) -> Vec<(usize, usize)> {
    // A pending step takes one tick.
    let mut ends: BTreeMap<Handle, usize> = BTreeMap::new();
    for (handle, task) in rollout.entries() {
        let start: usize = rollout
            .needs(handle)
            .iter()
            .map(|needed| ends[needed])
            .max()
            .unwrap_or(0);
        ends.insert(handle, start + usize::from(task.is_pending()));
    }
    let health = &case.observed.health;
    let serving = case.new.control_planes.iter().filter(|control_plane| {
        let was_as_large = case
            .observed
            .history
            .replicas
            .get(&control_plane.id)
            .is_some_and(|old| old.len() >= control_plane.replicas.len());
        control_plane.is_replicated() && was_as_large && health.has_quorum(control_plane)
    });
    let of_control_plane = |control_plane: &ControlPlane| {
        let is_down = |master: &GroupId, tick: usize| {
            let changes = rollout.select(|task| match &task.step {
                Step::Cloud(change) => {
                    task.is_pending() && change.runs().is_some_and(|runs| runs.group() == master)
                }
                Step::Publish(publish) => task.is_pending() && publish.group == *master,
                _ => false,
            });
            let boot = rollout
                .select(|task| matches!(&task.step, Step::AwaitBoot(group) if group == master))[0];
            (!health.is_etcd_up(master) || changes.iter().any(|change| ends[change] <= tick))
                && tick <= ends[&boot]
        };
        let down_at = |tick| {
            control_plane
                .masters()
                .filter(|master| is_down(master, tick))
                .count()
        };
        let last = ends.values().copied().max().unwrap_or(0);
        ((0..=last).map(down_at).max().unwrap_or(0), down_at(0))
    };
    serving.map(of_control_plane).collect()
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn any_change_has_a_safe_order_and_ends_in_an_empty_plan(lasting in lasting(), old in edit(), new in edit(), faults in prop::collection::vec(any::<(prop::sample::Index, bool)>(), 0..3)) {
        let Some(mut case) = Case::of(&old.profile(&lasting), &new.profile(&lasting)) else { return Err(TestCaseError::reject("refused")) };
        for (index, is_etcd) in faults {
            break_unit(index.get_mut(&mut case.observed.health.machines), is_etcd);
        }
        // Planning checks the invariants.
        let rollout = case.rollout();
        for (most, at_first) in most_members_down(&case, &rollout) {
            prop_assert!(most <= at_first.max(1), "{}", text(&rollout));
        }
        case.observed = Observed::after_applying(&case.new, desired_offline(&case.new, &Addons::default()).unwrap());
        prop_assert_eq!(text(&case.rollout()), "");
    }
}
