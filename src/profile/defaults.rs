//! What a profile means where it is silent.

use std::collections::BTreeMap;

use super::quantity::{Period, Version};
use super::types::{
    Aws, Distribution, Gce, MachineKind, Master, NetworkProvider, Pool, Profile, ProviderChoice,
};

/// The one provider that a valid profile names.
#[derive(Clone, Copy)]
pub enum Platform<'a> {
    Local,
    Gce(&'a Gce),
    Aws(&'a Aws),
}

impl ProviderChoice {
    pub fn platform(&self) -> Platform<'_> {
        match (&self.gce, &self.aws) {
            (Some(gce), _) => Platform::Gce(gce),
            (_, Some(aws)) => Platform::Aws(aws),
            _ => Platform::Local,
        }
    }

    pub fn name(&self) -> &'static str {
        match self.platform() {
            Platform::Local => "local",
            Platform::Gce(_) => "gce",
            Platform::Aws(_) => "aws",
        }
    }

    pub fn is_local(&self) -> bool {
        matches!(self.platform(), Platform::Local)
    }

    /// Otherwise this computer reaches every machine by its internal address.
    pub fn has_public_masters(&self) -> bool {
        self.gce.as_ref().is_none_or(Gce::has_public_masters)
    }

    pub fn has_existing_subnet(&self) -> bool {
        match self.platform() {
            Platform::Local => false,
            Platform::Gce(gce) => gce.subnet.is_some(),
            Platform::Aws(aws) => aws.subnet.is_some(),
        }
    }
}

impl Gce {
    pub fn region(&self) -> &str {
        self.zone
            .rsplit_once('-')
            .map_or(&self.zone, |(region, _)| region)
    }

    pub fn has_public_masters(&self) -> bool {
        self.public_masters.unwrap_or(true)
    }
}

impl Aws {
    pub fn region(&self) -> &str {
        self.zone
            .trim_end_matches(|letter: char| letter.is_ascii_lowercase())
    }
}

impl Distribution {
    pub fn name(self) -> &'static str {
        match self {
            Self::Arktos => "arktos",
            Self::Kubernetes => "kubernetes",
        }
    }
}

impl MachineKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Container => "container",
            Self::Vm => "vm",
        }
    }
}

impl Profile {
    pub fn is_arktos(&self) -> bool {
        self.release.distribution == Distribution::Arktos
    }

    pub fn is_mizar(&self) -> bool {
        self.network.provider == NetworkProvider::Mizar
    }

    pub fn version(&self) -> Version {
        self.release.version.unwrap_or(if self.is_arktos() {
            Version(1, 0, 0)
        } else {
            Version(1, 34, 3)
        })
    }

    /// The cgroup version that the release's kubelet cannot do without.
    pub fn required_cgroup(&self) -> Option<u8> {
        if self.is_arktos() {
            Some(1)
        } else {
            (self.version() >= Version(1, 35, 0)).then_some(2)
        }
    }

    pub fn service_support(&self) -> bool {
        self.network.service_support.unwrap_or(true)
    }

    pub fn dns_domain(&self) -> &str {
        self.network
            .dns_domain
            .as_deref()
            .unwrap_or("cluster.local")
    }

    pub fn routes_tenants(&self) -> bool {
        self.is_arktos() && self.proxy.enabled.unwrap_or(true)
    }

    pub fn certificate_validity(&self) -> Period {
        self.certificates.validity.unwrap_or(Period::days(730))
    }

    pub fn tp_ids(&self) -> Vec<u32> {
        ids(&self.tenant_partitions.ids, self.tenant_partitions.count).unwrap_or_else(|| vec![1])
    }

    pub fn rp_ids(&self) -> Vec<u32> {
        // A stock control plane without nodes could run no pod.
        let implied = || {
            if self.is_arktos() {
                vec![1]
            } else {
                self.tp_ids()
            }
        };
        ids(
            &self.resource_partitions.ids,
            self.resource_partitions.count,
        )
        .unwrap_or_else(implied)
    }

    /// The master settings of a partition of either kind, its overrides applied.
    pub fn master(&self, partition: &str) -> Master {
        let (tps, rps) = (&self.tenant_partitions, &self.resource_partitions);
        let (shared, own) = if partition.starts_with("tp-") {
            (
                &tps.master,
                tps.overrides.get(partition).map(|own| &own.master),
            )
        } else {
            (
                &rps.master,
                rps.overrides.get(partition).map(|own| &own.master),
            )
        };
        let (own, shared) = (own.cloned().unwrap_or_default(), shared.clone());
        Master {
            machine_type: own.machine_type.or(shared.machine_type),
            boot_disk: own.boot_disk.or(shared.boot_disk),
            boot_disk_type: own.boot_disk_type.or(shared.boot_disk_type),
            data_disk: own.data_disk.or(shared.data_disk),
            data_disk_type: own.data_disk_type.or(shared.data_disk_type),
            image: own.image.or(shared.image),
            replicas: own.replicas.or(shared.replicas),
        }
    }

    /// The pools of a resource partition, its overrides applied.
    pub fn pools(&self, partition: &str) -> BTreeMap<String, Pool> {
        let mut pools = self.resource_partitions.pools.clone();
        if pools.is_empty() {
            pools.insert("default".into(), Pool::default());
        }
        let overrides = self.resource_partitions.overrides.get(partition);
        for (name, own) in overrides.map(|own| own.pools.clone()).unwrap_or_default() {
            let shared = pools.remove(&name).unwrap_or_default();
            let pool = Pool {
                count: own.count.or(shared.count),
                machine_type: own.machine_type.or(shared.machine_type),
                boot_disk: own.boot_disk.or(shared.boot_disk),
                boot_disk_type: own.boot_disk_type.or(shared.boot_disk_type),
                image: own.image.or(shared.image),
                spot: own.spot.or(shared.spot),
                labels: shared.labels.into_iter().chain(own.labels).collect(),
                taints: own.taints.or(shared.taints),
                hollow_nodes: own.hollow_nodes.or(shared.hollow_nodes),
            };
            pools.insert(name, pool);
        }
        pools
    }
}

impl Pool {
    pub fn machines(&self) -> u32 {
        self.count.unwrap_or(1)
    }
}

fn ids(listed: &Option<Vec<u32>>, count: Option<u32>) -> Option<Vec<u32>> {
    let mut ids = listed
        .clone()
        .or_else(|| count.map(|count| (1..=count.min(super::MAX_PARTITIONS)).collect()))?;
    ids.sort_unstable();
    ids.dedup();
    (!ids.is_empty()).then_some(ids)
}
