//! The instance profile that hands a role to machines.

use async_trait::async_trait;
use futures::future::try_join_all;
use serde_json::json;

use super::Kind;
use super::role::{self, iam};
use crate::blueprint::Role;
use crate::engine::{Live, Resource};
use crate::error::Result;
use crate::provider::aws::cloud::{Cloud, Details, detail};

pub const KIND: &str = "instance-profile";
pub const ANY: &str = "instance-profile/*";

pub struct InstanceProfile;

#[async_trait]
impl Kind for InstanceProfile {
    async fn list(&self, cloud: &Cloud) -> Result<Vec<Live>> {
        let find = |role: Role| async move {
            let name = role::name(&cloud.cluster, role);
            let found = iam(
                cloud,
                "GetInstanceProfile",
                json!({"InstanceProfileName": name}),
                &["NoSuchEntity"],
            )
            .await?;
            Result::<_>::Ok(found.map(|found| {
                let held = found.text("InstanceProfile/Roles/member/RoleName");
                let id = if held.is_empty() {
                    String::new()
                } else {
                    format!("{}/{held}", role::KIND)
                };
                role::live(cloud, KIND, &name, found.at("InstanceProfile"))
                    .link("role", &id)
                    .with("role", held)
            }))
        };
        Ok(try_join_all(Role::ALL.map(find))
            .await?
            .into_iter()
            .flatten()
            .collect())
    }

    async fn create(&self, cloud: &Cloud, resource: &Resource) -> Result<()> {
        let params =
            json!({"InstanceProfileName": resource.name, "Path": role::path(cloud, resource)});
        iam(
            cloud,
            "CreateInstanceProfile",
            params,
            &["EntityAlreadyExists"],
        )
        .await?;
        self.update(cloud, resource, &Live::default()).await
    }

    async fn update(&self, cloud: &Cloud, resource: &Resource, live: &Live) -> Result<()> {
        remove_role(cloud, live).await?;
        // A profile holds one role, so a repeat exceeds its limit.
        let params = json!({"InstanceProfileName": resource.name, "RoleName": resource.name});
        iam(
            cloud,
            "AddRoleToInstanceProfile",
            params,
            &["LimitExceeded"],
        )
        .await
        .map(drop)
    }

    async fn delete(&self, cloud: &Cloud, live: &Live) -> Result<()> {
        remove_role(cloud, live).await?;
        iam(
            cloud,
            "DeleteInstanceProfile",
            json!({"InstanceProfileName": live.name}),
            &["NoSuchEntity"],
        )
        .await
        .map(drop)
    }
}

async fn remove_role(cloud: &Cloud, live: &Live) -> Result<()> {
    if !detail(live, "role").is_empty() {
        let params = json!({"InstanceProfileName": live.name, "RoleName": detail(live, "role")});
        iam(
            cloud,
            "RemoveRoleFromInstanceProfile",
            params,
            &["NoSuchEntity"],
        )
        .await?;
    }
    Ok(())
}
