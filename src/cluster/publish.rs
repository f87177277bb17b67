//! Writes a group's bundle to the store.

use super::plan::LivePlan;
use super::{Cluster, public_addresses};
use crate::blueprint::Group;
use crate::bundle::{self, Bundle};
use crate::error::Result;

/// Made again here, because a new cluster's public addresses are known only now. Returns its fingerprint.
pub async fn publish(
    cluster: &Cluster,
    group: &Group,
    planned: &LivePlan,
    has_older: bool,
) -> Result<String> {
    let (state, store, folder) = (&cluster.state, &cluster.store, bundle::folder(group));
    let public = public_addresses(&*cluster.provider, &cluster.blueprint);
    let bundle = Bundle::new(
        &cluster.blueprint,
        group,
        &bundle::Inputs {
            scripts: &planned.scripts,
            artifacts: &planned.artifacts,
            public: &public,
            generation: state.certificates.generation,
        },
    )?;
    let (archive, manifest) = bundle::pack(&bundle, &state.mint())?;
    let (fingerprint, key) = (
        bundle.fingerprint.clone(),
        format!("{folder}/{}.tar.gz", bundle.fingerprint),
    );
    drop(bundle);
    // Machines follow the manifest, so it comes after its archive and before the old one goes.
    store.put(&key, archive).await?;
    store.put(&format!("{folder}/manifest"), manifest).await?;
    if has_older {
        let keys = store
            .list(&folder)
            .await?
            .into_iter()
            .map(|meta| meta.location.to_string());
        store
            .delete_all(
                keys.filter(|old| old.ends_with(".tar.gz") && *old != key)
                    .collect(),
            )
            .await?;
    }
    Ok(fingerprint)
}
