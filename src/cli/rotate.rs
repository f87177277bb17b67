//! `scaleout rotate`

use super::apply::{Apply, ApplyArgs};
use super::output::{confirm, tell};
use super::target::{ProfileArgs, locked};
use crate::cluster::plan::Options;
use crate::cluster::{Cluster, not_found, revoke_tenant_token};
use crate::error::Result;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    profile: ProfileArgs,
    #[command(flatten)]
    apply: ApplyArgs,
    /// Change all machines together, without batches or regard for a quorum; for test clusters
    #[arg(long)]
    all_at_once: bool,
}

pub async fn run(args: &Args) -> Result<()> {
    let apply = Apply::connect(&args.apply, args.profile.load()?, true).await?;
    let name = &apply.loaded.profile.name;
    let store = apply
        .store
        .as_ref()
        .ok_or_else(|| not_found(&*apply.provider, name))?;
    tell(format!(
        "Every kubeconfig and tenant token of {name} will be refused. Its components restart three times; pods keep running."
    ));
    confirm("Rotate?", args.apply.yes).await?;
    let options = |rotate| Options {
        rotate,
        all_at_once: args.all_at_once,
        ..Options::default()
    };
    let cluster = locked(store, "scaleout rotate", async {
        // A phase may begin only when every machine has the one before.
        let mut cluster = apply
            .run_locked(store, &options(false), args.apply.yes)
            .await?;
        loop {
            let rotation = cluster.state.certificates.rotation;
            tell(rotation.next_phase());
            if rotation.is_next_the_last() {
                revoke_tenant_tokens(&cluster, &apply).await?;
            }
            cluster = apply.run_locked(store, &options(true), true).await?;
            if !cluster.state.certificates.rotation.is_under_way() {
                return Ok(cluster);
            }
        }
    })
    .await?;
    apply.verify(&cluster).await
}

async fn revoke_tenant_tokens(cluster: &Cluster, apply: &Apply<'_>) -> Result<()> {
    for tp in &cluster.blueprint.tps {
        for tenant in cluster.blueprint.tenants_on(tp.id) {
            revoke_tenant_token(&cluster.api_of(tp.id).await?, tenant, apply.limit(cluster))
                .await?;
        }
    }
    Ok(())
}
