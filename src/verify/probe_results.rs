//! What the pods of a probe prove. Pure.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde_json::Value;

use super::check::{Check, Fault, Skip};
use super::diagnosis::Cause;
use super::partitions::NO_API;
use super::probe_plan::{DNS, FROM_API, NEIGHBOUR, PEER, Probe, Purpose, SCHEDULED};
use super::{mizar, pods};
use crate::id::PartitionId;
use crate::kube::Object;

/// A running server on another resource partition.
pub struct Peer {
    pub partition: PartitionId,
    pub address: String,
}

/// What a client can be sent to reach.
pub struct Targets {
    pub peer: Option<Peer>,
    /// In its own resource partition, if known.
    pub schedulable_nodes: Option<usize>,
}

impl Targets {
    pub fn has_neighbour(&self) -> bool {
        self.schedulable_nodes.is_some_and(|count| count > 1)
    }
}

/// Everything that was seen of one probe.
pub struct Seen<'a> {
    pub server: &'a Outcome,
    pub client: &'a Outcome,
    pub targets: &'a Targets,
    /// Of the API servers that could not reach the server.
    pub from_api: &'a [Fault],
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
        Some(pod.text("/status/podIP"))
            .filter(|address| !address.is_empty() && pod.text("/status/phase") == "Running")
    }

    pub fn node(&self) -> &str {
        let Self::Seen(pod) = self else { return "" };
        pod.text("/spec/nodeName")
    }

    fn message(&self) -> Option<&str> {
        let Self::Seen(pod) = self else { return None };
        message(pod)
    }

    fn fault(&self, setting: &pods::Setting) -> Fault {
        match self {
            Self::Seen(pod) => pods::fault(pod, setting),
            Self::Refused(why) => Fault::new(
                Cause::PodFailing,
                format!("the probe pod was refused: {why}"),
            ),
            Self::NotRun => Fault::new(Cause::PodFailing, "the probe pod did not appear"),
        }
    }
}

/// What a client wrote before it ended.
pub fn message(pod: &Value) -> Option<&str> {
    Some(pod.text("/status/containerStatuses/0/state/terminated/message"))
        .filter(|message| message.contains("host="))
}

/// One test's line: what it saw, or why it failed.
fn result<'m>(message: &'m str, test: &str) -> Result<&'m str, &'m str> {
    let line = message
        .lines()
        .find_map(|line| line.strip_prefix(test)?.strip_prefix('='))
        .ok_or("no result")?;
    line.strip_prefix("ok")
        .map(str::trim)
        .ok_or(line.trim_start_matches("failed").trim())
}

fn holds(range: Ipv4Net, address: &str) -> bool {
    address
        .parse::<Ipv4Addr>()
        .is_ok_and(|address| range.contains(&address))
}

