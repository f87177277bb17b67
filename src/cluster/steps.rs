//! Applies a live plan: scaleout's own steps here, and everything else by the provider.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Semaphore;

use super::graph::{
    ADDONS, ARTIFACT, BOOT, BUNDLE, DIGEST_FIELD, DRAIN, MANIFESTS, NETWORKS, ORPHANS, OWN_KINDS,
    TENANT,
};
use super::plan::LivePlan;
use super::{Cluster, Note, boot, drain, orphans, publish, tenants};
use crate::blueprint::{ControlPlane, Group};
use crate::distribution::{health_path, manifests};
use crate::engine::{self, Driver, Event, Live, Resource, poll};
use crate::error::{Context, Error, Result};
use crate::kube::{Api, Object, ObjectSet};
use crate::state::{LOCK_KEY, STATE_KEY};

/// Each holds a few parts, or a bundle, in memory.
const PARALLEL_UPLOADS: usize = 3;
const PARALLEL_BUNDLES: usize = 32;

struct Steps<'a> {
    cluster: &'a Cluster,
    planned: &'a LivePlan,
    limit: Duration,
    note: Note<'a>,
    uploads: Semaphore,
    bundles: Semaphore,
    /// By group, the bundle that its machines must come to run.
    fingerprints: Mutex<HashMap<String, String>>,
}

/// State is saved before the first change, so whatever happens next can be resumed. `limit` bounds each wait.
pub async fn apply(
    cluster: &mut Cluster,
    planned: &LivePlan,
    limit: Duration,
    note: Note<'_>,
    report: &(dyn Fn(Event) + Sync),
) -> Result<()> {
    let (store, changes) = (&cluster.store, &planned.plan.changes);
    if planned.plan.old.is_none() {
        let leftovers = store
            .list("")
            .await?
            .into_iter()
            .map(|meta| meta.location.to_string());
        store
            .delete_all(
                leftovers
                    .filter(|key| key != LOCK_KEY && key != STATE_KEY)
                    .collect(),
            )
            .await?;
    } else if !planned.options.machines_only && changes.iter().any(engine::Change::is_pending) {
        let view = cluster.fleet.view().await?;
        cluster
            .fleet
            .forget(|name| {
                !view
                    .machines
                    .iter()
                    .any(|machine| machine.name == name && machine.running)
            })
            .await?;
    }
    if planned.is_state_changed {
        cluster.state.save(store).await?;
    }
    let bundles = changes
        .iter()
        .map(|change| &change.resource)
        .filter(|resource| resource.kind == BUNDLE);
    let fingerprints = Mutex::new(
        bundles
            .map(|bundle| (bundle.name.clone(), bundle.value(DIGEST_FIELD).into()))
            .collect(),
    );
    let steps = Steps {
        cluster,
        planned,
        limit,
        note,
        uploads: Semaphore::new(PARALLEL_UPLOADS),
        bundles: Semaphore::new(PARALLEL_BUNDLES),
        fingerprints,
    };
    engine::execute(changes, &steps, false, report).await?;
    if cluster.state.previous.take().is_some() {
        cluster.state.save(&cluster.store).await?;
    }
    cluster.fleet.refresh().await;
    Ok(())
}

