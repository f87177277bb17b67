//! The bucket's access policy: each role reads what is shared and its own bundles, and writes its own reports.

use reqwest::Method;
use serde_json::{Value, json};

use super::api::{Api, present, still_there};
use super::site::{Design, Site, listed};
use super::{account, bucket};
use crate::blueprint::Role;
use crate::engine::{Live, OnChange, Resource};
use crate::error::Result;

pub const KIND: &str = "access";
/// Until then a machine can neither fetch its bundle nor say so.
pub const DELAY: &str =
    "a new cluster's access to its bucket takes Google about 2 minutes, and at times over 7";
/// Starts the title of our conditions, which tells our bindings from those that people added.
const TITLE: &str = "scaleout-";

fn bindings(site: &Site, role: Role) -> [Value; 2] {
    let member = format!(
        "serviceAccount:{}",
        account::email(site, &account::name(site, role))
    );
    let (bucket, role) = (bucket::name(site), role.name());
    let under = |folder: &str| {
        format!("resource.name.startsWith(\"projects/_/buckets/{bucket}/objects/{folder}/\")")
    };
    let binding = |grant: &str, verb: &str, expression: String| {
        let condition = json!({"title": format!("{TITLE}{role}-{verb}"), "expression": expression});
        json!({"role": grant, "members": [member], "condition": condition})
    };
    [
        binding(
            "roles/storage.objectViewer",
            "reads",
            format!("{} || {}", under("shared"), under(&format!("roles/{role}"))),
        ),
        // Overwriting takes the right to delete, which objectCreator lacks.
        binding(
            "roles/storage.objectUser",
            "writes",
            under(&format!("reports/{role}")),
        ),
    ]
}

fn is_ours(binding: &Value) -> bool {
    binding["condition"]["title"]
        .as_str()
        .is_some_and(|title| title.starts_with(TITLE))
}

pub fn wanted(design: &Design) -> Resource {
    let roles = account::roles(design);
    let spec = roles
        .iter()
        .flat_map(|role| bindings(&design.site, *role))
        .collect();
    Resource {
        spec,
        ..Resource::new(KIND, &design.site.cluster)
    }
    .field(
        "roles",
        listed(roles.iter().map(|role| role.name().into())),
        OnChange::Update,
    )
    .after(
        account::wanted(design)
            .into_iter()
            .map(|account| account.id),
    )
}

fn url(site: &Site) -> String {
    format!("{}/iam", bucket::url(site))
}

async fn policy(api: &Api) -> Result<Option<Value>> {
    present(
        api.rest(
            Method::GET,
            &format!("{}?optionsRequestedPolicyVersion=3", url(&api.site)),
            None,
        )
        .await?,
    )
}

pub async fn observe(api: &Api) -> Result<Option<Live>> {
    let Some(owner) = bucket::owner(api).await? else {
        return Ok(None);
    };
    let policy = policy(api).await?.unwrap_or_default();
    let ours: Vec<&Value> = policy["bindings"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|b| is_ours(b))
        .collect();
    let is_intact = |role: &Role| {
        bindings(&api.site, *role)
            .iter()
            .all(|binding| ours.contains(&binding))
    };
    let intact = Role::ALL
        .into_iter()
        .filter(is_intact)
        .map(|role| role.name().into());
    Ok((!ours.is_empty())
        .then(|| Live::new(KIND, &api.site.cluster, Some(owner)).field("roles", listed(intact))))
}

pub async fn grant(api: &Api, resource: &Resource) -> Result<()> {
    set(
        api,
        still_there(policy(api).await?)?,
        resource.spec.as_array().map_or(&[], Vec::as_slice),
    )
    .await
}

/// Leaves the bucket to its operators.
pub async fn revoke(api: &Api) -> Result<()> {
    let Some(policy) = policy(api).await? else {
        return Ok(());
    };
    set(api, policy, &[]).await
}

/// A new bucket lets every viewer of the project read its objects, and ours hold the cluster's keys.
async fn set(api: &Api, policy: Value, ours: &[Value]) -> Result<()> {
    let others = policy["bindings"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|binding| !is_ours(binding));
    let without_viewers = others.cloned().filter_map(|mut binding| {
        let members = binding.get_mut("members")?.as_array_mut()?;
        members.retain(|member| {
            !member
                .as_str()
                .is_some_and(|member| member.starts_with("projectViewer:"))
        });
        (!members.is_empty()).then_some(binding)
    });
    let bindings: Vec<Value> = without_viewers.chain(ours.iter().cloned()).collect();
    let body = json!({"version": 3, "etag": policy["etag"], "bindings": bindings});
    Ok(api
        .rest(Method::PUT, &url(&api.site), Some(&body))
        .await?
        .map(drop)?)
}
