//! A component's command line: scaleout's flags, then the profile's, cluster before role before partition.

use std::collections::BTreeMap;

use super::Builder;
use super::spec::Artifact;
use crate::id::PartitionId;
use crate::profile::{Component, Components, Problem, Profile, Version};

#[derive(Clone, Copy, PartialEq)]
pub enum Program {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    NetworkController,
    Kubelet,
    KubeProxy,
    Kubemark,
}

use Program::*;

const ADMISSION_PLUGINS: &str = "enable-admission-plugins";

/// Flags that wire partitions together, carry identity, or would open what is closed. `*` ends a prefix.
const WIRING: &[&str] = &[
    "address",
    "advertise-*",
    "allocate-node-cidrs",
    "authentication-kubeconfig",
    "authorization-kubeconfig",
    "authorization-mode",
    "authorization-policy-file",
    "basic-auth-file",
    "bind-address",
    "bootstrap-kubeconfig",
    "cert-file",
    "client-ca-file",
    "client-cert-auth",
    "cloud-provider",
    "cluster-cidr",
    "cluster-signing-cert-file",
    "cluster-signing-key-file",
    "config",
    "container-runtime",
    "container-runtime-endpoint",
    "data-dir",
    "etcd-cafile",
    "etcd-certfile",
    "etcd-keyfile",
    "etcd-servers",
    "hostname-override",
    "initial-advertise-peer-urls",
    "initial-cluster*",
    "insecure-*",
    "key-file",
    "kube-apiserver-ip",
    "kube-apiserver-port",
    "kubeconfig",
    "kubelet-certificate-authority",
    "kubelet-client-*",
    "kubelet-port",
    "listen-client-urls",
    "listen-peer-urls",
    "master",
    "morph",
    "name",
    "node-ip",
    "node-labels",
    "peer-*",
    "port",
    "resource-name-salt",
    "resource-providers",
    "resource-server-kubeconfig",
    "root-ca-file",
    "secure-port",
    "service-account-key-file",
    "service-account-private-key-file",
    "service-account-signing-key-file",
    "service-cluster-ip-range",
    "tenant-server-kubeconfig*",
    "tls-cert-file",
    "tls-private-key-file",
    "token-auth-file",
    "trusted-ca-file",
    "vpc-range-*",
];

impl Program {
    const ALL: [Self; 8] = [
        Etcd,
        ApiServer,
        ControllerManager,
        Scheduler,
        NetworkController,
        Kubelet,
        KubeProxy,
        Kubemark,
    ];

    /// Its binary, and its key under `components`.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Etcd => ("etcd", "etcd"),
            ApiServer => ("kube-apiserver", "apiServer"),
            ControllerManager => ("kube-controller-manager", "controllerManager"),
            Scheduler => ("kube-scheduler", "scheduler"),
            NetworkController => ("arktos-network-controller", "networkController"),
            Kubelet => ("kubelet", "kubelet"),
            KubeProxy => ("kube-proxy", "kubeProxy"),
            Kubemark => ("kubemark", "kubemark"),
        }
    }

    fn settings(self, components: &Components) -> &Component {
        match self {
            Etcd => &components.etcd,
            ApiServer => &components.api_server,
            ControllerManager => &components.controller_manager,
            Scheduler => &components.scheduler,
            NetworkController => &components.network_controller,
            Kubelet => &components.kubelet,
            KubeProxy => &components.kube_proxy,
            Kubemark => &components.kubemark,
        }
    }

    fn takes_gates(self) -> bool {
        !matches!(self, Etcd | NetworkController | Kubemark)
    }
}

#[derive(Default)]
pub struct Flags(BTreeMap<String, String>);

impl Flags {
    pub fn set(&mut self, name: &str, value: impl ToString) -> &mut Self {
        self.0.insert(name.into(), value.to_string());
        self
    }

    /// A profile's plugins come on top of the cluster's, unless it disables one of those by name.
    fn add_admission_plugins(&mut self, needed: &str) {
        let listed = |flag: &str| {
            self.0
                .get(flag)
                .map_or("", String::as_str)
                .split(',')
                .map(str::trim)
        };
        let disabled: Vec<&str> = listed("disable-admission-plugins").collect();
        let mut plugins = Vec::new();
        for plugin in needed.split(',').chain(listed(ADMISSION_PLUGINS)) {
            if !plugin.is_empty() && !plugins.contains(&plugin) && !disabled.contains(&plugin) {
                plugins.push(plugin);
            }
        }
        let plugins = plugins.join(",");
        self.set(ADMISSION_PLUGINS, plugins);
    }
}

