//! Plans: from nothing, from another profile, or from what is live.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use chrono::Utc;

use super::fleet::View;
use super::{Addons, Cluster, Note, graph, observe, public_addresses, rollout, tenants};
use crate::blueprint::{Allocations, Blueprint};
use crate::bundle;
use crate::distribution::{self, PublicAddresses};
use crate::engine::{self, Change, Live, Resource, retry};
use crate::error::{Error, Result, bulleted};
use crate::profile::{Loaded, Problem};
use crate::provider::{Machine, Provider};
use crate::release::{self, Artifacts};
use crate::state::{Certificates, Layout, State, Store};

/// Stands for the ID of a cluster that does not exist yet.
pub const NO_CLUSTER_ID: &str = "0000000000000000";
pub const NO_STORE_NAME: &str = "scaleout-bucket-named-when-applied";

pub struct Plan {
    pub blueprint: Blueprint,
    pub addons: Addons,
    pub changes: Vec<Change>,
    /// What it starts from.
    pub old: Option<Blueprint>,
}

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub machines_only: bool,
    pub renew_certificates: bool,
}

/// A plan against live resources, with what applying it needs.
pub struct LivePlan {
    pub plan: Plan,
    pub options: Options,
    /// As it will be saved. Its ID is a placeholder until there is a store.
    pub state: State,
    pub is_state_changed: bool,
    pub artifacts: Artifacts,
    store_name: String,
}

/// The blueprint of a profile, or all that is wrong with it.
pub fn design(loaded: &Loaded, old: Option<&Blueprint>) -> Result<(Blueprint, Addons)> {
    let mut problems = distribution::flag_problems(&loaded.profile);
    problems.extend(old.into_iter().flat_map(|old| fixed_for_life(old, loaded)));
    let blueprint =
        Blueprint::new(&loaded.profile, &old.map_or_else(Allocations::default, |old| old.allocations.clone()));
    let designed =
        blueprint.and_then(|blueprint| Addons::read(&blueprint, &loaded.folder).map(|addons| (blueprint, addons)));
    loaded.check(match designed {
        Ok(designed) if problems.is_empty() => Ok(designed),
        other => Err([problems, other.err().unwrap_or_default()].concat()),
    })
}

fn fixed_for_life(old: &Blueprint, loaded: &Loaded) -> Vec<Problem> {
    let (before, after) = (&old.profile, &loaded.profile);
    let (from, to) = (before.version(), after.version());
    let zone = |profile: &crate::profile::Profile| {
        let choice = &profile.provider;
        (
            choice.gce.clone().map(|gce| (gce.project, gce.zone, gce.network, gce.subnet)),
            choice.aws.clone().map(|aws| (aws.zone, aws.vpc, aws.subnet)),
        )
    };
    let fixed = [
        ("name", before.name != after.name),
        ("provider", zone(before) != zone(after)),
        ("release.distribution", before.release.distribution != after.release.distribution),
        ("network.provider", before.network.provider != after.network.provider),
        ("network.serviceSupport", before.service_support() != after.service_support()),
        ("network.dnsDomain", before.dns_domain() != after.dns_domain()),
    ];
    let changed = fixed.into_iter().filter(|(_, differs)| *differs);
    let mut problems: Vec<Problem> = changed
        .map(|(field, _)| {
            Problem::new(
                field,
                "cannot change in a live cluster; change it back, or bring up a cluster with another name",
            )
        })
        .collect();
    if !after.is_arktos() && !before.is_arktos() && (to.0 != from.0 || to.1 < from.1 || to.1 - from.1 > 1) {
        problems.push(Problem::new(
            "release.version",
            format!(
                "the cluster has {from}, and Kubernetes moves only forward, one minor version at a time; go in steps"
            ),
        ));
    }
    let planes: Vec<String> = [("tp", after.tp_ids()), ("rp", after.rp_ids())]
        .iter()
        .flat_map(|(kind, ids)| ids.iter().map(move |id| format!("{kind}-{id}")))
        .collect();
    for plane in old.planes.iter().filter(|plane| {
        planes.contains(&plane.name) && after.master(&plane.name).replicas.unwrap_or(1) as usize != plane.replicas.len()
    }) {
        let field = if plane.name.starts_with("tp") {
            "tenantPartitions.master.replicas"
        } else {
            "resourcePartitions.master.replicas"
        };
        let message = format!(
            "{0} has {1}, and etcd's members are fixed; keep that under `overrides.{0}`, and give a new partition the new number",
            plane.name,
            plane.replicas.len()
        );
        problems.push(Problem::new(field, message));
    }
    problems
}

