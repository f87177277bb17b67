//! A local cluster's network: a router in a namespace of its own.
//!
//! The cluster's ranges exist only behind it, so any number of clusters can use the same ones. The
//! host reaches masters and the proxy by "public" addresses, from a range that no one else has.

use std::net::Ipv4Addr;
use std::time::Duration;

use ipnet::Ipv4Net;
use serde_json::json;
use tokio::process::Command;

use super::folder::{Folder, Mark};
use super::{NETWORK, process};
use crate::blueprint::{Blueprint, Group, nth, overlap};
use crate::engine::{OnChange, Resource, poll};
use crate::error::{Error, Result};
use crate::provider::RUNNING_FIELD;
use crate::{home, programs};

const ACCESS_POOLS: [Ipv4Net; 2] = [
    Ipv4Net::new_assert(Ipv4Addr::new(172, 28, 0, 0), 14),
    Ipv4Net::new_assert(Ipv4Addr::new(192, 168, 128, 0), 17),
];
/// As large as the masters' range, so that a public address is the internal one's offset in it.
const ACCESS_PREFIX: u8 = 22;
/// Between the router and its user-mode way out; reserved for documentation, so it hides nothing.
const OUTSIDE_RANGE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(192, 0, 2, 0), 24);

/// Where a master or the proxy is, in the masters' range and so in the host's.
pub fn offset(blueprint: &Blueprint, group: &Group) -> Option<u32> {
    u32::from(group.address?).checked_sub(blueprint.master_range.network().into())
}

pub fn resource(blueprint: &Blueprint) -> Resource {
    let offsets = blueprint
        .groups
        .iter()
        .filter_map(|group| Some(format!("{}={}", group.name, offset(blueprint, group)?)));
    let mut ranges = vec![blueprint.node_cidr];
    ranges.extend(
        blueprint
            .planes
            .iter()
            .map(|plane| plane.service_cidr)
            .chain(blueprint.pod_ranges()),
    );
    let offsets: Vec<String> = offsets.collect();
    let resource = Resource::new(NETWORK, blueprint.name())
        .field(
            "range",
            blueprint.node_cidr,
            OnChange::Refuse("make a new cluster"),
        )
        .field(
            "outbound",
            blueprint
                .profile
                .provider
                .local
                .as_ref()
                .is_some_and(|local| local.outbound),
            OnChange::Update,
        )
        .field(
            "addresses",
            crate::digest::fingerprint(json!([offsets, ranges]).to_string()),
            OnChange::Update,
        )
        .field(RUNNING_FIELD, true, OnChange::Update);
    Resource {
        spec: json!({"offsets": offsets, "ranges": Ipv4Net::aggregate(&ranges)}),
        ..resource
    }
}

fn outbound(folder: &Folder) -> Folder {
    Folder::new(folder.join("outbound"))
}

fn wants_outbound(mark: &Mark) -> bool {
    mark.text("outbound") == "true"
}

fn host_link(mark: &Mark) -> String {
    format!("so-{}", mark.owner().chars().take(12).collect::<String>())
}

fn cluster_ranges(mark: &Mark) -> Vec<Ipv4Net> {
    serde_json::from_value(mark.spec["ranges"].clone()).unwrap_or_default()
}

pub fn node_range(mark: &Mark) -> Result<Ipv4Net> {
    mark.text("range").parse().map_err(|_| {
        Error::failed("the network's record is damaged").hint("`scaleout down` removes the cluster")
    })
}

/// It forwards to the host's resolver when there is a way out. Otherwise the gateway refuses at once.
pub fn nameserver(mark: &Mark) -> Result<Ipv4Addr> {
    Ok(nth(node_range(mark)?, 1))
}

pub fn is_running(folder: &Folder) -> bool {
    process::is_ready(folder)
        && folder
            .mark()
            .is_some_and(|mark| wants_outbound(&mark) == process::is_ready(&outbound(folder)))
}

pub fn public_address(folder: &Folder, group: &str) -> Option<Ipv4Addr> {
    let mark = folder.mark()?;
    let offset = mark.spec["offsets"].as_array()?.iter().find_map(|entry| {
        entry
            .as_str()?
            .strip_prefix(group)?
            .strip_prefix('=')?
            .parse()
            .ok()
    })?;
    access_address(folder, offset)
}

pub fn access_address(folder: &Folder, offset: u32) -> Option<Ipv4Addr> {
    Some(nth(folder.read("access")?.parse().ok()?, offset))
}

