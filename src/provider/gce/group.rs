//! A pool's machines: one resource in the plan, and one managed instance group per thousand machines on GCE.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use futures::future::{join_all, try_join_all};
use google_cloud_compute_v1::model::instance_group_manager_update_policy::Type;
use google_cloud_compute_v1::model::{
    FixedOrPercent, Instance, InstanceGroupManager, InstanceGroupManagerUpdatePolicy,
    InstanceGroupManagersSetInstanceTemplateRequest, InstanceTemplate,
};
use serde_json::json;

use super::api::{Api, change, read, remove, still_there};
use super::members::{self, about};
use super::shape::Shape;
use super::site::{Design, Site, description, id, name_in, text};
use super::{account, address, instance, template};
use crate::blueprint::Group;
use crate::engine::OnChange::Update;
use crate::engine::{Live, Resource};
use crate::error::{Error, Result};
use crate::provider::{COUNT_FIELD, RUNNING_FIELD};

pub const KIND: &str = "group";
/// GCE appends five characters to make the machines' names.
pub const LONGEST_NAME: usize = 58;
const LARGEST_PART: i32 = 1000;

pub fn wanted(design: &Design, group: &Group, shape: &Shape, template: &Resource) -> Resource {
    let spec = json!({"description": shape.description});
    // In a shared subnet, a node could otherwise be given a master's address.
    let reservations = design
        .blueprint
        .groups
        .iter()
        .filter_map(|other| address::internal_id(design, other));
    shape
        .describe(Resource {
            spec,
            group: Some(group.name.clone()),
            ..Resource::new(KIND, &group.name)
        })
        .field("template", &template.name, Update)
        .field(COUNT_FIELD, group.count, Update)
        .field(RUNNING_FIELD, true, Update)
        .after([&template.id])
        .after(reservations)
}

fn count(resource: &Resource) -> i32 {
    resource.value(COUNT_FIELD).parse().unwrap_or(0)
}

/// The names on GCE that a resource needs: its own, and for a large pool those of its further parts.
pub fn names_taken_by(resource: &Resource) -> Vec<String> {
    let further = (2..).take_while(|part| (part - 1) * LARGEST_PART < count(resource));
    [resource.name.clone()]
        .into_iter()
        .chain(further.map(|part| format!("{}--{part}", resource.name)))
        .collect()
}

fn size(part: &InstanceGroupManager) -> i32 {
    part.target_size
        .unwrap_or(0)
        .saturating_add(part.target_stopped_size.unwrap_or(0))
}

/// `machines` is by the name of their managed group.
pub fn found(
    site: &Site,
    parts: &[InstanceGroupManager],
    templates: &[InstanceTemplate],
    machines: &HashMap<&str, Vec<&Instance>>,
) -> Vec<Live> {
    let mut all = Vec::new();
    let mut pools: HashMap<(String, String), Vec<&InstanceGroupManager>> = HashMap::new();
    for part in parts {
        match site
            .mark(text(&part.description))
            .and_then(|mark| Some((mark.group?, mark.id)))
        {
            Some(pool) => pools.entry(pool).or_default().push(part),
            None => all.push(Live::new(KIND, text(&part.name), None)),
        }
    }
    for ((name, owner), parts) in pools {
        let used: BTreeSet<&str> = parts
            .iter()
            .map(|part| name_in(&part.instance_template))
            .collect();
        let names: Vec<&str> = parts.iter().map(|part| text(&part.name)).collect();
        let members: Vec<_> = names
            .iter()
            .filter_map(|name| machines.get(name))
            .flatten()
            .collect();
        let count: i64 = parts.iter().map(|part| i64::from(size(part))).sum();
        let running = members
            .iter()
            .filter(|member| instance::is_running(member))
            .count();
        let mut live = Live {
            depends_on: used
                .iter()
                .map(|name| id(template::KIND, name))
                .chain([id(account::KIND, "*")])
                .collect(),
            handle: json!({"parts": names, "machines": members.len()}),
            group: Some(name.clone()),
            ..Live::new(KIND, name, Some(owner))
        };
        let template = templates
            .iter()
            .find(|template| used.contains(text(&template.name)));
        if let Some(properties) = template.and_then(|template| template.properties.as_ref()) {
            live = template::describe(live, properties);
        }
        let live = live
            .field("template", Vec::from_iter(used).join(","))
            .field(COUNT_FIELD, count);
        all.push(live.field(RUNNING_FIELD, running as i64 >= count));
    }
    all
}

fn known_parts(live: &Live) -> impl Iterator<Item = &str> {
    live.handle["parts"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|name| name.as_str())
}

