//! Runs changes in parallel: each starts as soon as its own dependencies have ended.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tracing::Instrument;

use super::diff::{Action, Change, edges};
use super::resource::{Live, Resource};
use super::retry::retry;
use crate::error::{Error, Result, bulleted};

/// Carries out single changes. A call that ended in a passing error is made again, so each must be safe to repeat.
#[async_trait]
pub trait Driver: Send + Sync {
    async fn create(&self, resource: &Resource) -> Result<()>;
    async fn update(&self, resource: &Resource, live: &Live) -> Result<()>;
    /// Succeeds when the resource is gone, whoever removed it.
    async fn delete(&self, live: &Live) -> Result<()>;
    /// Whether a step only waits, and so can be abandoned once another has failed.
    fn only_waits(&self, _resource: &Resource) -> bool {
        false
    }
}

pub enum Event<'a> {
    Started(&'a Change),
    Finished(&'a Change, Duration),
    Failed(&'a Change),
}

/// After a failure, running steps finish and no other starts; with `keep_going`, all that does not depend on it still runs.
pub async fn execute(
    changes: &[Change],
    driver: &dyn Driver,
    keep_going: bool,
    report: &(dyn Fn(Event) + Sync),
) -> Result<()> {
    let (mut waiting, followers) = edges(changes);
    let mut ready: VecDeque<usize> = (0..changes.len()).filter(|at| waiting[*at] == 0).collect();
    let mut running = FuturesUnordered::new();
    let mut writing = 0;
    let mut failures: Vec<Error> = Vec::new();
    loop {
        let stopping = !failures.is_empty() && !keep_going;
        while let Some(at) = ready.pop_front().filter(|_| !stopping) {
            writing += usize::from(!driver.only_waits(&changes[at].resource));
            running.push(async move { (at, run(&changes[at], driver, report).await) });
        }
        if stopping && writing == 0 {
            break;
        }
        let Some((at, outcome)) = running.next().await else {
            break;
        };
        writing -= usize::from(!driver.only_waits(&changes[at].resource));
        match outcome {
            Ok(()) => {
                for follower in &followers[at] {
                    waiting[*follower] -= 1;
                    ready.extend((waiting[*follower] == 0).then_some(*follower));
                }
            }
            Err(error) => failures.push(error),
        }
    }
    match &failures[..] {
        [] => Ok(()),
        [only] => Err(only.clone()),
        [first, ..] => Err(Error {
            message: bulleted(
                format!("{} steps failed", failures.len()),
                failures.iter().take(20),
            ),
            ..first.clone()
        }),
    }
}

async fn run(change: &Change, driver: &dyn Driver, report: &(dyn Fn(Event) + Sync)) -> Result<()> {
    if !change.is_pending() {
        return Ok(());
    }
    report(Event::Started(change));
    let started = Instant::now();
    let resource = &change.resource;
    tracing::debug!("{} {}: started", change.action.name(), resource.id);
    let outcome = async {
        match (change.action, &change.live) {
            (Action::Update, Some(live)) => retry(|| driver.update(resource, live)).await,
            (Action::Delete, Some(live)) => retry(|| driver.delete(live)).await,
            (Action::Replace, Some(live)) => {
                retry(|| driver.delete(live)).await?;
                retry(|| driver.create(resource)).await
            }
            _ => retry(|| driver.create(resource)).await,
        }
    }
    .instrument(tracing::info_span!("step", id = %resource.id))
    .await;
    let ending = if outcome.is_ok() { "done" } else { "failed" };
    tracing::debug!(
        "{} {}: {ending} after {:.1?}",
        change.action.name(),
        resource.id,
        started.elapsed()
    );
    report(if outcome.is_ok() {
        Event::Finished(change, started.elapsed())
    } else {
        Event::Failed(change)
    });
    outcome
        .map_err(|error| error.during(format!("cannot {} {}", change.action.name(), resource.id)))
}
