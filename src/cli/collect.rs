//! `scaleout collect`

use std::path::PathBuf;
use std::time::Duration;

use flate2::write::GzEncoder;
use futures::StreamExt;
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::output::Output;
use super::progress::Progress;
use super::target::ClusterArgs;
use crate::agent::request::Verb;
use crate::cluster::requests::PendingRequest;
use crate::cluster::{Cluster, gathered};
use crate::error::{Context, Error, Result, bulleted};
use crate::profile;

/// No Secrets and no ConfigMaps, where people also keep secrets.
const KINDS: [(&str, &str); 9] = [
    ("v1", "namespaces"),
    ("v1", "pods"),
    ("v1", "services"),
    ("v1", "endpoints"),
    ("v1", "events"),
    ("apps/v1", "deployments"),
    ("apps/v1", "daemonsets"),
    ("apps/v1", "statefulsets"),
    ("arktos.futurewei.com/v1", "networks"),
];
const REDACTED: &str = "[redacted]";

#[derive(clap::Args)]
pub struct Args {
    /// The archive to write [default: NAME-TIME.tar.gz]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// How long to wait for each machine
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    timeout: u32,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    output: Output,
}

struct Collection {
    archive: tar::Builder<GzEncoder<tempfile::NamedTempFile>>,
    admin_token: String,
    missed: Vec<String>,
}

pub async fn run(args: &Args) -> Result<()> {
    let cluster = args.cluster.open().await?;
    let path = args.out.clone().unwrap_or_else(|| {
        format!(
            "{}-{}.tar.gz",
            cluster.blueprint.name(),
            chrono::Utc::now().format("%Y%m%d-%H%M%S")
        )
        .into()
    });
    crate::home::require_replaceable(&path, args.cluster.profile_path())?;
    let writing = format!("cannot write {}", path.display());
    let folder = std::path::absolute(&path)
        .context(&writing)?
        .parent()
        .map(PathBuf::from)
        .unwrap_or_default();
    let file = GzEncoder::new(
        tempfile::NamedTempFile::new_in(folder).context(&writing)?,
        flate2::Compression::fast(),
    );
    let mut collection = Collection {
        archive: tar::Builder::new(file),
        admin_token: cluster.state.secrets.admin_token.clone(),
        missed: Vec::new(),
    };

    let mut written = profile::to_written(&cluster.blueprint.profile);
    // A URL may be signed.
    if let Some(source) = written
        .pointer_mut("/release/source")
        .filter(|source| source.as_str().is_some_and(|source| source.contains("://")))
    {
        *source = REDACTED.into();
    }
    collection.add("profile.json", format!("{written:#}\n").into())?;
    let progress = Progress::new();
    progress.note("asking the machines");
    collection
        .machines(&cluster, Duration::from_secs(args.timeout.into()))
        .await?;
    progress.note("reading the partitions");
    collection.objects(&cluster).await?;
    drop(progress);

    let missed = collection.missed.clone();
    collection.add(
        "missed.txt",
        missed
            .iter()
            .map(|line| format!("{line}\n"))
            .collect::<String>()
            .into(),
    )?;
    collection
        .archive
        .into_inner()
        .and_then(GzEncoder::finish)
        .context(&writing)?
        .persist(&path)
        .context(&writing)?;
    args.output.show(
        json!({"path": path.to_string_lossy(), "missed": missed}),
        || match missed.is_empty() {
            true => format!("Wrote {}. Nothing was missed.", path.display()),
            false => bulleted(format!("Wrote {}. Missed:", path.display()), &missed),
        },
    )
}

impl Collection {
    fn add(&mut self, path: &str, content: Vec<u8>) -> Result<()> {
        let content = match String::from_utf8(content) {
            Ok(text) => redact_text(&text, &self.admin_token).into_bytes(),
            Err(binary) => binary.into_bytes(),
        };
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(chrono::Utc::now().timestamp().unsigned_abs());
        self.archive
            .append_data(&mut header, path, &content[..])
            .context("cannot write the archive")
    }

