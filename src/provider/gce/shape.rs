//! What an instance and an instance template have in common: the description of one machine.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use google_cloud_compute_v1::model::scheduling::{
    InstanceTerminationAction, OnHostMaintenance, ProvisioningModel,
};
use google_cloud_compute_v1::model::{
    AccessConfig, AliasIpRange, AttachedDisk, AttachedDiskInitializeParams, Metadata,
    NetworkInterface, Scheduling, ServiceAccount, ShieldedInstanceConfig, Tags, access_config,
    metadata,
};
use serde::Serialize;

use super::access::Access;
use super::disk::Space;
use super::pod_range::PodRange;
use super::site::{Design, Site, is_mark, text};
use super::subnet::Subnet;
use super::{account, network, pod_range, subnet};
use crate::blueprint::{Group, POD_BLOCK_PREFIX};
use crate::engine::{Fields, Kind, ResourceId};
use crate::error::Result;

pub const BOOT_SCRIPT_KEY: &str = "startup-script";
/// Caps what the machine's token can do, whatever its account may be granted later.
const STORAGE_SCOPE: &str = "https://www.googleapis.com/auth/devstorage.read_write";

#[derive(Clone, Serialize)]
pub struct Shape {
    pub description: String,
    pub labels: BTreeMap<String, String>,
    pub machine_type: String,
    pub boot_disk_type: String,
    pub boot_script: String,
    pub tag: String,
    pub subnet: String,
    boot_disk: u32,
    pub image: String,
    spot: bool,
    account: String,
    /// Of a master or the proxy.
    address: Option<Ipv4Addr>,
    /// Of a node: the secondary range that its pod block is taken from.
    pod_range: Option<String>,
    pub public: bool,
    /// Left out when off, as a template's name is a digest of all this.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    secure_boot: bool,
}

/// What one machine takes of the quotas.
#[derive(Clone)]
pub struct Footprint {
    pub machine_type: String,
    pub spot: bool,
    pub public: bool,
    pub boot_disk: Option<Space>,
}

impl Shape {
    pub fn of(design: &Design, group: &Group) -> Result<Self> {
        Ok(Self {
            description: design
                .site
                .description_of(design.inputs.cluster_id, &group.name),
            labels: design.labels(),
            machine_type: group.machine_type.clone(),
            boot_disk_type: group.boot_disk.kind.clone(),
            boot_script: design.inputs.boot_script(group)?,
            tag: design.site.tag(group.role),
            subnet: subnet::name_for(design, group),
            boot_disk: group.boot_disk.size.0,
            image: design.inputs.image(group)?,
            spot: group.spot,
            account: account::email(&design.site, &account::name(&design.site, group.role)),
            address: group.address,
            pod_range: design
                .blueprint
                .rp_of_pool(group)
                .map(|rp| pod_range::range_name(design, rp.id)),
            public: if group.address.is_some() {
                design.settings.has_public_masters()
            } else {
                design.settings.public_nodes
            },
            secure_boot: design.settings.secure_boot,
        })
    }

    /// What must exist before a machine or a template can refer to it.
    pub fn needs(&self, design: &Design, group: &Group) -> Vec<ResourceId> {
        let place = match design.settings.subnet {
            None => Some(Subnet::id(&self.subnet)),
            Some(_) => design
                .blueprint
                .rp_of_pool(group)
                .map(|rp| PodRange::id(pod_range::name(design, rp.id))),
        };
        place
            .into_iter()
            .chain([Access::id(&design.site.cluster)])
            .collect()
    }

    /// Those that only a new machine can change.
    pub fn fields(&self) -> Fields {
        Fields::default()
            .replaces("machineType", &self.machine_type)
            .replaces("image", &self.image)
            .replaces("bootDisk", shown_size(self.boot_disk))
            .replaces("bootDiskType", &self.boot_disk_type)
            .replaces("spot", self.spot)
            .replaces("public", self.public)
            .replaces("secureBoot", self.secure_boot)
            .fixed("subnet", &self.subnet, network::CANNOT_MOVE)
    }

