//! What differs between distributions and their versions. Other code asks these fields, never which distribution it has.

mod arktos;
mod kubernetes;

use super::quantity::Version;
use super::types::{Distribution, Runtime};

#[derive(Clone, Copy, Debug)]
pub struct Flavor {
    /// As people write it.
    pub title: &'static str,
    pub topology: Topology,
    /// Objects belong to tenants, which have a place in paths, in certificates and in a Network.
    pub has_tenants: bool,
    pub runtime: Runtime,
    /// Why the other runtime cannot be used.
    pub runtime_reason: &'static str,
    /// The cgroup version that the kubelet cannot do without.
    pub cgroup: Option<u8>,
    pub node_identity: NodeIdentity,
    pub api: ApiDialect,
    /// Its controllers work out what each disruption budget allows.
    pub keeps_budgets: bool,
    /// What a new cluster gets.
    pub etcd: Version,
    /// Its binaries can be downloaded without a `release.source`.
    pub is_published: bool,
    /// Its API servers can move only forward, one minor version at a time.
    pub upgrades_by_minor_version: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Topology {
    /// Each resource partition has a control plane, and its nodes run the pods of every tenant partition.
    ScaleOut,
    /// Each tenant partition is a cluster of its own, and a resource partition is a set of its node pools.
    SeparateClusters,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NodeIdentity {
    /// Each kubelet asks for a certificate of its own, and renews it.
    Bootstrapped,
    /// A pool's kubelets share one from their bundle, where the API server could approve no request.
    SharedByPool,
}

/// The generation of Kubernetes that the API servers and other programs belong to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ApiDialect {
    /// That of 1.15: insecure ports to close, no server-side apply, and a kubemark that sets no labels.
    Legacy,
    Current,
}

impl Flavor {
    pub fn of(distribution: Distribution, version: Version) -> Self {
        match distribution {
            Distribution::Arktos => arktos::FLAVOR,
            Distribution::Kubernetes => kubernetes::flavor(version),
        }
    }

    /// What a new cluster runs when its profile names no version.
    pub fn default_version(distribution: Distribution) -> Version {
        match distribution {
            Distribution::Arktos => arktos::DEFAULT_VERSION,
            Distribution::Kubernetes => kubernetes::DEFAULT_VERSION,
        }
    }

    /// Why this version cannot run so many tenant partitions, or cannot run at all.
    pub fn version_problem(
        distribution: Distribution,
        version: Version,
        tenant_partitions: usize,
    ) -> Option<String> {
        match distribution {
            Distribution::Arktos => arktos::version_problem(version, tenant_partitions),
            Distribution::Kubernetes => kubernetes::version_problem(version),
        }
    }

    pub fn is_scale_out(&self) -> bool {
        self.topology == Topology::ScaleOut
    }

    /// The tenant that owns the cluster's own objects; empty where there are no tenants.
    pub fn system_tenant(&self) -> &'static str {
        if self.has_tenants { "system" } else { "" }
    }
}

impl ApiDialect {
    /// Where an API server says whether it can serve.
    pub fn health_path(self) -> &'static str {
        match self {
            Self::Legacy => "/healthz",
            Self::Current => "/readyz",
        }
    }

    pub fn eviction_version(self) -> &'static str {
        match self {
            Self::Legacy => "policy/v1beta1",
            Self::Current => "policy/v1",
        }
    }
}
