//! Deleting what others may have put things into, and saying what is in the way.

use serde_json::json;

use super::api::{Listing, Node, Service, filters};
use super::cloud::Cloud;
use super::kinds::{interface, security_group, subnet};
use super::tags::owner_of;
use crate::engine::{Live, retry};
use crate::error::{Error, Result, bulleted};

/// AWS says only that there is a dependency. `filter` finds what lies in, or uses, the resource.
pub async fn delete_naming_blockers(
    cloud: &Cloud,
    live: &Live,
    action: &str,
    param: &str,
    filter: &str,
) -> Result<()> {
    retry(|| async {
        match cloud
            .api
            .attempt(Service::Ec2, action, &json!({param: live.handle}))
            .await
        {
            Err(failure) if failure.is(&["DependencyViolation"]) => {
                Err(explained(cloud, live, filter, failure.error).await?)
            }
            Err(failure) if !failure.is(&["NotFound"]) => Err(failure.error),
            _ => Ok(()),
        }
    })
    .await
}

async fn explained(cloud: &Cloud, live: &Live, filter: &str, error: Error) -> Result<Error> {
    let strangers = async |listing: &Listing, describe: fn(&Node) -> String| {
        let found = cloud
            .api
            .list(listing, filters(&[(filter, &live.handle)]))
            .await?;
        // A VPC's default group goes with it.
        let is_theirs = |node: &&Node| {
            owner_of(&cloud.cluster, node) != live.owner && node.text("groupName") != "default"
        };
        Result::<Vec<String>>::Ok(found.iter().filter(is_theirs).map(describe).collect())
    };
    let mut lasting = Vec::new();
    if filter == "vpc-id" {
        let group = |group: &Node| {
            format!(
                "security group {} ({})",
                group.text("groupName"),
                group.text("groupId")
            )
        };
        lasting.extend(strangers(&security_group::LISTING, group).await?);
        lasting.extend(
            strangers(&subnet::LISTING, |subnet| {
                format!("subnet {}", subnet.text("subnetId"))
            })
            .await?,
        );
    }
    let interfaces = strangers(&interface::LISTING, |interface| {
        let user = [
            interface.text("attachment/instanceId"),
            interface.text("description"),
        ]
        .join(" ");
        format!(
            "network interface {} {}",
            interface.text("networkInterfaceId"),
            user.trim()
        )
    })
    .await?;
    if lasting.is_empty() && interfaces.is_empty() {
        return Ok(error);
    }
    // Interfaces linger for a while after their machines; nothing else goes by itself.
    let fail = if lasting.is_empty() {
        Error::retryable
    } else {
        Error::failed
    };
    let heading = "it is in use by what does not belong to this cluster";
    Ok(fail(bulleted(
        heading,
        lasting.into_iter().chain(interfaces).take(10),
    ))
    .hint("remove these, then run the command again"))
}