    async fn machines(&mut self, cluster: &Cluster, limit: Duration) -> Result<()> {
        let view = cluster.fleet.view().await?;
        let groups = &cluster.blueprint.groups;
        let requests = try_join_all(
            groups
                .iter()
                .map(|group| PendingRequest::send(cluster, group, Verb::Everything, None)),
        )
        .await?;
        let mut asked = Vec::new();
        for (group, request) in groups.iter().zip(&requests) {
            let absent =
                (group.count as usize).saturating_sub(view.machines_of(&group.name).count());
            self.missed.extend(
                (absent > 0).then(|| format!("{}: {absent} machines do not exist", group.name)),
            );
            asked.extend(
                view.machines_of(&group.name)
                    .map(|machine| (machine, request)),
            );
        }
        let mut answers = futures::stream::iter(asked)
            .map(async |(machine, request)| match machine.running {
                true => (machine, request.answer(&machine.name, limit).await),
                false => (machine, Err(Error::failed("it is not running"))),
            })
            .buffer_unordered(32);
        while let Some((machine, answer)) = answers.next().await {
            let name = &machine.name;
            let outcome = answer.and_then(|archive| {
                gathered::each_file(&archive, |path, content| {
                    if path == "missed.txt" {
                        self.missed.extend(
                            String::from_utf8_lossy(&content)
                                .lines()
                                .map(|line| format!("{name}: {line}")),
                        );
                    }
                    self.add(&format!("machines/{name}/{path}"), content)
                })
            });
            self.missed
                .extend(outcome.err().map(|error| format!("{name}: {error}")));
        }
        Ok(())
    }

    async fn objects(&mut self, cluster: &Cluster) -> Result<()> {
        for control_plane in &cluster.blueprint.control_planes {
            let api = cluster.api(control_plane).await?;
            let mut lists = vec![
                ("nodes", "/api/v1/nodes".to_string()),
                ("tenants", "/api/v1/tenants".into()),
            ];
            lists
                .extend(KINDS.map(|(version, kind)| {
                    (kind, format!("{}/{kind}", api.scope(version, "all")))
                }));
            lists.extend(
                crate::distribution::mizar::KINDS
                    .map(|(_, kind)| (kind, format!("/apis/mizar.com/v1/{kind}")))
                    .into_iter()
                    .filter(|(kind, _)| *kind != "endpoints"),
            );
            for (kind, path) in lists {
                match api.list_as(&path, redact_object).await {
                    Ok(items) if items.is_empty() => {}
                    Ok(items) => self.add(
                        &format!("partitions/{}/{kind}.json", control_plane.id),
                        format!("{:#}\n", Value::from(items)).into(),
                    )?,
                    Err(error) => {
                        self.missed.push(format!(
                            "{}: objects, from {kind} on: {error}",
                            control_plane.id
                        ));
                        break;
                    }
                }
            }
        }
        Ok(())
    }
}

/// Drops the values of environment variables, and the annotation in which kubectl repeats them.
fn redact_object(mut object: Value) -> Value {
    fn walk(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|key, _| {
                    key != "kubectl.kubernetes.io/last-applied-configuration"
                        && key != "managedFields"
                });
                let variables = fields
                    .get_mut("env")
                    .and_then(Value::as_array_mut)
                    .into_iter()
                    .flatten();
                variables
                    .filter_map(|variable| variable.get_mut("value"))
                    .for_each(|value| *value = REDACTED.into());
                fields.values_mut().for_each(walk);
            }
            Value::Array(items) => items.iter_mut().for_each(walk),
            _ => {}
        }
    }
    walk(&mut object);
    object
}

/// Verbose components log bearer tokens. Service account tokens start with `eyJhbGci`.
fn redact_text(text: &str, admin_token: &str) -> String {
    let text = if admin_token.is_empty() {
        text.into()
    } else {
        text.replace(admin_token, REDACTED)
    };
    let mut parts = text.split("eyJhbGci");
    let start = parts.next().unwrap_or_default().to_string();
    parts.fold(start, |done, rest| {
        done + REDACTED
            + rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "-_.".contains(c))
    })
}
