//! A local machine and its data disk.

use std::net::Ipv4Addr;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use super::folder::{Folder, Mark};
use super::host::{self, Accelerator};
use super::{
    DISK, IMAGE, KIND_FIELD, Local, MACHINE, container, image, network, network_id, process, vm,
};
use crate::blueprint::{Blueprint, Disk, Group};
use crate::engine::{OnChange, Resource};
use crate::error::{Error, Result};
use crate::home;
use crate::profile::MachineKind;
use crate::provider::{Inputs, Machine, RUNNING_FIELD};

/// Starts a command in a machine with nothing of the caller's environment.
pub const SHELL_ENVIRONMENT: [&str; 5] = [
    "/usr/bin/env",
    "-i",
    "HOME=/root",
    "TERM=xterm",
    "PATH=/opt/scaleout/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin",
];
/// How long a shutdown may take before the power is cut. Passing it is no failure.
const CONTAINER_GRACE: Duration = Duration::from_secs(20);
const VM_GRACE: Duration = Duration::from_secs(90);

fn disk_resource(group: &Group, disk: &Disk, kind: MachineKind) -> Resource {
    let keep = OnChange::Refuse("keep provider.local.masters as it was, or make a new cluster");
    let resource = Resource {
        holds_data: true,
        ..Resource::new(DISK, &group.name)
    }
    .field(KIND_FIELD, kind.name(), keep);
    match kind {
        MachineKind::Container => resource,
        MachineKind::Vm => resource.field("size", disk.size, OnChange::Grow),
    }
}

pub fn resources(blueprint: &Blueprint, group: &Group, inputs: &Inputs) -> Vec<Resource> {
    let kind = host::kind_of(&blueprint.profile, group.role);
    let disk = group
        .data_disk
        .as_ref()
        .map(|disk| disk_resource(group, disk, kind));
    let machine = |name: String| {
        let node = blueprint
            .rp(&group.partition)
            .and_then(|rp| blueprint.fixed_node(rp, &name));
        let address = group
            .address
            .or(node.map(|(address, _)| address))
            .unwrap_or(Ipv4Addr::UNSPECIFIED);
        let resource = Resource::new(MACHINE, name)
            .field("address", address, OnChange::Replace)
            .field(KIND_FIELD, kind.name(), OnChange::Replace)
            .field(RUNNING_FIELD, true, OnChange::Update)
            .after([
                format!("{IMAGE}/{}", image::name(kind)),
                network_id(blueprint.name()),
            ])
            .after(disk.as_ref().map(|disk| &disk.id));
        let spec = json!({
            "role": group.role.name(),
            "podBlock": node.map(|(_, block)| block),
            "hasDisk": disk.is_some(),
            "offset": network::offset(blueprint, group),
            "memoryMib": vm::memory_mib(blueprint, group),
            "bootScript": inputs.boot_scripts.get(&group.name),
        });
        Resource {
            spec,
            group: Some(group.name.clone()),
            ..resource
        }
    };
    disk.clone()
        .into_iter()
        .chain(group.fixed_names().into_iter().map(machine))
        .collect()
}

/// A machine that outlived its router is as good as off.
pub fn is_running(local: &Local, folder: &Folder) -> bool {
    process::is_ready(folder)
        && process::pid(&local.network())
            .is_some_and(|router| folder.read("router") == Some(router.to_string()))
}

pub fn describe(local: &Local, folder: &Folder, mark: &Mark) -> Machine {
    Machine {
        name: mark.name.clone(),
        group: mark.group.clone().unwrap_or_default(),
        address: mark.text("address").parse().ok(),
        // From its own record, which a master keeps while it waits to be removed.
        public_address: mark.spec["offset"]
            .as_u64()
            .and_then(|offset| network::access_address(&local.network(), offset as u32)),
        running: is_running(local, folder),
        handle: process::pid(folder)
            .map(|pid| pid.to_string())
            .unwrap_or_default(),
    }
}

