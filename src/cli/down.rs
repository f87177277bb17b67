//! `scaleout down`

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;

use super::list;
use super::output::{self, Output, confirm, tell};
use super::progress::Progress;
use super::target::{ClusterArgs, Interrupted, interruptible, seconds};
use crate::cluster::teardown;
use crate::engine::retry;
use crate::error::{Error, Result, bulleted};
use crate::provider::{self, Provider};
use crate::state::Lock;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// Remove every cluster in this place whose `ttl` has passed
    #[arg(long, conflicts_with_all = ["name", "id"])]
    expired: bool,
    /// The cluster's ID, where its store is lost and several of one name have left resources
    #[arg(long)]
    id: Option<String>,
    /// The limit of each wait for the provider
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: &Args) -> Result<()> {
    output::require_consent_possible(args.yes)?;
    if !args.expired {
        let (provider, name) = args.cluster.connect(args.timeout).await?;
        let found = remove(&*provider, &name, args, false).await?;
        let text = if found {
            format!("{name} is removed; a fresh listing shows nothing left.")
        } else {
            format!("Nothing of {name} was found in {}.", provider.place())
        };
        return args.output.show(
            json!({"removed": found.then_some(&name).as_slice(), "place": provider.place()}),
            || text,
        );
    }
    let (choice, _) = args.cluster.place()?;
    let (mut removed, mut failures) = (Vec::new(), Vec::new());
    for entry in list::clusters(&choice)
        .await?
        .iter()
        .filter(|entry| entry.is_expired())
    {
        match remove(
            &*provider::platform(&choice)
                .connect(&entry.name, args.timeout)
                .await?,
            &entry.name,
            args,
            true,
        )
        .await
        {
            Ok(found) => removed.extend(found.then(|| entry.name.clone())),
            Err(error) if error.find::<Interrupted>().is_some() => return Err(error),
            Err(error) => failures.push(error.during(&entry.name)),
        }
    }
    args.output.show(json!({"removed": removed}), || {
        if removed.is_empty() {
            "No expired cluster was removed.".into()
        } else {
            format!("Removed: {}", removed.join(", "))
        }
    })?;
    if failures.is_empty() {
        Ok(())
    } else {
        Err(Error::failed(bulleted(
            "some expired clusters are left",
            failures,
        )))
    }
}

/// Whether there was anything to remove.
async fn remove(
    provider: &dyn Provider,
    name: &str,
    args: &Args,
    only_if_expired: bool,
) -> Result<bool> {
    let store = retry(|| provider.open_store())
        .await?
        .filter(|store| args.id.as_ref().is_none_or(|id| *id == store.cluster_id));
    let lock = match &store {
        Some(store) => Some(Lock::acquire(store, "scaleout down").await?),
        None => None,
    };
    let outcome = interruptible(async {
        // Its owner may have given it more time since it was listed.
        if only_if_expired && !list::entry(provider, name).await.is_expired() {
            return Ok(false);
        }
        let Some(plan) = teardown::plan(provider, store.as_ref(), args.id.as_deref()).await? else { return Ok(false) };
        let mut kinds: BTreeMap<&str, usize> = BTreeMap::new();
        for change in plan.changes.tasks() {
            *kinds.entry(change.id.kind).or_default() += 1;
        }
        let counts = kinds
            .iter()
            .map(|(kind, count)| format!("{count} {kind}"))
            .chain(store.iter().map(|store| format!("the store {}", store.location)));
        tell(bulleted(
            format!("Removing {name} (ID {}) from {}, with all its data:", plan.cluster_id, provider.place()),
            counts,
        ));
        plan.namesakes.iter().for_each(|id| {
            tell(format!(
                "warning: another cluster of this name has resources here; `scaleout down --id {id}` removes those"
            ))
        });
        confirm("Remove it?", args.yes).await?;
        let progress = Progress::applying(&plan.changes);
        teardown::run(provider, store.as_ref(), name, &plan, &|event| progress.event(event)).await.map(|()| true)
    })
    .await;
    // A removed store took its lock along.
    if let Some(lock) = lock
        && !matches!(outcome, Ok(true))
    {
        let _ = lock.release().await;
    }
    outcome
}
