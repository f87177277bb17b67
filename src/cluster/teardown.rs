//! Removes a cluster by what the provider lists, so it works with state lost.

use std::collections::BTreeSet;

use super::kubeconfigs;
use crate::engine::{self, Change, Event, Graph, Live, OnFailure, retry};
use crate::error::{Error, Result, bulleted};
use crate::provider::Provider;
use crate::state::{LOCK_KEY, STATE_KEY, Store};

pub struct Teardown {
    pub cluster_id: String,
    pub changes: Graph<Change>,
    /// IDs of other clusters of the same name.
    pub namesakes: BTreeSet<String>,
}

/// None when there is nothing to remove.
pub async fn plan(
    provider: &dyn Provider,
    store: Option<&Store>,
    chosen_id: Option<&str>,
) -> Result<Option<Teardown>> {
    let found = retry(|| provider.observe()).await?;
    let mut ids: BTreeSet<String> = found.iter().filter_map(|live| live.owner.clone()).collect();
    let cluster_id = match chosen_id.or(store.map(|store| store.cluster_id.as_str())) {
        Some(_) if store.is_none() && ids.is_empty() => return Ok(None),
        Some(id) if store.is_none() && !ids.contains(id) => {
            return Err(Error::failed(bulleted(
                format!("no cluster of this name has the ID {id}; those here have"),
                ids,
            ))
            .hint("give the whole ID, or leave --id out"));
        }
        Some(id) => id.to_string(),
        None if ids.len() > 1 => {
            return Err(Error::failed(bulleted(
                "several clusters of this name have resources here, with the IDs",
                ids,
            ))
            .hint("choose one with --id"));
        }
        None => match ids.first() {
            Some(only) => only.clone(),
            None => return Ok(None),
        },
    };
    ids.remove(&cluster_id);
    Ok(Some(Teardown {
        changes: engine::diff(Vec::new(), found, &cluster_id)?,
        cluster_id,
        namesakes: ids,
    }))
}

/// Empties the store of all but its lock last, and only when a fresh listing shows nothing else left.
pub async fn run(
    provider: &dyn Provider,
    store: Option<&Store>,
    name: &str,
    teardown: &Teardown,
    report: &dyn Fn(Event),
) -> Result<()> {
    let id = &teardown.cluster_id;
    let mut outcome = delete(provider, &teardown.changes, report).await;
    // Listings lag both ways: they show late what was created, and go on showing what was deleted.
    if outcome.is_err() {
        let left = retry(|| owned(provider, id)).await?;
        let is_planned = |live: &Live| teardown.changes.tasks().any(|task| task.id == live.id);
        // What the plan did not know of may be what blocked it.
        if !left.iter().all(is_planned) {
            outcome = delete(provider, &engine::diff(Vec::new(), left, id)?, report).await;
        }
    }
    retry(|| sweep(provider, id, outcome.clone())).await?;
    kubeconfigs::remove(name, id)?;
    if let Some(store) = store {
        let mut keys = store.keys("").await?;
        keys.retain(|key| key != STATE_KEY && key != LOCK_KEY);
        store.delete_all(keys).await?;
        store.delete(STATE_KEY).await?;
    }
    Ok(())
}

async fn delete(
    provider: &dyn Provider,
    deletions: &Graph<Change>,
    report: &dyn Fn(Event),
) -> Result<()> {
    engine::execute(
        deletions,
        OnFailure::Continue,
        async |deletion| deletion.delete(provider).await,
        report,
    )
    .await
}

async fn owned(provider: &dyn Provider, id: &str) -> Result<Vec<Live>> {
    let mut found = provider.observe().await?;
    found.retain(|live| live.owner.as_deref() == Some(id));
    Ok(found)
}

/// Deletes what is still listed, unless `earlier` deletions have failed. Only an empty listing is a success.
async fn sweep(provider: &dyn Provider, id: &str, earlier: Result<()>) -> Result<()> {
    let left = owned(provider, id).await?;
    if left.is_empty() {
        return Ok(());
    }
    let ids: Vec<String> = left.iter().map(|live| live.id.to_string()).collect();
    let outcome = match earlier {
        Ok(()) => delete(provider, &engine::diff(Vec::new(), left, id)?, &|_| {}).await,
        failed => failed,
    };
    Err(match outcome {
        Ok(()) => Error::retryable(format!(
            "these resources are deleted but still listed: {}",
            ids.join(", ")
        ))
        .hint("run `scaleout down` again in a few minutes"),
        Err(error) => Error::failed(format!(
            "{error}\n{}",
            bulleted("these resources are left", ids)
        ))
        .hint("remove what blocks them, then run `scaleout down` again"),
    })
}