pub async fn start(local: &Local, folder: &Folder) -> Result<()> {
    if is_running(local, folder) {
        return Ok(());
    }
    kill(local, folder).await?;
    let (mark, network_mark) = (folder.require_mark()?, local.network().require_mark()?);
    let router = process::pid(&local.network())
        .ok_or_else(|| Error::failed("the cluster's network is down").hint("run `scaleout up`"))?;
    let machine = describe(local, folder, &mark);
    let image = std::fs::read_link(local.folder(IMAGE, image::name(mark.kind())).join("root"))
        .unwrap_or_default();
    folder.link("image", &image)?;
    home::write_private(&folder.join("boot.sh"), mark.text("bootScript"))?;
    home::write_private(&folder.join("router"), router.to_string())?;
    let (nodes, address) = (
        network::node_range(&network_mark)?,
        machine.address.unwrap_or(Ipv4Addr::UNSPECIFIED),
    );
    let data_disk = (mark.spec["hasDisk"] == true).then(|| {
        local
            .folder(DISK, &mark.name)
            .join("data")
            .display()
            .to_string()
    });
    let mut variables = vec![
        ("NAME", machine.name.clone()),
        ("GROUP", machine.group),
        ("ROLE", mark.text("role").into()),
        (
            "CGROUP",
            format!("scaleout-{}-{}", mark.owner(), machine.name),
        ),
        ("STORE", local.store_path().display().to_string()),
        ("DATA_DISK", data_disk.unwrap_or_default()),
        ("ROUTER_PID", router.to_string()),
        ("ADDRESS", address.to_string()),
        // The same after a restart, so that neighbours' caches stay right.
        (
            "MAC",
            address
                .octets()
                .iter()
                .fold("02:5c".into(), |mac, octet| format!("{mac}:{octet:02x}")),
        ),
        (
            "PUBLIC_ADDRESS",
            machine
                .public_address
                .map(|address| address.to_string())
                .unwrap_or_default(),
        ),
        ("POD_BLOCK", mark.text("podBlock").into()),
        ("NODE_PREFIX", nodes.prefix_len().to_string()),
        ("GATEWAY", crate::blueprint::nth(nodes, 1).to_string()),
        (
            "NAMESERVER",
            network::nameserver(&network_mark)?.to_string(),
        ),
    ];
    let limit = local.limit;
    match mark.kind() {
        MachineKind::Container => {
            process::spawn(
                folder,
                &["--net", "--mount"],
                container::SCRIPT,
                &variables,
                limit,
            )
            .await?;
            container::await_init(folder, limit).await
        }
        MachineKind::Vm => {
            variables.push(("ACCELERATOR", Accelerator::choose()?.name().into()));
            variables.push(("MEMORY_MIB", mark.spec["memoryMib"].to_string()));
            process::spawn(folder, &["--net"], vm::SCRIPT, &variables, limit).await?;
            vm::await_qemu(folder, limit).await
        }
    }
}

pub fn make_disk(local: &Local, folder: &Folder) -> Result<()> {
    let mark = folder.require_mark()?;
    match mark.kind() {
        MachineKind::Container => home::create_private_dir(&folder.join("data")),
        MachineKind::Vm => {
            let size = mark.text("size").parse().map_err(Error::failed)?;
            vm::size_data_disk(
                &folder.join("data"),
                size,
                &local.folder(MACHINE, &mark.name),
            )
        }
    }
}

pub fn enter(
    local: &Local,
    folder: &Folder,
    words: &[String],
    wants_terminal: bool,
) -> Option<Command> {
    let mark = folder.mark()?;
    Some(match mark.kind() {
        MachineKind::Container => container::enter(folder, words),
        MachineKind::Vm => vm::enter(
            folder,
            &local.network(),
            mark.text("address"),
            words,
            wants_terminal,
        ),
    })
}

/// A container's console is the output of its process. A VM's is a file, which QEMU's own complaints follow.
pub fn console(folder: &Folder) -> String {
    let read = |name| {
        String::from_utf8_lossy(&std::fs::read(folder.join(name)).unwrap_or_default()).into_owned()
    };
    read("console") + &read("log")
}

/// Like a cloud, cuts the power when an orderly shutdown takes too long.
pub async fn shut_down(local: &Local, folder: &Folder) -> Result<()> {
    if process::is_ready(folder) {
        let _ = match folder.require_mark()?.kind() {
            MachineKind::Container => {
                process::end(folder, Signal::TERM, local.limit.min(CONTAINER_GRACE)).await
            }
            MachineKind::Vm => {
                vm::press_power_button(folder)?;
                process::await_end(folder, local.limit.min(VM_GRACE)).await
            }
        };
    }
    kill(local, folder).await
}

/// Cuts the power.
pub async fn kill(local: &Local, folder: &Folder) -> Result<()> {
    process::kill(folder, local.limit).await?;
    container::remove_cgroups(folder, local.limit).await
}
