//! A plan against what the provider and the store hold.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use chrono::Utc;

use super::{NO_CLUSTER_ID, Options, Plan, design, restore};
use crate::agent::scripts::Scripts;
use crate::blueprint::Blueprint;
use crate::bundle;
use crate::cluster::desired::{self, Desired};
use crate::cluster::observed::Observed;
use crate::cluster::rollout::{self, Rollout};
use crate::cluster::{Cluster, Note, observe, public_addresses, tenants};
use crate::engine::{Live, retry};
use crate::error::{Error, Result, bulleted};
use crate::profile::Loaded;
use crate::provider::{self, Provider};
use crate::release::{self, Artifacts};
use crate::state::{Certificates, FORMAT_VERSION, Layout, State, Store};

/// A plan against live resources, with what applying it needs.
pub struct LivePlan {
    pub plan: Plan,
    pub options: Options,
    /// As it will be saved. Its ID is a placeholder until there is a store.
    pub state: State,
    pub is_state_changed: bool,
    pub artifacts: Artifacts,
    pub scripts: Scripts,
}

/// Reads and writes nothing but this computer's cache.
pub async fn live(
    loaded: &Loaded,
    provider: &Arc<dyn Provider>,
    store: Option<&Store>,
    options: Options,
    note: Note<'_>,
) -> Result<LivePlan> {
    let (stored, found, store_name) = tokio::try_join!(
        read_store(store),
        retry(|| provider.observe()),
        retry(|| provider.store_name())
    )?;
    let recorded = stored.state;
    refuse_namesakes(&found, recorded.as_ref(), &loaded.profile.name)?;
    let old = recorded
        .as_ref()
        .map(|state| restore(&state.layout))
        .transpose()?;
    let mut loaded = loaded.clone();
    let choice = loaded.profile.provider.clone();
    provider::platform(&choice)
        .fill_in_defaults(&mut loaded.profile, old.as_ref().map(|old| &old.profile));
    let (blueprint, addons) = design(&loaded, old.as_ref())?;
    let mut state = next_state(
        recorded.clone(),
        store.map_or(NO_CLUSTER_ID, |store| &store.cluster_id),
        &blueprint,
        options,
    )?;

    let request = release::Request {
        profile: &blueprint.profile,
        folder: &loaded.folder,
        wanted: &desired::wanted_artifacts(&blueprint)?,
        stored: &stored.artifacts,
        note,
    };
    let (artifacts, ()) = tokio::try_join!(
        release::stage(&request, &mut state.downloads),
        resolve_images(&**provider, &blueprint, &mut state.images)
    )?;
    let is_state_changed = recorded.as_ref() != Some(&state);
    let scripts = provider::scripts(&blueprint, &store_name)?;
    let mut planned = LivePlan {
        plan: Plan {
            blueprint,
            addons,
            rollout: Rollout::default(),
            old,
        },
        options,
        state,
        is_state_changed,
        artifacts,
        scripts,
    };

    let desired = planned.desired(&**provider)?;
    let mut observed = Observed {
        resources: found,
        artifacts: stored.artifacts,
        ..Observed::default()
    };
    if let Some(store) = store
        && recorded.is_some()
    {
        observed.bundles = observe::bundles(store, &stored.bundle_keys, &desired).await?;
        if !options.machines_only {
            observed.health =
                observe::health(&planned.cluster(provider, store), &observed.bundles).await?;
        }
        planned.refuse_stranding(provider, store).await?;
    }
    planned.plan_rollout(desired, observed)?;
    Ok(planned)
}

#[derive(Default)]
struct Stored {
    state: Option<State>,
    artifacts: BTreeSet<String>,
    bundle_keys: Vec<String>,
}

async fn read_store(store: Option<&Store>) -> Result<Stored> {
    let Some(store) = store else {
        return Ok(Stored::default());
    };
    let (state, artifacts, bundle_keys) = tokio::try_join!(
        State::load(store),
        store.keys("shared"),
        store.keys("roles")
    )?;
    if state.is_none() {
        // Whatever the store holds was made with keys that are gone.
        return Ok(Stored::default());
    }
    Ok(Stored {
        state,
        artifacts: artifacts.into_iter().collect(),
        bundle_keys,
    })
}

