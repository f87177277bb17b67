//! A master's data disk, which holds etcd and outlives the machine.

use std::collections::BTreeMap;

use google_cloud_compute_v1::model::{Disk, DisksResizeRequest, ZoneSetLabelsRequest};
use serde::Deserialize;
use serde_json::json;

use super::api::{Api, change, read, remove, still_there};
use super::site::{Design, Site, name_in, shown_labels, spec};
use crate::blueprint::Group;
use crate::engine::{Live, OnChange, Resource};
use crate::error::Result;

pub const KIND: &str = "disk";
/// The boot script looks for /dev/disk/by-id/google-data.
pub const DEVICE_NAME: &str = "data";

#[derive(Deserialize)]
struct Spec {
    description: String,
    size: i64,
    labels: BTreeMap<String, String>,
}

/// The machine's own name is taken by its boot disk.
pub fn name(group: &str) -> String {
    format!("{group}-data")
}

pub fn shown_size(gigabytes: impl Into<i64>) -> String {
    format!("{}GB", gigabytes.into())
}

pub fn wanted(design: &Design, group: &Group) -> Option<Resource> {
    let disk = group.data_disk.as_ref()?;
    let labels = design.labels();
    let spec = json!({"description": design.description(), "size": disk.size.0, "labels": labels});
    let fixed = OnChange::Refuse("a disk keeps its type; keep it or make a new partition");
    let resource = Resource {
        spec,
        holds_data: true,
        ..Resource::new(KIND, name(&group.name))
    }
    .field("size", shown_size(disk.size.0), OnChange::Grow)
    .field("type", &disk.kind, fixed)
    .field("labels", shown_labels(&labels), OnChange::Update);
    Some(resource)
}

pub fn found(site: &Site, disk: &Disk) -> Live {
    Live {
        holds_data: true,
        ..site.live(KIND, &disk.name, &disk.description)
    }
    .field("size", shown_size(disk.size_gb.unwrap_or(0)))
    .field("type", name_in(&disk.r#type))
    .field("labels", shown_labels(&disk.labels))
}

pub async fn create(api: &Api, resource: &Resource) -> Result<()> {
    let Site { project, zone, .. } = &api.site;
    let wanted: Spec = spec(resource)?;
    let body = Disk::new()
        .set_name(&resource.name)
        .set_description(wanted.description)
        .set_size_gb(wanted.size)
        .set_type(api.site.zonal("diskTypes", resource.value("type")))
        .set_labels(wanted.labels);
    change!(
        api,
        &resource.name,
        api.clients
            .disks
            .insert()
            .set_project(project)
            .set_zone(zone)
            .set_body(body.clone())
    )
    .await
}

pub async fn update(api: &Api, resource: &Resource) -> Result<()> {
    let (Site { project, zone, .. }, disks, name) = (&api.site, &api.clients.disks, &resource.name);
    let wanted: Spec = spec(resource)?;
    let disk = still_there(
        read!(
            api,
            name,
            disks
                .get()
                .set_project(project)
                .set_zone(zone)
                .set_disk(name)
        )
        .await?,
    )?;
    if disk.size_gb < Some(wanted.size) {
        let body = DisksResizeRequest::new().set_size_gb(wanted.size);
        change!(
            api,
            name,
            disks
                .resize()
                .set_project(project)
                .set_zone(zone)
                .set_disk(name)
                .set_body(body.clone())
        )
        .await?;
    }
    if shown_labels(&disk.labels) != resource.value("labels") {
        let body = ZoneSetLabelsRequest::new()
            .set_labels(wanted.labels)
            .set_or_clear_label_fingerprint(disk.label_fingerprint);
        let request = || {
            disks
                .set_labels()
                .set_project(project)
                .set_zone(zone)
                .set_resource(name)
        };
        change!(api, name, request().set_body(body.clone())).await?;
    }
    Ok(())
}

pub async fn delete(api: &Api, name: &str) -> Result<()> {
    let Site { project, zone, .. } = &api.site;
    remove!(
        api,
        name,
        api.clients
            .disks
            .delete()
            .set_project(project)
            .set_zone(zone)
            .set_disk(name)
    )
    .await
}
