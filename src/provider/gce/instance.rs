//! The machine of a master or the proxy. It can be replaced: its addresses and data disk are resources of their own.

use std::collections::HashMap;

use google_cloud_compute_v1::model::instance::Status;
use google_cloud_compute_v1::model::{AttachedDisk, Disk, Instance, InstancesSetLabelsRequest};
use serde_json::json;

use super::api::{Api, change, read, remove, still_there};
use super::shape::{BOOT_SCRIPT_KEY, Shape, has_secure_boot, is_spot, metadata_value};
use super::site::{Design, Site, id, name_in, path_in, shown_labels, spec, text};
use super::{account, address, disk, pod_range, subnet};
use crate::blueprint::{Group, Role};
use crate::digest::fingerprint;
use crate::engine::OnChange::{Replace, Update};
use crate::engine::{Live, Resource};
use crate::error::{Error, Result};
use crate::provider::{COUNT_FIELD, RUNNING_FIELD};

pub const KIND: &str = "instance";
const DATA_DISK_FIELD: &str = "dataDisk";

pub fn wanted(design: &Design, group: &Group, shape: &Shape) -> Resource {
    let data_disk = group.data_disk.as_ref().map(|_| disk::name(&group.name));
    let mut instance = Resource {
        spec: json!(shape),
        group: Some(group.name.clone()),
        ..Resource::new(KIND, &group.name)
    };
    if let Some(name) = data_disk {
        instance = instance
            .field(DATA_DISK_FIELD, &name, Replace)
            .after([id(disk::KIND, &name)]);
    }
    shape
        .describe(instance)
        .field("labels", shown_labels(&shape.labels), Update)
        .field("bootScript", fingerprint(&shape.boot_script), Update)
        .field("tagged", true, Update)
        .field(COUNT_FIELD, 1, Update)
        .field(RUNNING_FIELD, true, Update)
        .after(shape.needs(design, group))
        .after(shape.public.then(|| id(address::KIND, &group.name)))
        .after(address::internal_id(design, group))
}

pub fn is_running(instance: &Instance) -> bool {
    instance.status == Some(Status::Running)
}

pub fn public_address(instance: &Instance) -> Option<std::net::Ipv4Addr> {
    text(
        &instance
            .network_interfaces
            .first()?
            .access_configs
            .first()?
            .nat_ip,
    )
    .parse()
    .ok()
}

fn boot_script_digest(instance: &Instance) -> String {
    fingerprint(metadata_value(&instance.metadata, BOOT_SCRIPT_KEY).unwrap_or_default())
}