impl Steps<'_> {
    fn group(&self, name: &str) -> Result<&Group> {
        self.cluster
            .blueprint
            .group(name)
            .ok_or_else(|| Error::failed(format!("the plan has no group {name}")))
    }

    fn plane(&self, name: &str) -> Result<&ControlPlane> {
        self.cluster
            .blueprint
            .plane(name)
            .ok_or_else(|| Error::failed(format!("the plan has no partition {name}")))
    }

    async fn run(&self, resource: &Resource, exists: bool) -> Result<()> {
        let (cluster, name) = (self.cluster, resource.name.as_str());
        let blueprint = &cluster.blueprint;
        match resource.kind.as_str() {
            ARTIFACT => {
                let _turn = self
                    .uploads
                    .acquire()
                    .await
                    .context("cannot queue an upload")?;
                cluster
                    .store
                    .upload(
                        resource.spec.text("/key"),
                        Path::new(resource.spec.text("/path")),
                    )
                    .await
            }
            BUNDLE => {
                let _turn = self
                    .bundles
                    .acquire()
                    .await
                    .context("cannot queue a bundle")?;
                let fingerprint =
                    publish::publish(cluster, self.group(name)?, self.planned, exists).await?;
                self.fingerprints
                    .lock()
                    .ok()
                    .and_then(|mut known| known.insert(name.into(), fingerprint));
                Ok(())
            }
            BOOT => {
                let fingerprint = self
                    .fingerprints
                    .lock()
                    .ok()
                    .and_then(|known| known.get(name).cloned())
                    .unwrap_or_default();
                boot::wait(
                    cluster,
                    self.group(name)?,
                    &fingerprint,
                    self.limit,
                    self.note,
                )
                .await
            }
            MANIFESTS => {
                let plane = self.plane(name)?;
                ObjectSet::Manifests
                    .apply(
                        &self.serving_api(plane).await?,
                        &manifests::of(blueprint, plane)?,
                    )
                    .await
            }
            ADDONS => {
                ObjectSet::Addons
                    .apply(
                        &cluster.api_of(name).await?,
                        self.planned.plan.addons.of(name),
                    )
                    .await
            }
            TENANT => {
                tenants::create(
                    &cluster
                        .api_of(blueprint.tenants.owner(name).unwrap_or_default())
                        .await?,
                    name,
                )
                .await
            }
            NETWORKS => tenants::mend_networks(&cluster.api_of(name).await?, blueprint, name).await,
            ORPHANS => orphans::remove(cluster, name).await,
            _ => drain::drain(cluster, name, resource.value("machines"), self.limit).await,
        }
    }

    async fn serving_api(&self, plane: &ControlPlane) -> Result<Api> {
        let attempt = || async {
            let api = self.cluster.api(plane).await?;
            let reply = api
                .ask(health_path(&self.cluster.blueprint.profile))
                .await?;
            if reply.status.is_success() {
                Ok(Some(api))
            } else {
                Err(Error::passing(reply.complaint()))
            }
        };
        let master = plane.first_master();
        let hint = format!(
            "read `scaleout logs {master}`; on a cloud, check that network.allowedCidrs holds this computer's address"
        );
        // A little longer than the masters' own boot, whose failure says more.
        poll(
            &format!("the API server of {}", plane.name),
            self.limit + Duration::from_secs(5),
            attempt,
        )
        .await
        .map_err(|error| error.hint(hint))
    }
}

#[async_trait]
impl Driver for Steps<'_> {
    async fn create(&self, resource: &Resource) -> Result<()> {
        if OWN_KINDS.contains(&resource.kind.as_str()) {
            self.run(resource, false).await
        } else {
            self.cluster.provider.create(resource).await
        }
    }

    async fn update(&self, resource: &Resource, live: &Live) -> Result<()> {
        if OWN_KINDS.contains(&resource.kind.as_str()) {
            self.run(resource, true).await
        } else {
            self.cluster.provider.update(resource, live).await
        }
    }

    async fn delete(&self, live: &Live) -> Result<()> {
        let store = &self.cluster.store;
        match live.kind.as_str() {
            ARTIFACT => store.delete(live.handle.text("")).await,
            BUNDLE => {
                store
                    .delete_all(
                        store
                            .list(live.handle.text(""))
                            .await?
                            .into_iter()
                            .map(|meta| meta.location.to_string())
                            .collect(),
                    )
                    .await
            }
            ADDONS => {
                ObjectSet::Addons
                    .apply(&self.cluster.api_of(&live.name).await?, &[])
                    .await
            }
            _ => {
                self.cluster.provider.delete(live).await?;
                match &live.group {
                    Some(group) => {
                        self.cluster
                            .fleet
                            .forget(|name| name == live.name || name == group)
                            .await
                    }
                    None => Ok(()),
                }
            }
        }
    }

    fn only_waits(&self, resource: &Resource) -> bool {
        // All of these can be cut off at any point and taken up again.
        matches!(
            resource.kind.as_str(),
            BOOT | MANIFESTS | NETWORKS | TENANT | ADDONS | DRAIN | ORPHANS
        )
    }
}
