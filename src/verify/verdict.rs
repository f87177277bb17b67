//! What the checks add up to. Pure.

use serde::Serialize;

use super::check::{Check, Fault, Skip, Status};
use super::diagnosis::{self, Cause, Finding};
use super::machines::Restarts;
use super::probe_plan::SCHEDULED;
use crate::blueprint::Blueprint;
use crate::id::PartitionId;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    pub ok: bool,
    /// Nothing failed, and real pods of every tenant partition ran.
    pub pods_proved: bool,
    pub checks: Vec<Check>,
    pub findings: Vec<Finding>,
    pub restarts: Vec<Restarts>,
}

impl Verdict {
    pub fn new(blueprint: &Blueprint, mut checks: Vec<Check>, restarts: Vec<Restarts>) -> Self {
        // Beside a failure, a check that could not run is only noise. Alone, it would pass for success.
        if !checks.iter().any(Check::failed) {
            checks = checks.into_iter().map(fail_if_blocked).collect();
        }
        let ok = !checks.iter().any(Check::failed);
        let ran_pods = |tp: PartitionId| {
            checks.iter().any(|check| {
                check.id == SCHEDULED
                    && check.partition == tp.into()
                    && check.status == Status::Pass
            })
        };
        let pods_proved = ok && blueprint.tps.iter().all(|tp| ran_pods(tp.id));
        Self {
            ok,
            pods_proved,
            findings: diagnosis::findings(&checks),
            checks,
            restarts,
        }
    }
}

fn fail_if_blocked(check: Check) -> Check {
    if check.skip != Some(Skip::Blocked) {
        return check;
    }
    let fault = Fault::new(
        Cause::Unproved,
        format!("{} could not run: {}", check.id, check.detail),
    );
    Check {
        resource_partition: check.resource_partition,
        ..Check::of(check.id, check.partition, [fault], "")
    }
}
