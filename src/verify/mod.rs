//! Proves that a cluster works: checks over what it reports, then pods that try it out.

mod check;
mod diagnosis;
mod machines;
mod mizar;
mod partitions;
mod pods;
mod probe_results;
mod probes;
mod proxy;
mod snapshot;
mod tenancy;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use serde::Serialize;

pub use check::{Check, Status};
pub use diagnosis::Finding;
pub use machines::Restarts;

use crate::agent::scripts;
use crate::cluster::{Cluster, Note};
use crate::error::Result;
use snapshot::Snapshot;

/// Probes get at least this long, however much of the deadline other checks have used.
const LEAST_PROBE_TIME: Duration = Duration::from_secs(25);

#[derive(Serialize)]
pub struct Verdict {
    pub ok: bool,
    pub checks: Vec<Check>,
    pub findings: Vec<Finding>,
    pub restarts: Vec<Restarts>,
}

#[derive(Clone, Copy)]
pub struct Options {
    /// For a cluster that is still settling.
    pub patience: Duration,
    /// Creates no pods.
    pub read_only: bool,
}

async fn look(cluster: &Cluster) -> Result<(Snapshot, Vec<Check>)> {
    let snapshot = snapshot::take(cluster).await?;
    let checks =
        [machines::checks(&cluster.blueprint, &snapshot), partitions::checks(&cluster.blueprint, &snapshot)].concat();
    Ok((snapshot, checks))
}

pub async fn verify(cluster: &Cluster, options: Options, note: Note<'_>) -> Result<Verdict> {
    let started = Instant::now();
    // Long enough for every machine to have reported once more.
    let window = scripts::interval(&cluster.blueprint.profile) + Duration::from_secs(2);
    let mut last_note = String::new();
    let (first, is_broken) = loop {
        let looking = Instant::now();
        let (snapshot, checks) = look(cluster).await?;
        let Some(failing) = checks.iter().find(|check| check.failed()) else { break (snapshot, false) };
        // What no waiting will mend is reported once it is certain not to be old news.
        let is_broken = started.elapsed() > window && checks.iter().any(Check::is_lasting);
        if is_broken || started.elapsed() > options.patience {
            break (snapshot, true);
        }
        let waiting = format!("waiting for {} on {}", failing.id, failing.partition);
        if waiting != last_note {
            note(&waiting);
            last_note = waiting;
        }
        // Listing every node is real work for an API server that is busy registering them.
        let pause = (started.elapsed() / 20).max(looking.elapsed() * 2);
        tokio::time::sleep(pause.clamp(Duration::from_millis(500), Duration::from_secs(15))).await;
    };

    let settled = Instant::now();
    let limit = if is_broken {
        LEAST_PROBE_TIME
    } else {
        options.patience.saturating_sub(started.elapsed()).max(LEAST_PROBE_TIME)
    };
    if !options.read_only {
        note("running probe pods");
    }
    let (probed, tenancy, proxied) = tokio::join!(
        probes::checks(cluster, &first, options.read_only, limit),
        tenancy::checks(cluster, &first),
        proxy::checks(cluster, &first),
    );
    tokio::time::sleep(window.saturating_sub(settled.elapsed())).await;
    let (last, mut checks) = look(cluster).await?;
    checks.push(machines::stability(&cluster.blueprint, &first, &last));
    checks.extend([probed, tenancy, proxied].concat());
    let ok = !checks.iter().any(Check::failed);
    Ok(Verdict { ok, findings: diagnosis::findings(&checks), restarts: machines::restarts(&last), checks })
}
