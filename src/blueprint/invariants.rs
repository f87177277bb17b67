//! Checks a finished blueprint with code that knows the rules but not how it was made.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use super::ranges::{overlap, range};
use super::{Blueprint, Group};
use crate::profile::Problem;

pub fn violations(blueprint: &Blueprint) -> Vec<Problem> {
    let mut found = Vec::new();
    let mut ranges = vec![blueprint.node_cidr];
    ranges.extend(
        blueprint
            .control_planes
            .iter()
            .map(|control_plane| control_plane.service_cidr)
            .filter(|range| blueprint.tps.iter().all(|tp| tp.service_cidr != *range))
            .take(1),
    );
    ranges.extend(blueprint.tps.iter().map(|tp| tp.service_cidr));
    ranges.extend(blueprint.rps.iter().map(|rp| rp.pod_cidr));
    ranges.extend(
        blueprint
            .tps
            .iter()
            .filter_map(|tp| tp.vpc_octets)
            .flat_map(|octets| octets.first..=octets.last)
            .filter(|octet| *octet != 20)
            .map(|octet| range(octet, 0, 0, 8)),
    );
    found.extend(clashes(&ranges));

    let subnets: Vec<Ipv4Net> = blueprint
        .rps
        .iter()
        .map(|rp| rp.node_range)
        .chain([blueprint.master_range])
        .collect();
    if !blueprint.capabilities.has_existing_subnet {
        found.extend(clashes(&subnets));
    }
    found.extend(
        subnets
            .iter()
            .filter(|subnet| !blueprint.node_cidr.contains(*subnet))
            .map(|subnet| format!("{subnet} is outside the node range")),
    );

    let mut names = BTreeSet::new();
    let mut addresses = BTreeSet::new();
    for group in &blueprint.groups {
        if !names.insert(&group.name) {
            found.push(format!("the name {} is used twice", group.name));
        }
        for (address, subnet) in fixed_addresses(blueprint, group, &mut found) {
            if !addresses.insert(address) || !subnet.contains(&address) {
                found.push(format!(
                    "the address {address} of {} is used twice or is outside {subnet}",
                    group.name
                ));
            }
        }
    }
    found
        .into_iter()
        .map(|what| {
            Problem::new(
                "network",
                format!("the address plan does not hold: {what}; widen the ranges, or make this change in two steps"),
            )
        })
        .collect()
}

fn clashes(ranges: &[Ipv4Net]) -> Vec<String> {
    let pairs = ranges
        .iter()
        .enumerate()
        .flat_map(|(index, a)| ranges[..index].iter().map(move |b| (a, b)));
    pairs
        .filter(|(a, b)| overlap(**a, **b))
        .map(|(a, b)| format!("{a} overlaps {b}"))
        .collect()
}

fn fixed_addresses(
    blueprint: &Blueprint,
    group: &Group,
    found: &mut Vec<String>,
) -> Vec<(Ipv4Addr, Ipv4Net)> {
    let mut addresses: Vec<_> = group
        .address
        .map(|address| (address, blueprint.master_range))
        .into_iter()
        .collect();
    if let Some(rp) = blueprint.rp_of_pool(group)
        && !blueprint.allocations.slots.is_empty()
    {
        for node in group
            .fixed_names()
            .iter()
            .filter_map(|name| blueprint.fixed_node(rp, name))
        {
            addresses.push((node.address, rp.node_range));
            if !rp.pod_cidr.contains(&node.pod_block) {
                found.push(format!(
                    "the pod block {} is outside {}",
                    node.pod_block, rp.pod_cidr
                ));
            }
        }
    }
    addresses
}
