//! `scaleout list`

use chrono::{DateTime, Utc};
use futures::future::try_join_all;
use serde::Serialize;
use serde_json::json;

use super::output::{Output, rough, row, table};
use super::target::ClusterArgs;
use crate::engine::retry;
use crate::error::{Error, Result};
use crate::profile::ProviderChoice;
use crate::provider::{self, Provider};
use crate::state::State;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    output: Output,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub name: String,
    id: String,
    owner: String,
    created_at: Option<DateTime<Utc>>,
    expires_at: Option<DateTime<Utc>>,
    distribution: &'static str,
    tenant_partitions: usize,
    resource_partitions: usize,
    machines: u32,
    /// Why the other fields are empty.
    pub problem: Option<String>,
}

impl Entry {
    pub fn is_expired(&self) -> bool {
        self.expires_at.is_some_and(|end| end < Utc::now())
    }
}

pub async fn entry(provider: &dyn Provider, name: &str) -> Entry {
    let read = async {
        let store = retry(|| provider.open_store())
            .await?
            .ok_or_else(|| Error::failed("its store is gone; `scaleout down` removes the rest"))?;
        let state = State::load(&store)
            .await?
            .ok_or_else(|| Error::failed("it has no state"))?;
        let blueprint = crate::cluster::plan::restore(&state.layout)?;
        Ok::<_, Error>(Entry {
            name: name.into(),
            created_at: Some(state.created_at),
            expires_at: state.expires_at(),
            distribution: blueprint.profile.release.distribution.name(),
            tenant_partitions: blueprint.tps.len(),
            resource_partitions: blueprint.rps.len(),
            machines: blueprint.groups.iter().map(|group| group.count).sum(),
            problem: None,
            id: state.id,
            owner: state.created_by,
        })
    };
    read.await.unwrap_or_else(|error| Entry {
        name: name.into(),
        problem: Some(error.to_string()),
        ..Entry::default()
    })
}

pub async fn clusters(choice: &ProviderChoice) -> Result<Vec<Entry>> {
    let place = provider::platform(choice).connect("", None).await?;
    let mut names = retry(|| place.cluster_names()).await?;
    names.sort();
    names.dedup();
    try_join_all(names.iter().map(async |name| {
        Ok(entry(
            &*provider::platform(choice).connect(name, None).await?,
            name,
        )
        .await)
    }))
    .await
}

pub async fn run(args: &Args) -> Result<()> {
    let (choice, _) = args.cluster.place()?;
    let mut entries = clusters(&choice).await?;
    entries.retain(|entry| {
        args.cluster
            .name
            .as_ref()
            .is_none_or(|name| *name == entry.name)
    });
    let place = provider::platform(&choice).connect("", None).await?.place();
    args.output
        .show(json!({"place": place, "clusters": entries}), || {
            if entries.is_empty() {
                return format!("No cluster in {place}.");
            }
            let line = |entry: &Entry| {
                let age = entry
                    .created_at
                    .map_or("-".into(), |start| rough(Utc::now() - start));
                let expiry = entry.expires_at.map_or("never".into(), |end| {
                    if entry.is_expired() {
                        "EXPIRED".into()
                    } else {
                        format!("in {}", rough(end - Utc::now()))
                    }
                });
                let size = format!(
                    "{} {} x {}, {} machines",
                    entry.distribution,
                    entry.tenant_partitions,
                    entry.resource_partitions,
                    entry.machines
                );
                row([
                    &entry.name,
                    &entry.owner,
                    &age,
                    &expiry,
                    entry.problem.as_ref().unwrap_or(&size),
                ])
            };
            table(
                "",
                &[row([&"NAME", &"OWNER", &"AGE", &"EXPIRES", &"SIZE"])]
                    .into_iter()
                    .chain(entries.iter().map(line))
                    .collect::<Vec<_>>(),
            )
        })
}
