//! Mizar's objects on a tenant partition, in the order that Mizar needs them.

use serde_json::{Value, json};

use super::manifests::{address_for_pods, parse};
use super::{Builder, Identity, PROBE_IMAGE};
use crate::blueprint::{Blueprint, ControlPlane, Role, TenantPartition};
use crate::digest::fingerprint;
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

/// The repairer runs on the Python of the operator's image, so no machine needs a package for it.
const REPAIRER: [(&str, &str); 7] = [
    ("damage.py", include_str!("../../templates/mizar/damage.py")),
    ("kube.py", include_str!("../../templates/mizar/kube.py")),
    ("loops.py", include_str!("../../templates/mizar/loops.py")),
    ("main.py", include_str!("../../templates/mizar/main.py")),
    (
        "objects.py",
        include_str!("../../templates/mizar/objects.py"),
    ),
    ("repair.py", include_str!("../../templates/mizar/repair.py")),
    ("survey.py", include_str!("../../templates/mizar/survey.py")),
];

/// As API groups, resources and verbs.
pub(super) fn repair_rights(role: Role) -> &'static [(&'static str, &'static str, &'static str)] {
    const NODES: (&str, &str, &str) = ("", "nodes", "list,patch");
    if role == Role::RpMaster {
        return &[NODES];
    }
    &[
        NODES,
        ("", "pods", "get,list,create,delete"),
        ("", "configmaps", "get,create,patch,delete"),
        ("apps", "deployments", "patch"),
        ("arktos.futurewei.com", "networks", "list"),
        ("mizar.com", "*", "list,patch,delete"),
    ]
}

impl Builder<'_> {
    /// The repairer, on the very first master, reaches every partition.
    pub(super) fn mizar_repair_credentials(&mut self) {
        let blueprint = self.blueprint;
        let home = blueprint.control_planes_of(Role::TpMaster).next();
        if home.is_some_and(|home| home.first_master().group == self.group.name) {
            self.kubeconfigs(Identity::MizarRepair, blueprint.control_planes.iter());
        }
    }
}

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
        // Nodes serve every partition, so there is only one daemon for each and one repairer for all.
        "is_first": blueprint.tps.first().is_some_and(|first| first.id == tp.id),
        "prepares_hosts": blueprint.defaults.mizar_prepares_hosts,
        "repairer": REPAIRER.map(|(name, text)| json!({"name": name, "text": text})),
        "repairer_digest": fingerprint(REPAIRER.map(|(_, text)| text).concat()),
        "self_repair": settings.self_repair.unwrap_or(true),
        "probe_image": PROBE_IMAGE,
        "vni": tp.id.number(),
        "api_address": api.ip(),
        "api_port": api.port(),
    });
    parse(&template::render(
        include_str!("../../templates/manifests/mizar.yaml"),
        &values,
    )?)
}
