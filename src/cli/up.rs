//! `scaleout up`

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::output::{self, Format, Output, confirm, tell};
use super::plan::{self, Scope};
use super::progress::Progress;
use super::review::Review;
use super::saved_plan::SavedPlan;
use super::target::{ProfileArgs, interruptible, locked, seconds};
use super::verify;
use crate::cluster::plan::{LivePlan, Options};
use crate::cluster::{Cluster, apply, kubeconfigs};
use crate::digest::random_hex;
use crate::engine::retry;
use crate::error::{Error, Result, bulleted};
use crate::profile::Loaded;
use crate::provider::{self, Provider};
use crate::state::{STATE_KEY, Store};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    profile: ProfileArgs,
    /// Do not ask first. Never permits data loss
    #[arg(short, long)]
    yes: bool,
    /// Permit changes that delete a partition's data
    #[arg(long)]
    allow_data_loss: bool,
    /// Show the plan and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Apply exactly this saved plan, or refuse it as stale
    #[arg(long, value_name = "FILE", conflicts_with_all = ["file", "name", "release"])]
    plan: Option<PathBuf>,
    /// The limit of each wait: a machine's start, a boot, a drain, the verification [default for a boot: 900 on a cloud; on local 300, 600 with VMs, 2400 with emulated VMs]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    output: Output,
}

struct Up<'a> {
    args: &'a Args,
    loaded: Loaded,
    options: Options,
    saved: Option<SavedPlan>,
    provider: Arc<dyn Provider>,
}

pub async fn run(args: &Args) -> Result<()> {
    let saved = args.plan.as_deref().map(SavedPlan::read).transpose()?;
    let (loaded, options) = match &saved {
        Some(saved) => saved.load()?,
        None => (args.profile.load()?, args.scope.options()),
    };
    let (provider, store) = plan::connect(&loaded, !args.dry_run, args.timeout).await?;
    let up = Up {
        args,
        loaded,
        options,
        saved,
        provider,
    };
    if args.dry_run {
        let format = if args.output.format == Format::Json {
            plan::Format::Json
        } else {
            plan::Format::Text
        };
        return plan::show(&up.plan(store.as_ref()).await?.plan, format);
    }
    output::require_consent_possible(args.yes)?;
    let cluster = match &store {
        Some(store) => {
            locked(store, "scaleout up", async {
                up.apply(store, &up.approved_plan(Some(store)).await?).await
            })
            .await?
        }
        None => up.create().await?,
    };
    if options.machines_only {
        let name = cluster.blueprint.name();
        return args
            .output
            .show(json!({"name": name, "verified": false}), || {
                format!(
                    "The machines of {name} exist. It is NOT verified: `scaleout up` finishes it."
                )
            });
    }
    for control_plane in &cluster.blueprint.control_planes {
        kubeconfigs::partition(&cluster, &control_plane.id.to_string())?;
    }
    interruptible(verify::report(
        &cluster,
        crate::verify::Options {
            patience: up.limit(&cluster),
            read_only: false,
        },
        &args.output,
    ))
    .await?;
    if let Some(tp) = cluster.blueprint.tps.first() {
        tell(format!(
            "Next: kubectl --kubeconfig {} get pods --all-namespaces",
            shell_words::quote(
                &kubeconfigs::partition(&cluster, &tp.id.to_string())?.to_string_lossy()
            )
        ));
    }
    Ok(())
}

impl Up<'_> {
    fn limit(&self, cluster: &Cluster) -> Duration {
        let profile = &cluster.blueprint.profile;
        self.args
            .timeout
            .unwrap_or_else(|| provider::platform(&profile.provider).boot_timeout(profile))
    }

    async fn plan(&self, store: Option<&Store>) -> Result<LivePlan> {
        let planned = plan::against_live(&self.loaded, &self.provider, store, self.options).await?;
        self.saved
            .iter()
            .try_for_each(|saved| saved.require_same(&SavedPlan::new(&planned, &self.loaded)))?;
        Ok(planned)
    }

    async fn approved_plan(&self, store: Option<&Store>) -> Result<LivePlan> {
        let planned = self.plan(store).await?;
        let (blueprint, changes) = (&planned.plan.blueprint, &planned.plan.resource_changes());
        if !planned.plan.has_changes() {
            tell("Nothing to change.");
            return Ok(planned);
        }
        tell(Review::new(&planned.plan)?.text());
        let mut problems = retry(|| self.provider.preflight(blueprint, changes)).await?;
        if blueprint.capabilities.is_firewalled()
            && blueprint.profile.network.allowed_cidrs.is_empty()
        {
            problems.push(
                "network.allowedCidrs is empty; list the ranges that may reach the cluster, this computer's among them"
                    .into(),
            );
        }
        if !problems.is_empty() {
            return Err(Error::failed(bulleted(
                "nothing was changed, because",
                problems,
            )));
        }
        for warning in self.provider.warnings(changes).await {
            tell(format!("warning: {warning}"));
        }
        let losing: Vec<_> = changes
            .iter()
            .filter(|change| change.loses_data())
            .map(|change| &change.id)
            .collect();
        if !losing.is_empty() && !self.args.allow_data_loss {
            return Err(
                Error::failed(bulleted("this change loses the data on", losing))
                    .hint("nothing was changed; pass --allow-data-loss if that is meant"),
            );
        }
        confirm("Apply this plan?", self.args.yes).await?;
        Ok(planned)
    }

    /// The store, and so the lock, comes only after the plan is approved.
    async fn create(&self) -> Result<Cluster> {
        let mut planned = self.approved_plan(None).await?;
        let id = random_hex(16);
        let store = retry(|| self.provider.create_store(&id)).await?;
        locked(&store, "scaleout up", async {
            if store.cluster_id != id && store.get(STATE_KEY).await?.is_some() {
                return Err(Error::failed("another run has just created this cluster")
                    .hint("run `scaleout up` again to plan against it"));
            }
            planned.assign_id(&*self.provider, &store.cluster_id)?;
            self.apply(&store, &planned).await
        })
        .await
    }

    async fn apply(&self, store: &Store, planned: &LivePlan) -> Result<Cluster> {
        let mut cluster = planned.cluster(&self.provider, store);
        let progress = Progress::applying(&planned.plan.rollout);
        let limit = self.limit(&cluster);
        let outcome = apply::apply(
            &mut cluster,
            planned,
            limit,
            &|text| progress.note(text),
            &|event| progress.event(event),
        )
        .await;
        let resumable = "what was made is kept; `scaleout up` takes up from here, and `scaleout down` removes it";
        outcome
            .map(|()| cluster)
            .map_err(|error| error.or_hint(resumable))
    }
}
