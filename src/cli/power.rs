//! `scaleout stop` and `scaleout start`

use super::output::{print, tell};
use super::target::{ClusterArgs, find_machine, locked};
use crate::engine::retry;
use crate::error::Result;

#[derive(clap::Args)]
pub struct Args {
    /// Machines, with or without the cluster's name before them [default: all]
    #[arg(value_name = "MACHINE")]
    machines: Vec<String>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn run(args: &Args, running: bool) -> Result<()> {
    let cluster = args.cluster.open().await?;
    if !running && cluster.blueprint.profile.is_mizar() {
        tell("warning: Mizar may not recover from a restart; see docs/mizar.md");
    }
    let mut machines = if args.machines.is_empty() { cluster.fleet.view().await?.machines.clone() } else { Vec::new() };
    for name in &args.machines {
        let machine = find_machine(&cluster, name).await?;
        machines.extend((!machines.contains(&machine)).then_some(machine));
    }
    machines.retain(|machine| !(running && machine.running));
    locked(&cluster.store, if running { "scaleout start" } else { "scaleout stop" }, async {
        if running {
            cluster.fleet.forget(|name| machines.iter().any(|machine| machine.name == name)).await?;
        }
        retry(|| cluster.provider.set_running(&machines, running)).await
    })
    .await?;
    print(match running {
        true => format!("Started {} machines. `scaleout verify` waits until the cluster works.", machines.len()),
        false => format!("Stopped {} machines. Their disks and addresses are kept.", machines.len()),
    })
}
