//! Runs probe pods: a server for every TP x RP pair, then a client beside it. All are removed afterwards.

use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use futures::future::join_all;
use serde_json::Value;

use super::check::{Check, Fault, Skip};
use super::crashes::Alarm;
use super::diagnosis::Cause;
use super::partitions::NO_API;
use super::probe_plan::{self, FROM_API, Probe, Purpose};
use super::probe_pod::{LABEL, Maker};
use super::probe_results::{self, Outcome, Peer, Seen, Targets};
use super::snapshot::{self, Replica, Snapshot};
use super::{pace, pods};
use crate::blueprint::{Blueprint, TenantPartition};
use crate::cluster::Cluster;
use crate::digest::random_hex;
use crate::error::{Error, Result};
use crate::kube::{Api, Object};

/// The probes of one tenant partition.
struct Run<'a> {
    cluster: &'a Cluster,
    snapshot: &'a Snapshot,
    alarm: &'a Alarm,
    tp: &'a TenantPartition,
    api: Api,
    maker: Maker,
    probes: Vec<Probe<'a>>,
    /// One for each probe.
    servers: Vec<Outcome>,
}

/// Every check that `checks` would give, as skipped.
pub fn skipped(blueprint: &Blueprint, skip: Skip, why: &str) -> Vec<Check> {
    let of_partition = |tp| {
        [
            probe_plan::without_real_nodes(blueprint, tp),
            skipped_on(blueprint, tp, skip, why),
        ]
    };
    blueprint
        .tps
        .iter()
        .flat_map(of_partition)
        .flatten()
        .collect()
}

fn skipped_on(blueprint: &Blueprint, tp: &TenantPartition, skip: Skip, why: &str) -> Vec<Check> {
    probe_plan::plan(blueprint, tp)
        .iter()
        .flat_map(|probe| probe.all_skipped(skip, why))
        .collect()
}

pub async fn checks(
    cluster: &Cluster,
    snapshot: &Snapshot,
    time: Duration,
    alarm: &Alarm,
) -> Vec<Check> {
    let blueprint = &cluster.blueprint;
    let mut checks = Vec::new();
    for batch in probe_plan::batches(blueprint) {
        let mut runs = Vec::new();
        for tp in batch {
            checks.extend(probe_plan::without_real_nodes(blueprint, tp));
            match snapshot.api(cluster, tp.id) {
                _ if alarm.get().is_some() => {
                    checks.extend(skipped_on(blueprint, tp, Skip::Blocked, CRASHING))
                }
                None => checks.extend(skipped_on(blueprint, tp, Skip::Blocked, NO_API)),
                Some(api) => {
                    let (maker, probes) = (
                        Maker {
                            id: random_hex(6),
                            time,
                        },
                        probe_plan::plan(blueprint, tp),
                    );
                    runs.push(Run {
                        cluster,
                        snapshot,
                        alarm,
                        tp,
                        api,
                        maker,
                        probes,
                        servers: Vec::new(),
                    });
                }
            }
        }
        join_all(runs.iter_mut().map(Run::start_servers)).await;
        checks.extend(
            join_all(runs.iter().map(|run| run.finish(&runs)))
                .await
                .concat(),
        );
        join_all(runs.iter().map(Run::clean_up)).await;
    }
    checks.sort_by_key(|check| {
        blueprint
            .tps
            .iter()
            .position(|tp| check.partition == tp.id.into())
    });
    checks
}

const CRASHING: &str = "a unit keeps exiting";

