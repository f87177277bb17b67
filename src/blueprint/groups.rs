//! The control planes and machine groups of a profile, with each provider's defaults filled in.

use std::collections::{BTreeMap, BTreeSet};

use super::addresses::AddressPlan;
use super::ranges::{nth, prefix_for, size};
use super::{Allocations, Blueprint, ControlPlane, Disk, Group, PoolSettings, Role};
use crate::profile::{Platform, Problem, Profile, Size};

const PROXY_OFFSET: u32 = 9;
/// Partition n has ten addresses from 10n on: five for its TP's replicas, then five for its RP's.
const ADDRESSES_PER_NUMBER: u32 = 10;
const MAX_REPLICAS: u32 = 5;
const FIRST_TP_BALANCER_PORT: u16 = 7000;
const FIRST_RP_BALANCER_PORT: u16 = 7100;

struct Defaults {
    master: &'static str,
    node: &'static str,
    boot_disk: &'static str,
    data_disk: &'static str,
}

fn defaults(profile: &Profile) -> Defaults {
    match profile.provider.platform() {
        Platform::Local => Defaults {
            master: "local",
            node: "local",
            boot_disk: "folder",
            data_disk: "folder",
        },
        Platform::Gce(_) => Defaults {
            master: "n2-standard-4",
            node: "n2-standard-2",
            boot_disk: "pd-balanced",
            data_disk: "pd-ssd",
        },
        Platform::Aws(_) => Defaults {
            master: "m6i.xlarge",
            node: "m6i.large",
            boot_disk: "gp3",
            data_disk: "gp3",
        },
    }
}

pub fn planes(
    profile: &Profile,
    plan: &AddressPlan,
    problems: &mut Vec<Problem>,
) -> Vec<ControlPlane> {
    let tps = plan
        .tps
        .iter()
        .map(|tp| (tp.id, &tp.name, Role::TpMaster, tp.service_cidr));
    let rps = plan
        .rps
        .iter()
        .filter(|_| profile.is_arktos())
        .map(|rp| (rp.id, &rp.name, Role::RpMaster, plan.rp_service_cidr));
    let mut highest_offset = 0;
    let plane = |(id, name, role, service_cidr): (u32, &String, Role, _)| {
        let (shift, port) = if role == Role::TpMaster {
            (0, FIRST_TP_BALANCER_PORT)
        } else {
            (MAX_REPLICAS, FIRST_RP_BALANCER_PORT)
        };
        let replica = |index: u32| {
            let offset = id * ADDRESSES_PER_NUMBER + shift + index;
            highest_offset = highest_offset.max(offset);
            // Arktos and clusterloader2 know masters by these endings.
            let ending = if index == 0 {
                String::new()
            } else {
                format!("-{:03}", index + 1)
            };
            (
                format!("{}-{name}-master{ending}", profile.name),
                nth(plan.master_range, offset),
            )
        };
        let replicas = (0..profile
            .master(name)
            .replicas
            .unwrap_or(1)
            .clamp(1, MAX_REPLICAS))
            .map(replica)
            .collect();
        ControlPlane {
            name: name.clone(),
            role,
            service_cidr,
            replicas,
            balancer_port: port + id as u16,
        }
    };
    let planes = tps.chain(rps).map(plane).collect();
    let needed = u64::from(highest_offset) + 3;
    if needed > size(plan.master_range) {
        let message = format!(
            "{} leaves the masters too few addresses; use a /{} or wider",
            plan.node_cidr,
            prefix_for(needed * 2)
        );
        problems.push(Problem::new("network.nodeCidr", message));
    }
    planes
}

