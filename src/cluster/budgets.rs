//! Disruption budgets, worked out here. Arktos' controller never fills in their status, so its eviction API refuses
//! every pod that has one.

use std::collections::HashMap;

use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::error::Result;
use crate::kube::{Api, Object};

/// By budget, the most pods that it has been seen to cover. A pod that has just gone may have no successor yet.
#[derive(Default)]
pub struct Budgets(Mutex<HashMap<String, usize>>);

/// Each tenant's DNS has this one without an object, which would stop anyone else's evictions for good.
fn dns_budget() -> Value {
    json!({"metadata": {"name": "dns"}, "spec": {"maxUnavailable": "50%", "selector": {"matchLabels": {"k8s-app": "kube-dns-default"}}}})
}

impl Budgets {
    /// Deletes the pod, with its grace period, unless a budget forbids that. Then it says why.
    pub async fn evict(&self, api: &Api, pod: &Value) -> Result<Option<String>> {
        // Pools are drained side by side, and must not both use up one budget.
        let mut expected = self.0.lock().await;
        let namespace = pod.text("/metadata/namespace");
        let collection = |api_version, kind| {
            format!(
                "{}/namespaces/{namespace}/{kind}",
                api.scope(api_version, pod.tenant())
            )
        };
        let mut budgets = api
            .list(&collection("policy/v1beta1", "poddisruptionbudgets"))
            .await?;
        budgets.extend((namespace == "kube-system").then(dns_budget));
        for budget in budgets.iter().filter(|budget| covers(budget, pod)) {
            let is_healthy = |other: Value| {
                (covers(budget, &other) && !other.is_leaving())
                    .then(|| other.name() != pod.name() && other.is_ready())
            };
            let covered: Vec<bool> = api
                .list_as(&collection("v1", "pods"), is_healthy)
                .await?
                .into_iter()
                .flatten()
                .collect();
            let most = expected
                .entry(format!(
                    "{} {} {}",
                    pod.text("/metadata/ownerReferences/0/uid"),
                    namespace,
                    budget.name()
                ))
                .or_default();
            *most = covered.len().max(*most);
            let (left, needed) = (
                covered.iter().filter(|is_healthy| **is_healthy).count(),
                needed(budget, *most),
            );
            if pod.is_ready() && left < needed {
                return Ok(Some(format!(
                    "must stay for now: the disruption budget {} needs {needed} healthy pods, and would have {left}",
                    budget.name()
                )));
            }
        }
        api.delete(&api.pod_path(pod)).await.map(|()| None)
    }
}

/// In this version of the API, an empty selector covers nothing.
fn covers(budget: &Value, pod: &Value) -> bool {
    let (selector, labels) = (&budget["spec"]["selector"], &pod["metadata"]["labels"]);
    let equal = selector["matchLabels"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| labels[key] == *value);
    let expressed = selector.items("/matchExpressions").iter().map(|term| {
        let found = &labels[term.text("/key")];
        match term.text("/operator") {
            "In" => term.items("/values").contains(found),
            "NotIn" => !term.items("/values").contains(found),
            "Exists" => !found.is_null(),
            _ => found.is_null(),
        }
    });
    equal
        .chain(expressed)
        .reduce(|all, holds| all && holds)
        .unwrap_or(false)
}

/// Percentages are rounded up, as Kubernetes does.
fn needed(budget: &Value, expected: usize) -> usize {
    let amount = |field: &str| {
        let value = &budget["spec"][field];
        let percent = value
            .as_str()
            .and_then(|text| text.strip_suffix('%')?.parse::<usize>().ok());
        percent
            .map(|percent| percent.saturating_mul(expected).div_ceil(100))
            .or(value.as_u64().map(|count| count as usize))
    };
    amount("minAvailable")
        .or(amount("maxUnavailable").map(|most| expected.saturating_sub(most)))
        .unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_needs_what_kubernetes_would_ask() {
        let needs = |spec: Value| needed(&json!({"spec": spec}), 7);
        assert_eq!(needs(json!({"minAvailable": 2})), 2);
        assert_eq!(needs(json!({"minAvailable": "50%"})), 4);
        assert_eq!(needs(json!({"maxUnavailable": 9})), 0);
        assert_eq!(needs(json!({"maxUnavailable": "30%"})), 4);
        assert_eq!(
            [1, 2].map(|replicas| needed(&dns_budget(), replicas)),
            [0, 1]
        );
    }

    #[test]
    fn every_term_of_a_selector_must_hold() {
        let pod = json!({"metadata": {"labels": {"app": "web"}}});
        let covered = |selector: Value| covers(&json!({"spec": {"selector": selector}}), &pod);
        let term = |key: &str, operator: &str| json!({"matchLabels": {"app": "web"}, "matchExpressions": [{"key": key, "operator": operator, "values": ["web"]}]});
        assert!(
            covered(term("app", "In"))
                && covered(term("tier", "NotIn"))
                && covered(term("tier", "DoesNotExist"))
        );
        assert!(
            !covered(term("app", "NotIn"))
                && !covered(term("tier", "Exists"))
                && !covered(json!({}))
        );
    }
}
