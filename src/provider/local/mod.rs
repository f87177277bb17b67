//! Machines as systemd-nspawn containers and QEMU VMs on this Linux host.
//!
//! Each resource is a folder with a mark. Everything else that it has (namespaces, links, mounts)
//! belongs to one process and ends with it, so the host is left as it was found.

mod container;
mod folder;
pub mod host;
pub mod image;
mod machine;
mod network;
mod preflight;
mod process;
mod vm;

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;

use super::{Inputs, Machine, Provider, RUNNING_FIELD};
use crate::blueprint::Blueprint;
use crate::engine::{Change, Driver, Live, Resource};
use crate::error::{Context, Error, Result, bulleted};
use crate::home;
use crate::profile::{MachineKind, Profile};
use crate::state::Store;
use folder::Folder;

pub const BOOT_FRAGMENT: &str = include_str!("../../../templates/boot/local.sh");
const NETWORK: &str = "network";
const DISK: &str = "disk";
const MACHINE: &str = "machine";
const IMAGE: &str = "image";
/// `container` or `vm`.
const KIND_FIELD: &str = "kind";
/// For what takes a moment on an idle host, such as a process' start or end.
const DEFAULT_LIMIT: Duration = Duration::from_secs(300);

pub struct Local {
    name: String,
    root: PathBuf,
    /// Of each wait.
    limit: Duration,
}

pub fn network_id(cluster_name: &str) -> String {
    format!("{NETWORK}/{cluster_name}")
}

pub fn resources(blueprint: &Blueprint, inputs: &Inputs) -> Vec<Resource> {
    let image = |kind: MachineKind| Resource {
        spec: serde_json::json!({KIND_FIELD: kind}),
        ..Resource::new(IMAGE, image::name(kind))
    };
    let mut resources: Vec<Resource> = kinds_in(blueprint).into_iter().map(image).collect();
    resources.push(network::resource(blueprint));
    resources.extend(
        blueprint
            .groups
            .iter()
            .flat_map(|group| machine::resources(blueprint, group, inputs)),
    );
    for resource in &mut resources {
        resource.spec["owner"] = inputs.cluster_id.into();
    }
    resources
}

pub fn kinds_in(blueprint: &Blueprint) -> BTreeSet<MachineKind> {
    blueprint
        .groups
        .iter()
        .map(|group| host::kind_of(&blueprint.profile, group.role))
        .collect()
}

/// For work that comes before any plan, such as building the image. Returns the blueprint as this host would run it.
pub fn require_host(blueprint: &Blueprint) -> Result<Blueprint> {
    let mut blueprint = blueprint.clone();
    host::fill_in_kinds(&mut blueprint.profile, None);
    let problems = preflight::problems(&blueprint, &[]);
    if !problems.is_empty() {
        return Err(Error::failed(bulleted(
            "this host cannot run the cluster",
            problems,
        )));
    }
    if host::has_vms(&blueprint.profile) && host::Accelerator::choose()? == host::Accelerator::Tcg {
        tracing::warn!(
            "VMs run under software emulation here, about 20 times slower than with KVM"
        );
    }
    Ok(blueprint)
}

fn clusters() -> PathBuf {
    home::root().join("clusters")
}

impl Local {
    pub fn new(name: &str, timeout: Option<Duration>) -> Self {
        Self {
            name: name.into(),
            root: clusters().join(name),
            limit: timeout.unwrap_or(DEFAULT_LIMIT),
        }
    }

    fn folder(&self, kind: &str, name: &str) -> Folder {
        Folder::new(self.root.join(kind).join(name))
    }

    fn network(&self) -> Folder {
        self.folder(NETWORK, &self.name)
    }

    fn marked(&self, kind: &str) -> Vec<(Folder, folder::Mark)> {
        let entries = std::fs::read_dir(self.root.join(kind))
            .into_iter()
            .flatten()
            .flatten();
        entries
            .map(|entry| Folder::new(entry.path()))
            .filter_map(|folder| folder.mark().map(|mark| (folder, mark)))
            .collect()
    }

    fn store_path(&self) -> PathBuf {
        self.root.join("store")
    }

    async fn bring_up(&self, resource: &Resource) -> Result<()> {
        let folder = self.folder(&resource.kind, &resource.name);
        folder.write_mark(resource)?;
        match resource.kind.as_str() {
            IMAGE => folder.link("root", &image::ensure(folder.require_mark()?.kind()).await?),
            NETWORK => network::start(&folder, self.limit).await,
            MACHINE => machine::start(self, &folder).await,
            _ => machine::make_disk(self, &folder),
        }
    }
}

#[async_trait]
impl Driver for Local {
    async fn create(&self, resource: &Resource) -> Result<()> {
        self.bring_up(resource).await
    }

    async fn update(&self, resource: &Resource, _: &Live) -> Result<()> {
        self.bring_up(resource).await
    }

