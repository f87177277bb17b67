//! Which probes a partition gets, and what their pods prove. Pure.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde_json::Value;

use super::check::{Check, Fault};
use super::diagnosis::Cause;
use super::{mizar, pods};
use crate::blueprint::{Blueprint, ResourcePartition, TenantPartition};
use crate::kube::Object;

const SCHEDULED: &str = "probe-scheduled";
const TRAFFIC: [&str; 5] = ["probe-address", "probe-service-host", "probe-api", "probe-dns", "probe-peer"];

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Pair,
    Hollow,
    Tenant,
}

pub struct Probe<'a> {
    pub purpose: Purpose,
    pub tp: &'a TenantPartition,
    pub rp: &'a ResourcePartition,
    /// Empty on stock Kubernetes.
    pub tenant: &'a str,
}

pub enum Outcome {
    NotRun,
    Refused(String),
    Seen(Value),
}

impl Outcome {
    /// Of a pod that runs.
    pub fn address(&self) -> Option<&str> {
        let Self::Seen(pod) = self else { return None };
        Some(pod.text("/status/podIP")).filter(|address| !address.is_empty() && pod.text("/status/phase") == "Running")
    }

    fn fault(&self, setting: &pods::Setting) -> Fault {
        match self {
            Self::Seen(pod) => pods::fault(pod, setting),
            Self::Refused(why) => Fault::new(Cause::PodFailing, format!("the probe pod was refused: {why}")),
            Self::NotRun => Fault::new(Cause::PodFailing, "the probe pod did not appear"),
        }
    }
}

pub fn plan<'a>(blueprint: &'a Blueprint, tp: &'a TenantPartition) -> Vec<Probe<'a>> {
    let tenant = if blueprint.profile.is_arktos() { "system" } else { "" };
    let mut probes = Vec::new();
    for rp in blueprint.rps_serving(&tp.name) {
        for (purpose, is_real) in [(Purpose::Pair, true), (Purpose::Hollow, false)] {
            let has_nodes = blueprint.pools_of(&rp.name).any(|pool| pool.count > 0 && pool.runs_pods() == is_real);
            probes.extend(has_nodes.then_some(Probe { purpose, tp, rp, tenant }));
        }
    }
    let real: Vec<&ResourcePartition> =
        probes.iter().filter(|probe| probe.purpose == Purpose::Pair).map(|probe| probe.rp).collect();
    let owned = blueprint.tenants_on(&tp.name);
    probes.extend(owned.zip(real.into_iter().cycle()).map(|(tenant, rp)| Probe {
        purpose: Purpose::Tenant,
        tp,
        rp,
        tenant,
    }));
    probes
}

/// What a client wrote before it ended.
pub fn message(pod: &Value) -> Option<&str> {
    Some(pod.text("/status/containerStatuses/0/state/terminated/message")).filter(|message| message.contains("host="))
}

/// One test's line: what it saw, or why it failed.
fn result<'m>(message: &'m str, test: &str) -> Result<&'m str, &'m str> {
    let line = message.lines().find_map(|line| line.strip_prefix(test)?.strip_prefix('=')).ok_or("no result")?;
    line.strip_prefix("ok").map(str::trim).ok_or(line.trim_start_matches("failed").trim())
}

fn holds(range: Ipv4Net, address: &str) -> bool {
    address.parse::<Ipv4Addr>().is_ok_and(|address| range.contains(&address))
}