pub fn groups(profile: &Profile, plan: &AddressPlan, planes: &[ControlPlane]) -> Vec<Group> {
    let defaults = defaults(profile);
    let disk = |size: Option<Size>, usual: u32, kind: Option<String>, usual_kind: &str| Disk {
        size: size.unwrap_or(Size(usual)),
        kind: kind.unwrap_or_else(|| usual_kind.into()),
    };
    let image = |own: Option<String>, hosts_mizar: bool| {
        let usual = if hosts_mizar
            && profile.is_mizar()
            && plan.allocations.pinned.mizar_prepares_hosts
            && !profile.provider.is_local()
        {
            "ubuntu-22.04"
        } else {
            "debian-12"
        };
        own.or_else(|| profile.image.clone())
            .unwrap_or_else(|| usual.into())
    };
    let mut groups = Vec::new();
    for plane in planes {
        for (name, address) in &plane.replicas {
            let master = profile.master(&plane.name);
            groups.push(Group {
                name: name.clone(),
                role: plane.role,
                partition: plane.name.clone(),
                count: 1,
                address: Some(*address),
                machine_type: master
                    .machine_type
                    .unwrap_or_else(|| defaults.master.into()),
                image: image(master.image, plane.role == Role::TpMaster),
                boot_disk: disk(
                    master.boot_disk,
                    50,
                    master.boot_disk_type,
                    defaults.boot_disk,
                ),
                data_disk: Some(disk(
                    master.data_disk,
                    50,
                    master.data_disk_type,
                    defaults.data_disk,
                )),
                spot: false,
                pool: None,
            });
        }
    }
    if profile.routes_tenants()
        || profile.monitoring.prometheus
        || planes.iter().any(ControlPlane::is_replicated)
    {
        groups.push(Group {
            name: format!("{}-proxy", profile.name),
            role: Role::Proxy,
            partition: String::new(),
            count: 1,
            address: Some(nth(plan.master_range, PROXY_OFFSET)),
            machine_type: profile
                .proxy
                .machine_type
                .clone()
                .unwrap_or_else(|| defaults.node.into()),
            image: image(None, false),
            boot_disk: disk(
                profile.proxy.boot_disk,
                50,
                profile.proxy.boot_disk_type.clone(),
                defaults.boot_disk,
            ),
            data_disk: None,
            spot: false,
            pool: None,
        });
    }
    for rp in &plan.rps {
        for (name, pool) in profile.pools(&rp.name) {
            groups.push(Group {
                name: format!("{}-{}-{name}", profile.name, rp.name),
                role: Role::Node,
                partition: rp.name.clone(),
                count: pool.machines(),
                address: None,
                machine_type: pool.machine_type.unwrap_or_else(|| defaults.node.into()),
                image: image(pool.image, true),
                boot_disk: disk(pool.boot_disk, 100, pool.boot_disk_type, defaults.boot_disk),
                data_disk: None,
                spot: pool.spot.unwrap_or(false),
                pool: Some(PoolSettings {
                    name,
                    labels: pool.labels,
                    taints: pool.taints.unwrap_or_default(),
                    hollow_nodes: pool.hollow_nodes.unwrap_or(0),
                }),
            });
        }
    }
    groups
}

/// Gives each `local` node the lowest free place in its partition.
pub fn slots(blueprint: &Blueprint, recorded: &Allocations) -> BTreeMap<String, u32> {
    let mut slots = BTreeMap::new();
    for rp in blueprint
        .rps
        .iter()
        .filter(|_| blueprint.profile.provider.is_local())
    {
        let names: Vec<String> = blueprint
            .pools_of(&rp.name)
            .flat_map(Group::fixed_names)
            .collect();
        let kept: BTreeSet<u32> = names
            .iter()
            .filter_map(|name| recorded.slots.get(name).copied())
            .collect();
        // Machines that are about to be removed still hold their addresses while new ones boot.
        let prefix = format!("{}-{}-", blueprint.name(), rp.name);
        let leaving: BTreeSet<u32> = recorded
            .slots
            .iter()
            .filter(|(name, _)| name.starts_with(&prefix))
            .map(|(_, slot)| *slot)
            .collect();
        let mut free = (0..).filter(|slot| !kept.contains(slot) && !leaving.contains(slot));
        for name in names {
            let slot = recorded.slots.get(&name).copied().or_else(|| free.next());
            slots.extend(slot.map(|slot| (name, slot)));
        }
    }
    slots
}
