//! Keeps each Arktos tenant's DNS off hollow nodes, which would only pretend to run it.

use serde_json::{Value, json};

use crate::blueprint::Blueprint;
use crate::distribution::HOLLOW_LABEL;
use crate::error::Result;
use crate::id::PartitionId;
use crate::kube::{Api, Object};

const SELECTOR: &str = "labelSelector=k8s-app=kube-dns-default";

/// A tenant whose DNS could land on a hollow node, with its Deployment once there is one.
pub struct Exposed {
    tenant: String,
    deployment: Option<String>,
}

pub async fn exposed(api: &Api, blueprint: &Blueprint, tp: PartitionId) -> Result<Vec<Exposed>> {
    let has_hollow_nodes = blueprint
        .rps_serving(tp)
        .any(|rp| blueprint.hollow_nodes_in(rp.id) > 0);
    if !(has_hollow_nodes && blueprint.has_real_nodes(tp) && blueprint.profile.service_support()) {
        return Ok(Vec::new());
    }
    let deployments = api
        .list(&format!(
            "{}/deployments?{SELECTOR}",
            api.scope("apps/v1", "all")
        ))
        .await?;
    let is_placed = |dns: &&Value| {
        dns.pointer("/spec/template/spec/affinity/nodeAffinity")
            .is_some()
    };
    let of_tenant = |tenant: String| {
        let dns = deployments
            .iter()
            .find(|dns| dns.tenant() == tenant && dns.text("/metadata/namespace") == "kube-system");
        dns.filter(is_placed).is_none().then(|| Exposed {
            tenant,
            deployment: dns.map(|dns| dns.name().into()),
        })
    };
    Ok(super::tenants::names(api)
        .await?
        .into_iter()
        .filter_map(of_tenant)
        .collect())
}

impl Exposed {
    pub fn fault(&self) -> String {
        match self.deployment {
            Some(_) => format!("the DNS of tenant {} may run on a hollow node", self.tenant),
            None => format!("tenant {} has no DNS Deployment", self.tenant),
        }
    }

    /// The network controller makes the Deployment once, and leaves later changes alone.
    pub async fn repair(&self, api: &Api) -> Result<()> {
        let Some(name) = &self.deployment else {
            return Ok(());
        };
        let real = json!({"matchExpressions": [{"key": HOLLOW_LABEL, "operator": "DoesNotExist"}]});
        let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [real]}}});
        let path = format!(
            "{}/namespaces/kube-system/deployments/{name}",
            api.scope("apps/v1", &self.tenant)
        );
        api.merge(
            &path,
            &json!({"spec": {"template": {"spec": {"affinity": affinity}}}}),
        )
        .await
    }
}
