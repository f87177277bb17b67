//! Proves that a cluster works: checks over what it reports, then pods that try it out.

mod check;
mod crashes;
mod diagnosis;
mod machines;
mod mizar;
mod nodes;
mod pace;
mod partitions;
mod pods;
mod probe_plan;
mod probe_pod;
mod probe_results;
mod probes;
mod proxy;
mod snapshot;
mod stranded;
mod tenancy;
#[cfg(test)]
mod tests;
mod verdict;

use std::time::{Duration, Instant};

pub use check::{Check, Skip, Status};
pub use diagnosis::Finding;
pub use verdict::Verdict;

use crate::cluster::{Cluster, Note};
use crate::error::Result;
use crashes::Alarm;
use snapshot::Snapshot;

#[derive(Clone, Copy)]
pub struct Options {
    /// For a cluster that is still settling.
    pub patience: Duration,
    /// Creates no pods.
    pub read_only: bool,
}

/// What a verification has taken.
pub struct Spent {
    /// Until the cluster was ready to be tried out.
    pub settling: Duration,
    pub probing: Duration,
}

/// The cluster at one time, and the checks that need nothing more.
struct Assessment {
    snapshot: Snapshot,
    checks: Vec<Check>,
}

impl Assessment {
    fn failure(&self) -> Option<&Check> {
        self.checks.iter().find(|check| check.failed())
    }

    /// A machine says nothing of its units meanwhile, so they cannot be judged yet.
    fn has_install_under_way(&self) -> bool {
        let fleet = &self.snapshot.fleet;
        let mut reports = fleet
            .machines
            .iter()
            .flat_map(|machine| fleet.current_report(machine));
        reports.any(|report| report.is_installing())
    }

    fn mizar_repairs(&self) -> u64 {
        self.snapshot
            .mizar_repair()
            .map_or(0, |status| status.repairs)
    }
}

struct Verification<'a> {
    cluster: &'a Cluster,
    options: Options,
    note: Note<'a>,
    started: Instant,
    alarm: Alarm,
}

pub async fn verify(
    cluster: &Cluster,
    options: Options,
    note: Note<'_>,
) -> Result<(Verdict, Spent)> {
    let verification = Verification {
        cluster,
        options,
        note,
        started: Instant::now(),
        alarm: Alarm::new(),
    };
    tokio::select! {
        verdict = verification.run() => verdict,
        never = crashes::watch(cluster, &verification.alarm) => match never {},
    }
}

impl Verification<'_> {
    async fn run(&self) -> Result<(Verdict, Spent)> {
        let (settling, began_broken, (mut last, mut tried)) = loop {
            let first = self.settle().await?;
            let settling = self.started.elapsed();
            let (began_broken, repairs) = (first.failure().is_some(), first.mizar_repairs());
            let (last, tried) = self.try_out(first).await?;
            // A repair replaces pods, so it voids what probes have found meanwhile.
            let was_repaired = last.mizar_repairs() != repairs;
            let is_undecided =
                !began_broken && last.has_install_under_way() && !tried.iter().any(Check::failed);
            if !(was_repaired || is_undecided) || self.started.elapsed() > self.options.patience {
                break (settling, began_broken, (last, tried));
            }
        };
        // It recovered between the snapshots, so whatever the first ruled out has not been tried.
        if began_broken && last.failure().is_none() && !tried.iter().any(Check::failed) {
            (self.note)("the cluster has recovered; checking it again");
            (last, tried) = self.try_out(last).await?;
        }
        let restarts = machines::restarts(&last.snapshot);
        let checks = [last.checks, tried].concat();
        let verdict = Verdict::new(&self.cluster.blueprint, checks, restarts);
        let probing = self.started.elapsed().saturating_sub(settling);
        Ok((verdict, Spent { settling, probing }))
    }

    /// Long enough for every machine to have reported once more.
    fn report_window(&self) -> Duration {
        self.cluster.blueprint.capabilities.agent_interval + Duration::from_secs(2)
    }

    async fn assess(&self, answer_limit: Duration) -> Result<Assessment> {
        let (blueprint, snapshot) = (
            &self.cluster.blueprint,
            snapshot::take(self.cluster, answer_limit).await?,
        );
        let checks = [
            machines::checks(blueprint, &snapshot),
            partitions::checks(blueprint, &snapshot),
        ]
        .concat();
        Ok(Assessment { snapshot, checks })
    }

    /// Takes snapshots until nothing fails, or until waiting is of no use.
    async fn settle(&self) -> Result<Assessment> {
        // What no waiting will cure is reported once it cannot be old news, which takes longer on a slow machine.
        let old_news = self.report_window().max(self.options.patience / 20);
        let mut last_note = String::new();
        loop {
            let asking = Instant::now();
            let assessment = self
                .assess(pace::answer_limit(self.started.elapsed()))
                .await?;
            let Some(failing) = assessment.failure() else {
                return Ok(assessment);
            };
            let waited = self.started.elapsed();
            let is_lasting = waited > old_news && assessment.checks.iter().any(Check::is_lasting);
            if is_lasting || self.alarm.get().is_some() || waited > self.options.patience {
                return Ok(assessment);
            }
            let waiting = format!("waiting for {} on {}", failing.id, failing.partition);
            if waiting != last_note {
                (self.note)(&waiting);
                last_note = waiting;
            }
            tokio::time::sleep(
                pace::pause(waited, asking.elapsed()).max(Duration::from_millis(500)),
            )
            .await;
        }
    }

    /// Runs the checks that act on the cluster, and takes another snapshot. Returns that and those checks.
    async fn try_out(&self, first: Assessment) -> Result<(Assessment, Vec<Check>)> {
        let (cluster, began) = (self.cluster, Instant::now());
        let is_broken = first.failure().is_some();
        let mut first = first.snapshot;
        let mut probe_time = pace::LEAST_PROBE_TIME;
        if !is_broken {
            probe_time = pace::probe_time(self.options.patience, self.started.elapsed());
            // From here on a question is asked once, so a slow answer must not count as none.
            first.answer_limit = pace::LONGEST_ANSWER_LIMIT
                .min(probe_time)
                .max(first.answer_limit);
        }
        let probing = async {
            if self.options.read_only {
                return probes::skipped(&cluster.blueprint, Skip::ReadOnly, "read-only");
            }
            (self.note)("running probe pods");
            probes::checks(cluster, &first, probe_time, &self.alarm).await
        };
        let (probed, stranded, tenancy, proxied) = tokio::join!(
            probing,
            stranded::checks(cluster, &first),
            tenancy::checks(cluster, &first),
            proxy::checks(cluster, &first)
        );
        if self.alarm.get().is_none() {
            tokio::time::sleep(self.report_window().saturating_sub(began.elapsed())).await;
        }
        let last = self.assess(first.answer_limit).await?;
        let crashing = self.alarm.get().map_or(&[][..], Vec::as_slice);
        let stable = machines::stability(&cluster.blueprint, &first, &last.snapshot, crashing);
        Ok((
            last,
            [vec![stable], probed, stranded, tenancy, proxied].concat(),
        ))
    }
}
