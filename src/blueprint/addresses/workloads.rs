//! The ranges of services and pods.

use ipnet::Ipv4Net;

use super::{Planner, Purpose, RESERVED_PER_SUBNET, Request, SPARE_POOLS};
use crate::blueprint::ranges::{Ledger, part, prefix_for, range, size};
use crate::blueprint::{POD_BLOCK_PREFIX, PodRouting};
use crate::id::PartitionId;
use crate::profile::Profile;

impl Planner<'_> {
    pub(super) fn services_and_pods(&mut self, ledger: &mut Ledger, node_cidr: Ipv4Net) {
        let profile = self.profile;
        let mut services: Vec<Request> = profile
            .tp_ids()
            .into_iter()
            .map(|id| service_request(profile, id))
            .collect();
        if profile.flavor().is_scale_out() {
            services.push(Request {
                purpose: Purpose::RpServices,
                field: "the resource partitions' services".into(),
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
                        .or_else(|| self.recorded.range(request.purpose))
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

    /// The overlay routes by arithmetic, so there every address of a partition's subnet owns a block.
    fn blocks_needed(&self, rp: PartitionId, node_cidr: Ipv4Net) -> u64 {
        match self.capabilities.pod_routing {
            PodRouting::Overlay if self.capabilities.has_existing_subnet => size(node_cidr),
            PodRouting::Overlay => (self.machines(rp) + RESERVED_PER_SUBNET)
                .next_power_of_two()
                .max(16),
            PodRouting::Native => self.machines(rp).max(1),
        }
    }

    fn check_pod_capacity(&mut self, id: PartitionId, request: &Request, node_cidr: Ipv4Net) {
        let blocks = |range: Ipv4Net| size(range) >> (32 - POD_BLOCK_PREFIX);
        let fitting = |blocks: u64| prefix_for(blocks << (32 - POD_BLOCK_PREFIX));
        let needed = self.blocks_needed(id, node_cidr);
        match (self.allocations.range(request.purpose), self.profile.network.pod_cidr) {
            (Some(range), _) if blocks(range) >= needed => {}
            (Some(range), _) if self.recorded.range(request.purpose).is_some() => self.refuse(
                "resourcePartitions.pools",
                format!("{id} needs {needed} blocks of /24 and its range {range}, which never moves, holds {}; put the further nodes in a new partition", blocks(range)),
            ),
            (Some(range), _) => self.refuse(
                &request.field,
                format!("{id} needs {needed} blocks of /24 and {range} holds {}; use a /{} or wider", blocks(range), fitting(needed)),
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
            (None, None) => self.refuse("resourcePartitions", format!("no private /{} is left for the pods of {id}; plan fewer nodes", request.prefix)),
        }
    }
}

fn service_request(profile: &Profile, id: PartitionId) -> Request {
    Request {
        purpose: Purpose::Services(id),
        field: format!("tenantPartitions.overrides.{id}.serviceCidr"),
        stated: profile.tp_override(id).and_then(|own| own.service_cidr),
        preferred: [range(10, 0, 0, 10), range(10, 192, 0, 10)]
            .into_iter()
            .filter_map(|pool| part(pool, 16, id.number() - 1))
            .collect(),
        prefix: 16,
        pools: SPARE_POOLS.into(),
    }
}

fn pod_request(profile: &Profile, id: PartitionId, blocks: u64) -> Request {
    let pool = profile.network.pod_cidr;
    let last_id = profile.rp_ids().last().map_or(1, |id| id.number());
    let share = pool.map_or(16, |pool| {
        (pool.prefix_len() + last_id.next_power_of_two().trailing_zeros() as u8).max(16)
    });
    let prefix = share.min(prefix_for(blocks << (32 - POD_BLOCK_PREFIX)));
    let usual = if prefix == share {
        part(
            pool.unwrap_or(range(10, 64, 0, 10)),
            prefix,
            id.number() - 1,
        )
    } else {
        None
    };
    Request {
        purpose: Purpose::Pods(id),
        field: format!("resourcePartitions.overrides.{id}.podCidr"),
        stated: profile.rp_override(id).and_then(|own| own.pod_cidr),
        preferred: usual.into_iter().collect(),
        prefix,
        pools: pool.map_or(SPARE_POOLS.into(), |pool| vec![pool]),
    }
}