/// Resources of this name whose state is gone cannot be taken over: their keys went with it.
fn refuse_namesakes(found: &[Live], state: Option<&State>, name: &str) -> Result<()> {
    let orphans: Vec<_> = found
        .iter()
        .filter(|live| live.owner.is_some() && state.is_none())
        .map(|live| &live.id)
        .take(10)
        .collect();
    if orphans.is_empty() {
        return Ok(());
    }
    let message = bulleted(
        format!("a cluster {name} has resources here, but its state, with its keys, is lost"),
        orphans,
    );
    Err(Error::failed(message).hint("`scaleout down` removes them without state"))
}

fn next_state(
    recorded: Option<State>,
    id: &str,
    blueprint: &Blueprint,
    options: Options,
) -> Result<State> {
    let is_new = recorded.is_none();
    let mut state = recorded.unwrap_or_else(|| State::new(id, blueprint));
    state.format_version = FORMAT_VERSION;
    let layout = Layout::of(blueprint);
    if layout != state.layout {
        let old = std::mem::replace(&mut state.layout, layout);
        state.previous.get_or_insert(old);
    }
    let (now, validity) = (
        Utc::now(),
        blueprint.profile.certificate_validity().duration(),
    );
    if !is_new && (options.renew_certificates || state.certificates.not_after - now < validity / 5)
    {
        state.certificates = Certificates {
            generation: state.certificates.generation.saturating_add(1),
            not_after: now + validity,
        };
    }
    state.secrets.extend(
        blueprint
            .control_planes
            .iter()
            .map(|control_plane| control_plane.id),
    )?;
    Ok(state)
}

/// Once per image name, so that a newer image in its family replaces nothing.
async fn resolve_images(
    provider: &dyn Provider,
    blueprint: &Blueprint,
    images: &mut BTreeMap<String, String>,
) -> Result<()> {
    for group in &blueprint.groups {
        if !images.contains_key(&group.image) {
            images.insert(
                group.image.clone(),
                retry(|| provider.resolve_image(&group.image)).await?,
            );
        }
    }
    Ok(())
}

impl LivePlan {
    fn desired(&self, provider: &dyn Provider) -> Result<Desired> {
        let Plan {
            blueprint, addons, ..
        } = &self.plan;
        let bundles = bundle::Inputs {
            scripts: &self.scripts,
            artifacts: &self.artifacts,
            public: &public_addresses(provider, blueprint),
            generation: self.state.certificates.generation,
        };
        Desired::new(
            blueprint,
            &desired::Inputs {
                cluster_id: &self.state.id,
                images: &self.state.images,
                bundles,
                addons,
            },
        )
    }

    fn plan_rollout(&mut self, desired: Desired, observed: Observed) -> Result<()> {
        self.plan.rollout = rollout::plan(
            &self.plan.blueprint,
            desired,
            observed,
            &self.state.id,
            self.options.extent(),
        )?;
        Ok(())
    }

    pub fn cluster(&self, provider: &Arc<dyn Provider>, store: &Store) -> Cluster {
        Cluster::new(
            provider.clone(),
            store.clone(),
            self.state.clone(),
            self.plan.blueprint.clone(),
        )
    }

    /// Gives a new cluster's plan the ID that its store was created with.
    pub fn assign_id(&mut self, provider: &dyn Provider, id: &str) -> Result<()> {
        self.state.id = id.into();
        self.plan_rollout(self.desired(provider)?, Observed::default())
    }

    async fn refuse_stranding(&self, provider: &Arc<dyn Provider>, store: &Store) -> Result<()> {
        let Some(old) = self
            .plan
            .old
            .as_ref()
            .filter(|old| old.flavor.has_tenants && old.tenants != self.plan.blueprint.tenants)
        else {
            return Ok(());
        };
        let cluster = Cluster::new(
            provider.clone(),
            store.clone(),
            self.state.clone(),
            old.clone(),
        );
        let mut found = Vec::new();
        for tp in old
            .tps
            .iter()
            .filter(|tp| !self.options.machines_only && self.plan.blueprint.tp(tp.id).is_some())
        {
            let unknown = |error: Error| {
                error
                    .during(format!(
                        "cannot tell whether this change would strand a tenant of {}",
                        tp.id
                    ))
                    .hint("bring the cluster up with its present profile first")
            };
            let names = tenants::names(&cluster.api_of(tp.id).await?)
                .await
                .map_err(unknown)?;
            found.extend(names.into_iter().map(|name| (name, tp.id)));
        }
        tenants::refuse_stranding(old, &self.plan.blueprint, found)
    }
}
