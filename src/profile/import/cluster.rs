//! The cluster as a whole: its name, provider, release, layout and network.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use super::draft::Draft;
use super::settings::{Given, Settings};
use super::variables::{Cloud, Fate};
use crate::profile::{API_VERSION, MAX_PARTITIONS, check_format};

const MAX_NAME: usize = 30;
const NO_SCALE_OUT: &str =
    "No scale-out was asked for (SCALEOUT_CLUSTER is not true), so kube-up would make one master.";
const SMALLEST_LAYOUT: &str =
    "This is the smallest layout instead: 1 x 1, which has two masters, without a proxy.";

pub struct Layout {
    pub scales_out: bool,
    pub tps: Given<u32>,
    pub rps: Given<u32>,
}

pub fn identity(settings: &mut Settings, draft: &mut Draft) {
    let cloud = settings.parsed("KUBERNETES_PROVIDER", |text| match text {
        "gce" => Ok(Cloud::Gce),
        "aws" => Ok(Cloud::Aws),
        _ => Err("is no provider that scaleout has; use gce or aws".into()),
    });
    settings.cloud = cloud.map_or(Cloud::Gce, |cloud| cloud.value);
    draft.set("apiVersion", &Given::fixed(API_VERSION));
    let mut name = settings.text_or(
        &format!("KUBE_{}_INSTANCE_PREFIX", settings.cloud.title()),
        "kubernetes",
    );
    if name.value.len() > MAX_NAME && check_format("label", &name.value).is_ok() {
        name.value = name.value[..MAX_NAME].trim_end_matches('-').into();
        settings.notes.push(format!(
            "the name is cut to {MAX_NAME} characters; check that no other cluster has it"
        ));
    }
    draft.text("name", &name);
    match settings.cloud {
        Cloud::Gce => gce(settings, draft),
        Cloud::Aws => aws(settings, draft),
    }
    draft.set("release.distribution", &Given::fixed("arktos"));
    draft.text("release.version", &Given::fixed("1.0.0".into()));
    let tarball = Given::fixed("_output/release-tars/kubernetes-server-linux-amd64.tar.gz");
    draft
        .set("release.source", &tarball)
        .comment("from this file's folder, or give --release");
}

fn gce(settings: &mut Settings, draft: &mut Draft) {
    // It is often the output of gcloud, and a plan does not need it.
    let is_readable = settings
        .variables
        .get("PROJECT")
        .is_some_and(|setting| setting.value.is_ok());
    if let Some(project) = is_readable.then(|| settings.text("PROJECT")).flatten() {
        draft.text("provider.gce.project", &project);
    } else {
        let placeholder = Given::fixed("my-project");
        draft
            .set("provider.gce.project", &placeholder)
            .comment("PLACEHOLDER: put your project ID here");
        settings.explain(
            "PROJECT",
            Fate::NotReproduced,
            "its value is not written out",
        );
        settings.notes.push(
            "provider.gce.project is a placeholder; `gcloud config get project` prints yours"
                .into(),
        );
    }
    draft.text(
        "provider.gce.zone",
        &settings.text_or("KUBE_GCE_ZONE", "us-central1-b"),
    );
    if settings.is("KUBE_DELETE_NETWORK", "false").value {
        draft
            .text(
                "provider.gce.network",
                &settings.text_or("KUBE_GCE_NETWORK", "default"),
            )
            .comment("must exist; never deleted");
        if let Some(subnet) = settings.text("SUBNETWORK") {
            draft.text("provider.gce.subnet", &subnet);
        }
    } else {
        let detail = "the cluster gets its own network, which `down` deletes; `provider.gce.network` names an existing one";
        for name in ["KUBE_GCE_NETWORK", "SUBNETWORK", "KUBE_DELETE_NETWORK"] {
            settings.explain(name, Fate::NotReproduced, detail);
        }
    }
    let private = settings.is("KUBE_GCE_PRIVATE_CLUSTER", "true");
    draft.set("provider.gce.publicNodes", &private.with(!private.value));
    for name in ["KUBE_GCE_ENABLE_IP_ALIASES", "CREATE_CUSTOM_NETWORK"] {
        if let Some(row) = super::variables::find(name)
            && !settings.is(name, "true").value
        {
            settings.explain(name, Fate::NotReproduced, row.detail);
        }
    }
}

fn aws(settings: &mut Settings, draft: &mut Draft) {
    draft.text(
        "provider.aws.zone",
        &settings.text_or("KUBE_AWS_ZONE", "us-west-2a"),
    );
    for (name, field) in [
        ("VPC_ID", "provider.aws.vpc"),
        ("SUBNET_ID", "provider.aws.subnet"),
    ] {
        if let Some(id) = settings.text(name) {
            draft.text(field, &id).comment("must exist; never deleted");
        }
    }
    let private = settings.is("KUBE_ENABLE_NODE_PUBLIC_IP", "false");
    draft.set("provider.aws.publicNodes", &private.with(!private.value));
}

