//! Finding and running other programs.

use std::path::PathBuf;
use std::process::Stdio;

use tokio::process::Command;

use crate::error::{Context, Error, Result};

/// sudo and cron leave the `sbin` folders out of PATH on some systems.
pub fn search_path() -> String {
    format!(
        "{}:/usr/sbin:/sbin:/usr/bin:/bin",
        std::env::var("PATH").unwrap_or_default()
    )
}

pub fn find(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&search_path())
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}

/// Returns standard output. A failure quotes the end of what the program said.
pub async fn run(command: &mut Command) -> Result<String> {
    let program = command
        .as_std()
        .get_program()
        .to_string_lossy()
        .into_owned();
    tracing::debug!("running {program}");
    let output = command
        .env("PATH", search_path())
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output()
        .await
        .context(format!("cannot run {program}"))?;
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    if output.status.success() {
        return Ok(stdout);
    }
    Err(Error::failed(format!(
        "{program} failed ({}):\n{}",
        output.status,
        last_lines(&(stdout + &String::from_utf8_lossy(&output.stderr)))
    )))
}

pub fn last_lines(text: &str) -> String {
    let lines: Vec<&str> = text
        .lines()
        .filter(|line| !line.trim().is_empty())
        .collect();
    lines[lines.len().saturating_sub(12)..].join("\n")
}
