//! `scaleout kubeconfig`

use serde_json::json;

use super::output::Output;
use super::target::ClusterArgs;
use crate::cluster::kubeconfigs;
use crate::error::Result;

#[derive(clap::Args)]
pub struct Args {
    /// Such as tp-1 or rp-2, or `proxy`
    #[arg(required_unless_present = "tenant", conflicts_with = "tenant")]
    partition: Option<String>,
    /// A declared tenant, whose administrator's kubeconfig opens nothing else
    #[arg(long)]
    tenant: Option<String>,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: &Args) -> Result<()> {
    let cluster = args.cluster.open().await?;
    let path = match &args.tenant {
        Some(tenant) => kubeconfigs::tenant(&cluster, tenant).await?,
        None => kubeconfigs::partition(&cluster, args.partition.as_deref().unwrap_or_default())?,
    };
    args.output
        .show(json!({"path": path.to_string_lossy()}), || {
            path.display().to_string()
        })
}
