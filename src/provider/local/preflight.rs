//! What this host lacks to run a cluster, each with the command that mends it.

use std::path::Path;

use super::{MACHINE, image};
use crate::blueprint::{Blueprint, Group, Role};
use crate::engine::Change;
use crate::profile::Version;
use crate::programs;

pub fn problems(blueprint: &Blueprint, changes: &[Change]) -> Vec<String> {
    let mut problems = host_problems(blueprint);
    let starting = changes.iter().filter(|change| change.resource.kind == MACHINE && change.is_pending());
    let needed: u64 =
        starting.filter_map(|change| blueprint.group(change.resource.group.as_ref()?)).map(memory_mib).sum();
    if let Some(available) = available_mib().filter(|available| *available < needed) {
        problems.push(format!("the machines need about {needed} MiB of memory and {available} MiB is available; plan fewer, or free some (`scaleout list` shows other clusters)"));
    }
    problems
}

fn host_problems(blueprint: &Blueprint) -> Vec<String> {
    if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        return vec![
            "the local provider needs Linux on x86-64; use a cloud provider, or run scaleout in such a VM".into(),
        ];
    }
    let profile = &blueprint.profile;
    let mut problems = Vec::new();
    if !rustix::process::geteuid().is_root() {
        problems.push("local machines need root; run: sudo env \"PATH=$PATH\" scaleout up".into());
    }
    let mut needed = vec![
        ("systemd-nspawn", "systemd-container"),
        ("ip", "iproute2"),
        ("unshare", "util-linux"),
        ("nsenter", "util-linux"),
    ];
    needed.extend((!image::path().is_dir()).then_some(("mmdebstrap", "mmdebstrap debian-archive-keyring")));
    if profile.provider.local.as_ref().is_some_and(|local| local.outbound) {
        needed.extend([("slirp4netns", "slirp4netns"), ("iptables-restore", "iptables")]);
    }
    for (program, package) in needed.into_iter().filter(|(program, _)| programs::find(program).is_none()) {
        problems.push(format!("{program} is not installed; run: apt-get install {package}"));
    }
    let has_v2 = Path::new("/sys/fs/cgroup/cgroup.controllers").exists();
    let switch = |unified: u8| {
        format!(
            "add systemd.unified_cgroup_hierarchy={unified} to GRUB_CMDLINE_LINUX in /etc/default/grub, then run: update-grub && reboot"
        )
    };
    if profile.is_arktos() && has_v2 {
        problems.push(format!("Arktos' kubelet needs cgroup v1 and this host has v2; {}", switch(0)));
    } else if !profile.is_arktos() && profile.version() >= Version(1, 35, 0) && !has_v2 {
        problems
            .push(format!("from 1.35 the kubelet refuses cgroup v1, which this host has; use 1.34, or {}", switch(1)));
    }
    problems
}

/// What idle machines were seen to use, rounded up.
fn memory_mib(group: &Group) -> u64 {
    match group.role {
        Role::TpMaster | Role::RpMaster => 600,
        Role::Proxy => 100,
        Role::Node => 250 + 25 * u64::from(group.hollow_nodes()),
    }
}

fn available_mib() -> Option<u64> {
    let meminfo = std::fs::read_to_string("/proc/meminfo").ok()?;
    let kib: u64 =
        meminfo.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?.split_whitespace().next()?.parse().ok()?;
    Some(kib / 1024)
}
