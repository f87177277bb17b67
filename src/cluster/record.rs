//! What state learns from a run, however that has ended.

use std::collections::HashSet;

use super::Cluster;
use super::plan::LivePlan;
use crate::blueprint::ControlPlane;
use crate::engine::ResourceId;
use crate::error::Result;
use crate::provider::platform;

/// `written` holds the provider's resources whose steps have ended.
pub async fn outcome(
    cluster: &mut Cluster,
    planned: &LivePlan,
    written: &HashSet<ResourceId>,
    is_finished: bool,
) -> Result<()> {
    let before = cluster.state.clone();
    if !planned.options.machines_only && planned.plan.has_changes() {
        cluster.state.served = cluster.state.served.max(cluster.serving_version().await);
    }
    let Cluster {
        state, blueprint, ..
    } = cluster;
    let masters = || {
        blueprint
            .control_planes
            .iter()
            .flat_map(ControlPlane::masters)
    };
    let platform = platform(&blueprint.profile.provider);
    let disks = state.data_disks.get_or_insert_default();
    disks.extend(
        masters()
            .filter(|master| written.contains(&platform.data_disk_id(master)))
            .cloned(),
    );
    if is_finished {
        *disks = masters().cloned().collect();
        state.previous = None;
        state.abandoned.clear();
        state.secrets.keep_only(&blueprint.control_plane_ids());
    }
    if cluster.state == before {
        return Ok(());
    }
    cluster.state.save(&cluster.store).await
}
