//! A machine as a QEMU VM, with a kernel, boot loader and disks of its own.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rustix::fs::OFlags;

use super::folder::Folder;
use super::machine::SHELL_ENVIRONMENT;
use super::process;
use crate::blueprint::{Blueprint, Group, Role};
use crate::engine::poll;
use crate::error::{Context, Error, Result};
use crate::profile::Size;

pub const SCRIPT: &str = concat!(
    include_str!("../../../templates/local/link.sh"),
    include_str!("../../../templates/local/vm.sh")
);

pub fn memory_mib(blueprint: &Blueprint, group: &Group) -> u64 {
    let runs_mizar =
        blueprint.profile.is_mizar() && (group.runs_pods() || group.role == Role::TpMaster);
    let own = match group.role {
        Role::Proxy => 768,
        Role::TpMaster | Role::RpMaster => 2048,
        Role::Node => 2048 + 25 * u64::from(group.hollow_nodes()),
    };
    // Mizar's maps take their full size from the start.
    if runs_mizar { own + 2048 } else { own }
}

/// QEMU greets on its monitor once it has accepted its options and opened its disks.
pub async fn await_qemu(folder: &Folder, limit: Duration) -> Result<()> {
    let monitor = open_pipe(&folder.join("monitor.out"))?;
    let attempt = || async {
        if !process::is_alive(folder) {
            return Err(Error::failed(format!(
                "QEMU ended:\n{}",
                process::last_words(folder)
            )));
        }
        Ok(rustix::io::ioctl_fionread(&monitor)
            .is_ok_and(|waiting| waiting > 0)
            .then_some(()))
    };
    poll("QEMU to start", limit, attempt).await
}

fn open_pipe(path: &Path) -> Result<std::fs::File> {
    let mut options = std::fs::File::options();
    options
        .read(true)
        .write(true)
        .custom_flags(OFlags::NONBLOCK.bits() as i32);
    options
        .open(path)
        .context(format!("cannot open {}", path.display()))
}

fn tell_qemu(folder: &Folder, command: &str) -> Result<()> {
    writeln!(open_pipe(&folder.join("monitor.in"))?, "{command}")
        .context("cannot reach QEMU's monitor")
}

pub fn press_power_button(folder: &Folder) -> Result<()> {
    tell_qemu(folder, "system_powerdown")
}

/// Makes or grows a sparse file, and shows the new size to the machine if that runs.
pub fn size_data_disk(file: &Path, size: Size, machine: &Folder) -> Result<()> {
    let opened = std::fs::File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(file);
    opened
        .and_then(|disk| disk.set_len(u64::from(size.0) << 30))
        .context(format!("cannot write {}", file.display()))?;
    if process::is_ready(machine) {
        tell_qemu(machine, &format!("block_resize data {}G", size.0))
    } else {
        Ok(())
    }
}

/// SSH from the router's namespace, as the host has no route to a node.
pub fn enter(
    folder: &Folder,
    router: &Folder,
    address: &str,
    words: &[String],
    wants_terminal: bool,
) -> Command {
    let mut command = Command::new("nsenter");
    command.args([
        "--target",
        &process::pid(router).unwrap_or_default().to_string(),
        "--net",
    ]);
    // In the machine's folder, because ssh gives meaning to several characters in a path.
    command
        .current_dir(folder.path())
        .args(["ssh", "-F", "none", "-i", "./key"]);
    for option in [
        "UserKnownHostsFile=./known_hosts",
        "IdentitiesOnly=yes",
        "BatchMode=yes",
        "LogLevel=ERROR",
    ] {
        command.args(["-o", option]);
    }
    command
        .args(wants_terminal.then_some("-t"))
        .arg(format!("root@{address}"));
    command.arg(shell_words::join(
        SHELL_ENVIRONMENT
            .into_iter()
            .chain(words.iter().map(String::as_str)),
    ));
    command
}
