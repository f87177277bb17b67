//! What a machine says about itself in the store.

use std::collections::BTreeMap;
use std::fmt;

use chrono::{DateTime, Duration, Utc};

use super::PROTOCOL;
use crate::profile::Version;

/// Three missed heartbeats.
const SILENCE: Duration = Duration::seconds(100);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// 0 for an agent that names none.
    pub protocol: u32,
    pub stage: String,
    /// The fingerprint of the bundle that it runs.
    pub applied: String,
    pub failed: Option<FailedInstall>,
    /// The etcd that last ran on its data disk.
    pub etcd: Option<Version>,
    pub units: Vec<UnitReport>,
    /// By the machine's clock, and only while its kubelet is young.
    pub booted_at: Option<DateTime<Utc>>,
    /// Recent lines by unit, for units in trouble, and under `install`.
    pub logs: BTreeMap<String, Vec<String>>,
    /// Files that are missing or were edited.
    pub damaged: Vec<String>,
    /// What is wrong with the machine itself, such as a kernel setting.
    pub faults: Vec<String>,
    pub full_disks: Vec<String>,
    /// By the store's clock.
    pub stored_at: DateTime<Utc>,
    /// How far the machine's clock is ahead of the store's.
    pub skew: Duration,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct UnitReport {
    pub name: String,
    /// systemd's state and sub-state, as in `active/running`.
    pub state: String,
    pub restarts: u32,
    /// What its health endpoint said, if not "ok".
    pub unhealthy: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FailedInstall {
    pub bundle: String,
    pub tries: u32,
}

/// What keeps a machine from running a bundle as planned.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    Off,
    NoReport,
    SilentSince(DateTime<Utc>),
    NewerProtocol(u32),
    Installing { stage: String },
    OtherBundle,
    Damaged { path: String },
    Fault(String),
    Unit(UnitReport),
}

impl Obstacle {
    /// For a line of progress. A health endpoint's words change from moment to moment.
    pub fn steady_text(&self) -> String {
        match self {
            Self::Unit(unit) if unit.unhealthy.is_some() && !unit.is_crashing() => {
                format!("{} is starting", unit.name)
            }
            other => other.to_string(),
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Off => f.write_str("is not running"),
            Self::NoReport => f.write_str("has not reported yet"),
            Self::SilentSince(time) => {
                write!(f, "has been silent since {}", time.format("%H:%M:%S UTC"))
            }
            Self::NewerProtocol(protocol) => {
                write!(
                    f,
                    "reports in protocol {protocol}, which is newer than this scaleout; upgrade it"
                )
            }
            Self::Installing { stage } => f.write_str(stage),
            Self::OtherBundle => f.write_str("waiting for the bundle"),
            Self::Damaged { path } => write!(f, "{path} is missing or edited"),
            Self::Fault(fault) => f.write_str(fault),
            Self::Unit(unit) => f.write_str(&unit.condition()),
        }
    }
}

impl Report {
    /// Lines that this version does not know are passed over.
    pub fn parse(text: &str, stored_at: DateTime<Utc>) -> Self {
        let mut report = Self {
            stored_at,
            ..Self::default()
        };
        for line in text.lines().take(2000) {
            let line: String = line.chars().filter(|c| !c.is_control()).take(500).collect();
            let (kind, rest) = line.split_once(' ').unwrap_or((&line, ""));
            let (first, more) = rest.split_once(' ').unwrap_or((rest, ""));
            let time = || DateTime::from_timestamp(rest.parse().ok()?, 0);
            match kind {
                "protocol" => report.protocol = rest.parse().unwrap_or(u32::MAX),
                "fault" => report.faults.push(rest.into()),
                "etcd" => report.etcd = rest.parse().ok(),
                "stage" => report.stage = rest.into(),
                "applied" => report.applied = rest.into(),
                "failed" => {
                    report.failed = Some(FailedInstall {
                        bundle: first.into(),
                        tries: more.parse().unwrap_or(1),
                    })
                }
                "log" => report
                    .logs
                    .entry(first.into())
                    .or_default()
                    .push(more.into()),
                "damaged" => report.damaged.push(rest.into()),
                "full" => report.full_disks.push(rest.into()),
                "booted" => report.booted_at = time(),
                "time" => report.skew = time().map_or_else(Duration::zero, |time| time - stored_at),
                "unit" => {
                    let (state, restarts) = more.split_once(' ').unwrap_or((more, ""));
                    report.units.push(UnitReport {
                        name: first.into(),
                        state: state.into(),
                        restarts: restarts.parse().unwrap_or(0),
                        unhealthy: None,
                    });
                }
                "unhealthy" => report
                    .units
                    .iter_mut()
                    .filter(|unit| unit.name == first)
                    .for_each(|unit| unit.unhealthy = Some(more.into())),
                _ => {}
            }
        }
        report
    }

    pub fn is_stale(&self, now: DateTime<Utc>) -> bool {
        now - self.stored_at > SILENCE
    }

    pub fn is_installed(&self) -> bool {
        self.stage == "running" && self.failed.is_none()
    }

    /// An install that failed stays at its stage too, but waiting does not end it.
    pub fn is_installing(&self) -> bool {
        !self.is_installed() && self.failed.is_none()
    }

    pub fn log(&self, unit: &str) -> &[String] {
        self.logs.get(unit).map_or(&[], Vec::as_slice)
    }

    pub fn is_unit_healthy(&self, name: &str) -> bool {
        self.units
            .iter()
            .any(|unit| unit.name == name && unit.is_healthy())
    }

    /// None when the machine runs this bundle as planned.
    pub fn obstacle(&self, fingerprint: &str) -> Option<Obstacle> {
        if self.protocol > PROTOCOL {
            return Some(Obstacle::NewerProtocol(self.protocol));
        }
        if !self.is_installed() {
            return Some(Obstacle::Installing {
                stage: self.stage.clone(),
            });
        }
        if self.applied != fingerprint {
            return Some(Obstacle::OtherBundle);
        }
        if let Some(path) = self.damaged.first() {
            return Some(Obstacle::Damaged { path: path.clone() });
        }
        if let Some(fault) = self.faults.first() {
            return Some(Obstacle::Fault(fault.clone()));
        }
        self.units
            .iter()
            .find(|unit| !unit.is_healthy())
            .cloned()
            .map(Obstacle::Unit)
    }
}

impl UnitReport {
    pub fn is_healthy(&self) -> bool {
        matches!(self.state.as_str(), "active/running" | "active/exited")
            && self.unhealthy.is_none()
    }

    /// Nothing is going to start it.
    pub fn is_dead(&self) -> bool {
        self.state.starts_with("inactive/") || self.state.starts_with("failed/")
    }

    pub fn is_crashing(&self) -> bool {
        self.state.ends_with("/flapping") || self.state.ends_with("/auto-restart")
    }

    pub fn condition(&self) -> String {
        let name = &self.name;
        match (&self.unhealthy, self.state.as_str()) {
            _ if self.is_crashing() => format!("{name} keeps exiting ({} restarts)", self.restarts),
            (Some(answer), _) => format!("{name} is not healthy: {answer}"),
            (_, "activating/start-pre" | "activating/start-post") if name == "etcd" => {
                "etcd is getting its data".into()
            }
            (_, "activating/start-pre") => format!("{name} waits for its API servers"),
            (_, "activating/start" | "activating/queued") => format!("{name} is starting"),
            (_, "inactive/dead") => format!("{name} is not running"),
            (_, state) => format!("{name} is {state}"),
        }
    }
}