impl Run<'_> {
    /// Creates each probe's pod, if it has one, and waits until all are done or the time is up.
    async fn drive(&self, pods: Vec<Option<Value>>, is_done: fn(&Value) -> bool) -> Vec<Outcome> {
        let started = Instant::now();
        let mut outcomes: Vec<Outcome> = pods.iter().map(|_| Outcome::NotRun).collect();
        let own = format!(
            "{}/pods?labelSelector={LABEL}={}",
            self.api.scope("v1", "all"),
            self.maker.id
        );
        while self.alarm.get().is_none() {
            let asking = Instant::now();
            let listed = self.api.list(&own).await.unwrap_or_default();
            let listing = asking.elapsed();
            let mut are_all_done = true;
            for (index, pod) in pods.iter().enumerate() {
                let Some(pod) = pod else { continue };
                let tenant = self.probes[index].tenant;
                if let Some(live) = listed
                    .iter()
                    .find(|live| live.name() == pod.name() && live.tenant() == tenant)
                {
                    are_all_done &= is_done(live) || live.text("/status/phase") == "Failed";
                    outcomes[index] = Outcome::Seen(live.clone());
                    continue;
                }
                are_all_done = false;
                // Refused until the namespace has its service account, which comes after nodes are Ready.
                let collection =
                    format!("{}/namespaces/default/pods", self.api.scope("v1", tenant));
                if let Err(error) = self.api.create(&collection, pod).await {
                    outcomes[index] = Outcome::Refused(error.to_string());
                }
            }
            if are_all_done || started.elapsed() > self.maker.time {
                break;
            }
            tokio::time::sleep(pace::pause(started.elapsed(), listing)).await;
        }
        outcomes
    }

    async fn start_servers(&mut self) {
        let pods = self
            .probes
            .iter()
            .map(|probe| self.maker.server(probe))
            .collect();
        let is_serving = |pod: &Value| {
            pod.text("/status/phase") == "Running" && !pod.text("/status/podIP").is_empty()
        };
        self.servers = self.drive(pods, is_serving).await;
    }

    /// The server on the next resource partition that has a running one.
    fn peer(&self, probe: &Probe, runs: &[Run]) -> Option<Peer> {
        // Mizar keeps the VPCs of different partitions apart.
        let reachable = runs
            .iter()
            .filter(|run| run.tp.id == self.tp.id || !self.cluster.blueprint.flavor.is_scale_out());
        let servers = reachable
            .flat_map(|run| run.probes.iter().zip(&run.servers))
            .filter(|(other, _)| other.purpose == Purpose::Pair && other.rp.id != probe.rp.id);
        let running = servers.filter_map(|(other, outcome)| Some((other.rp, outcome.address()?)));
        let (rp, address) =
            running.min_by_key(|(rp, _)| rp.id.number().wrapping_sub(probe.rp.id.number()))?;
        Some(Peer {
            partition: rp.id,
            address: address.into(),
        })
    }

    async fn finish(&self, runs: &[Run<'_>]) -> Vec<Check> {
        let (mut targets, mut pods, mut calls) = (Vec::new(), Vec::new(), Vec::new());
        for (probe, server) in self.probes.iter().zip(&self.servers) {
            let own = Targets {
                peer: self.peer(probe, runs),
                schedulable_nodes: probe.schedulable_nodes(self.snapshot),
            };
            pods.push(self.maker.client(probe, server, &own));
            targets.push(own);
            calls.push(self.call_from_api(probe, server));
        }
        let (clients, calls) = tokio::join!(
            self.drive(pods, |pod| probe_results::message(pod).is_some()),
            join_all(calls)
        );
        let blueprint = &self.cluster.blueprint;
        // Their pods were not given their time, so they show nothing.
        if self.alarm.get().is_some() {
            return skipped_on(blueprint, self.tp, Skip::Blocked, CRASHING);
        }
        let events = snapshot::warnings(&self.api).await.unwrap_or_default();
        let setting = pods::Setting::new(blueprint, self.tp.id, self.snapshot, &events);
        let judge = |(index, probe): (usize, &Probe)| {
            let (server, client) = (&self.servers[index], &clients[index]);
            probe.judge(
                &Seen {
                    server,
                    client,
                    targets: &targets[index],
                    from_api: &calls[index],
                },
                &setting,
            )
        };
        self.probes.iter().enumerate().flat_map(judge).collect()
    }

    /// Has each healthy replica fetch the server's page, and returns the faults of those that cannot.
    async fn call_from_api(&self, probe: &Probe<'_>, server: &Outcome) -> Vec<Fault> {
        let Outcome::Seen(pod) = server else {
            return Vec::new();
        };
        if probe.purpose != Purpose::Pair
            || probe.exemption(FROM_API).is_some()
            || server.address().is_none()
        {
            return Vec::new();
        }
        let path = format!("{}:8080/proxy/ok", self.api.pod_path(pod));
        let call = async |replica: &Replica| {
            let started = Instant::now();
            loop {
                let asking = Instant::now();
                let why = self
                    .fetch_through(replica, &path, pace::answer_limit(started.elapsed()))
                    .await
                    .err()?;
                if started.elapsed() > pace::traffic_time(self.maker.time)
                    || self.alarm.get().is_some()
                {
                    let what = format!(
                        "{} cannot reach a pod on {}: {why}",
                        replica.machine,
                        server.node()
                    );
                    return Some(Fault::new(Cause::ApiCannotReachPods, what).on(&replica.machine));
                }
                // The pod may be shown as running a moment before it listens.
                let pause =
                    pace::pause(started.elapsed(), asking.elapsed()).min(Duration::from_secs(5));
                tokio::time::sleep(pause).await;
            }
        };
        let replicas = self
            .snapshot
            .control_planes
            .get(&self.tp.id)
            .into_iter()
            .flat_map(|view| &view.replicas);
        join_all(
            replicas
                .filter(|replica| replica.trouble.is_none())
                .map(call),
        )
        .await
        .into_iter()
        .flatten()
        .collect()
    }

    async fn fetch_through(&self, replica: &Replica, path: &str, limit: Duration) -> Result<()> {
        let control_plane = self
            .cluster
            .blueprint
            .control_plane(self.tp.id)
            .ok_or_else(|| Error::failed(NO_API))?;
        let api = self
            .cluster
            .admin_client(control_plane, replica.url.iter().cloned().collect())?;
        let reply = api.ask_within(path, limit).await?;
        if reply.status.is_success() && reply.body == "ok\n" {
            Ok(())
        } else {
            Err(Error::failed(reply.complaint()))
        }
    }

    async fn clean_up(&self) {
        let all = format!("{}/pods?labelSelector={LABEL}", self.api.scope("v1", "all"));
        let listed = self.api.list(&all).await.unwrap_or_default();
        let is_abandoned = |pod: &Value| {
            let Ok(made) = pod
                .text("/metadata/creationTimestamp")
                .parse::<DateTime<Utc>>()
            else {
                return false;
            };
            let age = (self.cluster.store.now() - made)
                .to_std()
                .unwrap_or_default();
            age.as_secs() > pod.number("/spec/activeDeadlineSeconds")
        };
        let doomed = listed
            .iter()
            .filter(|pod| pod.label(LABEL) == self.maker.id || is_abandoned(pod));
        join_all(doomed.map(async |pod| {
            self.api
                .delete(&format!("{}?gracePeriodSeconds=0", self.api.pod_path(pod)))
                .await
        }))
        .await;
    }
}
