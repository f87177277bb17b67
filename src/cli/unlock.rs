//! `scaleout unlock`

use super::output::{confirm, print, tell};
use super::target::ClusterArgs;
use crate::cluster::not_found;
use crate::engine::retry;
use crate::error::Result;
use crate::state::FoundLock;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(args: &Args) -> Result<()> {
    let (provider, name) = args.cluster.connect(None).await?;
    let store = retry(|| provider.open_store())
        .await?
        .ok_or_else(|| not_found(&*provider, &name))?;
    let Some(lock) = FoundLock::read(&store).await? else {
        return print(format!("{name} is not locked."));
    };
    tell(format!("{name} is locked by {}.", lock.holder()));
    if lock.is_alive_here() {
        tell(
            "warning: that process still exists on this computer; without its lock it stops before its next write",
        );
    }
    confirm("Is that run dead?", args.yes).await?;
    lock.free(&store).await?;
    print(format!("{name} is unlocked."))
}
