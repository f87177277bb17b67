//! Waiting for an Auto Scaling group. It accepts any size and then fails quietly, so the reason has to be
//! read from its activities.

use std::time::{Duration, Instant};

use serde_json::json;
use tokio::sync::Mutex;

use super::api::{Node, Service, is_early};
use super::cloud::Cloud;
use super::{encryption, machines};
use crate::engine::poll;
use crate::error::{Error, Result};

/// How long a new instance profile, or the account's first service-linked role, may take to reach EC2.
const IAM_DELAY: Duration = Duration::from_secs(300);
/// Machines that are pending for longer may be successors of ones that failed.
const USUAL_LAUNCH: Duration = Duration::from_secs(60);

/// The read is per group and tightly rate-limited, so it backs off faster than the shared one of instances.
struct LastRead {
    next_at: Duration,
    failure: Option<String>,
}

/// The latest attempts to launch or terminate, newest first.
async fn read(cloud: &Cloud, group: &str) -> Result<Node> {
    let params = json!({"AutoScalingGroupName": group, "MaxRecords": 20});
    let log = cloud
        .api
        .call(
            Service::AutoScaling,
            "DescribeScalingActivities",
            params,
            &["ValidationError"],
        )
        .await?;
    Ok(log.unwrap_or_default())
}

pub async fn latest_id(cloud: &Cloud, group: &str) -> Result<String> {
    Ok(read(cloud, group)
        .await?
        .text("Activities/member/ActivityId")
        .into())
}

/// Activities up to `last_earlier` belong to earlier runs.
pub async fn await_size(
    cloud: &Cloud,
    group: &str,
    wanted: usize,
    last_earlier: &str,
) -> Result<()> {
    let began = Instant::now();
    let last_read = Mutex::new(LastRead {
        next_at: Duration::from_millis(250),
        failure: None,
    });
    poll(
        &format!("{wanted} machines to run"),
        cloud.patience(),
        || async {
            let instances = machines::instances(cloud).await?;
            let states: Vec<&str> = machines::members(&instances, group)
                .map(machines::state)
                .collect();
            let count = |state: &str| states.iter().filter(|each| **each == state).count();
            if count("running") >= wanted {
                return Ok((states.len() == wanted).then_some(()));
            }
            let (launched, elapsed) = (count("running") + count("pending"), began.elapsed());
            if launched >= wanted && launched == states.len() && elapsed < USUAL_LAUNCH {
                return Ok(None);
            }
            let mut last_read = last_read.lock().await;
            if elapsed >= last_read.next_at {
                last_read.next_at = elapsed + elapsed.min(Duration::from_secs(10));
                last_read.failure =
                    launch_failure(&read(cloud, group).await?, last_earlier).map(Into::into);
            }
            let Some(reason) = &last_read.failure else {
                return Ok(None);
            };
            let may_await_iam = elapsed < cloud.timeout.unwrap_or(IAM_DELAY);
            if is_early(reason) || (reason.starts_with("Authentication Failure") && may_await_iam) {
                return Err(Error::retryable(reason));
            }
            Err(
                Error::failed(format!("it has {launched} of {wanted} machines: {reason}")).hint(
                    encryption::remedy(reason)
                        .unwrap_or("remove the cause, then run `scaleout up` again"),
                ),
            )
        },
    )
    .await
}

/// Why a launch failed, unless one has succeeded since. A machine that ends while it starts counts as `Cancelled`.
fn launch_failure<'a>(log: &'a Node, last_earlier: &str) -> Option<&'a str> {
    let recent = log
        .items("Activities")
        .iter()
        .take_while(|each| each.text("ActivityId") != last_earlier);
    for launch in recent.filter(|each| !each.text("Description").starts_with("Terminating")) {
        match launch.text("StatusCode") {
            "Successful" => return None,
            "Failed" | "Cancelled" => return Some(launch.text("StatusMessage")),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_failure_that_no_launch_has_made_good_counts() {
        for (newest_first, expected) in [
            ("Launching:Failed Launching:Successful", Some("0")),
            ("Launching:Successful Launching:Failed", None),
            (
                "Launching:PreInService Terminating:Successful Launching:Cancelled",
                Some("2"),
            ),
            ("Terminating:Failed", None),
            (
                "Launching:InProgress Launching:InProgress Launching:InProgress Launching:Failed",
                None,
            ),
        ] {
            let mut members = String::new();
            for (id, activity) in newest_first.split(' ').enumerate() {
                let (what, status) = activity.split_once(':').unwrap();
                members += &format!(
                    "<member><ActivityId>{id}</ActivityId><Description>{what} EC2 instance</Description>\
                     <StatusCode>{status}</StatusCode><StatusMessage>{id}</StatusMessage></member>"
                );
            }
            let log = Node::parse(&format!("<R><Activities>{members}</Activities></R>")).unwrap();
            assert_eq!(launch_failure(&log, "3"), expected, "{newest_first}");
        }
    }
}
