//! The rows that describe a blueprint's partitions and machines.

use crate::blueprint::{Blueprint, Group, ResourcePartition, TenantPartition};
use crate::cli::output::row;
use crate::profile::Octets;

pub fn tenant_partitions(blueprint: &Blueprint) -> Vec<Vec<String>> {
    let line = |tp: &TenantPartition| {
        let mut tenants = Vec::new();
        if blueprint.flavor.has_tenants
            && let Some((first, last)) = blueprint.tenants.span(tp.id)
        {
            tenants.push(format!("{first}* to {last}*"));
        }
        tenants.extend(blueprint.tenants_on(tp.id).map(String::from));
        let vpcs = tp
            .vpc_octets
            .map(|Octets { first, last }| format!("{first}.0.0.0 to {last}.255.255.255"))
            .unwrap_or_default();
        row([
            &tp.id,
            &tp.service_cidr,
            &tp.api_service_ip(),
            &tenants.join(", "),
            &vpcs,
        ])
    };
    blueprint.tps.iter().map(line).collect()
}

pub fn resource_partitions(blueprint: &Blueprint) -> Vec<Vec<String>> {
    let line = |rp: &ResourcePartition| {
        let nodes = match (blueprint.nodes_in(rp.id), blueprint.hollow_nodes_in(rp.id)) {
            (all, 0) => all.to_string(),
            (all, hollow) => format!("{all} ({hollow} hollow)"),
        };
        row([
            &rp.id,
            &rp.pod_cidr,
            &rp.node_range,
            &nodes,
            &if rp.home == rp.id {
                String::new()
            } else {
                rp.home.to_string()
            },
        ])
    };
    blueprint.rps.iter().map(line).collect()
}

pub fn machines(blueprint: &Blueprint, group: &Group) -> Vec<String> {
    let address = match (group.address, blueprint.rp_of_pool(group)) {
        (Some(address), _) => address.to_string(),
        (_, Some(rp)) if group.hollow_nodes() > 0 => format!(
            "in {}; {} hollow nodes each, at .2 to .{} of its /24 in {}",
            rp.node_range,
            group.hollow_nodes(),
            group.hollow_nodes() + 1,
            rp.pod_cidr
        ),
        (_, rp) => rp
            .map(|rp| format!("in {}", rp.node_range))
            .unwrap_or_default(),
    };
    let mut cells = row([&group.name, &group.count, &address]);
    if blueprint.capabilities.sizes_machines {
        let disks: Vec<String> = [&group.boot_disk]
            .into_iter()
            .chain(&group.data_disk)
            .map(|disk| format!("{} {}", disk.size, disk.kind))
            .collect();
        cells.extend([
            format!(
                "{}{}",
                group.machine_type,
                if group.spot { " (spot)" } else { "" }
            ),
            disks.join(" + "),
            group.image.clone(),
        ]);
    }
    cells
}
