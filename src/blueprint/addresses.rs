//! The address plan. Stated ranges come first, then recorded ones, then defaults, which step over both.

use std::collections::BTreeMap;

use ipnet::Ipv4Net;

use super::ranges::{Ledger, overlap, part, prefix_for, range, size};
use super::{Allocations, POD_BLOCK_PREFIX, ResourcePartition, TenantPartition};
use crate::profile::{Platform, Pool, Problem, Profile, octets};

/// AWS keeps a subnet's first four addresses, and GCE its last two.
pub const FIRST_USABLE: u32 = 4;
const RESERVED_PER_SUBNET: u64 = 6;
const SMALLEST_SUBNET: u8 = 28;
const SPARE_POOLS: [Ipv4Net; 4] =
    [range(10, 128, 0, 9), range(10, 64, 0, 10), range(100, 64, 0, 10), range(172, 16, 0, 12)];
const UNUSABLE: [(Ipv4Net, &str); 4] = [
    (range(0, 0, 0, 8), "unspecified"),
    (range(127, 0, 0, 8), "loopback"),
    (range(169, 254, 0, 16), "link-local"),
    (range(224, 0, 0, 3), "multicast and reserved"),
];
/// Mizar's own `vpc0`.
const MIZAR_OCTET: u8 = 20;
/// Much of GCE's and AWS' own public space, which a VPC would hide from its pods.
const CLOUD_OCTETS: [u8; 4] = [34, 35, 52, 54];

pub struct AddressPlan {
    pub node_cidr: Ipv4Net,
    pub master_range: Ipv4Net,
    pub tps: Vec<TenantPartition>,
    pub rps: Vec<ResourcePartition>,
    /// An API server needs a service range even where it will hold no services.
    pub rp_service_cidr: Ipv4Net,
    pub allocations: Allocations,
}

/// One range to find.
struct Request {
    key: String,
    field: String,
    stated: Option<Ipv4Net>,
    /// Tried in order before any free range of the same size.
    preferred: Vec<Ipv4Net>,
    prefix: u8,
    pools: Vec<Ipv4Net>,
}

struct Planner<'a> {
    profile: &'a Profile,
    recorded: &'a Allocations,
    allocations: Allocations,
    problems: &'a mut Vec<Problem>,
}

pub fn plan(profile: &Profile, recorded: &Allocations, problems: &mut Vec<Problem>) -> AddressPlan {
    let mut planner = Planner { profile, recorded, allocations: Allocations::default(), problems };
    let node_cidr = planner.node_cidr();
    let mut ledger = Ledger::default();
    planner.claim(&mut ledger, node_cidr, "network.nodeCidr");
    if profile.is_mizar() {
        planner.claim(&mut ledger, range(MIZAR_OCTET, 0, 0, 8), "Mizar's own vpc0");
    }
    planner.services_and_pods(&mut ledger, node_cidr);
    let master_range = planner.node_ranges(node_cidr);
    let tps = planner.tenant_partitions(&mut ledger);
    let rps = planner.resource_partitions(&tps, node_cidr);
    let rp_service_cidr = planner.range("rp/services");
    AddressPlan { node_cidr, master_range, tps, rps, rp_service_cidr, allocations: planner.allocations }
}

