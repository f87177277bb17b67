//! A local machine and its data disk.

use std::net::Ipv4Addr;
use std::path::Path;
use std::time::Duration;

use rustix::process::{Pid, Signal};
use serde_json::json;

use super::folder::{Folder, Mark};
use super::{DISK, IMAGE, Local, MACHINE, network, network_id, process};
use crate::blueprint::{Blueprint, Group};
use crate::engine::{OnChange, Resource, poll};
use crate::error::{Error, Result};
use crate::home;
use crate::provider::{Inputs, Machine, RUNNING_FIELD};

pub fn resources(blueprint: &Blueprint, group: &Group, inputs: &Inputs) -> Vec<Resource> {
    let disk = group.data_disk.as_ref().map(|_| Resource { holds_data: true, ..Resource::new(DISK, &group.name) });
    let machine = |name: String| {
        let node = blueprint.rp(&group.partition).and_then(|rp| blueprint.fixed_node(rp, &name));
        let address = group.address.or(node.map(|(address, _)| address)).unwrap_or(Ipv4Addr::UNSPECIFIED);
        let resource = Resource::new(MACHINE, name)
            .field("address", address, OnChange::Replace)
            .field(RUNNING_FIELD, true, OnChange::Update)
            .after([format!("{IMAGE}/debian-12"), network_id(blueprint.name())])
            .after(disk.as_ref().map(|disk| &disk.id));
        let spec = json!({
            "role": group.role.name(),
            "podBlock": node.map(|(_, block)| block),
            "hasDisk": disk.is_some(),
            "offset": network::offset(blueprint, group),
            "bootScript": inputs.boot_scripts.get(&group.name),
        });
        Resource { spec, group: Some(group.name.clone()), ..resource }
    };
    disk.clone().into_iter().chain(group.fixed_names().into_iter().map(machine)).collect()
}

/// A machine that outlived its router is as good as off.
pub fn is_running(local: &Local, folder: &Folder) -> bool {
    process::is_ready(folder)
        && process::pid(&local.network()).is_some_and(|router| folder.read("router") == Some(router.to_string()))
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
        handle: process::pid(folder).map(|pid| pid.to_string()).unwrap_or_default(),
    }
}

pub async fn start(local: &Local, folder: &Folder) -> Result<()> {
    if is_running(local, folder) {
        return Ok(());
    }
    kill(folder).await?;
    let (mark, network_mark) = (folder.require_mark()?, local.network().require_mark()?);
    let router = process::pid(&local.network())
        .ok_or_else(|| Error::failed("the cluster's network is down").hint("run `scaleout up`"))?;
    let machine = describe(local, folder, &mark);
    let image = std::fs::read_link(local.folder(IMAGE, "debian-12").join("root")).unwrap_or_default();
    folder.link("image", &image)?;
    home::write_private(&folder.join("boot.sh"), mark.text("bootScript"))?;
    home::write_private(&folder.join("router"), router.to_string())?;
    let (nodes, address) = (network::node_range(&network_mark)?, machine.address.unwrap_or(Ipv4Addr::UNSPECIFIED));
    let data_disk =
        (mark.spec["hasDisk"] == true).then(|| local.folder(DISK, &mark.name).join("data").display().to_string());
    let variables = [
        ("NAME", machine.name.clone()),
        ("GROUP", machine.group),
        ("ROLE", mark.text("role").into()),
        ("CGROUP", format!("scaleout-{}-{}", mark.owner(), machine.name)),
        ("STORE", local.store_path().display().to_string()),
        ("DATA_DISK", data_disk.unwrap_or_default()),
        ("ROUTER_PID", router.to_string()),
        ("ADDRESS", address.to_string()),
        // The same after a restart, so that neighbours' caches stay right.
        ("MAC", address.octets().iter().fold("02:5c".into(), |mac, octet| format!("{mac}:{octet:02x}"))),
        ("PUBLIC_ADDRESS", machine.public_address.map(|address| address.to_string()).unwrap_or_default()),
        ("POD_BLOCK", mark.text("podBlock").into()),
        ("NODE_PREFIX", nodes.prefix_len().to_string()),
        ("GATEWAY", crate::blueprint::nth(nodes, 1).to_string()),
        ("NAMESERVER", network::nameserver(&network_mark)?.to_string()),
    ];
    process::spawn(folder, &["--net", "--mount"], include_str!("../../../templates/local/machine.sh"), &variables)
        .await?;
    poll("its init to start", Duration::from_secs(60), || async {
        if process::is_alive(folder) {
            Ok(init_pid(folder))
        } else {
            Err(Error::failed(format!("systemd-nspawn ended:\n{}", process::last_words(folder))))
        }
    })
    .await
    .map(drop)
}

/// The host's ID for the machine's first process.
fn init_pid(folder: &Folder) -> Option<u32> {
    let parent = format!("PPid:\t{}", process::pid(folder)?);
    let is_init = |status: String| status.starts_with("Name:\tsystemd\n") && status.lines().any(|line| line == parent);
    let mut pids =
        std::fs::read_dir("/proc").ok()?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    pids.find(|pid| std::fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(is_init))
}

pub fn enter(folder: &Folder) -> Vec<String> {
    let target = init_pid(folder).map(|pid| pid.to_string()).unwrap_or_default();
    let environment =
        ["HOME=/root", "TERM=xterm", "PATH=/opt/scaleout/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"];
    ["nsenter", "--target", &target, "--all", "/usr/bin/env", "-i"]
        .into_iter()
        .chain(environment)
        .map(String::from)
        .collect()
}

pub async fn shut_down(folder: &Folder) -> Result<()> {
    // Like a cloud, cuts the power when an orderly shutdown takes too long.
    let _ = process::end(folder, Signal::TERM, Duration::from_secs(20)).await;
    kill(folder).await
}

/// Cuts the power. The machine's cgroups hold exactly its processes, which outlive a killed systemd-nspawn.
pub async fn kill(folder: &Folder) -> Result<()> {
    process::kill(folder).await?;
    let listed = folder.read("cgroups").unwrap_or_default();
    let ours = |line: &&str| {
        line.starts_with("/sys/fs/cgroup/") && line.rsplit('/').next().is_some_and(|name| name.starts_with("scaleout-"))
    };
    for cgroup in listed.lines().filter(ours) {
        poll(&format!("{cgroup} to empty"), Duration::from_secs(60), || async {
            Ok(remove_cgroup(Path::new(cgroup)).then_some(()))
        })
        .await?;
    }
    let _ = std::fs::remove_file(folder.join("cgroups"));
    Ok(())
}

fn remove_cgroup(cgroup: &Path) -> bool {
    let members = std::fs::read_to_string(cgroup.join("cgroup.procs")).unwrap_or_default();
    for pid in members.lines().filter_map(|line| Pid::from_raw(line.parse().ok().filter(|pid| *pid > 1)?)) {
        let _ = rustix::process::kill_process(pid, Signal::KILL);
    }
    for child in std::fs::read_dir(cgroup)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|child| child.file_type().is_ok_and(|kind| kind.is_dir()))
    {
        remove_cgroup(&child.path());
    }
    std::fs::remove_dir(cgroup).is_ok() || !cgroup.exists()
}
