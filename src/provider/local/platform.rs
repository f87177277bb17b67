//! What this host offers, and the resources that a blueprint becomes here.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;

use super::host::{self, Accelerator};
use super::image::{self, Image};
use super::network::Network;
use super::{Local, kinds_in, machine, preflight};
use crate::blueprint::{Blueprint, Capabilities, Exposure, Group, MachineDefaults, PodRouting};
use crate::engine::{Kind, Resource, ResourceId};
use crate::error::{Error, Result, bulleted};
use crate::profile::{self, MachineKind, Profile};
use crate::provider::{Inputs, Platform, Provider};

#[async_trait]
impl Platform for profile::Local {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            name: "local",
            location: Vec::new(),
            machine_defaults: MachineDefaults {
                master_type: "local".into(),
                node_type: "local".into(),
                boot_disk_type: "folder".into(),
                data_disk_type: "folder".into(),
            },
            sizes_machines: false,
            only_image: Some("debian-12"),
            max_machines: Some(240),
            pod_routing: PodRouting::Native,
            plans_nodes: true,
            has_existing_subnet: false,
            exposure: Exposure::ThisHost,
            outbound_remedy: (!self.outbound).then_some("set provider.local.outbound"),
            starts_at_once: true,
            agent_interval: Duration::from_secs(2),
            listing_interval: Duration::from_millis(300),
        }
    }

    fn resources(&self, blueprint: &Blueprint, inputs: &Inputs) -> Result<Vec<Resource>> {
        let image = |kind| Resource::new(image::name(kind), Image { kind });
        let mut resources: Vec<Resource> = kinds_in(blueprint).into_iter().map(image).collect();
        resources.push(Resource::new(
            blueprint.name(),
            Network::new(blueprint, self.outbound),
        ));
        for group in &blueprint.groups {
            resources.extend(machine::resources(blueprint, group, inputs)?);
        }
        Ok(resources)
    }

    fn public_address_id(&self, blueprint: &Blueprint, _: &Group) -> ResourceId {
        Network::id(blueprint.name())
    }

    fn blind_spot(&self) -> Result<Option<String>> {
        if !rustix::process::geteuid().is_root() {
            return Err(crate::error::Error::failed(
                "local clusters belong to root, and no other user can see or remove them",
            )
            .hint("run this again with sudo"));
        }
        Ok(Some(
            "a local cluster is found only with the SCALEOUT_HOME that it was made with".into(),
        ))
    }

    fn data_disk_id(&self, master: &crate::id::GroupId) -> ResourceId {
        super::Disk::id(master)
    }

    fn boot_fragment(&self, _: &str) -> Result<String> {
        Ok(include_str!("../../../templates/boot/local.sh").into())
    }

    async fn connect(
        &self,
        cluster_name: &str,
        timeout: Option<Duration>,
    ) -> Result<Box<dyn Provider>> {
        Ok(Box::new(Local::new(cluster_name, timeout)))
    }

    fn boot_timeout(&self, profile: &Profile) -> Duration {
        Duration::from_secs(match host::has_vms(profile).then(Accelerator::choose) {
            None => 300,
            Some(Ok(Accelerator::Kvm)) => 600,
            Some(_) => 2400,
        })
    }

    fn fill_in_defaults(&self, profile: &mut Profile, recorded: Option<&Profile>) {
        host::fill_in_kinds(profile, recorded);
    }

    fn require_host(&self, blueprint: &Blueprint) -> Result<()> {
        let blueprint = on_this_host(blueprint);
        let problems = preflight::problems(&blueprint, &[]);
        if !problems.is_empty() {
            return Err(Error::failed(bulleted(
                "this host cannot run the cluster",
                problems,
            )));
        }
        if host::has_vms(&blueprint.profile) && Accelerator::choose()? == Accelerator::Tcg {
            tracing::warn!(
                "VMs run under software emulation here, about 20 times slower than with KVM"
            );
        }
        Ok(())
    }

    async fn prepare_images(
        &self,
        blueprint: &Blueprint,
    ) -> Result<BTreeMap<MachineKind, PathBuf>> {
        let kinds = kinds_in(&on_this_host(blueprint));
        let images = try_join_all(kinds.iter().copied().map(image::ensure)).await?;
        Ok(kinds.into_iter().zip(images).collect())
    }
}

/// For work that comes before any plan has chosen the kinds of machine.
fn on_this_host(blueprint: &Blueprint) -> Blueprint {
    let mut blueprint = blueprint.clone();
    host::fill_in_kinds(&mut blueprint.profile, None);
    blueprint
}
