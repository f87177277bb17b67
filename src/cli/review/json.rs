//! The plan for programs.

use serde_json::{Value, json};

use super::totals::Totals;
use super::{Review, changes};
use crate::blueprint::Group;
use crate::engine::Change;

impl Review<'_> {
    pub fn json(&self) -> Value {
        let (plan, blueprint) = (self.plan, &self.plan.blueprint);
        let tps = blueprint.tps.iter().map(|tp| {
            let vpc_range = tp.vpc_octets.map(|(first, last)| format!("{first}-{last}"));
            json!({"name": tp.name, "serviceCidr": tp.service_cidr, "apiServiceIp": tp.api_service_ip(), "vpcRange": vpc_range})
        });
        let rps = blueprint.rps.iter().map(|rp| {
            json!({
                "name": rp.name, "podCidr": rp.pod_cidr, "nodes": blueprint.nodes_in(&rp.name), "nodeCidr": rp.node_range,
                "hollowNodes": blueprint.hollow_nodes_in(&rp.name), "heldBy": rp.home,
            })
        });
        let names = |objects: &[crate::kube::Reference]| {
            objects.iter().map(ToString::to_string).collect::<Vec<_>>()
        };
        let mut review = json!({
            "name": blueprint.name(),
            "warnings": blueprint.warnings,
            "partitions": tps.chain(rps).collect::<Value>(),
            "machines": blueprint.groups.iter().map(group).collect::<Value>(),
            "tenants": blueprint.profile.tenants.iter().map(|tenant| json!({"name": tenant.name, "partition": blueprint.tenants.owner(&tenant.name)})).collect::<Value>(),
            "manifests": self.objects.iter().map(|(partition, own, addons)| json!({"partition": partition, "objects": names(own), "addons": names(addons)})).collect::<Value>(),
            "totals": Totals::of(blueprint),
            "openPorts": self.open_ports().into_iter().map(|[from, to, ports]| json!({"from": from, "to": to, "ports": ports})).collect::<Value>(),
            "profileChanges": changes::profile_edits(plan),
            "losesData": plan.changes.iter().any(Change::loses_data),
        });
        review["resources"] = plan.changes.iter().map(resource).collect();
        review
    }
}

fn group(group: &Group) -> Value {
    json!({
        "name": group.name, "role": group.role.name(), "partition": (!group.partition.is_empty()).then_some(&group.partition),
        "count": group.count, "address": group.address, "machineType": group.machine_type, "image": group.image,
        "bootDisk": group.boot_disk.size, "dataDisk": group.data_disk.as_ref().map(|disk| disk.size), "spot": group.spot,
    })
}

fn resource(change: &Change) -> Value {
    let resource = &change.resource;
    json!({
        "id": resource.id, "kind": resource.kind, "name": resource.name, "action": change.action, "dependsOn": resource.depends_on,
        "changes": change.differences, "restarts": changes::restarts(change), "losesData": change.loses_data(),
    })
}
