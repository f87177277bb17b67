//! Arktos, a multi-tenant fork of Kubernetes 1.15.

use super::{ApiDialect, Flavor, NodeIdentity, Topology};
use crate::profile::{Runtime, Version};

pub const DEFAULT_VERSION: Version = Version::new(1, 0, 0);

pub const FLAVOR: Flavor = Flavor {
    title: "Arktos",
    topology: Topology::ScaleOut,
    has_tenants: true,
    runtime: Runtime::Docker,
    runtime_reason: "Arktos' kubelet misreads the container status of current containerd, so every pod stays in \
                     ContainerCreating; use docker",
    cgroup: Some(1),
    // Its access reviews lose the user's tenant, so it approves no request for a node's own certificate.
    node_identity: NodeIdentity::SharedByPool,
    api: ApiDialect::Legacy,
    keeps_budgets: false,
    // Its authors build and measure it with 3.4.
    etcd: Version::new(3, 4, 16),
    is_published: false,
    upgrades_by_minor_version: false,
};

pub fn version_problem(version: Version, tenant_partitions: usize) -> Option<String> {
    (version < Version::new(1, 0, 0) && tenant_partitions > 1).then(|| {
        format!(
            "Arktos {version} gives the pods of every tenant partition the API address of one, because its kubelet \
             keeps all their services in one cache; use 1.0 or later, or one tenant partition"
        )
    })
}
