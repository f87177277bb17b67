//! Runs probe pods: a server for every TP x RP pair, then a client beside it. All are removed afterwards.

use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use futures::future::join_all;
use serde_json::{Value, json};

use super::check::Check;
use super::partitions::NO_API;
use super::pods;
use super::probe_results::{self, Outcome, Probe, Purpose};
use super::snapshot::{self, Snapshot};
use crate::blueprint::{Blueprint, TenantPartition};
use crate::cluster::Cluster;
use crate::digest::random_hex;
use crate::distribution::{HOLLOW_LABEL, PARTITION_LABEL, PROBE_IMAGE};
use crate::kube::{Api, Object};

const LABEL: &str = "scaleout.io/probe";
/// Two pods each on a node, which holds 110.
const PARTITIONS_AT_ONCE: usize = 16;
/// After this a probe ends by itself, and any later run removes it.
const LIFETIME_SECONDS: i64 = 1800;
const SERVE: &str = "echo ok >/tmp/ok; trap exit TERM; httpd -f -p 8080 -h /tmp & wait";

struct Run<'a> {
    blueprint: &'a Blueprint,
    tp: &'a TenantPartition,
    api: Api,
    id: String,
    probes: Vec<Probe<'a>>,
    servers: Vec<Outcome>,
}

pub async fn checks(cluster: &Cluster, snapshot: &Snapshot, read_only: bool, limit: Duration) -> Vec<Check> {
    let blueprint = &cluster.blueprint;
    let mut checks = Vec::new();
    for batch in blueprint.tps.chunks(PARTITIONS_AT_ONCE) {
        let mut runs = Vec::new();
        for tp in batch {
            let probes = probe_results::plan(blueprint, tp);
            match snapshot.api(cluster, &tp.name).filter(|_| !read_only) {
                Some(api) => runs.push(Run { blueprint, tp, api, id: random_hex(6), probes, servers: Vec::new() }),
                None => checks.extend(
                    probes.iter().flat_map(|probe| probe.skipped(if read_only { "read-only" } else { NO_API })),
                ),
            }
        }
        join_all(runs.iter_mut().map(|run| run.start_servers(limit))).await;
        checks.extend(join_all(runs.iter().map(|run| run.finish(&runs, snapshot, limit))).await.concat());
        join_all(runs.iter().map(Run::clean_up)).await;
    }
    checks
}

