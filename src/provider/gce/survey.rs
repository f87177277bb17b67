//! Finds the cluster's resources with one listing per kind, all at once, however large the cluster is.

use std::collections::{HashMap, HashSet};

use futures::FutureExt;
use futures::future::try_join_all;
use google_cloud_compute_v1::model::{Instance, Router, Subnetwork};

use super::api::{Api, list};
use super::site::{Site, name_in, text};
use super::{
    access, account, address, disk, firewall, group, instance, machines, network, pod_range,
    router, subnet, template,
};
use crate::engine::Live;
use crate::error::Result;

pub async fn subnets(api: &Api) -> Result<Vec<Subnetwork>> {
    list!(
        api,
        api.clients
            .subnets
            .list()
            .set_project(&api.site.project)
            .set_region(&api.site.region)
    )
    .await
}

pub async fn routers(api: &Api) -> Result<Vec<Router>> {
    list!(
        api,
        api.clients
            .routers
            .list()
            .set_project(&api.site.project)
            .set_region(&api.site.region)
    )
    .await
}

pub async fn observe(api: &Api) -> Result<Vec<Live>> {
    let (
        site @ Site {
            project,
            region,
            zone,
            cluster,
        },
        clients,
    ) = (&api.site, &api.clients);
    let listed = futures::try_join!(
        async { list!(api, clients.networks.list().set_project(project)).await }.boxed(),
        subnets(api).boxed(),
        async { list!(api, clients.firewalls.list().set_project(project)).await }.boxed(),
        routers(api).boxed(),
        async {
            list!(
                api,
                clients
                    .addresses
                    .list()
                    .set_project(project)
                    .set_region(region)
            )
            .await
        }
        .boxed(),
        async {
            list!(
                api,
                clients.disks.list().set_project(project).set_zone(zone)
            )
            .await
        }
        .boxed(),
        machines::instances(api).boxed(),
        async { list!(api, clients.templates.list().set_project(project)).await }.boxed(),
        async {
            list!(
                api,
                clients.groups.list().set_project(project).set_zone(zone)
            )
            .await
        }
        .boxed(),
        account::observe(api).boxed(),
        access::observe(api).boxed(),
    );
    let (
        networks,
        subnets,
        firewalls,
        routers,
        addresses,
        mut disks,
        instances,
        mut templates,
        groups,
        accounts,
        access,
    ) = listed
        .map_err(|error| error.during(format!("cannot look at project {project}, zone {zone}")))?;

    let mut found: Vec<Live> = networks
        .iter()
        .map(|each| network::found(site, each))
        .collect();
    found.extend(subnets.iter().map(|each| subnet::found(site, each)));
    found.extend(subnets.iter().flat_map(|each| pod_range::found(site, each)));
    found.extend(firewalls.iter().map(|each| firewall::found(site, each)));
    found.extend(routers.iter().map(|each| router::found(site, each)));
    found.extend(addresses.iter().map(|each| address::found(api, each)));
    found.extend(disks.iter().map(|each| disk::found(site, each)));
    found.extend(templates.iter().map(|each| template::found(site, each)));

    let managers: HashSet<&str> = groups.iter().map(|group| text(&group.name)).collect();

    // A listing may lag, and a machine whose boot disk or template is unknown would be replaced.
    let is_ours = |description: &Option<String>| site.mark(text(description)).is_some();
    let singles = instances
        .iter()
        .filter(|each| is_ours(&each.description) && machines::manager(each).is_none());
    let boot_disks = unlisted(
        singles.filter_map(instance::boot_disk_name),
        disks.iter().map(|disk| &disk.name),
    );
    let in_use = groups
        .iter()
        .filter(|each| is_ours(&each.description))
        .map(|each| name_in(&each.instance_template));
    let in_use = unlisted(in_use, templates.iter().map(|template| &template.name));
    let (more_disks, more_templates) = futures::try_join!(
        try_join_all(boot_disks.iter().map(|name| disk::get(api, name))).boxed(),
        try_join_all(in_use.iter().map(|name| template::get(api, name))).boxed(),
    )?;
    disks.extend(more_disks.into_iter().flatten());
    templates.extend(more_templates.into_iter().flatten());

    let disks = disks.iter().map(|disk| (text(&disk.name), disk)).collect();
    let mut members: HashMap<&str, Vec<&Instance>> = HashMap::new();
    for each in &instances {
        match machines::manager(each).filter(|manager| managers.contains(manager)) {
            Some(manager) => members.entry(manager).or_default().push(each),
            None => found.push(instance::found(api, each, &disks)),
        }
    }
    found.extend(group::found(
        site,
        &groups,
        &templates,
        &members,
        |member| instance::found(api, member, &disks),
    ));
    // Every name that we choose starts with the cluster's, so no other can be in the way.
    found.retain(|live| live.owner.is_some() || live.name().starts_with(cluster));
    Ok(found.into_iter().chain(accounts).chain(access).collect())
}

fn unlisted<'a>(
    needed: impl Iterator<Item = &'a str>,
    listed: impl Iterator<Item = &'a Option<String>>,
) -> HashSet<String> {
    let listed: HashSet<&str> = listed.map(text).collect();
    needed
        .filter(|name| !name.is_empty() && !listed.contains(name))
        .map(String::from)
        .collect()
}
