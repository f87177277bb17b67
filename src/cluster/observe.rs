//! Finds the live side of scaleout's own steps, in the store and on the partitions.

use std::collections::BTreeMap;

use futures::future::{join_all, try_join_all};
use object_store::ObjectMeta;
use serde_json::json;

use super::graph::{
    self, ADDONS, ARTIFACT, BOOT, BUNDLE, DIGEST_FIELD, MANIFESTS, NETWORKS, READY, STATE_FIELD,
    TENANT, UNIT_FIELD,
};
use super::{Cluster, tenant_dns, tenants};
use crate::agent::manifest::unit_fingerprints;
use crate::blueprint::ControlPlane;
use crate::engine::{Live, Resource};
use crate::error::Result;
use crate::kube::ObjectSet;
use crate::state::Store;

/// Artifacts and bundles. The listing tells all, but for a bundle that differs, whose manifest says how.
pub async fn stored(
    store: &Store,
    listed: &[ObjectMeta],
    wanted: &[Resource],
) -> Result<Vec<Live>> {
    let live = |kind: &str, name: &str| Live::new(kind, name, Some(store.cluster_id.clone()));
    let mut found = Vec::new();
    let mut folders: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for key in listed.iter().map(|meta| meta.location.as_ref()) {
        match key.rsplit_once('/') {
            Some(("shared", _)) => found.push(Live {
                handle: json!(key),
                ..live(ARTIFACT, graph::artifact_name(key))
            }),
            Some((folder, file)) if folder.starts_with("roles/") => {
                folders.entry(folder).or_default().push(file)
            }
            _ => {}
        }
    }
    let digests: BTreeMap<&str, &str> = wanted
        .iter()
        .filter(|resource| resource.kind == BUNDLE)
        .map(|bundle| (bundle.name.as_str(), bundle.value(DIGEST_FIELD)))
        .collect();
    let bundles = folders.into_iter().map(async |(folder, files)| {
        let group = folder.rsplit('/').next().unwrap_or_default();
        // The old archive goes last, so a lone one beside a manifest is the one in force.
        let digest = match files
            .iter()
            .filter_map(|file| file.strip_suffix(".tar.gz"))
            .collect::<Vec<_>>()[..]
        {
            [only] if files.contains(&"manifest") => only,
            _ => "unfinished",
        };
        let mut bundle = Live {
            handle: json!(folder),
            ..live(BUNDLE, group)
        }
        .field(DIGEST_FIELD, digest);
        if digests.get(group).is_some_and(|wanted| *wanted != digest) {
            let manifest = store
                .get(&format!("{folder}/manifest"))
                .await?
                .unwrap_or_default();
            for (unit, fingerprint) in unit_fingerprints(&String::from_utf8_lossy(&manifest)) {
                bundle = bundle.field(&format!("{UNIT_FIELD}{unit}"), fingerprint);
            }
        }
        Ok::<_, crate::error::Error>(bundle)
    });
    found.extend(try_join_all(bundles).await?);
    Ok(found)
}

/// Boots, and what is on the partitions. `cluster` has the new blueprint.
pub async fn running(cluster: &Cluster, stored: &[Live]) -> Result<Vec<Live>> {
    let view = cluster.fleet.view().await?;
    let mut found = Vec::new();
    for bundle in stored
        .iter()
        .filter(|live| live.kind == BUNDLE && cluster.blueprint.group(&live.name).is_some())
    {
        let obstacle = view.machines_of(&bundle.name).find_map(|machine| {
            Some(format!(
                "{}: {}",
                machine.name,
                view.obstacle(machine, bundle.value(DIGEST_FIELD))?
            ))
        });
        found.push(
            Live::new(BOOT, &bundle.name, bundle.owner.clone())
                .field(STATE_FIELD, obstacle.as_deref().unwrap_or(READY)),
        );
    }
    let existing = cluster.blueprint.planes.iter().filter(|plane| {
        plane
            .replicas
            .iter()
            .any(|(name, _)| view.machines_of(name).next().is_some())
    });
    let unreachable = |plane: &ControlPlane| {
        vec![
            Live::new(MANIFESTS, &plane.name, Some(cluster.state.id.clone()))
                .field(DIGEST_FIELD, "unreachable"),
        ]
    };
    let on_planes = join_all(existing.map(async |plane| {
        on_partition(cluster, plane)
            .await
            .unwrap_or_else(|_| unreachable(plane))
    }));
    found.extend(on_planes.await.into_iter().flatten());
    Ok(found)
}

async fn on_partition(cluster: &Cluster, plane: &ControlPlane) -> Result<Vec<Live>> {
    let (api, blueprint) = (cluster.api(plane).await?, &cluster.blueprint);
    let live = |kind: &str, name: &str| Live::new(kind, name, Some(cluster.state.id.clone()));
    let mut found = Vec::new();
    for (kind, set) in [
        (MANIFESTS, ObjectSet::Manifests),
        (ADDONS, ObjectSet::Addons),
    ] {
        found.extend(
            set.live_digest(&api)
                .await?
                .map(|digest| live(kind, &plane.name).field(DIGEST_FIELD, digest)),
        );
    }
    if api.is_arktos && blueprint.tp(&plane.name).is_some() {
        let exposed = tenant_dns::exposed(&api, blueprint, &plane.name).await?;
        let fault = tenants::network_faults(&api)
            .await?
            .into_iter()
            .next()
            .map(|(_, fault)| fault);
        let fault = fault.or_else(|| exposed.first().map(tenant_dns::Exposed::fault));
        found.push(
            live(NETWORKS, &plane.name).field(STATE_FIELD, fault.as_deref().unwrap_or(READY)),
        );
        for tenant in blueprint.tenants_on(&plane.name) {
            found.extend(
                tenants::token(&api, tenant)
                    .await?
                    .map(|_| live(TENANT, tenant).field(STATE_FIELD, READY)),
            );
        }
    }
    Ok(found)
}
