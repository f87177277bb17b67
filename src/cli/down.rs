//! `scaleout down`

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;

use super::list;
use super::output::{self, Output, confirm, tell};
use super::progress::Progress;
use super::target::{ClusterArgs, Interrupted, interruptible, seconds};
use crate::cluster::{backups, teardown};
use crate::engine::retry;
use crate::error::{Error, Result, bulleted};
use crate::profile::ProviderChoice;
use crate::provider::{self, Provider};
use crate::state::{Lock, State, Store};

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
    let (choice, _) = args.cluster.place()?;
    let blind_spot = provider::platform(&choice).blind_spot()?;
    if !args.expired {
        let (provider, name) = args.cluster.connect(args.timeout).await?;
        let found = remove(&*provider, &choice, &name, args).await?;
        if let Some(warning) = blind_spot.filter(|_| !found) {
            tell(format!("warning: {warning}"));
        }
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
    let (mut removed, mut failures) = (Vec::new(), Vec::new());
    for entry in list::clusters(&choice).await? {
        if let Some(problem) = &entry.problem {
            failures.push(
                Error::failed(format!("cannot tell whether it has expired: {problem}"))
                    .during(&entry.name),
            );
        }
        if !entry.is_expired() {
            continue;
        }
        let provider = provider::platform(&choice)
            .connect(&entry.name, args.timeout)
            .await?;
        match remove(&*provider, &choice, &entry.name, args).await {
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
            "some clusters that have expired, or may have, are left",
            failures,
        )))
    }
}

/// Whether there was anything to remove.
async fn remove(
    provider: &dyn Provider,
    choice: &ProviderChoice,
    name: &str,
    args: &Args,
) -> Result<bool> {
    let found = retry(|| provider.open_store()).await?;
    let Some(store) = found
        .as_ref()
        .filter(|store| args.id.as_ref().is_none_or(|id| *id == store.cluster_id))
    else {
        let was_found = interruptible(remove_resources(provider, None, name, args)).await?;
        return match found {
            Some(other) if !was_found => Err(Error::failed(format!(
                "{name} has another ID, {}",
                other.cluster_id
            ))
            .hint("give the whole ID, or leave --id out")),
            _ => Ok(was_found),
        };
    };
    refuse_other_zone(store, choice, name).await?;
    let lock = Lock::acquire(store, "scaleout down").await?;
    let outcome = interruptible(lock.guard(Box::pin(remove_resources(
        provider,
        Some(store),
        name,
        args,
    ))))
    .await;
    // A bucket can be deleted only when it is empty. A run that takes the lock in between keeps the bucket.
    let released = lock.release().await;
    if !outcome? {
        return Ok(false);
    }
    released?;
    interruptible(retry(|| provider.delete_store())).await?;
    Ok(true)
}

/// A store can serve a whole region. Without readable state there is nothing to compare.
async fn refuse_other_zone(store: &Store, choice: &ProviderChoice, name: &str) -> Result<()> {
    let Ok(Some(state)) = State::load(store).await else {
        return Ok(());
    };
    match provider::platform(&state.layout.profile.provider).zone() {
        Some(zone) if Some(zone) != provider::platform(choice).zone() => Err(Error::failed(
            format!("the cluster {name} is in another zone, {zone}"),
        )
        .hint("give that zone if this is the cluster that you mean")),
        _ => Ok(()),
    }
}

async fn remove_resources(
    provider: &dyn Provider,
    store: Option<&Store>,
    name: &str,
    args: &Args,
) -> Result<bool> {
    // Its owner may have given it more time since it was listed.
    if args.expired && !list::entry(provider, name).await.is_expired() {
        return Ok(false);
    }
    let Some(plan) = teardown::plan(provider, store, args.id.as_deref()).await? else {
        return Ok(false);
    };
    let mut kinds: BTreeMap<&str, usize> = BTreeMap::new();
    for change in plan.changes.tasks() {
        *kinds.entry(change.id.kind).or_default() += 1;
    }
    let counts = kinds.iter().map(|(kind, count)| format!("{count} {kind}"));
    let heading = format!(
        "Removing {name} (ID {}) from {}, with all its data:",
        plan.cluster_id,
        provider.place()
    );
    tell(bulleted(
        heading,
        counts.chain(store.map(|store| format!("the store {}", store.location))),
    ));
    if let Some(store) = store
        && let count @ 1.. = backups::list(store).await?.len()
    {
        tell(format!(
            "warning: this deletes the backups in the store ({count}); `scaleout backup --from NAME --out FILE` saves one"
        ));
    }
    for id in &plan.namesakes {
        tell(format!(
            "warning: another cluster of this name has resources here; `scaleout down --id {id}` removes those"
        ));
    }
    confirm("Remove it?", args.yes).await?;
    let progress = Progress::applying(&plan.changes);
    teardown::run(provider, store, name, &plan, &|event| progress.event(event)).await?;
    Ok(true)
}
