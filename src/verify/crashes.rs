//! Notices a unit that keeps exiting, so that no wait goes on in vain.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::OnceLock;
use std::time::Instant;

use super::check::{Fault, Scope};
use super::diagnosis::Cause;
use super::pace;
use crate::blueprint::Blueprint;
use crate::cluster::Cluster;
use crate::cluster::fleet::View;
use crate::id::MachineId;

/// Units wait for what they need, so restarts are never part of a normal start.
const MAX_RESTARTS: u32 = 3;

/// Set once, to the units that ended the verification.
pub type Alarm = OnceLock<Vec<Fault>>;

#[derive(Default)]
pub struct Counter {
    /// By machine and unit.
    units: BTreeMap<(MachineId, String), History>,
}

struct History {
    /// Earlier restarts may have had a cause that is gone, and a reboot resets the count.
    fewest_restarts: u32,
    /// A report holds a log only while the unit is down, and on a slow machine each start lasts a while.
    log: Vec<String>,
}

impl Counter {
    /// The units that are in trouble and have restarted too often since the first view.
    pub fn observe(&mut self, blueprint: &Blueprint, view: &View) -> Vec<Fault> {
        let mut faults = Vec::new();
        for machine in view.machines.iter().filter(|machine| machine.running) {
            let Some(report) = view.reports.get(&machine.name) else {
                continue;
            };
            for unit in &report.units {
                let first = History {
                    fewest_restarts: unit.restarts,
                    log: Vec::new(),
                };
                let history = self
                    .units
                    .entry((machine.name.clone(), unit.name.clone()))
                    .or_insert(first);
                history.fewest_restarts = history.fewest_restarts.min(unit.restarts);
                if !report.log(&unit.name).is_empty() {
                    history.log = report.log(&unit.name).to_vec();
                }
                if unit.is_healthy() || unit.restarts - history.fewest_restarts < MAX_RESTARTS {
                    continue;
                }
                let what = format!(
                    "{} keeps exiting ({} restarts) on {}",
                    unit.name, unit.restarts, machine.name
                );
                let partition = blueprint.group(&machine.group).map(Scope::from);
                let fault = Fault::new(Cause::CrashLoop, what)
                    .on(&machine.name)
                    .shown_by(&history.log);
                faults.push(Fault { partition, ..fault });
            }
        }
        faults
    }
}

/// Runs beside the verification until it is dropped.
pub async fn watch(cluster: &Cluster, alarm: &Alarm) -> Infallible {
    let (started, mut counter) = (Instant::now(), Counter::default());
    loop {
        let asking = Instant::now();
        // A store that cannot be read fails the next snapshot.
        if let Ok(view) = cluster.fleet.view().await {
            let faults = counter.observe(&cluster.blueprint, &view);
            if !faults.is_empty() {
                alarm.get_or_init(|| faults);
            }
        }
        let pause = pace::pause(started.elapsed(), asking.elapsed());
        tokio::time::sleep(pause.max(cluster.blueprint.capabilities.agent_interval)).await;
    }
}
