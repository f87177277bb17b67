//! `scaleout logs`

use std::time::Duration;

use super::output::print;
use super::target::{ClusterArgs, find_running_machine};
use crate::agent::request::Verb;
use crate::cluster::gathered;
use crate::cluster::requests::PendingRequest;
use crate::error::{Error, Result};

#[derive(clap::Args)]
pub struct Args {
    /// Its name, with or without the cluster's before it
    machine: String,
    /// Only this unit, such as kubelet
    #[arg(short, long)]
    unit: Option<String>,
    /// How many of the last lines
    #[arg(short = 'n', long, default_value_t = 200)]
    lines: usize,
    /// How long to wait for the machine's answer
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    timeout: u32,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn run(args: &Args) -> Result<()> {
    let cluster = args.cluster.open().await?;
    let machine = find_running_machine(&cluster, &args.machine).await?;
    let group = cluster
        .blueprint
        .group(&machine.group)
        .ok_or_else(|| Error::failed(format!("{} is being removed", machine.name)))?;
    let request = PendingRequest::send(&cluster, group, Verb::Logs, Some(&machine.name)).await?;
    let silent = |error: Error| {
        error.hint(format!(
            "its agent is not running or is busy installing; try `scaleout ssh {} -- journalctl`",
            machine.name
        ))
    };
    let archive = request
        .answer(&machine.name, Duration::from_secs(args.timeout.into()))
        .await
        .map_err(silent)?;
    let mut journal = String::new();
    gathered::each_file(&archive, |_, content| {
        journal = String::from_utf8_lossy(&content).into_owned();
        Ok(())
    })?;
    let unit = args
        .unit
        .as_deref()
        .map(|unit| unit.trim_end_matches(".service"));
    // A line is time, host, then the unit's name; systemd's own lines about a unit name it in full.
    let is_wanted = |line: &&str| {
        unit.is_none_or(|unit| {
            line.split(' ')
                .nth(2)
                .is_some_and(|source| source.starts_with(&format!("{unit}[")))
                || line.contains(&format!(" {unit}.service"))
        })
    };
    let lines: Vec<&str> = journal.lines().filter(is_wanted).collect();
    if lines.is_empty() {
        return Err(
            Error::failed(format!("the journal of {} has no such lines", machine.name))
                .hint("check the unit's name, or leave --unit out"),
        );
    }
    print(lines[lines.len().saturating_sub(args.lines)..].join("\n"))
}
