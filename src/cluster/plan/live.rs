//! A plan against what the provider and the store hold.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::Utc;

use super::{NO_CLUSTER_ID, Options, Plan, design};
use crate::agent::scripts::Scripts;
use crate::blueprint::Blueprint;
use crate::bundle;
use crate::cluster::fleet::View;
use crate::cluster::{Cluster, Note, graph, observe, orphans, public_addresses, rollout, tenants};
use crate::engine::{self, Live, Resource, retry};
use crate::error::{Error, Result, bulleted};
use crate::profile::Loaded;
use crate::provider::{self, Provider};
use crate::release::{self, Artifacts};
use crate::state::{Certificates, Layout, State, Store};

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
    let read_store = async {
        let Some(store) = store else {
            return Ok((None, Vec::new()));
        };
        let (state, shared, roles) = tokio::try_join!(
            State::load(store),
            store.list("shared"),
            store.list("roles")
        )?;
        // Without state, whatever the store holds was made with keys that are gone.
        let listed = if state.is_some() {
            [shared, roles].concat()
        } else {
            Vec::new()
        };
        Ok((state, listed))
    };
    let ((recorded, listed), mut found, store_name) = tokio::try_join!(
        read_store,
        retry(|| provider.observe()),
        retry(|| provider.store_name())
    )?;
    refuse_namesakes(&found, recorded.as_ref(), &loaded.profile.name)?;
    let old = recorded
        .as_ref()
        .map(|state| state.layout.blueprint())
        .transpose()?;
    let mut loaded = loaded.clone();
    provider.fill_in_defaults(&mut loaded.profile, old.as_ref().map(|old| &old.profile));
    let (blueprint, addons) = design(&loaded, old.as_ref())?;
    let mut state = next_state(
        recorded.clone(),
        store.map_or(NO_CLUSTER_ID, |store| &store.cluster_id),
        &blueprint,
        options,
    )?;

    let stored_keys = listed
        .iter()
        .map(|meta| meta.location.to_string())
        .collect();
    let request = release::Request {
        profile: &blueprint.profile,
        folder: &loaded.folder,
        wanted: &graph::wanted_artifacts(&blueprint)?,
        stored: &stored_keys,
        note,
    };
    let (artifacts, ()) = tokio::try_join!(
        release::stage(&request, &mut state.downloads),
        resolve_images(&**provider, &blueprint, &mut state.images)
    )?;
    let is_state_changed = recorded.as_ref() != Some(&state);
    let scripts = provider::scripts(&blueprint.profile, &store_name)?;
    let mut planned = LivePlan {
        plan: Plan {
            blueprint,
            addons,
            changes: Vec::new(),
            old,
        },
        options,
        state,
        is_state_changed,
        artifacts,
        scripts,
    };

    let mut wanted = planned.resources(&**provider)?;
    let mut view = Arc::new(View::default());
    if let Some(store) = store.filter(|_| recorded.is_some()) {
        let stored = observe::stored(store, &listed, &wanted).await?;
        if !options.machines_only {
            let cluster = planned.cluster(provider, store);
            let (running, orphans) = tokio::join!(
                observe::running(&cluster, &stored),
                orphans::steps(&cluster)
            );
            found.extend(running?);
            wanted.extend(orphans);
            view = cluster.fleet.view().await?;
        }
        planned.refuse_stranding(provider, store).await?;
        found.extend(stored);
    }
    let changes = engine::diff(wanted, found, &planned.state.id)?;
    planned.plan.changes = rollout::order(
        changes,
        &planned.plan.blueprint,
        (!options.machines_only).then_some(&view),
    )?;
    Ok(planned)
}

/// Resources of this name whose state is gone cannot be taken over: their keys went with it.
fn refuse_namesakes(found: &[Live], state: Option<&State>, name: &str) -> Result<()> {
    let orphans: Vec<&str> = found
        .iter()
        .filter(|live| live.owner.is_some() && state.is_none())
        .map(|live| live.id.as_str())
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
    state
        .secrets
        .extend(blueprint.planes.iter().map(|plane| plane.name.as_str()))?;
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
    fn resources(&self, provider: &dyn Provider) -> Result<Vec<Resource>> {
        let Plan {
            blueprint, addons, ..
        } = &self.plan;
        let bundles = bundle::Inputs {
            scripts: &self.scripts,
            artifacts: &self.artifacts,
            public: &public_addresses(provider, blueprint),
            generation: self.state.certificates.generation,
        };
        let inputs = graph::Inputs {
            cluster_id: &self.state.id,
            images: &self.state.images,
            bundles,
            addons,
            machines_only: self.options.machines_only,
        };
        graph::resources(blueprint, &inputs)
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
        self.plan.changes = engine::diff(self.resources(provider)?, Vec::new(), id)?;
        Ok(())
    }

    async fn refuse_stranding(&self, provider: &Arc<dyn Provider>, store: &Store) -> Result<()> {
        let Some(old) =
            self.plan.old.as_ref().filter(|old| {
                old.profile.is_arktos() && old.tenants != self.plan.blueprint.tenants
            })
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
            .filter(|tp| !self.options.machines_only && self.plan.blueprint.tp(&tp.name).is_some())
        {
            let unknown = |error: Error| {
                error
                    .during(format!(
                        "cannot tell whether this change would strand a tenant of {}",
                        tp.name
                    ))
                    .hint("bring the cluster up with its present profile first")
            };
            let names = tenants::names(&cluster.api_of(&tp.name).await?)
                .await
                .map_err(unknown)?;
            found.extend(names.into_iter().map(|name| (name, tp.name.clone())));
        }
        tenants::refuse_stranding(old, &self.plan.blueprint, found)
    }
}
