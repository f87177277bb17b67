//! Waits until a group's machines run their bundle, and gives up early on one that never will.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::fleet::View;
use super::requests::PendingRequest;
use super::{Cluster, Note};
use crate::agent::report::Report;
use crate::agent::request::Verb;
use crate::blueprint::Group;
use crate::error::{Error, Result};
use crate::programs::last_lines;
use crate::provider::Machine;

/// Units wait for what they need, so restarts are never part of a normal boot.
const MAX_RESTARTS: u32 = 3;
/// Ten seconds apart: enough for a NAT gateway that is still being made.
const MAX_INSTALL_FAILURES: u32 = 20;
/// A machine that has said nothing for this long makes people wonder.
const LONG_SILENCE: Duration = Duration::from_secs(90);

struct Boot<'a> {
    cluster: &'a Cluster,
    group: &'a Group,
    fingerprint: &'a str,
    /// By machine and unit. Restarts from before this wait do not count.
    fewest_restarts: HashMap<(String, String), u32>,
}

pub async fn wait(
    cluster: &Cluster,
    group: &Group,
    fingerprint: &str,
    limit: Duration,
    note: Note<'_>,
) -> Result<()> {
    let started = Instant::now();
    let mut boot = Boot {
        cluster,
        group,
        fingerprint,
        fewest_restarts: HashMap::new(),
    };
    let mut repair: Option<PendingRequest> = None;
    let mut last_status = String::new();
    cluster.fleet.refresh().await;
    loop {
        let view = cluster.fleet.view().await?;
        boot.require_no_fatal_fault(&view).await?;
        if let Some(repair) = &repair {
            repair.keep_listed().await?;
        } else if boot.needs_repair(&view) {
            repair = Some(PendingRequest::send(cluster, group, Verb::Repair, None).await?);
        }
        let waiting = view
            .machines_of(&group.name)
            .find_map(|machine| Some((machine, view.obstacle(machine, fingerprint)?)));
        let existing = view.machines_of(&group.name).count();
        let is_late = started.elapsed() > limit;
        let status = match waiting {
            Some((machine, obstacle)) if is_late => {
                return Err(boot
                    .timeout(
                        &view,
                        machine,
                        &format!("not up after {} s: {obstacle}", limit.as_secs()),
                    )
                    .await);
            }
            Some((machine, obstacle)) => {
                // A health endpoint's words change from moment to moment.
                let steady = obstacle
                    .split(": ")
                    .next()
                    .unwrap_or_default()
                    .replace("is not healthy", "is starting");
                let is_silent =
                    !view.reports.contains_key(&machine.name) && started.elapsed() > LONG_SILENCE;
                match cluster.provider.silence_hint() {
                    Some(hint) if is_silent => format!("{}: {steady}; {hint}", machine.name),
                    _ => format!("{}: {steady}", machine.name),
                }
            }
            None if existing >= group.count as usize => return Ok(()),
            None if is_late => {
                let what = format!(
                    "not up after {} s: {existing} of {} machines exist",
                    limit.as_secs(),
                    group.count
                );
                return Err(boot.failure(&group.name, &what, &[]));
            }
            None => format!(
                "{}: {existing} of {} machines exist",
                group.name, group.count
            ),
        };
        if status != last_status {
            note(&status);
            last_status = status;
        }
        tokio::time::sleep(
            (started.elapsed() / 100).clamp(Duration::from_millis(300), Duration::from_secs(2)),
        )
        .await;
    }
}

impl Boot<'_> {
    fn needs_repair(&self, view: &View) -> bool {
        let mut reports = view
            .machines_of(&self.group.name)
            .filter_map(|machine| view.reports.get(&machine.name));
        reports.any(|report| {
            let is_damaged = !report.damaged.is_empty() || !report.faults.is_empty();
            report.applied == self.fingerprint
                && (is_damaged || report.units.iter().any(|unit| unit.is_dead()))
        })
    }

    async fn require_no_fatal_fault(&mut self, view: &View) -> Result<()> {
        for machine in view.machines_of(&self.group.name) {
            // A cloud lists a machine before it runs. A local one was running when its own step ended.
            if !machine.running && self.cluster.blueprint.profile.provider.is_local() {
                return Err(self.failure_with_console(machine, "has powered off").await);
            }
            if let Some(report) = view.reports.get(&machine.name) {
                self.check_report(&machine.name, report)?;
            }
        }
        Ok(())
    }

    fn check_report(&mut self, machine: &str, report: &Report) -> Result<()> {
        if let Some((bundle, tries)) = &report.failed
            && bundle == self.fingerprint
            && *tries >= MAX_INSTALL_FAILURES
        {
            return Err(self.failure(
                machine,
                &format!("failed at the stage \"{}\"", report.stage),
                report.log("install"),
            ));
        }
        if report.applied != self.fingerprint {
            return Ok(());
        }
        for unit in &report.units {
            let fewest = self
                .fewest_restarts
                .entry((machine.into(), unit.name.clone()))
                .or_insert(unit.restarts);
            *fewest = unit.restarts.min(*fewest);
            if unit.restarts - *fewest >= MAX_RESTARTS && unit.is_crashing() {
                let what = format!(
                    "failed at the stage \"starting units\": {}",
                    unit.condition()
                );
                return Err(self.failure(machine, &what, report.log(&unit.name)));
            }
        }
        Ok(())
    }

    async fn timeout(&self, view: &View, machine: &Machine, what: &str) -> Error {
        let log = view.reports.get(&machine.name).map(|report| {
            let unit = report.units.iter().find(|unit| !unit.is_well());
            report.log(unit.map_or("install", |unit| &unit.name))
        });
        match log {
            Some(log) if !log.is_empty() => self.failure(&machine.name, what, log),
            _ => self.failure_with_console(machine, what).await,
        }
    }

    /// For a machine that cannot speak for itself.
    async fn failure_with_console(&self, machine: &Machine, what: &str) -> Error {
        let what = match self.cluster.provider.console(machine).await {
            Ok(console) if console.trim().is_empty() => {
                format!("{what}. Its serial console is empty")
            }
            Ok(console) => {
                format!(
                    "{what}. Its serial console ends with:\n    {}",
                    console_tail(&console).replace('\n', "\n    ")
                )
            }
            Err(error) => format!("{what}. Its serial console cannot be read: {error}"),
        };
        self.failure(&machine.name, &what, &[])
    }

    fn failure(&self, machine: &str, what: &str, log: &[String]) -> Error {
        let partition = &self.group.partition;
        let place = if partition.is_empty() {
            String::new()
        } else {
            format!("partition {partition}, ")
        };
        let lines: String = log.iter().map(|line| format!("\n    {line}")).collect();
        Error::failed(format!("{place}machine {machine}: {what}{lines}")).hint(format!(
            "the machines are kept. Read `scaleout logs {machine}`, fix the cause and run `scaleout up` again, or `scaleout down`"
        ))
    }
}

/// The last lines, after the boot script's last error if a booting system has since pushed that out of sight.
fn console_tail(console: &str) -> String {
    let console = console::strip_ansi_codes(console).replace('\r', "");
    let tail = last_lines(&console);
    match console.lines().rfind(|line| line.contains("scaleout: ")) {
        Some(error) if !tail.contains(error) => format!("{error}\n...\n{tail}"),
        _ => tail,
    }
}
