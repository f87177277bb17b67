//! Checks of what machines report about themselves. Pure.

use std::collections::BTreeMap;

use chrono::Duration;
use serde::Serialize;

use super::check::{Check, Fault, Scope, Skip};
use super::diagnosis::Cause;
use super::snapshot::Snapshot;
use crate::agent::report::Report;
use crate::blueprint::{Blueprint, Group};

/// Far above the time that a report takes to be stored, and below a node lease's forty seconds.
const MAX_SKEW: Duration = Duration::seconds(30);

#[derive(Debug, PartialEq, Serialize)]
pub struct Restarts {
    pub machine: String,
    pub unit: String,
    pub count: u32,
}

pub fn checks(blueprint: &Blueprint, snapshot: &Snapshot) -> Vec<Check> {
    let mut by_partition: BTreeMap<Scope, Vec<&Group>> = BTreeMap::new();
    for group in &blueprint.groups {
        by_partition.entry(group.into()).or_default().push(group);
    }
    by_partition
        .into_iter()
        .flat_map(|(partition, groups)| of_partition(partition, &groups, snapshot))
        .collect()
}

fn of_partition(partition: Scope, groups: &[&Group], snapshot: &Snapshot) -> Vec<Check> {
    let fleet = &snapshot.fleet;
    let (mut absent, mut reports) = (Vec::new(), Vec::new());
    for group in groups {
        let existing = fleet.machines_of(&group.name).count();
        if existing < group.count as usize {
            absent.push(Fault::new(
                Cause::MachineDown,
                format!(
                    "{existing} of the {} machines of {} exist",
                    group.count, group.name
                ),
            ));
        }
        for machine in fleet.machines_of(&group.name) {
            let name = &*machine.name;
            match fleet.reports.get(name) {
                _ if !machine.running => absent.push(Fault::new(
                    Cause::MachineDown,
                    format!("{name} is not running"),
                )),
                None => absent.push(
                    Fault::new(Cause::NotUp, format!("{name} has not reported yet")).on(name),
                ),
                // It may be booting after a long time off, so this is worth waiting out.
                Some(report) if report.is_stale(fleet.listed_at) => absent.push(
                    Fault::new(
                        Cause::NotUp,
                        format!(
                            "{name} has been silent since {}",
                            report.stored_at.format("%H:%M:%S UTC")
                        ),
                    )
                    .on(name),
                ),
                Some(report) => reports.push((name, report)),
            }
        }
    }
    let count = reports.len();
    let skip = if absent.is_empty() {
        Skip::NotApplicable
    } else {
        Skip::Blocked
    };
    let over_reports = |id, faults: fn(&str, &Report) -> Vec<Fault>, passed: String| match count {
        0 => Check::skipped(id, partition, skip, "no machine reports"),
        _ => Check::of(
            id,
            partition,
            reports.iter().flat_map(|(name, report)| {
                faults(name, report).into_iter().map(|fault| fault.on(name))
            }),
            passed,
        ),
    };
    let mut faults = absent;
    for (name, report) in &reports {
        faults.extend(
            report
                .faults
                .iter()
                .map(|what| Fault::new(Cause::MachineFault, format!("{name}: {what}")).on(name)),
        );
    }
    let units: usize = reports.iter().map(|(_, report)| report.units.len()).sum();
    vec![
        Check::of("machines", partition, faults, format!("{count} running")),
        over_reports(
            "units",
            unit_faults,
            format!("{units} units running and healthy"),
        ),
        over_reports("disk", disk_faults, "no disk is full".into()),
        over_reports(
            "clock",
            clock_faults,
            format!("within {} s", MAX_SKEW.num_seconds()),
        ),
    ]
}