pub fn layout(settings: &mut Settings, draft: &mut Draft) -> Layout {
    let asked = settings.is("SCALEOUT_CLUSTER", "true");
    if !asked.value {
        draft
            .heading
            .extend([NO_SCALE_OUT.into(), SMALLEST_LAYOUT.into()]);
        settings
            .notes
            .insert(0, format!("{NO_SCALE_OUT} {SMALLEST_LAYOUT}"));
        settings.explain_given(
            &asked,
            Fate::Carried,
            "no scale-out: the smallest layout, without a proxy",
        );
        for name in [
            "SCALEOUT_TP_COUNT",
            "SCALEOUT_RP_COUNT",
            "SCALEOUTSERVER_SIZE",
        ] {
            settings.explain(
                name,
                Fate::NoEffect,
                "counts only with SCALEOUT_CLUSTER=true",
            );
        }
    } else if settings.cloud == Cloud::Aws {
        settings.notes.push(
            "kube-up ignores SCALEOUT_CLUSTER on AWS; this profile scales out as asked".into(),
        );
    }
    let mut count = |name| {
        asked
            .value
            .then(|| settings.number(name))
            .flatten()
            .unwrap_or(Given::fixed(1))
    };
    Layout {
        scales_out: asked.value,
        tps: count("SCALEOUT_TP_COUNT"),
        rps: count("SCALEOUT_RP_COUNT"),
    }
}

/// Returns whether the pod network is Mizar.
pub fn network(settings: &mut Settings, draft: &mut Draft) -> bool {
    let provider = settings.parsed("NETWORK_PROVIDER", |text| match text {
        "mizar" => Ok("mizar"),
        "cni" | "flannel" | "kubenet" | "bridge" | "flat" | "none" => Ok("flat"),
        _ => Err(
            "is no pod network that scaleout has; use mizar, or unset it for flat networking"
                .into(),
        ),
    });
    let provider = provider.unwrap_or(Given::fixed("flat"));
    draft.set("network.provider", &provider);
    if let Some(disabled) = settings.text("DISABLE_NETWORK_SERVICE_SUPPORT") {
        draft.set("network.serviceSupport", &disabled.with(false));
        if disabled.value != "true" {
            let note = "service support is off: kube-up takes any DISABLE_NETWORK_SERVICE_SUPPORT for true, even `false`";
            settings.notes.push(note.into());
        }
    }
    let has_subnet = settings.source("SUBNET_ID").is_some();
    let node_range = if has_subnet {
        "SUBNET_CIDR"
    } else {
        "NODE_IP_RANGE"
    };
    if has_subnet {
        draft
            .set("network.nodeCidr", &Given::fixed("10.40.0.0/22"))
            .comment("the range of your subnet")
            .comment_out();
    } else {
        settings.explain(
            "SUBNET_CIDR",
            Fate::NotReproduced,
            "`network.nodeCidr` is divided into several subnets",
        );
    }
    for (name, field) in [
        (node_range, "nodeCidr"),
        ("CLUSTER_IP_RANGE", "podCidr"),
        ("KUBE_DNS_DOMAIN", "dnsDomain"),
    ] {
        if let Some(given) = settings.text(name) {
            draft.text(&format!("network.{field}"), &given);
        }
    }
    if let Some(range) = settings
        .text("HTTP_API_CIDR")
        .filter(|range| !range.value.ends_with("/0"))
    {
        draft.list("network.allowedCidrs", &range);
    } else {
        let example = Given::fixed("[203.0.113.0/24]");
        draft
            .set("network.allowedCidrs", &example)
            .comment("`up` needs your own addresses here")
            .comment_out();
        settings.explain(
            "HTTP_API_CIDR",
            Fate::NotReproduced,
            "the firewall is not opened to the whole internet",
        );
        settings.notes.push(
            "kube-up's firewall is open to everyone; list your addresses in network.allowedCidrs"
                .into(),
        );
    }
    provider.value == "mizar"
}

/// Ranges that were chosen, divided among the tenant partitions as kube-up divides them.
pub fn partition_ranges(
    settings: &mut Settings,
    draft: &mut Draft,
    layout: &Layout,
    is_mizar: bool,
) {
    let count = layout.tps.value.clamp(1, MAX_PARTITIONS);
    let field = |tp: u32, name: &str| format!("tenantPartitions.overrides.tp-{tp}.{name}");
    let name = if settings.cloud == Cloud::Gce {
        "SERVICE_CLUSTER_IP_RANGE_BASE"
    } else {
        "SERVICE_CLUSTER_IP_RANGE"
    };
    let range = |text: &str| {
        check_format("cidr", text)
            .and_then(|()| text.parse::<Ipv4Net>().map_err(|why| why.to_string()))
    };
    if let Some(base) = settings.parsed(name, range) {
        for tp in 1..=count {
            let start = Ipv4Addr::from(u32::from(base.value.addr()).wrapping_add((tp - 1) << 16));
            draft.set(
                &field(tp, "serviceCidr"),
                &base.with(format!("{start}/{}", base.value.prefix_len())),
            );
        }
    }
    if !is_mizar {
        for name in ["VPC_RANGE_START", "VPC_RANGE_END"] {
            settings.explain(
                name,
                Fate::NoEffect,
                "counts only with NETWORK_PROVIDER=mizar",
            );
        }
        return;
    }
    let (start, end) = (
        settings.number("VPC_RANGE_START"),
        settings.number("VPC_RANGE_END"),
    );
    let Some(given) = start.clone().or(end.clone()) else {
        return;
    };
    let (start, end) = (
        start.map_or(11, |start| start.value),
        end.map_or(99, |end| end.value),
    );
    let share = end.saturating_sub(start) / count;
    for tp in 1..=count {
        let first = start
            .saturating_add(share * (tp - 1))
            .saturating_add((tp > 1).into());
        let last = if tp == count { end } else { start + share * tp };
        draft.text(
            &field(tp, "vpcRange"),
            &given.with(format!("{first}-{last}")),
        );
    }
}
