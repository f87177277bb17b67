//! Waits until a group's machines run their bundle, and gives up early on one that never will.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::fleet::View;
use super::{Cluster, Note};
use crate::blueprint::Group;
use crate::bundle::report::Report;
use crate::error::{Error, Result};

/// Units wait for what they need, so restarts are never part of a normal boot.
const MAX_RESTARTS: u32 = 3;
/// Ten seconds apart: enough for a NAT gateway that is still being made.
const MAX_INSTALL_FAILURES: u32 = 20;

pub async fn wait(cluster: &Cluster, group: &Group, fingerprint: &str, limit: Duration, note: Note<'_>) -> Result<()> {
    let started = Instant::now();
    let mut fewest_restarts: HashMap<(String, String), u32> = HashMap::new();
    let (mut has_asked_for_repair, mut last_status) = (false, String::new());
    cluster.fleet.refresh().await;
    loop {
        let view = cluster.fleet.view().await?;
        let reports = || {
            view.machines_of(&group.name).filter_map(|machine| Some((&machine.name, view.reports.get(&machine.name)?)))
        };
        for (machine, report) in reports() {
            if let Some((what, unit)) = hopeless(machine, report, fingerprint, &mut fewest_restarts) {
                return Err(failure(group, machine, &what, report.log(unit)));
            }
        }
        let needs_repair = |report: &Report| {
            report.applied == fingerprint
                && (!report.damaged.is_empty() || report.units.iter().any(|unit| unit.is_dead()))
        };
        if !has_asked_for_repair && reports().any(|(_, report)| needs_repair(report)) {
            has_asked_for_repair = true;
            cluster.fleet.request(group, "repair", "all").await?;
        }
        let Some((machine, obstacle)) = laggard(&view, group, fingerprint) else { return Ok(()) };
        if started.elapsed() > limit {
            let report = view.reports.get(&machine).cloned().unwrap_or_default();
            let unit = report.units.iter().find(|unit| !unit.is_well()).map_or("install", |unit| &unit.name);
            return Err(failure(
                group,
                &machine,
                &format!("not up after {} s: {obstacle}", limit.as_secs()),
                report.log(unit),
            ));
        }
        // A health endpoint's words change from moment to moment.
        let status = format!(
            "{machine}: {}",
            obstacle.split(": ").next().unwrap_or_default().replace("is not healthy", "is starting")
        );
        if status != last_status {
            note(&status);
            last_status = status;
        }
        tokio::time::sleep(Duration::from_millis(300)).await;
    }
}

/// A machine that is not up yet, and why.
fn laggard(view: &View, group: &Group, fingerprint: &str) -> Option<(String, String)> {
    let existing = view.machines_of(&group.name).count();
    let behind = view
        .machines_of(&group.name)
        .find_map(|machine| Some((machine.name.clone(), view.obstacle(machine, fingerprint)?)));
    behind.or_else(|| {
        (existing < group.count as usize)
            .then(|| (group.name.clone(), format!("{existing} of {} machines exist", group.count)))
    })
}

/// What has gone wrong for good, and whose log shows it.
fn hopeless<'a>(
    machine: &str,
    report: &'a Report,
    fingerprint: &str,
    fewest: &mut HashMap<(String, String), u32>,
) -> Option<(String, &'a str)> {
    if report.failed.as_ref().is_some_and(|(bundle, tries)| bundle == fingerprint && *tries >= MAX_INSTALL_FAILURES) {
        return Some((format!("failed at the stage \"{}\"", report.stage), "install"));
    }
    report.units.iter().filter(|_| report.applied == fingerprint).find_map(|unit| {
        let fewest = fewest.entry((machine.into(), unit.name.clone())).or_insert(unit.restarts);
        *fewest = unit.restarts.min(*fewest);
        (unit.restarts - *fewest >= MAX_RESTARTS && unit.is_crashing())
            .then(|| (format!("failed at the stage \"starting units\": {}", unit.condition()), unit.name.as_str()))
    })
}

fn failure(group: &Group, machine: &str, what: &str, log: &[String]) -> Error {
    let place = if group.partition.is_empty() { String::new() } else { format!("partition {}, ", group.partition) };
    let lines: String = log.iter().map(|line| format!("\n    {line}")).collect();
    Error::failed(format!("{place}machine {machine}: {what}{lines}"))
        .hint(format!("the machines are kept. Read `scaleout logs {machine}`, mend the cause and run `scaleout up` again, or `scaleout down`"))
}
