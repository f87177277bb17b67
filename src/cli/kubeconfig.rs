//! `scaleout kubeconfig`

use serde_json::json;

use super::output::Output;
use super::target::ClusterArgs;
use crate::cluster::kubeconfigs::{self, Holder};
use crate::error::{Error, Result};
use crate::pki::ADMIN_GROUP;
use crate::profile::Period;

#[derive(clap::Args)]
pub struct Args {
    /// Such as tp-1 or rp-2, or `proxy` [default: the only tenant partition]
    #[arg(conflicts_with = "tenant")]
    partition: Option<String>,
    /// A declared tenant, whose administrator's kubeconfig opens nothing else
    #[arg(long)]
    tenant: Option<String>,
    /// Issue one for this person, whose name then shows in audit logs
    #[arg(long, value_name = "NAME", conflicts_with = "tenant", value_parser = identity)]
    user: Option<String>,
    /// The group of that person [default: scaleout:admins, which may do everything]
    #[arg(long, value_name = "NAME", requires = "user", value_parser = identity)]
    group: Option<String>,
    /// Issue one that lasts this long [default with --user or --break-glass: 8h]
    #[arg(long, value_name = "PERIOD", conflicts_with = "tenant")]
    ttl: Option<Period>,
    /// Issue one in system:masters, which works even when the cluster's role bindings are gone
    #[arg(long, conflicts_with_all = ["tenant", "group"])]
    break_glass: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    output: Output,
}

fn identity(name: &str) -> Result<String, &'static str> {
    if name.is_empty() || name.len() > 64 || name.contains(char::is_control) {
        Err("use 1 to 64 printable characters")
    } else if name.starts_with("system:") || name.starts_with("scaleout:") && name != ADMIN_GROUP {
        Err("names that start like this belong to the cluster's own components; choose another")
    } else {
        Ok(name.into())
    }
}

impl Args {
    fn holder(&self) -> Option<Holder> {
        let (user, group) = if self.break_glass {
            ("break-glass", "system:masters")
        } else {
            ("admin", ADMIN_GROUP)
        };
        (self.user.is_some() || self.ttl.is_some() || self.break_glass).then(|| Holder {
            user: self.user.clone().unwrap_or(user.into()),
            group: self.group.clone().unwrap_or(group.into()),
            lifetime: self.ttl.unwrap_or(Period::hours(8)),
        })
    }
}

pub async fn run(args: &Args) -> Result<()> {
    let cluster = args.cluster.open().await?;
    let path = match (&args.tenant, &args.partition, &cluster.blueprint.tps[..]) {
        (Some(tenant), ..) => kubeconfigs::tenant(&cluster, tenant).await?,
        (None, Some(partition), _) => {
            kubeconfigs::issue(&cluster, partition, args.holder().as_ref())?
        }
        (None, None, [only]) => {
            kubeconfigs::issue(&cluster, &only.id.to_string(), args.holder().as_ref())?
        }
        (None, None, _) => {
            return Err(Error::invalid("this cluster has several tenant partitions")
                .hint("name one, such as tp-1"));
        }
    };
    args.output
        .show(json!({"path": path.to_string_lossy()}), || {
            path.display().to_string()
        })
}
