//! The machines of one managed instance group.
//!
//! A group's operations finish as soon as the work is scheduled, and it replaces any machine that is stopped or
//! deleted behind its back. So members are changed through the group, and then watched.

use std::time::Instant;

use google_cloud_compute_v1::model::managed_instance::{CurrentAction, InstanceStatus};
use google_cloud_compute_v1::model::{
    InstanceGroupManagersDeleteInstancesRequest, InstanceGroupManagersStartInstancesRequest,
    InstanceGroupManagersStopInstancesRequest, ManagedInstance,
};

use super::api::{Api, change};
use super::refusal::Refusal;
use super::site::{name_in, text};
use super::trace::Label;
use crate::error::Result;

/// A request about one managed group.
macro_rules! about {
    ($api:expr, $verb:ident, $name:expr) => {
        ($api
            .clients
            .groups
            .$verb()
            .set_project(&$api.site.project)
            .set_zone(&$api.site.zone))
        .set_instance_group_manager($name)
    };
}
pub(super) use about;

/// Groups of our size answer in one page.
async fn list(api: &Api, group: &str) -> Result<Vec<ManagedInstance>> {
    let request = || about!(api, list_managed_instances, group);
    Ok(api
        .call(Label::of(request, group), &|| Box::pin(request().send()))
        .await??
        .managed_instances)
}

fn is_idle(member: &ManagedInstance) -> bool {
    member.current_action == Some(CurrentAction::None)
}

fn is_off(member: &ManagedInstance) -> bool {
    matches!(
        member.instance_status,
        Some(InstanceStatus::Terminated | InstanceStatus::Stopped)
    )
}

fn is_being_made(member: &ManagedInstance) -> bool {
    matches!(
        member.current_action,
        Some(CurrentAction::Creating | CurrentAction::Recreating)
    )
}

/// The group would go on trying for ever.
fn failure(member: &ManagedInstance) -> Option<Refusal> {
    if is_idle(member) {
        return None;
    }
    let error = member
        .last_attempt
        .as_ref()?
        .errors
        .as_ref()?
        .errors
        .first()?;
    Some(Refusal::new(400, text(&error.code), text(&error.message)))
}

fn links(members: &[ManagedInstance], chosen: impl Fn(&ManagedInstance) -> bool) -> Vec<String> {
    members
        .iter()
        .filter(|member| chosen(member))
        .map(|member| text(&member.instance).into())
        .collect()
}

/// Waits until no member has anything left to do, and fails with GCE's reason as soon as one cannot do it.
/// `started` is when the work was asked for: a cloud that took long to accept it is asked less often.
pub async fn settle(api: &Api, group: &str, started: Instant) -> Result<()> {
    let pause = started.elapsed() / 20;
    let ask = || async {
        let members = list(api, group).await?;
        let outcome = members.iter().find_map(failure).map(Err);
        let outcome = outcome.or_else(|| members.iter().all(is_idle).then_some(Ok(())));
        if outcome.is_none() {
            tokio::time::sleep(pause).await;
        }
        Ok(outcome)
    };
    Ok(api
        .wait_for(&format!("the machines of {group}"), ask)
        .await??)
}

/// Starts stopped members, and gives up those that could not be made: their error may be long out of date,
/// and growing the group again makes a fresh attempt at once.
pub async fn revive(api: &Api, group: &str) -> Result<()> {
    let members = list(api, group).await?;
    delete(
        api,
        group,
        links(&members, |member| {
            is_being_made(member) && failure(member).is_some()
        }),
    )
    .await?;
    start(
        api,
        group,
        links(&members, |member| is_idle(member) && is_off(member)),
    )
    .await
}

pub async fn set_running(api: &Api, group: &str, names: &[&str], running: bool) -> Result<()> {
    let started = Instant::now();
    let members = list(api, group).await?;
    // GCE refuses the whole request if one member is already as asked.
    let chosen = links(&members, |member| {
        names.contains(&name_in(&member.instance)) && is_off(member) == running
    });
    if running {
        start(api, group, chosen).await?
    } else {
        stop(api, group, chosen).await?
    }
    settle(api, group, started).await
}

pub async fn remove(api: &Api, group: &str, names: &[&str]) -> Result<()> {
    let started = Instant::now();
    let members = list(api, group).await?;
    let is_going =
        |member: &ManagedInstance| member.current_action == Some(CurrentAction::Deleting);
    let is_stuck = |member: &ManagedInstance| is_being_made(member) && failure(member).is_some();
    let is_named = |member: &ManagedInstance| names.contains(&name_in(&member.instance));
    delete(
        api,
        group,
        links(&members, |member| {
            is_stuck(member) || is_named(member) && !is_going(member)
        }),
    )
    .await?;
    settle(api, group, started).await
}

async fn start(api: &Api, group: &str, links: Vec<String>) -> Result<()> {
    if links.is_empty() {
        return Ok(());
    }
    let body = InstanceGroupManagersStartInstancesRequest::new().set_instances(links);
    change!(
        api,
        group,
        about!(api, start_instances, group).set_body(body.clone())
    )
    .await
}

async fn stop(api: &Api, group: &str, links: Vec<String>) -> Result<()> {
    if links.is_empty() {
        return Ok(());
    }
    let body = InstanceGroupManagersStopInstancesRequest::new().set_instances(links);
    change!(
        api,
        group,
        about!(api, stop_instances, group).set_body(body.clone())
    )
    .await
}

async fn delete(api: &Api, group: &str, links: Vec<String>) -> Result<()> {
    if links.is_empty() {
        return Ok(());
    }
    let body = InstanceGroupManagersDeleteInstancesRequest::new().set_instances(links);
    change!(
        api,
        group,
        about!(api, delete_instances, group).set_body(body.clone())
    )
    .await
}