impl Run<'_> {
    fn pod(&self, probe: &Probe, role: &str, script: &str, variables: &[(&str, String)]) -> Value {
        let is_hollow = probe.purpose == Purpose::Hollow;
        let taints =
            self.blueprint.pools_of(&probe.rp.name).filter_map(|pool| pool.pool.as_ref()).flat_map(|pool| &pool.taints);
        let tolerations: Vec<Value> =
            taints.map(|taint| json!({"key": taint.split(['=', ':']).next(), "operator": "Exists"})).collect();
        let place = json!([
            {"key": PARTITION_LABEL, "operator": "In", "values": [probe.rp.name]},
            {"key": HOLLOW_LABEL, "operator": if is_hollow { "Exists" } else { "DoesNotExist" }},
        ]);
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            // A node tells the pods of different partitions apart by name alone.
            "metadata": {"name": format!("scaleout-{role}-{}-{}-{}", self.tp.name, probe.rp.name, self.id), "labels": {LABEL: self.id}},
            "spec": {
                // A busy hollow node's calls to its own fake runtime can fail, which says nothing about the cluster.
                "restartPolicy": if is_hollow { "Always" } else { "Never" },
                "activeDeadlineSeconds": LIFETIME_SECONDS,
                "terminationGracePeriodSeconds": 1,
                "dnsPolicy": if self.blueprint.profile.service_support() { "ClusterFirst" } else { "Default" },
                "tolerations": tolerations,
                "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": place}]}}},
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

    /// Creates the pods and waits until each is done or the time is up.
    async fn drive(
        &self,
        pods: Vec<Option<(&str, Value)>>,
        is_done: fn(&Value) -> bool,
        limit: Duration,
    ) -> Vec<Outcome> {
        let started = Instant::now();
        let mut outcomes: Vec<Outcome> = pods.iter().map(|_| Outcome::NotRun).collect();
        loop {
            let listed = self
                .api
                .list(&format!("{}/pods?labelSelector={LABEL}={}", self.api.scope("v1", "all"), self.id))
                .await
                .unwrap_or_default();
            for (outcome, (tenant, pod)) in
                outcomes.iter_mut().zip(&pods).filter_map(|(outcome, pod)| Some((outcome, pod.as_ref()?)))
            {
                if let Some(live) = listed.iter().find(|live| live.name() == pod.name() && live.tenant() == *tenant) {
                    *outcome = Outcome::Seen(live.clone());
                // Refused until the namespace has its service account, which comes after nodes are Ready.
                } else if let Err(error) =
                    self.api.create(&format!("{}/namespaces/default/pods", self.api.scope("v1", tenant)), pod).await
                {
                    *outcome = Outcome::Refused(error.message);
                }
            }
            let is_settled = |(outcome, pod): (&Outcome, &Option<_>)| {
                pod.is_none()
                    || matches!(outcome, Outcome::Seen(live) if is_done(live) || live.text("/status/phase") == "Failed")
            };
            if outcomes.iter().zip(&pods).all(is_settled) || started.elapsed() > limit {
                return outcomes;
            }
            tokio::time::sleep(Duration::from_millis(250).max(started.elapsed() / 20)).await;
        }
    }

    async fn start_servers(&mut self, limit: Duration) {
        let server = |probe: &Probe| match probe.purpose {
            Purpose::Pair => Some(self.pod(probe, "server", SERVE, &[])),
            Purpose::Hollow => Some(self.pod(probe, "hollow", SERVE, &[])),
            Purpose::Tenant => None,
        };
        let pods = self.probes.iter().map(|probe| Some((probe.tenant, server(probe)?))).collect();
        self.servers = self
            .drive(pods, |pod| pod.text("/status/phase") == "Running" && !pod.text("/status/podIP").is_empty(), limit)
            .await;
    }

    /// The next resource partition with a running server, and that server's address.
    fn peer(&self, probe: &Probe, runs: &[Run]) -> Option<(String, String)> {
        // Mizar keeps the VPCs of different partitions apart.
        let reachable = runs.iter().filter(|run| run.id == self.id || !self.blueprint.profile.is_arktos());
        let servers = reachable
            .flat_map(|run| run.probes.iter().zip(&run.servers))
            .filter(|(other, _)| other.purpose == Purpose::Pair && other.rp.id != probe.rp.id);
        let running = servers.filter_map(|(other, outcome)| Some((other.rp, outcome.address()?)));
        running
            .min_by_key(|(rp, _)| rp.id.wrapping_sub(probe.rp.id))
            .map(|(rp, address)| (rp.name.clone(), address.into()))
    }

    async fn finish(&self, runs: &[Run<'_>], snapshot: &Snapshot, limit: Duration) -> Vec<Check> {
        let profile = &self.blueprint.profile;
        let peers: Vec<_> = self.probes.iter().map(|probe| self.peer(probe, runs)).collect();
        let client = |((probe, server), peer): ((&Probe, &Outcome), &Option<(String, String)>)| {
            let tests = match probe.purpose {
                Purpose::Pair if server.address().is_some() => {
                    [Some("api"), profile.service_support().then_some("dns"), peer.as_ref().map(|_| "peer")]
                }
                Purpose::Tenant => [None, profile.service_support().then_some("dns"), None],
                _ => return None,
            };
            let variables = [
                ("PROBE_TESTS", tests.into_iter().flatten().collect::<Vec<_>>().join(" ")),
                ("PROBE_NAME", format!("kubernetes.default.svc.{}.", profile.dns_domain())),
                ("PROBE_PEER", peer.clone().unwrap_or_default().1),
                ("PROBE_SECONDS", (limit.as_secs() / 2).min(60).to_string()),
            ];
            Some(self.pod(probe, "client", include_str!("../../templates/machine/probe.sh"), &variables))
        };
        let pods = self
            .probes
            .iter()
            .zip(&self.servers)
            .zip(&peers)
            .map(|entry| Some((entry.0.0.tenant, client(entry)?)))
            .collect();
        let clients = self.drive(pods, |pod| probe_results::message(pod).is_some(), limit).await;
        let events = snapshot::warnings(&self.api).await.unwrap_or_default();
        let setting = pods::Setting::new(self.blueprint, &self.tp.name, snapshot, &events);
        let results = self.probes.iter().zip(&self.servers).zip(clients.iter().zip(&peers));
        results
            .flat_map(|((probe, server), (client, peer))| {
                probe.judge(self.blueprint, server, client, peer.as_ref().map(|(rp, _)| rp.as_str()), &setting)
            })
            .collect()
    }

    async fn clean_up(&self) {
        let listed = self
            .api
            .list(&format!("{}/pods?labelSelector={LABEL}", self.api.scope("v1", "all")))
            .await
            .unwrap_or_default();
        let is_abandoned = |pod: &Value| {
            pod.text("/metadata/creationTimestamp")
                .parse::<DateTime<Utc>>()
                .is_ok_and(|made| (Utc::now() - made).num_seconds() > LIFETIME_SECONDS)
        };
        let doomed = listed.iter().filter(|pod| pod.label(LABEL) == self.id || is_abandoned(pod));
        join_all(
            doomed.map(async |pod| self.api.delete(&format!("{}?gracePeriodSeconds=0", self.api.pod_path(pod))).await),
        )
        .await;
    }
}