impl Planner<'_> {
    fn refuse(&mut self, field: &str, message: String) {
        self.problems.push(Problem::new(field, message));
    }

    /// A range that could not be placed has been reported; a stand-in value lets planning find more problems.
    fn range(&self, key: &str) -> Ipv4Net {
        self.allocations.ranges.get(key).copied().unwrap_or(range(0, 0, 0, 8))
    }

    fn machines(&self, rp: u32) -> u64 {
        self.profile.pools(&format!("rp-{rp}")).values().map(Pool::machines).map(u64::from).sum()
    }

    fn claim(&mut self, ledger: &mut Ledger, range: Ipv4Net, field: &str) {
        if let Some((_, kind)) = UNUSABLE.iter().find(|(unusable, _)| overlap(*unusable, range)) {
            self.refuse(
                field,
                format!("{range} holds {kind} addresses; use a private range, such as one in 10.0.0.0/8"),
            );
        } else if let Some((other, holder)) = ledger.clash(range) {
            self.refuse(field, format!("{range} overlaps {other} of {holder}; give them separate ranges"));
        }
        ledger.take(range, field);
    }

    fn keep_recorded(&mut self, key: &str, field: &str, stated: Option<Ipv4Net>) -> Option<Ipv4Net> {
        let recorded = self.recorded.ranges.get(key).copied();
        if let Some((stated, recorded)) = stated.zip(recorded).filter(|(stated, recorded)| stated != recorded) {
            self.refuse(field, format!("the cluster has {recorded}, and addresses never move; keep that, or use {stated} in a new partition or cluster"));
        }
        stated.or(recorded)
    }

    fn node_cidr(&mut self) -> Ipv4Net {
        let default = range(10, 40, 0, if self.profile.provider.has_existing_subnet() { 22 } else { 16 });
        let fixed = self.keep_recorded("nodes", "network.nodeCidr", self.profile.network.node_cidr);
        let mut node_cidr = fixed.unwrap_or_else(|| self.default_node_cidr(default));
        if !(16..=25).contains(&node_cidr.prefix_len()) {
            self.refuse(
                "network.nodeCidr",
                format!("{node_cidr} cannot be divided into subnets on every provider; use a prefix from /16 to /25"),
            );
            node_cidr = default;
        }
        self.allocations.ranges.insert("nodes".into(), node_cidr);
        node_cidr
    }

    fn default_node_cidr(&self, default: Ipv4Net) -> Ipv4Net {
        let mut stated = Ledger::default();
        let services = self.profile.tenant_partitions.overrides.values().map(|own| own.service_cidr);
        let pods = self.profile.resource_partitions.overrides.values().map(|own| own.pod_cidr);
        services.chain(pods).chain([self.profile.network.pod_cidr]).flatten().for_each(|range| stated.take(range, ""));
        let spare = || SPARE_POOLS.iter().find_map(|pool| stated.first_free(*pool, default.prefix_len()));
        stated.clash(default).and_then(|_| spare()).unwrap_or(default)
    }

    /// AWS routes by arithmetic, so there every address of a partition's subnet owns a block.
    fn blocks_needed(&self, rp: u32, node_cidr: Ipv4Net) -> u64 {
        match self.profile.provider.platform() {
            Platform::Aws(aws) if aws.subnet.is_some() => size(node_cidr),
            Platform::Aws(_) => (self.machines(rp) + RESERVED_PER_SUBNET).next_power_of_two().max(16),
            _ => self.machines(rp).max(1),
        }
    }

    fn services_and_pods(&mut self, ledger: &mut Ledger, node_cidr: Ipv4Net) {
        let profile = self.profile;
        let mut services: Vec<Request> = profile.tp_ids().into_iter().map(|id| service_request(profile, id)).collect();
        if profile.is_arktos() {
            let (key, field) = ("rp/services".into(), "the resource partitions' services".into());
            services.push(Request {
                key,
                field,
                stated: None,
                preferred: vec![range(10, 191, 255, 24)],
                prefix: 24,
                pools: SPARE_POOLS.into(),
            });
        }
        let pods: Vec<Request> = profile
            .rp_ids()
            .into_iter()
            .map(|id| pod_request(profile, id, self.blocks_needed(id, node_cidr)))
            .collect();
        match profile.network.pod_cidr {
            None => self.place(ledger, services.iter().chain(&pods).collect()),
            Some(pool) => {
                self.claim(ledger, pool, "network.podCidr");
                let fixed =
                    |request: &Request| request.stated.or_else(|| self.recorded.ranges.get(&request.key).copied());
                let (inside, outside): (Vec<_>, Vec<_>) =
                    pods.iter().partition(|request| fixed(request).is_none_or(|range| pool.contains(&range)));
                self.place(ledger, services.iter().chain(outside).collect());
                self.place(&mut Ledger::default(), inside);
            }
        }
        for request in services
            .iter()
            .filter(|request| request.stated.is_some_and(|range| !(12..=28).contains(&range.prefix_len())))
        {
            self.refuse(
                &request.field,
                "an API server takes at most a /12, and DNS needs at least a /28; choose a prefix between them".into(),
            );
        }
        for (id, request) in profile.rp_ids().into_iter().zip(&pods) {
            self.check_pod_capacity(id, request, node_cidr);
        }
    }

    fn check_pod_capacity(&mut self, id: u32, request: &Request, node_cidr: Ipv4Net) {
        let blocks = |range: Ipv4Net| size(range) >> (32 - POD_BLOCK_PREFIX);
        let fitting = |blocks: u64| prefix_for(blocks << (32 - POD_BLOCK_PREFIX));
        let needed = self.blocks_needed(id, node_cidr);
        match (self.allocations.ranges.get(&request.key).copied(), self.profile.network.pod_cidr) {
            (Some(range), _) if blocks(range) >= needed => {}
            (Some(range), _) if self.recorded.ranges.contains_key(&request.key) => self.refuse(
                "resourcePartitions.pools",
                format!("rp-{id} needs {needed} blocks of /24 and its range {range}, which never moves, holds {}; put the further nodes in a new partition", blocks(range)),
            ),
            (Some(range), _) => self.refuse(
                &request.field,
                format!("rp-{id} needs {needed} blocks of /24 and {range} holds {}; use a /{} or wider", blocks(range), fitting(needed)),
            ),
            (None, Some(pool)) => {
                let needs: Vec<u64> = self.profile.rp_ids().into_iter().map(|id| self.blocks_needed(id, node_cidr)).collect();
                let rounded = needs.iter().map(|need| need.next_power_of_two()).sum();
                let message = format!(
                    "the nodes need {} blocks of /24, in one aligned range per partition, and {pool} holds {}; use a /{} or wider",
                    needs.iter().sum::<u64>(),
                    blocks(pool),
                    fitting(rounded).min(pool.prefix_len().saturating_sub(1)),
                );
                self.refuse("network.podCidr", message);
            }
            (None, None) => self.refuse("resourcePartitions", format!("no private /{} is left for the pods of rp-{id}; plan fewer nodes", request.prefix)),
        }
    }

    fn place(&mut self, ledger: &mut Ledger, requests: Vec<&Request>) {
        let mut open = Vec::new();
        for request in requests {
            match self.keep_recorded(&request.key, &request.field, request.stated) {
                Some(range) => {
                    self.claim(ledger, range, &request.field);
                    self.allocations.ranges.insert(request.key.clone(), range);
                }
                None => open.push(request),
            }
        }
        // Everyone gets their usual range before anyone displaced looks for another.
        for displaced in [false, true] {
            open.retain(|request| {
                let usual = request.preferred.iter().copied().find(|range| ledger.clash(*range).is_none());
                let spare = || {
                    request.pools.iter().filter(|_| displaced).find_map(|pool| ledger.first_free(*pool, request.prefix))
                };
                let Some(range) = usual.or_else(spare) else { return true };
                ledger.take(range, &request.field);
                self.allocations.ranges.insert(request.key.clone(), range);
                false
            });
            // Large ranges first, or small ones would break up the space.
            open.sort_by_key(|request| request.prefix);
        }
        for request in open.into_iter().filter(|request| request.key.ends_with("/services")) {
            self.refuse(&request.field, "no private range is left for these services; narrow the stated ranges".into());
        }
    }

    /// Divides the node range into a subnet for masters and one per resource partition.
    fn node_ranges(&mut self, node_cidr: Ipv4Net) -> Ipv4Net {
        let ids = self.profile.rp_ids();
        if self.profile.provider.has_existing_subnet() {
            let needed = ids.iter().map(|id| self.machines(*id) + 5).sum::<u64>() + RESERVED_PER_SUBNET;
            if needed > size(node_cidr) {
                self.refuse(
                    "network.nodeCidr",
                    format!(
                        "the machines need {needed} addresses and {node_cidr} holds {}; use a larger subnet",
                        size(node_cidr)
                    ),
                );
            }
            return node_cidr;
        }
        let master_range = part(node_cidr, (node_cidr.prefix_len() + 1).max(22), 0).unwrap_or(node_cidr);
        let mut ledger = Ledger::default();
        ledger.take(master_range, "the masters");
        let share = prefix_for(size(node_cidr) / 2 / u64::from(ids.last().copied().unwrap_or(1)).next_power_of_two());
        let request = |id: &u32| {
            let key = format!("rp-{id}/nodes");
            let blocks = prefix_for(size(self.range(&format!("rp-{id}/pods"))) >> (32 - POD_BLOCK_PREFIX));
            let prefix =
                blocks.max(share).min(prefix_for(self.machines(*id) + RESERVED_PER_SUBNET)).min(SMALLEST_SUBNET);
            let usual =
                part(node_cidr, prefix, (size(master_range) >> (32 - prefix)) as u32 + id - 1).filter(|_| prefix >= 24);
            Request {
                key,
                field: "network.nodeCidr".into(),
                stated: None,
                preferred: usual.into_iter().collect(),
                prefix,
                pools: vec![node_cidr],
            }
        };
        let requests: Vec<Request> = ids.iter().map(request).collect();
        self.place(&mut ledger, requests.iter().collect());
        for (id, request) in ids.iter().zip(&requests) {
            let machines = self.machines(*id);
            match self.allocations.ranges.get(&request.key).copied() {
                Some(range) if size(range) >= machines + RESERVED_PER_SUBNET => {}
                Some(range) => self.refuse("resourcePartitions.pools", format!("rp-{id} has {machines} machines and its subnet {range}, which never moves, holds {}; put the further nodes in a new partition", size(range).saturating_sub(RESERVED_PER_SUBNET))),
                None => self.refuse("network.nodeCidr", format!("{node_cidr} has no /{} left for the {machines} machines of rp-{id}; use a wider range or fewer machines", request.prefix)),
            }
        }
        master_range
    }

    fn tenant_partitions(&mut self, ledger: &mut Ledger) -> Vec<TenantPartition> {
        if self.profile.is_mizar() {
            self.vpc_octets(ledger);
        }
        let partition = |id| {
            let name = format!("tp-{id}");
            TenantPartition {
                id,
                service_cidr: self.range(&format!("{name}/services")),
                vpc_octets: self.allocations.vpc_octets.get(&name).copied(),
                name,
            }
        };
        self.profile.tp_ids().into_iter().map(partition).collect()
    }

    fn vpc_octets(&mut self, ledger: &mut Ledger) {
        let mut open = Vec::new();
        for id in self.profile.tp_ids() {
            let name = format!("tp-{id}");
            let field = format!("tenantPartitions.overrides.{name}.vpcRange");
            let stated =
                self.profile.tenant_partitions.overrides.get(&name).and_then(|own| octets(own.vpc_range.as_ref()?));
            let recorded = self.recorded.vpc_octets.get(&name).copied();
            if let Some((_, (first, last))) = stated.zip(recorded).filter(|(new, old)| new.0 > old.0 || new.1 < old.1) {
                self.refuse(&field, format!("the cluster has VPCs in {first}-{last}; the span can only widen"));
            }
            match stated.or(recorded) {
                Some((MIZAR_OCTET, MIZAR_OCTET)) => {
                    self.refuse(&field, "Mizar keeps 20 for its own vpc0; choose another octet".into())
                }
                Some((first, last)) => {
                    (first..=last)
                        .filter(|octet| *octet != MIZAR_OCTET)
                        .for_each(|octet| self.claim(ledger, range(octet, 0, 0, 8), &field));
                    self.allocations.vpc_octets.insert(name, (first, last));
                }
                None => open.push((id, name, field)),
            }
        }
        let usable: Vec<u8> =
            (11..=99).filter(|octet| *octet != MIZAR_OCTET && !CLOUD_OCTETS.contains(octet)).collect();
        for (id, name, field) in open {
            // The displaced count down from 99, away from the usual octets of later partitions.
            let mut candidates = usable.get(id as usize - 1).into_iter().chain(usable.iter().rev());
            match candidates.find(|octet| ledger.clash(range(**octet, 0, 0, 8)).is_none()) {
                Some(&octet) => {
                    ledger.take(range(octet, 0, 0, 8), field);
                    self.allocations.vpc_octets.insert(name, (octet, octet));
                }
                None => self
                    .refuse(&field, "no first octet from 11 to 99 is left; narrow another partition's vpcRange".into()),
            }
        }
    }

    fn resource_partitions(&mut self, tps: &[TenantPartition], node_cidr: Ipv4Net) -> Vec<ResourcePartition> {
        if !self.profile.is_arktos() {
            self.allocations.owners = self.owners(tps);
        }
        let partition = |id| {
            let name = format!("rp-{id}");
            ResourcePartition {
                id,
                pod_cidr: self.range(&format!("{name}/pods")),
                node_range: self.allocations.ranges.get(&format!("{name}/nodes")).copied().unwrap_or(node_cidr),
                home: self.allocations.owners.get(&name).unwrap_or(&name).clone(),
                name,
            }
        };
        self.profile.rp_ids().into_iter().map(partition).collect()
    }

    /// Round robin, counted so that a new resource partition goes to the tenant partition that has fewest.
    fn owners(&mut self, tps: &[TenantPartition]) -> BTreeMap<String, String> {
        let mut owners = BTreeMap::new();
        let names: Vec<String> = self.profile.rp_ids().iter().map(|id| format!("rp-{id}")).collect();
        for name in &names {
            let stated =
                self.profile.resource_partitions.overrides.get(name).and_then(|own| own.tenant_partition.as_ref());
            let recorded = self.recorded.owners.get(name);
            let exists = |owner: &&String| tps.iter().any(|tp| tp.name == **owner);
            if let Some(owner) =
                recorded.filter(|owner| !exists(owner) || stated.is_some_and(|stated| stated != *owner))
            {
                let field = format!("resourcePartitions.overrides.{name}.tenantPartition");
                self.refuse(&field, format!("the nodes of {name} belong to {owner} and cannot move; remove {name} (with `ids`) and add a new partition"));
            }
            owners.extend(stated.or(recorded).filter(exists).map(|owner| (name.clone(), owner.clone())));
        }
        for name in names {
            let least_served = tps.iter().min_by_key(|tp| owners.values().filter(|owner| **owner == tp.name).count());
            owners.entry(name).or_insert_with(|| least_served.map(|tp| tp.name.clone()).unwrap_or_default());
        }
        owners
    }
}

