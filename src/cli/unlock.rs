//! `scaleout unlock`

use super::output::{confirm, print, tell};
use super::target::ClusterArgs;
use crate::cluster::not_found;
use crate::engine::retry;
use crate::error::Result;
use crate::state::{LOCK_KEY, Lock};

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
    let Some(holder) = Lock::holder(&store).await? else {
        return print(format!("{name} is not locked."));
    };
    tell(format!("{name} is locked by {holder}."));
    confirm("Is that run dead?", args.yes).await?;
    store.delete(LOCK_KEY).await?;
    print(format!("{name} is unlocked."))
}
