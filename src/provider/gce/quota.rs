//! What a plan takes of each quota, against what the project has left.

use std::collections::BTreeMap;

use futures::FutureExt;
use google_cloud_compute_v1::model::Quota;

use super::api::{Api, read};
use super::site::Site;
use super::{address, disk, firewall, group, instance, network, router, subnet, template};
use crate::engine::{Action, Change};
use crate::error::Result;
use crate::provider::COUNT_FIELD;

/// By metric, those of the region and of the whole project together.
pub type Quotas = BTreeMap<String, Quota>;

pub async fn read_all(api: &Api) -> Result<Quotas> {
    let Site {
        project, region, ..
    } = &api.site;
    let (global, regional) = futures::try_join!(
        async {
            read!(
                api,
                project,
                api.clients.projects.get().set_project(project)
            )
            .await
        }
        .boxed(),
        async {
            read!(
                api,
                region,
                api.clients
                    .regions
                    .get()
                    .set_project(project)
                    .set_region(region)
            )
            .await
        }
        .boxed(),
    )?;
    // A project lists its global addresses under the same metrics as a region lists the ones that we use.
    let all = global
        .into_iter()
        .flat_map(|it| it.quotas)
        .chain(regional.into_iter().flat_map(|it| it.quotas));
    Ok(all
        .filter_map(|quota| Some((quota.metric.as_ref()?.name()?.into(), quota)))
        .collect())
}

/// Deletions free nothing here, because they may come last.
pub fn problems(
    site: &Site,
    quotas: &Quotas,
    changes: &[Change],
    cpus: &BTreeMap<String, i32>,
) -> Vec<String> {
    let mut needed: BTreeMap<String, f64> = BTreeMap::new();
    let mut add = |takes: Vec<(String, f64)>, times: f64| {
        takes
            .into_iter()
            .for_each(|(metric, amount)| *needed.entry(metric).or_default() += amount * times);
    };
    for change in changes
        .iter()
        .filter(|change| change.is_pending() && change.action != Action::Delete)
    {
        let resource = &change.resource;
        let count = resource.value(COUNT_FIELD).parse().unwrap_or(1.0);
        add(
            takes(&resource.kind, &|field| resource.value(field), quotas, cpus),
            count,
        );
        if let Some(live) = &change.live {
            let existing = live.handle["machines"].as_f64().unwrap_or(1.0);
            add(
                takes(&live.kind, &|field| live.value(field), quotas, cpus),
                -existing,
            );
        }
    }
    let shortage = |(metric, needed): (String, f64)| {
        let quota = quotas.get(&metric)?;
        let (used, limit) = (
            quota.usage.unwrap_or(0.0),
            quota.limit.filter(|limit| *limit >= 0.0)?,
        );
        (needed > 0.0 && used + needed > limit).then(|| {
            let place = format!("project {}, {}", site.project, site.region);
            format!("quota {metric}: needed {needed} / used {used} / limit {limit}; raise it for {place}, or plan less")
        })
    };
    needed.into_iter().filter_map(shortage).collect()
}

/// What one resource takes, or one machine of a group.
fn takes<'a>(
    kind: &str,
    field: &dyn Fn(&str) -> &'a str,
    quotas: &Quotas,
    cpus: &BTreeMap<String, i32>,
) -> Vec<(String, f64)> {
    let one = |metric: &str| (metric.to_string(), 1.0);
    match kind {
        network::KIND => vec![one("NETWORKS")],
        subnet::KIND => vec![one("SUBNETWORKS")],
        firewall::KIND => vec![one("FIREWALLS")],
        router::KIND => vec![one("ROUTERS")],
        template::KIND => vec![one("INSTANCE_TEMPLATES")],
        address::KIND if field(address::INTERNAL_FIELD).is_empty() => vec![one("STATIC_ADDRESSES")],
        address::KIND => vec![one("INTERNAL_ADDRESSES")],
        disk::KIND => vec![disk_space(field("type"), field("size"))],
        instance::KIND | group::KIND => {
            let vcpus = f64::from(cpus.get(field("machineType")).copied().unwrap_or(0));
            let mut all = vec![
                one("INSTANCES"),
                (
                    cpu_metric(field("machineType"), field("spot") == "true", quotas),
                    vcpus,
                ),
                ("CPUS_ALL_REGIONS".into(), vcpus),
                disk_space(field("bootDiskType"), field("bootDisk")),
            ];
            all.extend((field("public") == "true").then(|| one("IN_USE_ADDRESSES")));
            all
        }
        _ => Vec::new(),
    }
}

/// Spot machines use the ordinary quota until the project is given one for them. The oldest families share one.
fn cpu_metric(machine_type: &str, spot: bool, quotas: &Quotas) -> String {
    if spot
        && quotas
            .get("PREEMPTIBLE_CPUS")
            .is_some_and(|quota| quota.limit > Some(0.0))
    {
        return "PREEMPTIBLE_CPUS".into();
    }
    match machine_type.split('-').next().unwrap_or_default() {
        "n1" | "e2" | "f1" | "g1" | "custom" => "CPUS".into(),
        family => format!("{}_CPUS", family.to_uppercase()),
    }
}

fn disk_space(disk_type: &str, size: &str) -> (String, f64) {
    let metric = match disk_type {
        "pd-standard" => "DISKS_TOTAL_GB",
        "pd-balanced" | "pd-ssd" => "SSD_TOTAL_GB",
        "hyperdisk-balanced" => "HDB_TOTAL_GB",
        other => other,
    };
    (
        metric.into(),
        size.trim_end_matches("GB").parse().unwrap_or(0.0),
    )
}
