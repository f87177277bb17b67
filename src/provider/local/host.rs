//! What this computer can run: which kind of machine a release needs here, and how fast a VM would be.

use std::path::Path;

use crate::blueprint::Role;
use crate::error::{Error, Result};
use crate::profile::{MachineKind, Profile};

const ACCELERATOR_VARIABLE: &str = "SCALEOUT_VM_ACCELERATOR";

#[derive(Clone, Copy, PartialEq)]
pub enum Accelerator {
    Kvm,
    /// Software emulation, about twenty times slower.
    Tcg,
}

impl Accelerator {
    pub fn choose() -> Result<Self> {
        let has_kvm = || {
            std::fs::File::options()
                .read(true)
                .write(true)
                .open("/dev/kvm")
                .is_ok()
        };
        match std::env::var_os(ACCELERATOR_VARIABLE)
            .unwrap_or_default()
            .to_string_lossy()
            .as_ref()
        {
            "" | "kvm" if has_kvm() => Ok(Self::Kvm),
            "" | "tcg" => Ok(Self::Tcg),
            "kvm" => Err(Error::failed(format!(
                "{ACCELERATOR_VARIABLE} asks for kvm, and /dev/kvm cannot be opened"
            ))
            .hint("switch virtualization on in this host's firmware, or unset the variable")),
            other => Err(
                Error::invalid(format!("{ACCELERATOR_VARIABLE} is {other:?}"))
                    .hint("set it to tcg or kvm, or unset it"),
            ),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Kvm => "kvm",
            Self::Tcg => "tcg",
        }
    }
}

pub fn cgroup_version() -> u8 {
    if Path::new("/sys/fs/cgroup/cgroup.controllers").exists() {
        2
    } else {
        1
    }
}

/// A container shares this host's cgroups.
pub fn can_run_kubelet(profile: &Profile) -> bool {
    profile
        .flavor()
        .cgroup
        .is_none_or(|version| version == cgroup_version())
}

/// As the profile says. Its defaults for this host must have been filled in.
pub fn kind_of(profile: &Profile, role: Role) -> MachineKind {
    let settings = profile.provider.local.as_ref();
    settings
        .and_then(|local| {
            if role == Role::Node {
                local.nodes
            } else {
                local.masters
            }
        })
        .unwrap_or_default()
}

/// Chooses VMs where containers could not run the kubelet. Machines that are VMs already stay so.
pub fn fill_in_kinds(profile: &mut Profile, recorded: Option<&Profile>) {
    let needs_vms = !can_run_kubelet(profile);
    let masters_run_kubelets = profile.is_mizar();
    let was_vm = |role| recorded.is_some_and(|recorded| kind_of(recorded, role) == MachineKind::Vm);
    let Some(local) = &mut profile.provider.local else {
        return;
    };
    if needs_vms || was_vm(Role::Node) {
        local.nodes.get_or_insert(MachineKind::Vm);
    }
    if needs_vms && masters_run_kubelets || was_vm(Role::TpMaster) {
        local.masters.get_or_insert(MachineKind::Vm);
    }
}

pub fn has_vms(profile: &Profile) -> bool {
    [Role::Node, Role::TpMaster]
        .into_iter()
        .any(|role| kind_of(profile, role) == MachineKind::Vm)
}