fn unit_faults(machine: &str, report: &Report) -> Vec<Fault> {
    let mut faults = Vec::new();
    if !report.is_installed() {
        faults.push(
            Fault::new(
                Cause::NotUp,
                format!("{machine} is at the stage \"{}\"", report.stage),
            )
            .shown_by(report.log("install")),
        );
    }
    for path in &report.damaged {
        let cause = if path.starts_with("/etc/cni/") {
            Cause::MissingCni
        } else {
            Cause::DamagedFile
        };
        faults.push(Fault::new(
            cause,
            format!("{path} on {machine} is missing or edited"),
        ));
    }
    for unit in report.units.iter().filter(|unit| !unit.is_healthy()) {
        let cause = match unit {
            _ if unit.is_dead() => Cause::UnitDead,
            _ if unit.is_crashing() => Cause::CrashLoop,
            _ => Cause::NotUp,
        };
        faults.push(
            Fault::new(cause, format!("{} on {machine}", unit.condition()))
                .shown_by(report.log(&unit.name)),
        );
    }
    faults
}

fn disk_faults(machine: &str, report: &Report) -> Vec<Fault> {
    report
        .full_disks
        .iter()
        .map(|disk| Fault::new(Cause::DiskFull, format!("{machine}: {disk} used")))
        .collect()
}

fn clock_faults(machine: &str, report: &Report) -> Vec<Fault> {
    let direction = if report.skew > Duration::zero() {
        "ahead"
    } else {
        "behind"
    };
    let fault = || {
        Fault::new(
            Cause::ClockSkew,
            format!(
                "the clock of {machine} is {} s {direction}",
                report.skew.num_seconds().abs()
            ),
        )
    };
    (report.skew.abs() > MAX_SKEW)
        .then(fault)
        .into_iter()
        .collect()
}

/// Of units that have restarted by themselves, and of the containers of system pods.
pub fn restarts(snapshot: &Snapshot) -> Vec<Restarts> {
    use crate::kube::Object;
    let fleet = &snapshot.fleet;
    let reports = fleet
        .machines
        .iter()
        .filter_map(|machine| Some((&machine.name, fleet.reports.get(&machine.name)?)));
    let units = reports.flat_map(|(machine, report)| {
        report.units.iter().map(|unit| Restarts {
            machine: machine.to_string(),
            unit: unit.name.clone(),
            count: unit.restarts,
        })
    });
    let pods = snapshot
        .control_planes
        .values()
        .filter_map(|control_plane| control_plane.contents.as_ref().ok())
        .flat_map(|contents| &contents.pods)
        .map(|pod| Restarts {
            machine: pod.text("/spec/nodeName").into(),
            unit: format!("pod {}", pod.name()),
            count: pod
                .items("/status/containerStatuses")
                .iter()
                .fold(0u32, |sum, status| {
                    sum.saturating_add(status.number("/restartCount") as u32)
                }),
        });
    units
        .chain(pods)
        .filter(|restarts| restarts.count > 0)
        .collect()
}

/// Two snapshots can both fall between the crashes of a unit. Its restart count cannot.
pub fn stability(
    blueprint: &Blueprint,
    first: &Snapshot,
    last: &Snapshot,
    crashing: &[Fault],
) -> Check {
    let before = restarts(first);
    let count_before = |now: &Restarts| {
        before
            .iter()
            .find(|then| (&then.machine, &then.unit) == (&now.machine, &now.unit))
            .map_or(0, |then| then.count)
    };
    let restarted = restarts(last)
        .into_iter()
        .filter(|now| now.count > count_before(now));
    let faults = restarted.map(|now| {
        let machine = last
            .fleet
            .machines
            .iter()
            .find(|machine| *machine.name == now.machine);
        let group = machine.and_then(|machine| blueprint.group(&machine.group));
        let what = format!("{} on {} restarted during the check", now.unit, now.machine);
        let partition = group.map(Scope::from);
        let log = last
            .fleet
            .reports
            .get(now.machine.as_str())
            .map_or(&[][..], |report| report.log(&now.unit));
        Fault {
            partition,
            ..Fault::new(Cause::CrashLoop, what)
                .on(&now.machine)
                .shown_by(log)
        }
    });
    let faults = crashing.iter().cloned().chain(faults);
    Check::of(
        "stable",
        Scope::Cluster,
        faults,
        format!(
            "nothing restarted in {} s",
            (last.now - first.now).num_seconds()
        ),
    )
}
