//! A machine as a systemd-nspawn container.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rustix::process::{Pid, Signal};

use super::folder::Folder;
use super::machine::SHELL_ENVIRONMENT;
use super::process;
use crate::engine::poll;
use crate::error::{Error, Result};

pub const SCRIPT: &str = concat!(
    include_str!("../../../templates/local/link.sh"),
    include_str!("../../../templates/local/container.sh")
);

pub async fn await_init(folder: &Folder, limit: Duration) -> Result<()> {
    let attempt = || async {
        if !process::is_alive(folder) {
            return Err(Error::failed(format!(
                "systemd-nspawn ended:\n{}",
                process::last_words(folder)
            )));
        }
        Ok(init_pid(folder))
    };
    poll("its init to start", limit, attempt).await.map(drop)
}

/// The host's ID for the machine's first process.
fn init_pid(folder: &Folder) -> Option<u32> {
    let parent = format!("PPid:\t{}", process::pid(folder)?);
    let is_init = |status: String| {
        status.starts_with("Name:\tsystemd\n") && status.lines().any(|line| line == parent)
    };
    let mut pids = std::fs::read_dir("/proc")
        .ok()?
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    pids.find(|pid| std::fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(is_init))
}

pub fn enter(folder: &Folder, words: &[String]) -> Command {
    let target = init_pid(folder)
        .map(|pid| pid.to_string())
        .unwrap_or_default();
    let mut command = Command::new("nsenter");
    command
        .args(["--target", &target, "--all"])
        .args(SHELL_ENVIRONMENT)
        .args(words);
    command
}

/// The machine's cgroups hold exactly its processes, which outlive a killed systemd-nspawn.
pub async fn remove_cgroups(folder: &Folder, limit: Duration) -> Result<()> {
    let listed = folder.read("cgroups").unwrap_or_default();
    let ours = |line: &&str| {
        line.starts_with("/sys/fs/cgroup/")
            && line
                .rsplit('/')
                .next()
                .is_some_and(|name| name.starts_with("scaleout-"))
    };
    for cgroup in listed.lines().filter(ours) {
        let attempt = || async { Ok(remove_cgroup(Path::new(cgroup)).then_some(())) };
        poll(&format!("{cgroup} to empty"), limit, attempt).await?;
    }
    let _ = std::fs::remove_file(folder.join("cgroups"));
    Ok(())
}

fn remove_cgroup(cgroup: &Path) -> bool {
    let members = std::fs::read_to_string(cgroup.join("cgroup.procs")).unwrap_or_default();
    for pid in members
        .lines()
        .filter_map(|line| Pid::from_raw(line.parse().ok().filter(|pid| *pid > 1)?))
    {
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