/// New sizes that add up to `total`. No part shrinks while another grows, so no machine is lost without need.
fn share(total: i32, sizes: &[i32]) -> Vec<i32> {
    let mut left = total;
    let mut take = |most: i32| {
        let taken = most.clamp(0, left);
        left -= taken;
        taken
    };
    let kept: Vec<i32> = sizes.iter().map(|size| take(*size)).collect();
    kept.into_iter()
        .map(|size| size + take(LARGEST_PART - size))
        .collect()
}

/// Creates or updates a pool, from wherever an earlier attempt left it, and waits for its machines.
pub async fn converge(api: &Api, resource: &Resource, live: Option<&Live>) -> Result<()> {
    let needed = names_taken_by(resource);
    let spare = live
        .into_iter()
        .flat_map(known_parts)
        .filter(|name| !needed.iter().any(|needed| needed == name));
    let names: Vec<&str> = needed.iter().map(String::as_str).chain(spare).collect();
    let sizes = try_join_all(names.iter().map(|name| mend(api, resource, name))).await?;
    let shares = share(
        count(resource),
        &sizes
            .iter()
            .map(|size| size.unwrap_or(0))
            .collect::<Vec<_>>(),
    );
    let steps = names
        .iter()
        .zip(sizes)
        .zip(shares)
        .map(|((name, size), share)| async move {
            let started = Instant::now();
            match size {
                _ if share == 0 && *name != resource.name => return delete_part(api, name).await,
                None => create_part(api, resource, name, share).await?,
                Some(size) if size != share => {
                    change!(api, name, about!(api, resize, *name).set_size(share)).await?
                }
                Some(_) => {}
            }
            members::settle(api, name, started).await
        });
    join_all(steps).await.into_iter().collect()
}

/// Brings an existing part to the wanted template with every member running, and returns its size.
async fn mend(api: &Api, resource: &Resource, name: &str) -> Result<Option<i32>> {
    let Some(part) = read!(api, name, about!(api, get, name)).await? else {
        return Ok(None);
    };
    if text(&part.description) != description(resource) {
        return Err(Error::failed(format!(
            "the managed instance group {name} does not belong to this pool"
        ))
        .hint("remove it, or give the pool another name"));
    }
    if name_in(&part.instance_template) != resource.value("template") {
        let link = api
            .site
            .global("instanceTemplates", resource.value("template"));
        let body =
            InstanceGroupManagersSetInstanceTemplateRequest::new().set_instance_template(link);
        change!(
            api,
            name,
            about!(api, set_instance_template, name).set_body(body.clone())
        )
        .await?;
    }
    members::revive(api, name).await?;
    Ok(Some(size(&still_there(
        read!(api, name, about!(api, get, name)).await?,
    )?)))
}

async fn create_part(api: &Api, resource: &Resource, name: &str, size: i32) -> Result<()> {
    let Site { project, zone, .. } = &api.site;
    // A new template reaches running machines only as labels and metadata. Whatever else differs replaces the group.
    let policy = InstanceGroupManagerUpdatePolicy::new()
        .set_type(Type::Proactive)
        .set_minimal_action("REFRESH")
        .set_most_disruptive_allowed_action("REFRESH")
        .set_max_surge(FixedOrPercent::new().set_fixed(0))
        .set_max_unavailable(FixedOrPercent::new().set_fixed(100));
    let body = InstanceGroupManager::new()
        .set_name(name)
        .set_description(description(resource))
        .set_base_instance_name(&resource.name)
        .set_instance_template(
            api.site
                .global("instanceTemplates", resource.value("template")),
        )
        .set_target_size(size)
        .set_update_policy(policy);
    change!(
        api,
        name,
        api.clients
            .groups
            .insert()
            .set_project(project)
            .set_zone(zone)
            .set_body(body.clone())
    )
    .await
}

async fn delete_part(api: &Api, name: &str) -> Result<()> {
    remove!(api, name, about!(api, delete, name)).await
}

pub async fn delete(api: &Api, live: &Live) -> Result<()> {
    join_all(known_parts(live).map(|name| delete_part(api, name)))
        .await
        .into_iter()
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn shares_add_up_fit_and_all_move_one_way(sizes in prop::collection::vec(0..=LARGEST_PART, 3), total in 0..=3000) {
            let shares = share(total, &sizes);
            prop_assert_eq!(shares.iter().sum::<i32>(), total);
            prop_assert!(shares.iter().all(|share| (0..=LARGEST_PART).contains(share)));
            let moved: i32 = shares.iter().zip(&sizes).map(|(share, size)| (share - size).abs()).sum();
            prop_assert_eq!(moved, (total - sizes.iter().sum::<i32>()).abs());
        }
    }
}
