//! The account's default key for volumes. AWS checks it only after a call has succeeded, and says little then.

use serde_json::json;

use super::api::Service;
use super::cloud::Cloud;
use super::kinds::Volume;
use crate::engine::{Change, Resource};

const AWS_OWN_KEY: &str = "alias/aws/ebs";
pub const REMEDY: &str = "check that the account's default EBS key is enabled, and that both you and \
    AWSServiceRoleForAutoScaling may use it; docs/aws.md lists the KMS permissions";

/// For why a machine ended, if that is what an unusable key looks like.
pub fn remedy(reason: &str) -> Option<&'static str> {
    (reason.contains("KMS") || reason.contains("Client.InternalError")).then_some(REMEDY)
}

/// The key may well be usable, so neither it nor a failure to read it stops a plan.
pub async fn warning(cloud: &Cloud, changes: &[&Change]) -> Option<String> {
    let makes_volumes =
        |resource: &Resource| resource.runs.is_some() || resource.spec::<Volume>().is_some();
    if !changes
        .iter()
        .filter_map(|change| change.to_write())
        .any(makes_volumes)
    {
        return None;
    }
    let reply = cloud
        .api
        .attempt(Service::Ec2, "GetEbsDefaultKmsKeyId", &json!({}))
        .await
        .ok()?;
    let key = reply.text("kmsKeyId");
    (!key.is_empty() && !key.ends_with(AWS_OWN_KEY))
        .then(|| format!("volumes will be encrypted with {key}; {REMEDY}"))
}
