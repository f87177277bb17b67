//! The pods of a probe, as objects. Pure.

use std::time::Duration;

use serde_json::{Value, json};

use super::pace;
use super::probe_plan::{DNS, Probe, Purpose};
use super::probe_results::{Outcome, Targets};
use crate::distribution::{HOLLOW_LABEL, PARTITION_LABEL, PROBE_IMAGE, PROBE_LABEL, PROBE_SCRIPT};

pub const LABEL: &str = PROBE_LABEL;
const SERVE: &str = "echo ok >/tmp/ok; trap exit TERM; httpd -f -p 8080 -h /tmp & wait";

/// Makes the pods of one run.
pub struct Maker {
    pub id: String,
    /// For its servers to start, and again for its clients to finish.
    pub time: Duration,
}

impl Maker {
    pub fn server(&self, probe: &Probe) -> Option<Value> {
        match probe.purpose {
            Purpose::Pair => Some(self.pod(probe, "server", SERVE, &[], None)),
            Purpose::Hollow => Some(self.pod(probe, "hollow", SERVE, &[], None)),
            Purpose::Tenant => None,
        }
    }

    pub fn client(&self, probe: &Probe, server: &Outcome, targets: &Targets) -> Option<Value> {
        let name = format!(
            "kubernetes.default.svc.{}.",
            probe.blueprint.profile.dns_domain()
        );
        let seconds = pace::traffic_time(self.time).as_secs().to_string();
        let mut variables = vec![("PROBE_NAME", name), ("PROBE_SECONDS", seconds)];
        let (mut tests, mut avoided) = (Vec::new(), None);
        if probe.exemption(DNS).is_none() {
            tests.push("dns");
        }
        match probe.purpose {
            Purpose::Hollow => return None,
            Purpose::Tenant => {}
            Purpose::Pair => {
                let address = server.address()?;
                tests.push("api");
                if let Some(peer) = &targets.peer {
                    tests.push("peer");
                    variables.push(("PROBE_PEER", peer.address.clone()));
                }
                if targets.has_neighbour() {
                    tests.push("neighbour");
                    variables.push(("PROBE_NEIGHBOUR", address.into()));
                    avoided = Some(server.node());
                }
            }
        }
        variables.push(("PROBE_TESTS", tests.join(" ")));
        Some(self.pod(probe, "client", PROBE_SCRIPT, &variables, avoided))
    }

    fn pod(
        &self,
        probe: &Probe,
        role: &str,
        script: &str,
        variables: &[(&str, String)],
        avoided: Option<&str>,
    ) -> Value {
        let is_hollow = probe.purpose == Purpose::Hollow;
        let tolerations: Vec<Value> = probe
            .tolerated()
            .into_iter()
            .map(|key| json!({"key": key, "operator": "Exists"}))
            .collect();
        let mut place = json!({"matchExpressions": [
            {"key": PARTITION_LABEL, "operator": "In", "values": [probe.rp.id]},
            {"key": HOLLOW_LABEL, "operator": if is_hollow { "Exists" } else { "DoesNotExist" }},
        ]});
        if let Some(node) = avoided {
            place["matchFields"] =
                json!([{"key": "metadata.name", "operator": "NotIn", "values": [node]}]);
        }
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            // A node tells the pods of different partitions apart by name alone.
            "metadata": {"name": format!("scaleout-{role}-{}-{}-{}", probe.tp.id, probe.rp.id, self.id), "labels": {LABEL: self.id}},
            "spec": {
                // A busy hollow node's calls to its own fake runtime can fail, which says nothing about the cluster.
                "restartPolicy": if is_hollow { "Always" } else { "Never" },
                "activeDeadlineSeconds": pace::probe_lifetime(self.time).as_secs(),
                "terminationGracePeriodSeconds": 1,
                "dnsPolicy": if probe.blueprint.profile.service_support() { "ClusterFirst" } else { "Default" },
                "tolerations": tolerations,
                "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [place]}}},
                "containers": [{
                    "name": "probe",
                    "image": PROBE_IMAGE,
                    "imagePullPolicy": if is_hollow { "IfNotPresent" } else { "Never" },
                    // The kubelet would read `$(...)` and `$$` as its own.
                    "args": [script.replace('$', "$$")],
                    "env": variables.iter().map(|(name, value)| json!({"name": name, "value": value})).collect::<Vec<_>>(),
                }],
            },
        })
    }
}
