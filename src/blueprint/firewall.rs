//! What may reach which machines, in terms that every cloud can express. Everything else is closed.

use std::fmt;

use ipnet::Ipv4Net;

use super::{API_PORT, Blueprint, PROXY_PORT, Role};

const VXLAN_PORT: u16 = 4789;

#[derive(Clone, Debug, PartialEq)]
pub struct FirewallRule {
    /// A short label, unique in the cluster.
    pub name: &'static str,
    pub sources: Vec<Ipv4Net>,
    pub targets: Vec<Role>,
    pub protocol: Protocol,
    /// Whether the sources are outside the cluster.
    pub public: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Protocol {
    All,
    /// First and last port of each span.
    Tcp(Vec<(u16, u16)>),
    Udp(u16),
}

impl Blueprint {
    /// Rules without a source or a target are left out: to GCE, no source means everyone.
    pub fn firewall_rules(&self) -> Vec<FirewallRule> {
        let profile = &self.profile;
        let outside = || Ipv4Net::aggregate(&profile.network.allowed_cidrs);
        let mut inside = vec![self.node_cidr];
        if !self.has_overlay() && !profile.is_mizar() {
            inside.extend(self.pod_ranges());
        }
        let masters = [Role::TpMaster, Role::RpMaster];
        let peers: &[Role] = if profile.is_mizar() {
            &[Role::Node, Role::TpMaster]
        } else {
            &[Role::Node]
        };
        let overlay_masters: &[Role] = if self.has_overlay() && !profile.is_mizar() {
            &[Role::TpMaster]
        } else {
            &[]
        };
        let ports =
            |ports: &[u16]| Protocol::Tcp(ports.iter().map(|port| (*port, *port)).collect());
        let balanced = self
            .control_planes
            .iter()
            .filter(|control_plane| control_plane.is_replicated())
            .map(|control_plane| control_plane.balancer_port);
        let balancer_span = balanced.clone().min().zip(balanced.max());
        let proxy_ports = || {
            Protocol::Tcp(
                profile
                    .routes_tenants()
                    .then_some((PROXY_PORT, PROXY_PORT))
                    .into_iter()
                    .chain(balancer_span)
                    .collect(),
            )
        };
        let ssh = || {
            ports(if profile.ssh.public_keys.is_empty() {
                &[]
            } else {
                &[22]
            })
        };
        let rule = |name, sources, targets: &[Role], protocol, public| {
            let targets = targets
                .iter()
                .copied()
                .filter(|role| self.groups.iter().any(|group| group.role == *role))
                .collect();
            FirewallRule {
                name,
                sources,
                targets,
                protocol,
                public,
            }
        };
        let rules = [
            rule("api", outside(), &masters, ports(&[API_PORT]), true),
            rule("proxy", outside(), &[Role::Proxy], proxy_ports(), true),
            rule("ssh", outside(), &Role::ALL, ssh(), true),
            rule(
                "inner-api",
                inside.clone(),
                &masters,
                ports(&[API_PORT]),
                false,
            ),
            rule(
                "inner-proxy",
                inside.clone(),
                &[Role::Proxy],
                proxy_ports(),
                false,
            ),
            // etcd, and the metrics of the controller manager and scheduler.
            rule(
                "masters",
                vec![self.master_range],
                &masters,
                Protocol::Tcp(vec![(2379, 2380), (10257, 10259)]),
                false,
            ),
            rule(
                "overlay",
                vec![self.node_cidr],
                overlay_masters,
                Protocol::Udp(VXLAN_PORT),
                false,
            ),
            rule("nodes", inside, peers, Protocol::All, false),
        ];
        let is_empty = |rule: &FirewallRule| {
            rule.sources.is_empty()
                || rule.targets.is_empty()
                || rule.protocol == Protocol::Tcp(Vec::new())
        };
        rules.into_iter().filter(|rule| !is_empty(rule)).collect()
    }
}

impl Protocol {
    pub fn name(&self) -> &'static str {
        match self {
            Self::All => "all",
            Self::Tcp(_) => "tcp",
            Self::Udp(_) => "udp",
        }
    }

    /// Such as `443` and `2379-2380`.
    pub fn ports(&self) -> Vec<String> {
        let span = |(first, last): &(u16, u16)| {
            if first == last {
                first.to_string()
            } else {
                format!("{first}-{last}")
            }
        };
        match self {
            Self::All => Vec::new(),
            Self::Tcp(spans) => spans.iter().map(span).collect(),
            Self::Udp(port) => vec![port.to_string()],
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::All => f.write_str(self.name()),
            Self::Tcp(_) | Self::Udp(_) => write!(f, "{}:{}", self.name(), self.ports().join(",")),
        }
    }
}
