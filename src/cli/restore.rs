//! `scaleout restore`

use std::path::PathBuf;
use std::sync::Arc;

use super::apply::{Apply, ApplyArgs};
use super::output::tell;
use super::target::ProfileArgs;
use crate::backup::Backup;
use crate::cluster::etcd::Restore;
use crate::cluster::plan::Options;
use crate::error::Result;
use crate::release;

#[derive(clap::Args)]
pub struct Args {
    /// A file from `scaleout backup`
    #[arg(value_name = "FILE")]
    backup: PathBuf,
    #[command(flatten)]
    profile: ProfileArgs,
    #[command(flatten)]
    apply: ApplyArgs,
}

pub async fn run(args: &Args) -> Result<()> {
    let loaded = args.profile.load()?;
    let backup = Backup::open(&args.backup)?;
    let partitions: Vec<String> = backup
        .header
        .partitions
        .iter()
        .map(ToString::to_string)
        .collect();
    tell(format!(
        "The backup is sound. It holds {} as of {}.",
        partitions.join(", "),
        backup.header.taken_at.format("%Y-%m-%d %H:%M:%S UTC")
    ));
    let apply = Apply::connect(&args.apply, loaded, true).await?;
    let etcdutl = release::etcdutl(&apply.loaded, backup.header.etcd_version, &|text| {
        tell(text)
    })
    .await?;
    let options = Options {
        restore: Some(Arc::new(Restore { backup, etcdutl })),
        ..Options::default()
    };
    apply
        .verify(&apply.run("scaleout restore", &options).await?)
        .await
}