    pub fn footprint(&self) -> Footprint {
        let boot_disk = Space {
            kind: self.boot_disk_type.clone(),
            gigabytes: self.boot_disk,
        };
        Footprint {
            machine_type: self.machine_type.clone(),
            spot: self.spot,
            public: self.public,
            boot_disk: Some(boot_disk),
        }
    }

    /// An instance takes its disk type as a link, a template as a name.
    pub fn boot_disk(&self, disk_type: &str) -> AttachedDisk {
        // The profile's labels are left off: a group could not change them without replacing its machines.
        let marks = self.labels.iter().filter(|(key, _)| is_mark(key));
        let parameters = AttachedDiskInitializeParams::new()
            .set_source_image(&self.image)
            .set_disk_size_gb(self.boot_disk)
            .set_disk_type(disk_type)
            .set_labels(marks);
        AttachedDisk::new()
            .set_boot(true)
            .set_auto_delete(true)
            .set_initialize_params(parameters)
    }

    pub fn interface(&self, site: &Site, reserved: Option<Ipv4Addr>) -> NetworkInterface {
        let block = |range: &String| {
            AliasIpRange::new()
                .set_subnetwork_range_name(range)
                .set_ip_cidr_range(format!("/{POD_BLOCK_PREFIX}"))
        };
        let public = AccessConfig::new()
            .set_type(access_config::Type::OneToOneNat)
            .set_or_clear_nat_ip(reserved.map(|address| address.to_string()));
        NetworkInterface::new()
            .set_subnetwork(site.regional("subnetworks", &self.subnet))
            .set_or_clear_network_ip(self.address.map(|address| address.to_string()))
            .set_alias_ip_ranges(self.pod_range.iter().map(block))
            .set_access_configs(self.public.then_some(public))
    }

    pub fn metadata(&self) -> Metadata {
        let item = |key: &str, value: &str| metadata::Items::new().set_key(key).set_value(value);
        let mut items = vec![
            item(BOOT_SCRIPT_KEY, &self.boot_script),
            item("block-project-ssh-keys", "true"),
        ];
        if self.pod_range.is_some() {
            // Or Google's guest agent routes the pod block to the machine. The boot script sees to older agents.
            items.push(item("disable-address-manager", "true"));
        }
        Metadata::new().set_items(items)
    }

    pub fn shielding(&self) -> Option<ShieldedInstanceConfig> {
        self.secure_boot.then(|| {
            ShieldedInstanceConfig::new()
                .set_enable_secure_boot(true)
                .set_enable_vtpm(true)
                .set_enable_integrity_monitoring(true)
        })
    }

    pub fn tags(&self) -> Tags {
        Tags::new().set_items([&self.tag])
    }

    pub fn identity(&self) -> ServiceAccount {
        ServiceAccount::new()
            .set_email(&self.account)
            .set_scopes([STORAGE_SCOPE])
    }

    pub fn scheduling(&self) -> Option<Scheduling> {
        self.spot.then(|| {
            Scheduling::new()
                .set_provisioning_model(ProvisioningModel::Spot)
                .set_instance_termination_action(InstanceTerminationAction::Stop)
                .set_on_host_maintenance(OnHostMaintenance::Terminate)
                .set_automatic_restart(false)
        })
    }
}

pub fn shown_size(gigabytes: impl std::fmt::Display) -> String {
    format!("{gigabytes}GB")
}

pub fn is_spot(scheduling: &Option<Scheduling>) -> bool {
    scheduling
        .as_ref()
        .is_some_and(|scheduling| scheduling.provisioning_model == Some(ProvisioningModel::Spot))
}

pub fn has_secure_boot(shielding: &Option<ShieldedInstanceConfig>) -> bool {
    shielding
        .as_ref()
        .is_some_and(|shielding| shielding.enable_secure_boot == Some(true))
}

pub fn metadata_value<'a>(metadata: &'a Option<Metadata>, key: &str) -> Option<&'a str> {
    metadata
        .as_ref()?
        .items
        .iter()
        .find(|item| text(&item.key) == key)
        .map(|item| text(&item.value))
}
