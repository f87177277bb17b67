//! The instance template of a pool. A template cannot be changed, so its name ends in a digest of its content.

use google_cloud_compute_v1::model::{InstanceProperties, InstanceTemplate};
use serde_json::json;

use super::api::{Api, change, remove};
use super::shape::{Shape, has_secure_boot, is_spot};
use super::site::{Design, Site, id, name_in, path_in, spec, text};
use super::{disk, pod_range, subnet};
use crate::blueprint::Group;
use crate::digest::sha256;
use crate::engine::{Live, Resource};
use crate::error::Result;

pub const KIND: &str = "template";

pub fn wanted(design: &Design, group: &Group, shape: &Shape) -> Resource {
    // The digest leaves out the cluster's ID, which a plan made before the first `up` cannot know.
    let content = json!(shape)
        .to_string()
        .replace(design.inputs.cluster_id, "");
    let name = format!("{:.54}-{:.8}", group.name, sha256(content));
    Resource {
        spec: json!(shape),
        ..Resource::new(KIND, name)
    }
    .after(shape.needs(design, group))
}

fn subnet_of(properties: &InstanceProperties) -> &str {
    properties
        .network_interfaces
        .first()
        .map_or("", |interface| name_in(&interface.subnetwork))
}

pub fn found(site: &Site, template: &InstanceTemplate) -> Live {
    let subnet = template.properties.as_ref().map_or("", subnet_of);
    let depends_on = vec![id(subnet::KIND, subnet), id(pod_range::KIND, "*")];
    Live {
        depends_on,
        ..site.live(KIND, &template.name, &template.description)
    }
}

/// Gives a group the fields of `Shape::describe`, as its template has them.
pub fn describe(live: Live, properties: &InstanceProperties) -> Live {
    let boot = properties
        .disks
        .first()
        .and_then(|boot| boot.initialize_params.clone())
        .unwrap_or_default();
    live.field("machineType", text(&properties.machine_type))
        .field("image", path_in(text(&boot.source_image)))
        .field("bootDisk", disk::shown_size(boot.disk_size_gb.unwrap_or(0)))
        .field("bootDiskType", text(&boot.disk_type))
        .field("spot", is_spot(&properties.scheduling))
        .field(
            "public",
            properties
                .network_interfaces
                .iter()
                .any(|interface| !interface.access_configs.is_empty()),
        )
        .field(
            "secureBoot",
            has_secure_boot(&properties.shielded_instance_config),
        )
        .field("subnet", subnet_of(properties))
}

pub async fn create(api: &Api, resource: &Resource) -> Result<()> {
    let shape: Shape = spec(resource)?;
    let properties = InstanceProperties::new()
        .set_description(&shape.description)
        .set_labels(&shape.labels)
        .set_machine_type(&shape.machine_type)
        .set_disks([shape.boot_disk(&shape.boot_disk_type)])
        .set_network_interfaces([shape.interface(&api.site, None)])
        .set_metadata(shape.metadata())
        .set_tags(shape.tags())
        .set_service_accounts([shape.identity()])
        .set_or_clear_shielded_instance_config(shape.shielding())
        .set_or_clear_scheduling(shape.scheduling());
    let body = InstanceTemplate::new()
        .set_name(&resource.name)
        .set_description(&shape.description)
        .set_properties(properties);
    change!(
        api,
        &resource.name,
        api.clients
            .templates
            .insert()
            .set_project(&api.site.project)
            .set_body(body.clone())
    )
    .await
}

pub async fn delete(api: &Api, name: &str) -> Result<()> {
    remove!(
        api,
        name,
        api.clients
            .templates
            .delete()
            .set_project(&api.site.project)
            .set_instance_template(name)
    )
    .await
}
