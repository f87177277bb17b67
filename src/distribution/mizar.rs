//! Mizar's objects on a tenant partition, in the order that Mizar needs them.

use serde_json::{Value, json};

use super::manifests::{address_for_pods, parse};
use crate::blueprint::{Blueprint, ControlPlane, TenantPartition};
use crate::error::Result;
use crate::template;

/// Kind and plural of everything that Mizar provisions.
pub const KINDS: [(&str, &str); 6] = [
    ("Droplet", "droplets"),
    ("Vpc", "vpcs"),
    ("Subnet", "subnets"),
    ("Divider", "dividers"),
    ("Bouncer", "bouncers"),
    ("Endpoint", "endpoints"),
];

pub fn manifests(
    blueprint: &Blueprint,
    tp: &TenantPartition,
    control_plane: &ControlPlane,
) -> Result<Vec<Value>> {
    let settings = &blueprint.profile.network.mizar;
    let image = |chosen: &Option<String>, usual: &str| {
        let name = chosen.as_deref().unwrap_or(usual);
        let has_tag = name
            .rsplit('/')
            .next()
            .is_some_and(|last| last.contains([':', '@']));
        if has_tag {
            name.to_string()
        } else {
            format!(
                "{name}:{}",
                settings
                    .tag
                    .as_deref()
                    .unwrap_or(&blueprint.defaults.mizar_tag)
            )
        }
    };
    let api = address_for_pods(blueprint, control_plane);
    let values = json!({
        "kinds": KINDS.map(|(kind, plural)| json!({"kind": kind, "plural": plural})),
        "init_image": image(&settings.init_image, "mizarnet/mizar"),
        "daemon_image": image(&settings.daemon_image, "mizarnet/dropletd"),
        "operator_image": image(&settings.operator_image, "mizarnet/endpointopr"),
        "masters": control_plane.masters().collect::<Vec<_>>(),
        // Nodes serve every partition and must run only one daemon.
        "has_daemon_set": blueprint.tps.first().is_some_and(|first| first.id == tp.id),
        "prepares_hosts": blueprint.defaults.mizar_prepares_hosts,
        "vni": tp.id.number(),
        "api_address": api.ip(),
        "api_port": api.port(),
    });
    parse(&template::render(
        include_str!("../../templates/manifests/mizar.yaml"),
        &values,
    )?)
}
