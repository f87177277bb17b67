//! The ranges of services and pods.

use ipnet::Ipv4Net;

use super::{Planner, RESERVED_PER_SUBNET, Request, SPARE_POOLS};
use crate::blueprint::POD_BLOCK_PREFIX;
use crate::blueprint::ranges::{Ledger, part, prefix_for, range, size};
use crate::profile::{Platform, Profile};

impl Planner<'_> {
    pub(super) fn services_and_pods(&mut self, ledger: &mut Ledger, node_cidr: Ipv4Net) {
        let profile = self.profile;
        let mut services: Vec<Request> = profile
            .tp_ids()
            .into_iter()
            .map(|id| service_request(profile, id))
            .collect();
        if profile.is_arktos() {
            let (key, field) = (
                "rp/services".into(),
                "the resource partitions' services".into(),
            );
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
                let fixed = |request: &Request| {
                    request
                        .stated
                        .or_else(|| self.recorded.ranges.get(&request.key).copied())
                };
                let (inside, outside): (Vec<_>, Vec<_>) = pods
                    .iter()
                    .partition(|request| fixed(request).is_none_or(|range| pool.contains(&range)));
                self.place(ledger, services.iter().chain(outside).collect());
                self.place(&mut Ledger::default(), inside);
            }
        }
        for request in services.iter().filter(|request| {
            request
                .stated
                .is_some_and(|range| !(12..=28).contains(&range.prefix_len()))
        }) {
            self.refuse(
                &request.field,
                "an API server takes at most a /12, and DNS needs at least a /28; choose a prefix between them".into(),
            );
        }
        for (id, request) in profile.rp_ids().into_iter().zip(&pods) {
            self.check_pod_capacity(id, request, node_cidr);
        }
    }

    /// AWS routes by arithmetic, so there every address of a partition's subnet owns a block.
    fn blocks_needed(&self, rp: u32, node_cidr: Ipv4Net) -> u64 {
        match self.profile.provider.platform() {
            Platform::Aws(aws) if aws.subnet.is_some() => size(node_cidr),
            Platform::Aws(_) => (self.machines(rp) + RESERVED_PER_SUBNET)
                .next_power_of_two()
                .max(16),
            _ => self.machines(rp).max(1),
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
}

fn service_request(profile: &Profile, id: u32) -> Request {
    let name = format!("tp-{id}");
    Request {
        key: format!("{name}/services"),
        field: format!("tenantPartitions.overrides.{name}.serviceCidr"),
        stated: profile
            .tenant_partitions
            .overrides
            .get(&name)
            .and_then(|own| own.service_cidr),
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
    let share = pool.map_or(16, |pool| {
        (pool.prefix_len() + last_id.next_power_of_two().trailing_zeros() as u8).max(16)
    });
    let prefix = share.min(prefix_for(blocks << (32 - POD_BLOCK_PREFIX)));
    let usual =
        part(pool.unwrap_or(range(10, 64, 0, 10)), prefix, id - 1).filter(|_| prefix == share);
    Request {
        key: format!("{name}/pods"),
        field: format!("resourcePartitions.overrides.{name}.podCidr"),
        stated: profile
            .resource_partitions
            .overrides
            .get(&name)
            .and_then(|own| own.pod_cidr),
        preferred: usual.into_iter().collect(),
        prefix,
        pools: pool.map_or(SPARE_POOLS.into(), |pool| vec![pool]),
    }
}