impl Probe<'_> {
    fn placed(&self, checks: impl IntoIterator<Item = Check>) -> Vec<Check> {
        checks.into_iter().map(|check| Check { resource_partition: Some(self.rp.name.clone()), ..check }).collect()
    }

    fn skip(&self, ids: &[&'static str], why: &str) -> Vec<Check> {
        self.placed(ids.iter().map(|id| Check::skipped(id, &self.tp.name, why)))
    }

    pub fn skipped(&self, why: &str) -> Vec<Check> {
        match self.purpose {
            Purpose::Pair => [self.skip(&[SCHEDULED], why), self.skip(&TRAFFIC, why)].concat(),
            Purpose::Hollow => self.skip(&["hollow-scheduled", "hollow-traffic"], why),
            Purpose::Tenant => self.skip(&["tenant-pod"], why),
        }
    }

    pub fn judge(
        &self,
        blueprint: &Blueprint,
        server: &Outcome,
        client: &Outcome,
        peer: Option<&str>,
        setting: &pods::Setting,
    ) -> Vec<Check> {
        let tp = &self.tp.name;
        let finished = if let Outcome::Seen(pod) = client {
            message(pod).map(|message| (message, pod.text("/spec/nodeName")))
        } else {
            None
        };
        let checks = match (self.purpose, server.address(), finished) {
            (Purpose::Hollow, address, _) => vec![
                Check::of(
                    "hollow-scheduled",
                    tp,
                    address.is_none().then(|| server.fault(setting)),
                    "a pod was scheduled and reported Running",
                ),
                Check::skipped("hollow-traffic", tp, "hollow nodes run no containers"),
            ],
            (Purpose::Tenant, _, None) => vec![Check::of("tenant-pod", tp, [client.fault(setting)], "")],
            (Purpose::Tenant, _, Some((message, node))) => {
                let with_dns = blueprint.profile.service_support();
                let passed = format!("a pod of {} ran{}", self.tenant, if with_dns { " and used its DNS" } else { "" });
                vec![Check::of("tenant-pod", tp, self.dns_fault(message, node).filter(|_| with_dns), passed)]
            }
            (Purpose::Pair, Some(address), Some((message, node))) => {
                self.traffic(blueprint, address, message, node, peer)
            }
            (Purpose::Pair, address, _) => {
                let stuck = if address.is_none() { server } else { client };
                return [
                    self.placed([Check::of(SCHEDULED, tp, [stuck.fault(setting)], "")]),
                    self.skip(&TRAFFIC, "the probe did not run"),
                ]
                .concat();
            }
        };
        self.placed(checks)
    }

    fn dns_fault(&self, message: &str, node: &str) -> Option<Fault> {
        let what = match result(message, "dns") {
            Ok(answer) if holds(self.tp.service_cidr, answer) => return None,
            Ok(answer) => format!("DNS answered {answer}, which is outside {}", self.tp.service_cidr),
            Err(why) => format!("a pod on {node} cannot resolve names: {why}"),
        };
        Some(Fault::new(Cause::ServiceUnreachable, what).on(node))
    }

    fn traffic(
        &self,
        blueprint: &Blueprint,
        address: &str,
        message: &str,
        node: &str,
        peer: Option<&str>,
    ) -> Vec<Check> {
        let tp = &self.tp.name;
        let fault = |cause, what: String| Fault::new(cause, what).on(node);
        let is_placed = if blueprint.profile.is_mizar() {
            mizar::is_in_range(self.tp, address)
        } else {
            holds(self.rp.pod_cidr, address)
        };
        let misplaced = (!is_placed).then(|| {
            fault(Cause::PodNetworkDown, format!("a pod on {} got {address}, outside its planned range", self.rp.name))
        });
        let (host, planned) = (result(message, "host").unwrap_or_default(), self.tp.api_service_ip().to_string());
        let wrong_host = (host != planned).then(|| {
            match blueprint.tps.iter().find(|other| other.api_service_ip().to_string() == host) {
                Some(other) => fault(
                    Cause::WrongServiceHost,
                    format!("a pod on {node} sees {host}, the API address of {}", other.name),
                ),
                None => fault(
                    Cause::WrongServiceRange,
                    format!("a pod on {node} sees the API at {host:?}, not at {planned}"),
                ),
            }
        });
        let no_api = result(message, "api")
            .err()
            .map(|why| fault(Cause::ServiceUnreachable, format!("a pod on {node} cannot reach its API: {why}")));
        let dns = match blueprint.profile.service_support() {
            true => Check::of(
                "probe-dns",
                tp,
                self.dns_fault(message, node),
                format!("kubernetes.default is {}", result(message, "dns").unwrap_or_default()),
            ),
            false => Check::skipped("probe-dns", tp, "service support is off, so there is no DNS"),
        };
        let peer = match peer {
            Some(peer) => {
                let cut_off = result(message, "peer").err().map(|why| {
                    fault(Cause::PodNetworkDown, format!("a pod on {node} cannot reach one on {peer}: {why}"))
                });
                Check::of("probe-peer", tp, cut_off, format!("reached a pod on {peer}"))
            }
            None => Check::skipped("probe-peer", tp, "no other resource partition runs a probe"),
        };
        vec![
            Check::of(SCHEDULED, tp, [], format!("ran on {node}")),
            Check::of("probe-address", tp, misplaced, address),
            Check::of("probe-service-host", tp, wrong_host, host),
            Check::of("probe-api", tp, no_api, "reached it over verified TLS with its own token"),
            dns,
            peer,
        ]
    }
}
