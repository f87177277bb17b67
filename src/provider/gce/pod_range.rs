//! A partition's pods in somebody else's subnet: a secondary range that we add to it and take away again.
//!
//! A range has no description, so its name carries the mark: `<cluster>-rp-<n>-id-<cluster ID>`.

use google_cloud_compute_v1::model::{Operation, Subnetwork};
use reqwest::Method;
use serde_json::{Value, json};

use super::api::{Api, endpoint, present};
use super::site::{Design, Site, text};
use super::{network, subnet};
use crate::engine::{Live, Resource};
use crate::error::{Error, Result};

pub const KIND: &str = "pod-range";
const BEFORE_ID: &str = "-id-";

pub fn name(design: &Design, rp: &str) -> String {
    format!("{}-{rp}", design.site.cluster)
}

/// What an alias range of this partition's nodes is taken from.
pub fn range_name(design: &Design, rp: &str) -> String {
    match design.settings.subnet {
        Some(_) => format!(
            "{}{BEFORE_ID}{}",
            name(design, rp),
            design.inputs.cluster_id
        ),
        None => subnet::POD_RANGE_NAME.into(),
    }
}

pub fn wanted(design: &Design) -> Vec<Resource> {
    let Some(existing) = &design.settings.subnet else {
        return Vec::new();
    };
    let ranges = design.blueprint.rps.iter().map(|rp| {
        Resource {
            spec: range_name(design, &rp.name).into(),
            ..Resource::new(KIND, name(design, &rp.name))
        }
        .field("subnet", existing, network::CANNOT_MOVE)
        .field("pods", rp.pod_cidr, subnet::NEVER_MOVES)
    });
    ranges.collect()
}

pub fn found(site: &Site, subnet: &Subnetwork) -> Vec<Live> {
    let ranges = subnet.secondary_ip_ranges.iter().filter_map(|range| {
        let (name, owner) = text(&range.range_name).rsplit_once(BEFORE_ID)?;
        let (cluster, number) = name.rsplit_once("-rp-")?;
        (cluster == site.cluster && number.parse::<u8>().is_ok()).then(|| {
            Live {
                handle: text(&range.range_name).into(),
                ..Live::new(KIND, name, Some(owner.into()))
            }
            .field("subnet", text(&subnet.name))
            .field("pods", text(&range.ip_cidr_range))
        })
    });
    ranges.collect()
}

pub async fn create(api: &Api, resource: &Resource) -> Result<()> {
    set(
        api,
        resource.value("subnet"),
        &resource.spec,
        Some(resource.value("pods")),
    )
    .await
}

pub async fn delete(api: &Api, live: &Live) -> Result<()> {
    set(api, live.value("subnet"), &live.handle, None).await
}

/// In plain JSON, because Google's client leaves out an empty list and so cannot remove the last range.
async fn set(api: &Api, subnet: &str, range_name: &Value, pods: Option<&str>) -> Result<()> {
    let _one_at_a_time = api.subnet_edit.lock().await;
    let url = format!(
        "{}/compute/v1/{}",
        endpoint("compute"),
        api.site.regional("subnetworks", subnet)
    );
    let Some(current) = present(api.rest(Method::GET, &url, None).await?)? else {
        return pods.map_or(Ok(()), |_| {
            Err(Error::failed(format!("there is no subnet {subnet}")))
        });
    };
    let mut ranges = current["secondaryIpRanges"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    match (
        ranges
            .iter()
            .position(|range| range["rangeName"] == *range_name),
        pods,
    ) {
        (None, Some(pods)) => ranges.push(json!({"rangeName": range_name, "ipCidrRange": pods})),
        (Some(at), None) => drop(ranges.remove(at)),
        _ => return Ok(()),
    }
    let patch = json!({"fingerprint": current["fingerprint"], "secondaryIpRanges": ranges});
    let url = format!("{url}?requestId={}", uuid::Uuid::new_v4());
    let started = api.rest(Method::PATCH, &url, Some(&patch)).await??;
    let operation = Operation::new()
        .set_or_clear_name(started["name"].as_str())
        .set_region(&api.site.region);
    Ok(api.finish(operation.set_target_link(subnet)).await??)
}
