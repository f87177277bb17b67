//! `scaleout prepare`

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use serde_json::json;

use super::output::{Output, row, table};
use super::progress::Progress;
use super::target::ProfileArgs;
use crate::cluster::{graph, plan};
use crate::error::{Error, Result};
use crate::profile::MachineKind;
use crate::provider::local;
use crate::release::{self, Downloads};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    profile: ProfileArgs,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: &Args) -> Result<()> {
    let loaded = args.profile.load()?;
    let (blueprint, _) = plan::design(&loaded, None)?;
    let progress = Progress::new();
    let (wanted, mut downloads) = (graph::wanted_artifacts(&blueprint)?, Downloads::default());
    let request = release::Request {
        profile: &loaded.profile,
        folder: &loaded.folder,
        wanted: &wanted,
        stored: &BTreeSet::new(),
        note: &|text| progress.note(text),
    };
    let images = async {
        if !loaded.profile.provider.is_local() {
            return Ok(BTreeMap::new());
        }
        let blueprint = local::require_host(&blueprint)?;
        progress.note("preparing the machine images");
        let image = async |kind| {
            Ok::<_, Error>((
                kind,
                local::image::ensure(kind).await?.display().to_string(),
            ))
        };
        try_join_all(local::kinds_in(&blueprint).into_iter().map(image))
            .await
            .map(BTreeMap::from_iter)
    };
    let (artifacts, images) = tokio::try_join!(release::stage(&request, &mut downloads), images)?;
    let (image, vm_image) = (
        images.get(&MachineKind::Container),
        images.get(&MachineKind::Vm),
    );
    drop(progress);
    let files: BTreeMap<&str, String> = artifacts
        .all()
        .filter_map(|staged| {
            Some((
                staged.name.as_str(),
                staged.path.as_ref()?.display().to_string(),
            ))
        })
        .collect();
    let digest = artifacts.release_digest.clone().unwrap_or_default();
    args.output.show(
        json!({"image": image, "vmImage": vm_image, "sha256": digest, "files": files}),
        || {
            let places = images
                .values()
                .map(|image| row([&"image", image]))
                .chain(files.iter().map(|(name, path)| row([name, path])));
            table(
                "",
                &places
                    .chain([row([&"release.sha256", &digest])])
                    .collect::<Vec<_>>(),
            )
        },
    )
}