impl Probe<'_> {
    pub fn judge(&self, seen: &Seen, setting: &pods::Setting) -> Vec<Check> {
        let tp = self.tp.id;
        let mut checks = match (self.purpose, seen.server.address(), seen.client.message()) {
            (Purpose::Hollow, address, _) => {
                let stuck = address.is_none().then(|| seen.server.fault(setting));
                vec![Check::of(
                    "hollow-scheduled",
                    tp,
                    stuck,
                    "a pod was scheduled and reported Running",
                )]
            }
            (Purpose::Tenant, _, None) => vec![Check::of(
                "tenant-pod",
                tp,
                [seen.client.fault(setting)],
                "",
            )],
            (Purpose::Tenant, _, Some(message)) => {
                let with_dns = self.exemption(DNS).is_none();
                let passed = format!(
                    "a pod of {} ran{}",
                    self.tenant,
                    if with_dns { " and used its DNS" } else { "" }
                );
                let fault = if with_dns {
                    self.dns_fault(message, seen.client.node())
                } else {
                    None
                };
                vec![Check::of("tenant-pod", tp, fault, passed)]
            }
            (Purpose::Pair, Some(address), Some(message)) => self.traffic(seen, address, message),
            (Purpose::Pair, address, _) => {
                let stuck = if address.is_none() {
                    seen.server
                } else {
                    seen.client
                };
                vec![Check::of(SCHEDULED, tp, [stuck.fault(setting)], "")]
            }
        };
        // Going by the list of what is owed, so that no check can be left out without a trace.
        let owed =
            self.ids()
                .into_iter()
                .map(|id| match checks.iter().position(|check| check.id == id) {
                    Some(at) if self.exemption(id).is_none() => Check {
                        resource_partition: Some(self.rp.id),
                        ..checks.remove(at)
                    },
                    _ => self.skipped(id, Skip::Blocked, "the probe did not run"),
                });
        owed.collect()
    }

    fn dns_fault(&self, message: &str, node: &str) -> Option<Fault> {
        let what = match result(message, "dns") {
            Ok(answer) if holds(self.tp.service_cidr, answer) => return None,
            Ok(answer) => format!(
                "DNS answered {answer}, which is outside {}",
                self.tp.service_cidr
            ),
            Err(why) => format!("a pod on {node} cannot resolve names: {why}"),
        };
        Some(Fault::new(Cause::ServiceUnreachable, what).on(node))
    }

    fn traffic(&self, seen: &Seen, address: &str, message: &str) -> Vec<Check> {
        let (blueprint, tp, node) = (self.blueprint, self.tp.id, seen.client.node());
        let fault = |cause, what: String| Fault::new(cause, what).on(node);
        let is_placed = if blueprint.profile.is_mizar() {
            mizar::is_in_range(self.tp, address)
        } else {
            holds(self.rp.pod_cidr, address)
        };
        let misplaced = (!is_placed).then(|| {
            fault(
                Cause::PodNetworkDown,
                format!(
                    "a pod on {} got {address}, outside its planned range",
                    self.rp.id
                ),
            )
        });
        let (host, planned) = (
            result(message, "host").unwrap_or_default(),
            self.tp.api_service_ip().to_string(),
        );
        let wrong_host = (host != planned).then(|| {
            match blueprint
                .tps
                .iter()
                .find(|other| other.api_service_ip().to_string() == host)
            {
                Some(other) => fault(
                    Cause::WrongServiceHost,
                    format!(
                        "a pod on {node} sees {host}, the API address of {}",
                        other.id
                    ),
                ),
                None => fault(
                    Cause::WrongServiceRange,
                    format!("a pod on {node} sees the API at {host:?}, not at {planned}"),
                ),
            }
        });
        let no_api = result(message, "api").err().map(|why| {
            fault(
                Cause::ServiceUnreachable,
                format!("a pod on {node} cannot reach its API: {why}"),
            )
        });
        let resolved = format!(
            "kubernetes.default is {}",
            result(message, "dns").unwrap_or_default()
        );
        let peer = match &seen.targets.peer {
            Some(peer) => self.reached(
                PEER,
                result(message, "peer"),
                node,
                &peer.partition.to_string(),
            ),
            None => Check::skipped(
                PEER,
                tp,
                Skip::Blocked,
                "no other resource partition runs a probe",
            ),
        };
        vec![
            Check::of(SCHEDULED, tp, [], format!("ran on {node}")),
            Check::of("probe-address", tp, misplaced, address),
            Check::of("probe-service-host", tp, wrong_host, host),
            Check::of(
                "probe-api",
                tp,
                no_api,
                "reached it over verified TLS with its own token",
            ),
            Check::of(DNS, tp, self.dns_fault(message, node), resolved),
            peer,
            Check::of(
                FROM_API,
                tp,
                seen.from_api.to_vec(),
                format!("reached a pod on {}", seen.server.node()),
            ),
            self.neighbour(seen, message),
        ]
    }

    fn neighbour(&self, seen: &Seen, message: &str) -> Check {
        let (own, other) = (seen.client.node(), seen.server.node());
        let skipped = |skip, why| Check::skipped(NEIGHBOUR, self.tp.id, skip, why);
        match seen.targets.schedulable_nodes {
            None => skipped(Skip::Blocked, NO_API),
            Some(0 | 1) => skipped(Skip::NotApplicable, "no second node is schedulable"),
            Some(_) if own == other => skipped(Skip::Blocked, "both pods ran on one node"),
            Some(_) => self.reached(NEIGHBOUR, result(message, "neighbour"), own, other),
        }
    }

    fn reached(
        &self,
        id: &'static str,
        result: Result<&str, &str>,
        node: &str,
        place: &str,
    ) -> Check {
        let fault = |why| {
            Fault::new(
                Cause::PodNetworkDown,
                format!("a pod on {node} cannot reach one on {place}: {why}"),
            )
            .on(node)
        };
        Check::of(
            id,
            self.tp.id,
            result.err().map(fault),
            format!("reached a pod on {place}"),
        )
    }
}