pub async fn start(folder: &Folder, limit: Duration) -> Result<()> {
    let mark = folder.require_mark()?;
    if !process::is_ready(folder) {
        stop(folder, limit).await?;
        // The chosen range is visibly taken only once its route exists.
        let _only_chooser = home::lock_file(home::root().join("locks/local")).await?;
        let (access, nodes) = (access_range(folder, &mark).await?, node_range(&mark)?);
        let variables = [
            ("GATEWAY", nth(nodes, 1).to_string()),
            ("NODE_PREFIX", nodes.prefix_len().to_string()),
            ("ACCESS_RANGE", access.to_string()),
            ("HOST_ADDRESS", nth(access, 1).to_string()),
            ("ROUTER_ADDRESS", nth(access, 2).to_string()),
            ("HOST_LINK", host_link(&mark)),
        ];
        process::spawn(
            folder,
            &["--net"],
            include_str!("../../../templates/local/router.sh"),
            &variables,
            limit,
        )
        .await?;
    }
    let router = process::pid(folder).unwrap_or_default().to_string();
    for range in cluster_ranges(&mark) {
        // Behind every real route, so that the cluster's packets never take a way out.
        programs::run(Command::new("nsenter").args([
            "--target",
            &router,
            "--net",
            "ip",
            "route",
            "replace",
            "unreachable",
            &range.to_string(),
            "metric",
            "1000",
        ]))
        .await?;
    }
    let way_out = outbound(folder);
    if !wants_outbound(&mark) || !process::is_ready(&way_out) {
        process::kill(&way_out, limit).await?;
    }
    if wants_outbound(&mark) && !process::is_ready(&way_out) {
        let variables = [
            ("ROUTER_PID", router),
            ("OUTSIDE_RANGE", OUTSIDE_RANGE.to_string()),
            ("RESOLVER", nth(OUTSIDE_RANGE, 3).to_string()),
            ("NAMESERVER", nameserver(&mark)?.to_string()),
        ];
        process::spawn(
            &way_out,
            &[],
            include_str!("../../../templates/local/outbound.sh"),
            &variables,
            limit,
        )
        .await?;
    }
    Ok(())
}

/// Chosen once and kept, because certificates and kubeconfigs name its addresses.
async fn access_range(folder: &Folder, mark: &Mark) -> Result<Ipv4Net> {
    if let Some(kept) = folder.read("access").and_then(|text| text.parse().ok()) {
        return Ok(kept);
    }
    let routes =
        programs::run(Command::new("ip").args(["-4", "route", "show", "table", "all"])).await?;
    let mut taken: Vec<Ipv4Net> = routes
        .split_whitespace()
        .filter_map(|word| word.parse().ok())
        .filter(|range: &Ipv4Net| range.prefix_len() >= 8)
        .collect();
    taken.extend(cluster_ranges(mark));
    // A cluster that is off since a reboot has no route, but will want its range back.
    for cluster in std::fs::read_dir(super::clusters())
        .into_iter()
        .flatten()
        .flatten()
    {
        let network = Folder::new(cluster.path().join(NETWORK).join(cluster.file_name()));
        taken.extend(
            network
                .read("access")
                .and_then(|text| text.parse::<Ipv4Net>().ok()),
        );
    }
    let free = |pool: &Ipv4Net| {
        let parts: Vec<Ipv4Net> = pool
            .subnets(ACCESS_PREFIX)
            .ok()?
            .filter(|part| !taken.iter().any(|other| overlap(*other, *part)))
            .collect();
        // Spread by ID, since runs under different homes share no lock.
        let spread = usize::from_str_radix(mark.owner().get(..4).unwrap_or("0"), 16).unwrap_or(0);
        parts.get(spread % parts.len().max(1)).copied()
    };
    let none_free = || {
        Error::failed("this host has routes for all of 172.28.0.0/14 and 192.168.128.0/17")
            .hint("free a /22 in one of them")
    };
    let range = ACCESS_POOLS.iter().find_map(free).ok_or_else(none_free)?;
    home::write_private(&folder.join("access"), range.to_string())?;
    Ok(range)
}

pub async fn stop(folder: &Folder, limit: Duration) -> Result<()> {
    process::kill(&outbound(folder), limit).await?;
    process::kill(folder, limit).await?;
    let Some(link) = folder.mark().map(|mark| host_link(&mark)) else {
        return Ok(());
    };
    // The kernel clears a dead namespace in its own time.
    let is_gone = || async {
        Ok((!std::fs::read_to_string("/proc/self/net/dev")
            .is_ok_and(|links| links.contains(&format!("{link}:"))))
        .then_some(()))
    };
    poll(&format!("the link {link} to go"), limit, is_gone).await
}
