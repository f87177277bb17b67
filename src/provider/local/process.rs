//! A long-lived process that belongs to a folder and outlives scaleout.
//!
//! It holds the folder's lock from before it starts until it ends. So no crash of scaleout can
//! lose track of it, and its recorded ID is trusted only while the lock proves it alive.

use std::fs::File;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal};
use tokio::process::Command;

use super::folder::Folder;
use crate::engine::poll;
use crate::error::{Context, Error, Result};
use crate::{home, programs};

/// Closes what scaleout itself inherited, or a caller's pipe or lock would stay open as long as the cluster runs.
const DETACH: &str = r#"for fd in /proc/$$/fd/*; do fd=${fd##*/}; ((fd < 3)) || exec {fd}<&-; done
exec unshare "$@" 3</proc/self/ns/net"#;

pub fn is_alive(folder: &Folder) -> bool {
    File::open(folder.join("lock")).is_ok_and(|lock| lock.try_lock_shared().is_err())
}

pub fn is_ready(folder: &Folder) -> bool {
    is_alive(folder) && folder.join("ready").exists()
}

pub fn pid(folder: &Folder) -> Option<i32> {
    folder
        .read("pid")?
        .parse()
        .ok()
        .filter(|pid| *pid > 1 && is_alive(folder))
}

/// Runs `script` in the namespaces that `unshare` names. The script writes its ID to `pid`, touches
/// `ready` once it is set up, and finds this process's network namespace on descriptor 3.
pub async fn spawn(
    folder: &Folder,
    unshare: &[&str],
    script: &str,
    variables: &[(&str, String)],
    limit: Duration,
) -> Result<()> {
    let starting = format!("cannot start {}", folder.path().display());
    for stale in ["pid", "ready"] {
        let _ = std::fs::remove_file(folder.join(stale));
    }
    home::write_private(&folder.join("start.sh"), script)?;
    let lock = home::lock_file(folder.join("lock")).await?;
    let log = File::create(folder.join("log")).context(&starting)?;
    tracing::debug!("starting the process of {}", folder.path().display());
    let mut command = Command::new("setsid");
    command
        .args(["bash", "-c", DETACH, "bash"])
        .args(unshare)
        .arg("bash")
        .arg(folder.join("start.sh"));
    command
        .env_clear()
        .env("PATH", programs::search_path())
        .env("FOLDER", folder.path())
        .envs(variables.iter().cloned())
        .current_dir("/");
    command
        .stdin(Stdio::from(lock))
        .stdout(log.try_clone().context(&starting)?)
        .stderr(log)
        .spawn()
        .context(&starting)?;
    // Or this process would hold the lock too.
    drop(command);
    poll("it to be set up", limit, || async {
        if is_alive(folder) {
            Ok(is_ready(folder).then_some(()))
        } else {
            Err(Error::failed(format!(
                "{starting}:\n{}",
                last_words(folder)
            )))
        }
    })
    .await
}

pub fn last_words(folder: &Folder) -> String {
    programs::last_lines(&folder.read("log").unwrap_or_default())
}

/// Sends the signal once and waits for the end.
pub async fn end(folder: &Folder, signal: Signal, limit: Duration) -> Result<()> {
    let what = format!("the process of {} to name itself", folder.path().display());
    let target = poll(&what, limit, || async {
        Ok(if is_alive(folder) {
            pid(folder).map(Some)
        } else {
            Some(None)
        })
    })
    .await?;
    if let Some(pid) = target.and_then(Pid::from_raw) {
        let _ = rustix::process::kill_process(pid, signal);
    }
    await_end(folder, limit).await
}

pub async fn await_end(folder: &Folder, limit: Duration) -> Result<()> {
    let what = format!("the process of {} to end", folder.path().display());
    poll(&what, limit, || async {
        Ok((!is_alive(folder)).then_some(()))
    })
    .await
}

pub async fn kill(folder: &Folder, limit: Duration) -> Result<()> {
    end(folder, Signal::KILL, limit).await
}