fn offline_resources(blueprint: &Blueprint, addons: &Addons, options: Options) -> Result<Vec<Resource>> {
    let artifacts = Artifacts::placeholders(&blueprint.profile, &graph::wanted_artifacts(blueprint)?);
    let images = blueprint.groups.iter().map(|group| (group.image.clone(), group.image.clone())).collect();
    let bundles = bundle::Inputs { artifacts: &artifacts, public: &PublicAddresses::new(), generation: 1 };
    let inputs = graph::Inputs {
        cluster_id: NO_CLUSTER_ID,
        store_name: NO_STORE_NAME,
        images: &images,
        bundles,
        addons,
        machines_only: options.machines_only,
    };
    graph::resources(blueprint, &inputs)
}

/// Needs no credentials, network or release. Starts from nothing, or from `against` as if that were applied.
pub fn offline(loaded: &Loaded, against: Option<&Loaded>, options: Options) -> Result<Plan> {
    let old = against.map(|old| design(old, None)).transpose()?;
    let (blueprint, addons) = design(loaded, old.as_ref().map(|(old, _)| old))?;
    let wanted = offline_resources(&blueprint, &addons, options)?;
    let (mut found, mut view) = (Vec::new(), View::default());
    if let Some((old, old_addons)) = &old {
        tenants::refuse_stranding(old, &blueprint, Vec::new())?;
        let ids: BTreeSet<&str> = wanted.iter().map(|resource| resource.id.as_str()).collect();
        // These go with their machines, or stay; no step removes them.
        let is_removable = |resource: &Resource| match resource.kind.as_str() {
            graph::BOOT | graph::MANIFESTS | graph::NETWORKS | graph::TENANT => false,
            graph::ADDONS => blueprint.plane(&resource.name).is_some(),
            _ => true,
        };
        let applied = offline_resources(old, old_addons, options)?;
        found = applied
            .iter()
            .filter(|resource| ids.contains(resource.id.as_str()) || is_removable(resource))
            .map(|resource| resource.as_live(NO_CLUSTER_ID))
            .collect();
        let machine = |group: &str, name| Machine {
            name,
            group: group.into(),
            address: None,
            public_address: None,
            running: true,
            handle: String::new(),
        };
        view.machines = old
            .groups
            .iter()
            .flat_map(|group| group.fixed_names().into_iter().map(|name| machine(&group.name, name)))
            .collect();
    }
    let changes = rollout::order(
        engine::diff(wanted, found, NO_CLUSTER_ID)?,
        &blueprint,
        (!options.machines_only).then_some(&view),
    )?;
    Ok(Plan { blueprint, addons, changes, old: old.map(|(old, _)| old) })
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
        let Some(store) = store else { return Ok((None, Vec::new())) };
        let (state, shared, roles) = tokio::try_join!(State::load(store), store.list("shared"), store.list("roles"))?;
        // Without state, whatever the store holds was made with keys that are gone.
        let listed = if state.is_some() { [shared, roles].concat() } else { Vec::new() };
        Ok((state, listed))
    };
    let ((recorded, listed), mut found, store_name) =
        tokio::try_join!(read_store, retry(|| provider.observe()), retry(|| provider.store_name()))?;
    refuse_namesakes(&found, recorded.as_ref(), &loaded.profile.name)?;
    let old = recorded.as_ref().map(|state| state.layout.blueprint()).transpose()?;
    let (blueprint, addons) = design(loaded, old.as_ref())?;
    let mut state =
        next_state(recorded.clone(), store.map_or(NO_CLUSTER_ID, |store| &store.cluster_id), &blueprint, options)?;

    let stored_keys = listed.iter().map(|meta| meta.location.to_string()).collect();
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
    let mut planned = LivePlan {
        plan: Plan { blueprint, addons, changes: Vec::new(), old },
        options,
        state,
        is_state_changed,
        artifacts,
        store_name,
    };

    let wanted = planned.resources(&**provider)?;
    let mut view = Arc::new(View::default());
    if let Some(store) = store.filter(|_| recorded.is_some()) {
        let stored = observe::stored(store, &listed, &wanted).await?;
        if !options.machines_only {
            let cluster = planned.cluster(provider, store);
            found.extend(observe::running(&cluster, &stored).await?);
            view = cluster.fleet.view().await?;
        }
        planned.refuse_stranding(provider, store).await?;
        found.extend(stored);
    }
    let changes = engine::diff(wanted, found, &planned.state.id)?;
    planned.plan.changes = rollout::order(changes, &planned.plan.blueprint, (!options.machines_only).then_some(&view))?;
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
    let message =
        bulleted(format!("a cluster {name} has resources here, but its state, with its keys, is lost"), orphans);
    Err(Error::failed(message).hint("`scaleout down` removes them without state"))
}