impl Builder<'_> {
    /// The settings that apply on this machine, weakest first.
    fn layers(&self, program: Program) -> Vec<Component> {
        let profile = &self.blueprint.profile;
        let mut layers = vec![&profile.components];
        match self.group.partition {
            Some(id @ PartitionId::Tenant(_)) => {
                layers.push(&profile.tenant_partitions.components);
                layers.extend(profile.tp_override(id).map(|own| &own.components));
            }
            Some(id @ PartitionId::Resource(_)) => {
                layers.push(&profile.resource_partitions.components);
                layers.extend(profile.rp_override(id).map(|own| &own.components));
            }
            None => {}
        }
        layers
            .into_iter()
            .map(|layer| program.settings(layer).clone())
            .collect()
    }

    /// Only a cluster from before etcd was pinned has no version, and it keeps what it runs.
    fn etcd_binary(&mut self) -> String {
        let pinned = self.blueprint.profile.release.etcd_version;
        if pinned.is_none() && self.has_usable_etcd_package() {
            self.spec.packages.insert("etcd-server");
            return "/usr/bin/etcd".into();
        }
        self.spec.binary(
            "etcd",
            Artifact::Etcd(pinned.unwrap_or(Version::new(3, 4, 16))),
        )
    }

    /// Ubuntu's is older than the 3.4 that API servers expect, and an image's ID does not say which it is.
    fn has_usable_etcd_package(&self) -> bool {
        let image = &self.group.image;
        if self.blueprint.defaults.trusts_unknown_images {
            return !image.contains("ubuntu");
        }
        image
            .rsplit('/')
            .next()
            .is_some_and(|name| name.starts_with("debian-"))
    }

    pub(super) fn command(&mut self, program: Program, mut flags: Flags) -> Vec<String> {
        let profile = &self.blueprint.profile;
        let (name, _) = program.names();
        let mut gates = BTreeMap::new();
        if program.takes_gates() {
            gates.extend(arktos_gates(profile).map(|gate| (gate.to_string(), true)));
            gates.extend(profile.feature_gates.clone());
        }
        if let Some(level) = profile.log_level
            && program != Etcd
        {
            flags.set("v", level);
        }
        let mut own_binary = None;
        let needed_plugins = flags.0.get(ADMISSION_PLUGINS).cloned();
        for layer in self.layers(program) {
            flags.0.extend(layer.flags);
            gates.extend(layer.feature_gates);
            own_binary = layer.binary.or(own_binary);
        }
        if let Some(needed) = needed_plugins {
            flags.add_admission_plugins(&needed);
        }
        if !gates.is_empty() {
            flags.set(
                "feature-gates",
                gates
                    .iter()
                    .map(|(gate, on)| format!("{gate}={on}"))
                    .collect::<Vec<_>>()
                    .join(","),
            );
        }
        let binary = match own_binary {
            Some(path) => self.spec.binary(name, Artifact::File(path)),
            None if program == Etcd => self.etcd_binary(),
            None => self.spec.binary(name, Artifact::Release(name)),
        };
        [binary]
            .into_iter()
            .chain(
                flags
                    .0
                    .iter()
                    .map(|(flag, value)| format!("--{flag}={value}")),
            )
            .collect()
    }
}

fn arktos_gates(profile: &Profile) -> impl Iterator<Item = &'static str> {
    let gates = [
        ("ExperimentalCriticalPodAnnotation", true),
        ("WorkloadInfoDefaulting", true),
        ("MandatoryArktosNetwork", profile.service_support()),
        ("MizarVPCRangeNoOverlap", profile.is_mizar()),
    ];
    gates
        .into_iter()
        .filter(|(_, wanted)| *wanted && profile.flavor().has_tenants)
        .map(|(gate, _)| gate)
}

pub fn problems(profile: &Profile) -> Vec<Problem> {
    let (tps, rps) = (&profile.tenant_partitions, &profile.resource_partitions);
    let mut sections = vec![(String::new(), &profile.components)];
    sections.extend([
        ("tenantPartitions.".into(), &tps.components),
        ("resourcePartitions.".into(), &rps.components),
    ]);
    sections.extend(tps.overrides.iter().map(|(name, own)| {
        (
            format!("tenantPartitions.overrides.{name}."),
            &own.components,
        )
    }));
    sections.extend(rps.overrides.iter().map(|(name, own)| {
        (
            format!("resourcePartitions.overrides.{name}."),
            &own.components,
        )
    }));
    let mut problems = gate_problems("featureGates", &profile.feature_gates);
    for (section, components) in sections {
        for program in Program::ALL {
            let (field, settings) = (
                format!("{section}components.{}", program.names().1),
                program.settings(components),
            );
            let refused = |(flag, value): (&String, &String)| {
                Some(Problem::new(
                    format!("{field}.flags.{}", flag.escape_debug()),
                    refusal(profile, flag, value)?,
                ))
            };
            problems.extend(settings.flags.iter().filter_map(refused));
            problems.extend(gate_problems(
                &format!("{field}.featureGates"),
                &settings.feature_gates,
            ));
            if !program.takes_gates() && !settings.feature_gates.is_empty() {
                problems.push(Problem::new(
                    format!("{field}.featureGates"),
                    "this component has no feature gates; remove them",
                ));
            }
        }
    }
    problems
}

fn refusal(profile: &Profile, flag: &str, value: &str) -> Option<&'static str> {
    let is_wiring = WIRING.iter().any(|wired| {
        wired
            .strip_suffix('*')
            .map_or(flag == *wired, |prefix| flag.starts_with(prefix))
    });
    let has_replicas = || {
        profile
            .partition_ids()
            .into_iter()
            .any(|id| profile.master(id).replicas > Some(1))
    };
    if flag.starts_with('-') {
        Some("write the flag's name without its leading dashes")
    } else if flag.is_empty()
        || !flag
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
    {
        Some("is not a flag's name; use lower-case letters, digits and hyphens")
    } else if flag == "feature-gates" {
        Some("would drop the gates that the cluster needs; use `featureGates`")
    } else if is_wiring {
        Some("wires the cluster together or keeps it closed, so scaleout sets it; remove it")
    } else if flag == "leader-elect" && value != "true" && has_replicas() {
        Some("replicated masters need leader election; remove this")
    } else {
        None
    }
}

fn gate_problems(field: &str, gates: &BTreeMap<String, bool>) -> Vec<Problem> {
    let malformed = gates
        .keys()
        .filter(|gate| gate.is_empty() || !gate.chars().all(|c| c.is_ascii_alphanumeric()));
    malformed
        .map(|gate| {
            Problem::new(
                format!("{field}.{}", gate.escape_debug()),
                "is not a gate's name; write it like `NodeLease: true`",
            )
        })
        .collect()
}
