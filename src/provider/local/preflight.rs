//! What this host lacks to run a cluster, each with the command that fixes it.

use super::host::{self, Accelerator};
use super::{image, kinds_in, vm};
use crate::blueprint::{Blueprint, Group, Role};
use crate::engine::Change;
use crate::profile::MachineKind;
use crate::programs;

pub fn problems(blueprint: &Blueprint, changes: &[&Change]) -> Vec<String> {
    if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        return vec![
            "the local provider needs Linux on x86-64; use a cloud provider, or run scaleout in such a VM".into(),
        ];
    }
    let mut problems = Vec::new();
    if !rustix::process::geteuid().is_root() {
        problems.push("local machines need root; run: sudo env \"PATH=$PATH\" scaleout up".into());
    }
    problems.extend(missing_programs(blueprint));
    problems.extend(unfit_containers(blueprint));
    if host::has_vms(&blueprint.profile)
        && let Err(error) = Accelerator::choose()
    {
        problems.push(format!("{error}; {}", error.remedy().unwrap_or_default()));
    }
    let starting = changes
        .iter()
        .filter_map(|change| blueprint.group(change.to_write()?.runs.as_ref()?.group()));
    let needed: u64 = starting.map(|group| memory_mib(blueprint, group)).sum();
    if let Some(available) = available_mib().filter(|available| *available < needed) {
        problems.push(format!("the machines need about {needed} MiB of memory and {available} MiB is available; plan fewer, or free some (`scaleout list` shows other clusters)"));
    }
    problems
}

fn missing_programs(blueprint: &Blueprint) -> Vec<String> {
    let kinds = kinds_in(blueprint);
    let mut needed = vec![
        ("ip", "iproute2"),
        ("unshare", "util-linux"),
        ("nsenter", "util-linux"),
    ];
    if kinds.contains(&MachineKind::Container) {
        needed.push(("systemd-nspawn", "systemd-container"));
    }
    if kinds.contains(&MachineKind::Vm) {
        needed.extend([
            ("qemu-system-x86_64", "qemu-system-x86"),
            ("qemu-img", "qemu-utils"),
            ("ssh", "openssh-client"),
        ]);
    }
    if kinds.iter().any(|kind| !image::path(*kind).is_dir()) {
        needed.extend([
            ("mmdebstrap", "mmdebstrap debian-archive-keyring"),
            ("systemctl", "systemd"),
        ]);
    }
    if blueprint
        .profile
        .provider
        .local
        .as_ref()
        .is_some_and(|local| local.outbound)
    {
        needed.extend([
            ("slirp4netns", "slirp4netns"),
            ("iptables-restore", "iptables"),
        ]);
    }
    let missing = needed
        .into_iter()
        .filter(|(program, _)| programs::find(program).is_none());
    missing
        .map(|(program, package)| {
            format!("{program} is not installed; run: apt-get install {package}")
        })
        .collect()
}

/// Containers that run a kubelet live with this host's kernel.
fn unfit_containers(blueprint: &Blueprint) -> Vec<String> {
    let profile = &blueprint.profile;
    let mut problems = Vec::new();
    for (role, field) in [(Role::Node, "nodes"), (Role::TpMaster, "masters")] {
        let runs_kubelet = role == Role::Node || profile.is_mizar();
        if !runs_kubelet || host::kind_of(profile, role) == MachineKind::Vm {
            continue;
        }
        let remedy = format!("set provider.local.{field}: vm");
        if !host::can_run_kubelet(profile) {
            problems.push(format!(
                "the kubelet of {} {} cannot run on cgroup v{}, which containers share with this host; {remedy}",
                profile.release.distribution.name(),
                profile.version(),
                host::cgroup_version()
            ));
        }
        let random_bits = std::fs::read_to_string("/proc/sys/vm/mmap_rnd_bits").unwrap_or_default();
        if profile.is_mizar() && random_bits.trim().parse::<u8>().is_ok_and(|bits| bits > 28) {
            problems.push(format!(
                "Mizar's programs crash at random with this host's vm.mmap_rnd_bits; run: sysctl vm.mmap_rnd_bits=28, or {remedy}"
            ));
        }
    }
    problems
}

/// All that a VM may use, and what an idle container was seen to use, rounded up.
fn memory_mib(blueprint: &Blueprint, group: &Group) -> u64 {
    match (host::kind_of(&blueprint.profile, group.role), group.role) {
        (MachineKind::Vm, _) => vm::memory_mib(blueprint, group),
        (_, Role::TpMaster | Role::RpMaster) => 600,
        (_, Role::Proxy) => 100,
        (_, Role::Node) => 250 + 25 * u64::from(group.hollow_nodes()),
    }
}

fn available_mib() -> Option<u64> {
    let meminfo = std::fs::read_to_string("/proc/meminfo").ok()?;
    let kib: u64 = meminfo
        .lines()
        .find_map(|line| line.strip_prefix("MemAvailable:"))?
        .split_whitespace()
        .next()?
        .parse()
        .ok()?;
    Some(kib / 1024)
}