fn next_state(recorded: Option<State>, id: &str, blueprint: &Blueprint, options: Options) -> Result<State> {
    let is_new = recorded.is_none();
    let mut state = recorded.unwrap_or_else(|| State::new(id, blueprint));
    let layout = Layout::of(blueprint);
    if layout != state.layout {
        let old = std::mem::replace(&mut state.layout, layout);
        state.previous.get_or_insert(old);
    }
    let (now, validity) = (Utc::now(), blueprint.profile.certificate_validity().duration());
    if !is_new && (options.renew_certificates || state.certificates.not_after - now < validity / 5) {
        state.certificates =
            Certificates { generation: state.certificates.generation.saturating_add(1), not_after: now + validity };
    }
    state.secrets.extend(blueprint.planes.iter().map(|plane| plane.name.as_str()))?;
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
            images.insert(group.image.clone(), retry(|| provider.resolve_image(&group.image)).await?);
        }
    }
    Ok(())
}

impl LivePlan {
    fn resources(&self, provider: &dyn Provider) -> Result<Vec<Resource>> {
        let Plan { blueprint, addons, .. } = &self.plan;
        let bundles = bundle::Inputs {
            artifacts: &self.artifacts,
            public: &public_addresses(provider, blueprint),
            generation: self.state.certificates.generation,
        };
        let inputs = graph::Inputs {
            cluster_id: &self.state.id,
            store_name: &self.store_name,
            images: &self.state.images,
            bundles,
            addons,
            machines_only: self.options.machines_only,
        };
        graph::resources(blueprint, &inputs)
    }

    pub fn cluster(&self, provider: &Arc<dyn Provider>, store: &Store) -> Cluster {
        Cluster::new(provider.clone(), store.clone(), self.state.clone(), self.plan.blueprint.clone())
    }

    /// Gives a new cluster's plan the ID that its store was created with.
    pub fn assign_id(&mut self, provider: &dyn Provider, id: &str) -> Result<()> {
        self.state.id = id.into();
        self.plan.changes = engine::diff(self.resources(provider)?, Vec::new(), id)?;
        Ok(())
    }

    async fn refuse_stranding(&self, provider: &Arc<dyn Provider>, store: &Store) -> Result<()> {
        let Some(old) =
            self.plan.old.as_ref().filter(|old| old.profile.is_arktos() && old.tenants != self.plan.blueprint.tenants)
        else {
            return Ok(());
        };
        let cluster = Cluster::new(provider.clone(), store.clone(), self.state.clone(), old.clone());
        let mut found = Vec::new();
        for tp in old.tps.iter().filter(|tp| !self.options.machines_only && self.plan.blueprint.tp(&tp.name).is_some())
        {
            let unknown = |error: Error| {
                error
                    .during(format!("cannot tell whether this change would strand a tenant of {}", tp.name))
                    .hint("bring the cluster up with its present profile first")
            };
            let names = tenants::names(&cluster.api_of(&tp.name).await?).await.map_err(unknown)?;
            found.extend(names.into_iter().map(|name| (name, tp.name.clone())));
        }
        tenants::refuse_stranding(old, &self.plan.blueprint, found)
    }
}