/// Reserved addresses must have been seen before. `disks` is by name.
pub fn found(api: &Api, instance: &Instance, disks: &HashMap<&str, &Disk>) -> Live {
    let site = &api.site;
    let mut live = site.live(KIND, &instance.name, &instance.description);
    let subnet = instance
        .network_interfaces
        .first()
        .map_or("", |interface| name_in(&interface.subnetwork));
    let data_disk = instance
        .disks
        .iter()
        .find(|attached| text(&attached.device_name) == disk::DEVICE_NAME);
    let data_disk = data_disk.map_or("none", |attached| name_in(&attached.source));
    let reserved = api.known_addresses().get(&live.name).copied();
    let public = if instance
        .network_interfaces
        .iter()
        .all(|interface| interface.access_configs.is_empty())
    {
        "false"
    } else if reserved.is_some() && reserved == public_address(instance) {
        "true"
    } else {
        "another address"
    };
    let mut tags = instance.tags.iter().flat_map(|tags| &tags.items);
    let tagged = tags.any(|tag| Role::ALL.iter().any(|role| *tag == site.tag(*role)));
    live.group = site
        .mark(text(&instance.description))
        .and_then(|mark| mark.group);
    live.handle = json!({"machines": 1});
    live.depends_on = vec![
        id(subnet::KIND, subnet),
        id(disk::KIND, data_disk),
        id(address::KIND, &live.name),
        id(address::KIND, &address::internal_name(&live.name)),
        id(account::KIND, "*"),
    ];
    if instance
        .network_interfaces
        .iter()
        .any(|interface| !interface.alias_ip_ranges.is_empty())
    {
        live.depends_on.push(id(pod_range::KIND, "*"));
    }
    if let Some(boot) = instance
        .disks
        .first()
        .and_then(|attached| disks.get(name_in(&attached.source)))
    {
        live = live
            .field("image", path_in(text(&boot.source_image)))
            .field("bootDisk", disk::shown_size(boot.size_gb.unwrap_or(0)))
            .field("bootDiskType", name_in(&boot.r#type));
    }
    live.field("machineType", name_in(&instance.machine_type))
        .field("spot", is_spot(&instance.scheduling))
        .field("public", public)
        .field(
            "secureBoot",
            has_secure_boot(&instance.shielded_instance_config),
        )
        .field("subnet", subnet)
        .field(DATA_DISK_FIELD, data_disk)
        .field("labels", shown_labels(&instance.labels))
        .field("bootScript", boot_script_digest(instance))
        .field("tagged", tagged)
        .field(COUNT_FIELD, 1)
        .field(RUNNING_FIELD, is_running(instance))
}

pub async fn create(api: &Api, resource: &Resource) -> Result<()> {
    let site @ Site { project, zone, .. } = &api.site;
    let shape: Shape = spec(resource)?;
    let reserved = api.known_addresses().get(&resource.name).copied();
    if shape.public && reserved.is_none() {
        return Err(Error::failed("its public address has not been reserved"));
    }
    let data_disk = resource.fields.get(DATA_DISK_FIELD).map(|name| {
        let attached = AttachedDisk::new().set_source(site.zonal("disks", &name.value));
        attached
            .set_device_name(disk::DEVICE_NAME)
            .set_auto_delete(false)
    });
    let body = Instance::new()
        .set_name(&resource.name)
        .set_description(&shape.description)
        .set_labels(&shape.labels)
        .set_machine_type(site.zonal("machineTypes", &shape.machine_type))
        .set_disks(
            [shape.boot_disk(&site.zonal("diskTypes", &shape.boot_disk_type))]
                .into_iter()
                .chain(data_disk),
        )
        .set_network_interfaces([shape.interface(site, reserved)])
        .set_metadata(shape.metadata())
        .set_tags(shape.tags())
        .set_or_clear_shielded_instance_config(shape.shielding())
        .set_service_accounts([shape.identity()]);
    change!(
        api,
        &resource.name,
        api.clients
            .instances
            .insert()
            .set_project(project)
            .set_zone(zone)
            .set_body(body.clone())
    )
    .await
}

/// A request about one instance.
macro_rules! about {
    ($api:expr, $verb:ident, $name:expr) => {
        $api.clients
            .instances
            .$verb()
            .set_project(&$api.site.project)
            .set_zone(&$api.site.zone)
            .set_instance($name)
    };
}
pub(super) use about;

/// Nothing here restarts a running machine.
pub async fn update(api: &Api, resource: &Resource) -> Result<()> {
    let (name, shape): (_, Shape) = (&resource.name, spec(resource)?);
    let instance = still_there(read!(api, name, about!(api, get, name)).await?)?;
    if shown_labels(&instance.labels) != resource.value("labels") {
        let body = InstancesSetLabelsRequest::new().set_labels(&shape.labels);
        let body = body.set_or_clear_label_fingerprint(instance.label_fingerprint.clone());
        change!(
            api,
            name,
            about!(api, set_labels, name).set_body(body.clone())
        )
        .await?;
    }
    if boot_script_digest(&instance) != resource.value("bootScript") {
        let mut body = instance.metadata.clone().unwrap_or_default();
        let ours = shape.metadata().items;
        body.items
            .retain(|item| ours.iter().all(|own| own.key != item.key));
        body.items.extend(ours);
        body.kind = None;
        change!(
            api,
            name,
            about!(api, set_metadata, name).set_body(body.clone())
        )
        .await?;
    }
    let mut tags = instance.tags.clone().unwrap_or_default();
    if !tags.items.contains(&shape.tag) {
        tags.items.push(shape.tag);
        change!(
            api,
            name,
            about!(api, set_tags, name).set_body(tags.clone())
        )
        .await?;
    }
    if is_running(&instance) {
        Ok(())
    } else {
        set_running(api, name, true).await
    }
}

pub async fn set_running(api: &Api, name: &str, running: bool) -> Result<()> {
    if running {
        change!(api, name, about!(api, start, name)).await
    } else {
        change!(api, name, about!(api, stop, name)).await
    }
}

pub async fn delete(api: &Api, name: &str) -> Result<()> {
    remove!(api, name, about!(api, delete, name)).await
}
