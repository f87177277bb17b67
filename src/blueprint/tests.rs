//! The address plan's invariants, and the mistakes that it must refuse.

use std::collections::BTreeSet;

use ipnet::Ipv4Net;
use proptest::prelude::*;

use super::{Blueprint, overlap};
use crate::id::{MachineId, PartitionId};
use crate::testing::{blueprint, grown, refusal, seeded};

const CLOUDS: [&str; 2] = [
    "gce: {project: my-project, zone: us-west2-b}",
    "aws: {zone: us-west-2a}",
];

fn cloud(provider: usize, tps: u32, rps: u32, nodes: u32, network: &str) -> String {
    format!(
        "provider: {{{}}}\nrelease: {{distribution: arktos}}\nnetwork: {{{network}}}\ntenantPartitions: {{count: {tps}}}\n\
         resourcePartitions: {{count: {rps}, pools: {{default: {{count: {nodes}}}}}}}",
        CLOUDS[provider]
    )
}

fn ranges(plan: &Blueprint) -> Vec<Ipv4Net> {
    let vpcs = plan
        .tps
        .iter()
        .filter_map(|tp| tp.vpc_octets)
        .map(|octets| format!("{}.0.0.0/8", octets.first).parse().unwrap());
    plan.tps
        .iter()
        .map(|tp| tp.service_cidr)
        .chain(plan.rps.iter().map(|rp| rp.pod_cidr))
        .chain([plan.node_cidr])
        .chain(vpcs)
        .collect()
}

fn assert_sound(plan: &Blueprint) {
    let ranges = ranges(plan);
    for (index, a) in ranges.iter().enumerate() {
        assert!(
            ranges[..index].iter().all(|b| !overlap(*a, *b)),
            "{a} overlaps another of {ranges:?}"
        );
    }
    for rp in &plan.rps {
        let machines: u32 = plan.pools_of(rp.id).map(|pool| pool.count).sum();
        assert!(rp.pod_cidr.subnets(24).unwrap().count() >= machines as usize);
        assert!(rp.node_range.hosts().count() >= machines as usize + 4);
    }
    let addresses: Vec<_> = plan
        .groups
        .iter()
        .filter_map(|group| group.address)
        .collect();
    assert_eq!(
        addresses.iter().collect::<BTreeSet<_>>().len(),
        addresses.len()
    );
    assert!(
        addresses
            .iter()
            .all(|address| plan.master_range.contains(address))
    );
}

fn assert_nothing_moved(old: &Blueprint, new: &Blueprint) {
    assert!(old.tps.iter().all(|tp| {
        new.tp(tp.id).is_some_and(|now| {
            (now.service_cidr, now.vpc_octets) == (tp.service_cidr, tp.vpc_octets)
        })
    }));
    assert!(old.rps.iter().all(|rp| new.rp(rp.id).is_some_and(|now| (
        now.pod_cidr,
        now.node_range
    ) == (
        rp.pod_cidr,
        rp.node_range
    ))));
    assert!(old.groups.iter().all(|group| {
        new.group(&group.name)
            .is_some_and(|now| now.address == group.address)
    }));
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn default_ranges_are_disjoint_and_large_enough(provider in 0..2usize, tps in 1..=64u32, rps in 1..=64u32, nodes in 0..=500u32, mizar: bool) {
        assert_sound(&blueprint(&cloud(provider, tps, rps, nodes, if mizar { "provider: mizar" } else { "" })));
    }

    #[test]
    fn growth_moves_nothing_with_or_without_state(provider in 0..2usize, tps in (1..=64u32, 1..=64u32), rps in (1..=64u32, 1..=64u32), nodes in (0..=250u32, 0..=250u32)) {
        let size = |pick: fn(u32, u32) -> u32| cloud(provider, pick(tps.0, tps.1), pick(rps.0, rps.1), pick(nodes.0, nodes.1), "provider: mizar");
        let old = blueprint(&size(u32::min));
        for new in [grown(&size(u32::max), Some(&old)).unwrap(), blueprint(&size(u32::max))] {
            assert_sound(&new);
            assert_nothing_moved(&old, &new);
        }
    }

    #[test]
    fn stated_ranges_give_a_sound_plan_or_a_refusal(provider in 0..2usize, counts in (1..=9u32, 1..=9u32, 0..=300u32), nodes in (0..80u8, 14..27u8), pods in (0..80u8, 8..26u8)) {
        let range = |(octet, prefix): (u8, u8)| Ipv4Net::new([10, octet, 0, 0].into(), prefix).unwrap().trunc();
        let network = format!("nodeCidr: {}, podCidr: {}", range(nodes), range(pods));
        match grown(&cloud(provider, counts.0, counts.1, counts.2, &network), None) {
            Ok(plan) => {
                assert_sound(&plan);
                prop_assert!(plan.rps.iter().all(|rp| range(pods).contains(&rp.pod_cidr)));
            }
            Err(error) => prop_assert!(error.to_string().contains("network.") && !error.to_string().contains("does not hold"), "{error}"),
        }
    }
}

#[test]
fn the_largest_cluster_steps_over_the_node_range() {
    let plan = blueprint(&cloud(0, 64, 64, 100, "provider: mizar"));
    assert_sound(&plan);
    let api = |number: usize| plan.tps[number - 1].api_service_ip().to_string();
    assert_eq!(
        [api(1), api(2), api(41), api(42)],
        ["10.0.0.1", "10.1.0.1", "10.232.0.1", "10.41.0.1"]
    );
}