    async fn delete(&self, live: &Live) -> Result<()> {
        let folder = self.folder(&live.kind, &live.name);
        match live.kind.as_str() {
            NETWORK => network::stop(&folder, self.limit).await?,
            MACHINE => machine::kill(self, &folder).await?,
            _ => {}
        }
        folder.remove().await
    }
}

#[async_trait]
impl Provider for Local {
    fn place(&self) -> String {
        clusters().display().to_string()
    }

    async fn preflight(&self, blueprint: &Blueprint, changes: &[Change]) -> Result<Vec<String>> {
        Ok(preflight::problems(blueprint, changes))
    }

    async fn resolve_image(&self, image: &str) -> Result<String> {
        Ok(image.into())
    }

    async fn store_name(&self) -> Result<String> {
        Ok(self.store_path().display().to_string())
    }

    async fn open_store(&self) -> Result<Option<Store>> {
        let path = self.store_path();
        let id = match std::fs::read_to_string(self.root.join("id")) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            other => other
                .context(format!("cannot read {}", self.root.display()))
                .map_err(|error| error.hint("local clusters need root"))?,
        };
        home::create_private_dir(&path)?;
        let objects = object_store::local::LocalFileSystem::new_with_prefix(&path)
            .context(format!("cannot open {}", path.display()))?;
        Ok(Some(Store::new(
            Arc::new(objects.with_fsync(true)),
            path.display().to_string(),
            id.trim(),
        )))
    }

    async fn create_store(&self, cluster_id: &str) -> Result<Store> {
        let _only_creator = home::lock_file(home::root().join("locks/local")).await?;
        if !self.root.join("id").exists() {
            home::write_private(&self.root.join("id"), cluster_id)?;
        }
        self.open_store().await?.ok_or_else(|| {
            Error::failed(format!(
                "{} was removed while it was being made",
                self.root.display()
            ))
        })
    }

    async fn delete_store(&self) -> Result<()> {
        home::remove_dir(&self.store_path())?;
        // A namesake whose ID was lost may still have resources here.
        if self.observe().await?.is_empty() {
            home::remove_dir(&self.root)
        } else {
            std::fs::remove_file(self.root.join("id")).context(self.place())
        }
    }

    async fn cluster_names(&self) -> Result<Vec<String>> {
        let entries = std::fs::read_dir(clusters())
            .into_iter()
            .flatten()
            .flatten();
        Ok(entries
            .filter(|entry| entry.path().join("id").exists())
            .map(|entry| entry.file_name().to_string_lossy().into_owned())
            .collect())
    }

    async fn observe(&self) -> Result<Vec<Live>> {
        let mut found = Vec::new();
        for kind in [IMAGE, NETWORK, DISK, MACHINE] {
            for (folder, mark) in self.marked(kind) {
                let live = mark.to_live(kind).field(KIND_FIELD, mark.kind().name());
                found.extend(match kind {
                    IMAGE => folder.join("root").is_dir().then_some(live),
                    NETWORK => Some(live.field(RUNNING_FIELD, network::is_running(&folder))),
                    MACHINE => Some(live.field(RUNNING_FIELD, machine::is_running(self, &folder))),
                    _ => Some(live),
                });
            }
        }
        Ok(found)
    }

    fn public_address(&self, group: &str) -> Option<Ipv4Addr> {
        network::public_address(&self.network(), group)
    }

    async fn machines(&self, cluster_id: &str) -> Result<Vec<Machine>> {
        let ours = self
            .marked(MACHINE)
            .into_iter()
            .filter(|(_, mark)| mark.owner() == cluster_id);
        Ok(ours
            .map(|(folder, mark)| machine::describe(self, &folder, &mark))
            .collect())
    }

    async fn set_running(&self, machines: &[Machine], running: bool) -> Result<()> {
        if running {
            network::start(&self.network(), self.limit).await?;
        }
        let switch = |machine: &Machine| {
            let folder = self.folder(MACHINE, &machine.name);
            async move {
                if running {
                    machine::start(self, &folder).await
                } else {
                    machine::shut_down(self, &folder).await
                }
            }
        };
        try_join_all(machines.iter().map(switch)).await.map(drop)
    }

    async fn remove_machines(&self, machines: &[Machine]) -> Result<()> {
        let doomed: Vec<Live> = machines
            .iter()
            .map(|machine| Live::new(MACHINE, &machine.name, None))
            .collect();
        try_join_all(doomed.iter().map(|live| self.delete(live)))
            .await
            .map(drop)
    }

    async fn console(&self, machine: &Machine) -> Result<String> {
        Ok(machine::console(&self.folder(MACHINE, &machine.name)))
    }

    fn enter(&self, machine: &Machine, words: &[String], wants_terminal: bool) -> Option<Command> {
        machine::enter(
            self,
            &self.folder(MACHINE, &machine.name),
            words,
            wants_terminal,
        )
    }

    fn fill_in_defaults(&self, profile: &mut Profile, recorded: Option<&Profile>) {
        host::fill_in_kinds(profile, recorded);
    }
}