fn service_request(profile: &Profile, id: u32) -> Request {
    let name = format!("tp-{id}");
    Request {
        key: format!("{name}/services"),
        field: format!("tenantPartitions.overrides.{name}.serviceCidr"),
        stated: profile.tenant_partitions.overrides.get(&name).and_then(|own| own.service_cidr),
        preferred: [range(10, 0, 0, 10), range(10, 192, 0, 10)]
            .into_iter()
            .filter_map(|pool| part(pool, 16, id - 1))
            .collect(),
        prefix: 16,
        pools: SPARE_POOLS.into(),
    }
}

fn pod_request(profile: &Profile, id: u32, blocks: u64) -> Request {
    let name = format!("rp-{id}");
    let pool = profile.network.pod_cidr;
    let last_id = profile.rp_ids().last().copied().unwrap_or(1);
    let share =
        pool.map_or(16, |pool| (pool.prefix_len() + last_id.next_power_of_two().trailing_zeros() as u8).max(16));
    let prefix = share.min(prefix_for(blocks << (32 - POD_BLOCK_PREFIX)));
    let usual = part(pool.unwrap_or(range(10, 64, 0, 10)), prefix, id - 1).filter(|_| prefix == share);
    Request {
        key: format!("{name}/pods"),
        field: format!("resourcePartitions.overrides.{name}.podCidr"),
        stated: profile.resource_partitions.overrides.get(&name).and_then(|own| own.pod_cidr),
        preferred: usual.into_iter().collect(),
        prefix,
        pools: pool.map_or(SPARE_POOLS.into(), |pool| vec![pool]),
    }
}
