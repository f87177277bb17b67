//! Waits until a group's machines run their bundle, and gives up early on one that never will.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::fleet::View;
use super::requests::PendingRequest;
use super::{Cluster, Note};
use crate::agent::report::Report;
use crate::agent::request::Verb;
use crate::blueprint::Group;
use crate::engine::poll;
use crate::error::{Error, Result};
use crate::id::MachineId;
use crate::programs::last_lines;
use crate::provider::Machine;

/// Units wait for what they need, so restarts are never part of a normal boot.
const MAX_RESTARTS: u32 = 3;
/// Ten seconds apart: enough for a NAT gateway that is still being made.
const MAX_INSTALL_FAILURES: u32 = 20;
/// A machine that has said nothing for this long makes people wonder.
const LONG_SILENCE: Duration = Duration::from_secs(90);

pub struct Boot<'a> {
    cluster: &'a Cluster,
    group: &'a Group,
    fingerprint: String,
    limit: Duration,
    note: Note<'a>,
    started: Instant,
    /// None stands for the whole group.
    batch: Option<&'a [MachineId]>,
    /// By machine and unit. Restarts from before this wait do not count.
    fewest_restarts: HashMap<(String, String), u32>,
    last_status: String,
}

impl<'a> Boot<'a> {
    pub fn new(
        cluster: &'a Cluster,
        group: &'a Group,
        fingerprint: String,
        limit: Duration,
        note: Note<'a>,
    ) -> Self {
        Self {
            cluster,
            group,
            fingerprint,
            limit,
            note,
            started: Instant::now(),
            batch: None,
            fewest_restarts: HashMap::new(),
            last_status: String::new(),
        }
    }

    /// Asks for a repair if the machines need one.
    pub async fn wait_for_group(mut self) -> Result<()> {
        let cluster = self.cluster;
        let mut repair: Option<PendingRequest> = None;
        cluster.fleet.refresh().await;
        loop {
            let view = cluster.fleet.view().await?;
            if self.is_up(&view).await? {
                return Ok(());
            }
            if let Some(repair) = &repair {
                repair.keep_listed().await?;
            } else if self.needs_repair(&view) {
                repair = Some(PendingRequest::send(cluster, self.group, Verb::Repair, None).await?);
            }
            self.pause().await;
        }
    }

    /// Waits until these machines have stayed healthy for so long.
    pub async fn wait_for_machines(
        mut self,
        batch: &'a [MachineId],
        settling: Duration,
    ) -> Result<()> {
        self.batch = Some(batch);
        let cluster = self.cluster;
        let mut healthy_since = None;
        loop {
            let view = cluster.fleet.view().await?;
            if !self.is_up(&view).await? {
                healthy_since = None;
            } else if healthy_since.get_or_insert_with(Instant::now).elapsed() >= settling {
                return Ok(());
            }
            self.pause().await;
        }
    }

    /// Waits until the group's machines have their bundle, whether or not its units can start.
    pub async fn wait_for_install(self) -> Result<()> {
        poll(
            &format!("{} to install its bundle", self.group.name),
            self.limit,
            || async {
                let view = self.cluster.fleet.view().await?;
                let mut reports = view
                    .machines_of(&self.group.name)
                    .filter_map(|machine| view.current_report(machine).ok());
                Ok(reports
                    .any(|report| report.applied == self.fingerprint)
                    .then_some(()))
            },
        )
        .await
    }

    async fn pause(&self) {
        tokio::time::sleep(
            (self.started.elapsed() / 100)
                .clamp(Duration::from_millis(300), Duration::from_secs(2)),
        )
        .await;
    }

    fn machines<'v>(&self, view: &'v View) -> Vec<&'v Machine> {
        let is_awaited = |machine: &&Machine| {
            machine.group == self.group.name
                && self.batch.is_none_or(|batch| batch.contains(&machine.name))
        };
        view.machines.iter().filter(is_awaited).collect()
    }

    /// Says what it still waits for, and fails once waiting is of no use.
    async fn is_up(&mut self, view: &View) -> Result<bool> {
        let machines = self.machines(view);
        self.require_no_fatal_fault(view, &machines).await?;
        let waiting = machines
            .iter()
            .find_map(|machine| Some((machine, view.obstacle(machine, &self.fingerprint)?)));
        let wanted = self.batch.map_or(self.group.count as usize, <[_]>::len);
        let existing = format!("{} of {wanted} machines exist", machines.len());
        let is_late = self.started.elapsed() > self.limit;
        let late = format!("not up after {} s", self.limit.as_secs());
        let status = match waiting {
            Some((machine, obstacle)) if is_late => {
                return Err(self
                    .timeout(view, machine, &format!("{late}: {obstacle}"))
                    .await);
            }
            Some((machine, obstacle)) => {
                let is_silent = !view.reports.contains_key(&machine.name)
                    && self.started.elapsed() > LONG_SILENCE;
                match self.cluster.provider.silence_hint() {
                    Some(hint) if is_silent => {
                        format!("{}: {}; {hint}", machine.name, obstacle.steady_text())
                    }
                    _ => format!("{}: {}", machine.name, obstacle.steady_text()),
                }
            }
            None if machines.len() >= wanted => return Ok(true),
            None if is_late => {
                return Err(self.failure(&self.group.name, &format!("{late}: {existing}"), &[]));
            }
            None => format!("{}: {existing}", self.group.name),
        };
        if status != self.last_status {
            (self.note)(&status);
            self.last_status = status;
        }
        Ok(false)
    }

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

    async fn require_no_fatal_fault(&mut self, view: &View, machines: &[&Machine]) -> Result<()> {
        for machine in machines {
            if !machine.running && self.cluster.blueprint.capabilities.starts_at_once {
                return Err(self.failure_with_console(machine, "has powered off").await);
            }
            if let Some(report) = view.reports.get(&machine.name) {
                self.check_report(&machine.name, report)?;
            }
        }
        Ok(())
    }

    fn check_report(&mut self, machine: &str, report: &Report) -> Result<()> {
        if let Some(failed) = &report.failed
            && failed.bundle == self.fingerprint
            && failed.tries >= MAX_INSTALL_FAILURES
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
            let unit = report.units.iter().find(|unit| !unit.is_healthy());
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
        let place = self
            .group
            .partition
            .map(|partition| format!("partition {partition}, "))
            .unwrap_or_default();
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
