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
use serde::{Deserialize, Serialize};

use super::site::{Design, Site, id, is_mark, text};
use super::{access, account, disk, network, pod_range, subnet};
use crate::blueprint::{Group, POD_BLOCK_PREFIX};
use crate::engine::OnChange::Replace;
use crate::engine::Resource;
use crate::error::{Error, Result};

pub const BOOT_SCRIPT_KEY: &str = "startup-script";
/// Caps what the machine's token can do, whatever its account may be granted later.
const STORAGE_SCOPE: &str = "https://www.googleapis.com/auth/devstorage.read_write";

#[derive(Serialize, Deserialize)]
pub struct Shape {
    pub description: String,
    pub labels: BTreeMap<String, String>,
    pub machine_type: String,
    pub boot_disk_type: String,
    pub boot_script: String,
    pub tag: String,
    pub subnet: String,
    boot_disk: u32,
    image: String,
    spot: bool,
    account: String,
    /// Of a master or the proxy.
    address: Option<Ipv4Addr>,
    /// Of a node: the secondary range that its pod block is taken from.
    pod_range: Option<String>,
    pub public: bool,
    /// Left out when off, as a template's name is a digest of all this.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    secure_boot: bool,
}

impl Shape {
    pub fn of(design: &Design, group: &Group) -> Result<Self> {
        let input = |inputs: &BTreeMap<String, String>, key: &str| {
            inputs
                .get(key)
                .cloned()
                .ok_or_else(|| Error::failed(format!("{} lacks its image or script", group.name)))
        };
        Ok(Self {
            description: design.description_of(&group.name),
            labels: design.labels(),
            machine_type: group.machine_type.clone(),
            boot_disk_type: group.boot_disk.kind.clone(),
            boot_script: input(design.inputs.boot_scripts, &group.name)?,
            tag: design.site.tag(group.role),
            subnet: subnet::name_for(design, group),
            boot_disk: group.boot_disk.size.0,
            image: input(design.inputs.images, &group.image)?,
            spot: group.spot,
            account: account::email(&design.site, &account::name(&design.site, group.role)),
            address: group.address,
            pod_range: group
                .address
                .is_none()
                .then(|| pod_range::range_name(design, &group.partition)),
            public: if group.address.is_some() {
                design.settings.has_public_masters()
            } else {
                design.settings.public_nodes
            },
            secure_boot: design.settings.secure_boot,
        })
    }

    /// What must exist before a machine or a template can refer to it.
    pub fn needs(&self, design: &Design, group: &Group) -> Vec<String> {
        let place = match design.settings.subnet {
            None => Some(id(subnet::KIND, &self.subnet)),
            Some(_) => self
                .pod_range
                .as_ref()
                .map(|_| id(pod_range::KIND, &pod_range::name(design, &group.partition))),
        };
        place
            .into_iter()
            .chain([id(access::KIND, &design.site.cluster)])
            .collect()
    }

    /// Adds the fields that only a new machine can change.
    pub fn describe(&self, resource: Resource) -> Resource {
        resource
            .field("machineType", &self.machine_type, Replace)
            .field("image", &self.image, Replace)
            .field("bootDisk", disk::shown_size(self.boot_disk), Replace)
            .field("bootDiskType", &self.boot_disk_type, Replace)
            .field("spot", self.spot, Replace)
            .field("public", self.public, Replace)
            .field("secureBoot", self.secure_boot, Replace)
            .field("subnet", &self.subnet, network::CANNOT_MOVE)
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