#[test]
fn two_partitions_cannot_share_a_service_range() {
    let said = refusal(
        "tenantPartitions: {count: 2, overrides: {tp-1: {serviceCidr: 10.9.0.0/16}, tp-2: {serviceCidr: 10.9.0.0/16}}}",
    );
    assert!(
        said.contains(
            "tp-2.serviceCidr: 10.9.0.0/16 overlaps 10.9.0.0/16 of tenantPartitions.overrides.tp-1.serviceCidr"
        ),
        "{said}"
    );
}

#[test]
fn pod_and_service_ranges_cannot_hold_each_other() {
    for (pods, services) in [
        ("10.0.0.0/12", "10.1.0.0/16"),
        ("10.1.0.0/16", "10.0.0.0/12"),
    ] {
        let said = refusal(&format!(
            "network: {{podCidr: {pods}}}\ntenantPartitions: {{overrides: {{tp-1: {{serviceCidr: {services}}}}}}}"
        ));
        assert!(
            said.contains(&format!(
                "tp-1.serviceCidr: {services} overlaps {pods} of network.podCidr"
            )),
            "{said}"
        );
    }
}

#[test]
fn a_pod_range_must_hold_a_block_for_each_node() {
    let with = |range: &str, nodes: u32| {
        format!(
            "network: {{podCidr: {range}}}\nresourcePartitions: {{pools: {{default: {{count: {nodes}}}}}}}"
        )
    };
    let said = refusal(&with("10.64.0.0/25", 1));
    assert!(
        said.contains("need 1 blocks") && said.contains("holds 0; use a /24"),
        "{said}"
    );
    let said = refusal(&with("10.64.0.0/22", 5));
    assert!(
        said.contains("need 5 blocks") && said.contains("holds 4; use a /21"),
        "{said}"
    );
    // Masters run no pods and take no block.
    assert_sound(&blueprint(&with("10.64.0.0/22", 4)));
}

#[test]
fn ranges_that_something_would_refuse_or_misread_are_refused() {
    let cases = [
        ("10.9.1.0/16", "silently be read as 10.9.0.0/16"),
        ("10.09.0.0/16", "octal"),
        ("172.0.0.0/11", "at most a /12"),
        ("10.9.0.0/29", "at least a /28"),
        ("169.254.0.0/16", "link-local"),
        ("fd00::/108", "IPv6"),
    ];
    for (range, why) in cases {
        let said = refusal(&format!(
            "tenantPartitions: {{overrides: {{tp-1: {{serviceCidr: '{range}'}}}}}}"
        ));
        assert!(said.contains(why), "{said}");
    }
}

#[test]
fn recorded_addresses_cannot_move_and_a_pool_leaves_its_neighbours_alone() {
    let pools = |first: u32| {
        format!("resourcePartitions: {{pools: {{a: {{count: {first}}}, b: {{count: 1}}}}}}")
    };
    let old = blueprint(&pools(1));
    let new = grown(&pools(3), Some(&old)).unwrap();
    assert_eq!(
        new.fixed_node(&new.rps[0], &MachineId::new("demo-rp-1-b-1")),
        old.fixed_node(&old.rps[0], &MachineId::new("demo-rp-1-b-1"))
    );
    let moved = grown(
        "tenantPartitions: {overrides: {tp-1: {serviceCidr: 10.9.0.0/16}}}",
        Some(&old),
    )
    .unwrap_err();
    assert!(
        moved
            .to_string()
            .contains("the cluster has 10.0.0.0/16, and addresses never move"),
        "{moved}"
    );
}

#[test]
fn every_tenant_name_has_one_partition_and_every_partition_has_names() {
    let characters: Vec<char> = ('a'..='z').chain('0'..='9').collect();
    for count in 1..=64 {
        let map = blueprint(&cloud(0, count, 1, 1, "")).tenants;
        let names = characters.iter().flat_map(|first| {
            [format!("{first}"), format!("{first}-a")]
                .into_iter()
                .chain(
                    characters
                        .iter()
                        .map(move |second| format!("{first}{second}")),
                )
        });
        let owners: BTreeSet<_> = names.map(|name| map.owner(&name).unwrap()).collect();
        assert_eq!(owners.len(), count as usize);
        assert_eq!(
            (map.owner("7"), map.owner("zz")),
            (
                Some(PartitionId::Tenant(1)),
                Some(PartitionId::Tenant(count))
            )
        );
    }
}

#[test]
fn the_split_is_that_of_kube_up() {
    for (count, spans) in [
        (2, "a-m n-z"),
        (3, "a-h i-q r-z"),
        (4, "a-f g-m n-s t-z"),
        (5, "a-e f-j k-o p-t u-z"),
    ] {
        let plan = blueprint(&cloud(0, count, 1, 1, ""));
        let found: Vec<String> = plan
            .tps
            .iter()
            .map(|tp| {
                plan.tenants
                    .span(tp.id)
                    .map(|(first, last)| format!("{first}-{last}"))
                    .unwrap()
            })
            .collect();
        assert_eq!(found.join(" "), spans);
    }
}
