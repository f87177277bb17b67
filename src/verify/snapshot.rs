//! Everything that the checks look at, fetched at one time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use futures::future::{join_all, try_join_all};
use serde_json::Value;

use crate::blueprint::{API_PORT, ControlPlane};
use crate::cluster::Cluster;
use crate::cluster::fleet::View;
use crate::distribution::{health_path, mizar};
use crate::error::{Error, Result};
use crate::kube::{Api, Object, ObjectSet, Reference};

pub struct Snapshot {
    pub now: DateTime<Utc>,
    /// How long an API server gets for each answer.
    pub answer_limit: Duration,
    pub fleet: Arc<View>,
    pub planes: BTreeMap<String, PlaneView>,
}

pub struct PlaneView {
    pub replicas: Vec<Replica>,
    pub contents: Result<Contents, String>,
}

pub struct Replica {
    pub machine: String,
    pub url: Option<String>,
    /// Why it cannot serve.
    pub trouble: Option<String>,
    pub certificate_expiry: Option<DateTime<Utc>>,
}

#[derive(Default)]
pub struct Contents {
    pub api_service_ip: String,
    pub nodes: Vec<Node>,
    pub tenants: Vec<String>,
    pub networks: Vec<Value>,
    /// Those of `kube-system`, in every tenant, and Mizar's.
    pub pods: Vec<Value>,
    /// Warnings, fetched only while some pod is not ready.
    pub events: Vec<Value>,
    /// By plural name.
    pub mizar: BTreeMap<&'static str, Vec<Value>>,
    pub addons: Vec<(Reference, Option<Value>)>,
}

/// Only what is needed: a partition may hold tens of thousands.
#[derive(Clone, Default)]
pub struct Node {
    pub name: String,
    /// Why it is not Ready.
    pub trouble: Option<String>,
    pub is_cordoned: bool,
    /// The keys of those that keep pods away.
    pub taints: Vec<String>,
}

impl Snapshot {
    pub fn contents(&self, partition: &str) -> Option<&Contents> {
        self.planes.get(partition)?.contents.as_ref().ok()
    }

    /// A client for the replicas that were healthy.
    pub fn api(&self, cluster: &Cluster, partition: &str) -> Option<Api> {
        let view = self
            .planes
            .get(partition)
            .filter(|view| view.contents.is_ok())?;
        let api = cluster
            .admin_client(
                cluster.blueprint.plane(partition)?,
                healthy_urls(&view.replicas),
            )
            .ok()?;
        Some(api.allowing(self.answer_limit))
    }
}

pub fn healthy_urls(replicas: &[Replica]) -> Vec<String> {
    replicas
        .iter()
        .filter(|replica| replica.trouble.is_none())
        .filter_map(|replica| replica.url.clone())
        .collect()
}

pub async fn take(cluster: &Cluster, answer_limit: Duration) -> Result<Snapshot> {
    let fleet = cluster.fleet.view().await?;
    let views = try_join_all(
        cluster
            .blueprint
            .planes
            .iter()
            .map(|plane| plane_view(cluster, plane, &fleet, answer_limit)),
    )
    .await?;
    Ok(Snapshot {
        now: cluster.store.now(),
        answer_limit,
        planes: cluster
            .blueprint
            .planes
            .iter()
            .map(|plane| plane.name.clone())
            .zip(views)
            .collect(),
        fleet,
    })
}

async fn plane_view(
    cluster: &Cluster,
    plane: &ControlPlane,
    fleet: &View,
    limit: Duration,
) -> Result<PlaneView> {
    let replicas = join_all(
        plane
            .replicas
            .iter()
            .map(|(name, _)| replica(cluster, plane, name, fleet, limit)),
    )
    .await;
    let api = cluster
        .admin_client(plane, healthy_urls(&replicas))?
        .allowing(limit);
    let contents = contents(cluster, plane, &api)
        .await
        .map_err(|error| error.message);
    Ok(PlaneView { replicas, contents })
}

async fn replica(
    cluster: &Cluster,
    plane: &ControlPlane,
    machine: &str,
    fleet: &View,
    limit: Duration,
) -> Replica {
    let url = cluster.url_of(machine, API_PORT, &fleet.machines);
    let ask = async {
        let url = url
            .clone()
            .ok_or_else(|| Error::failed("its machine is not running"))?;
        cluster
            .admin_client(plane, vec![url])?
            .ask_within(health_path(&cluster.blueprint.profile), limit)
            .await
    };
    let reply = ask.await;
    let trouble = match &reply {
        Ok(reply) => (!reply.status.is_success()).then(|| reply.complaint()),
        Err(error) => Some(error.to_string()),
    };
    Replica {
        machine: machine.into(),
        url,
        trouble,
        certificate_expiry: reply.ok().and_then(|reply| reply.certificate_expiry),
    }
}

async fn contents(cluster: &Cluster, plane: &ControlPlane, api: &Api) -> Result<Contents> {
    let mut contents = Contents {
        nodes: api.list_as("/api/v1/nodes", node).await?,
        ..Contents::default()
    };
    for member in ObjectSet::Addons.members(api).await? {
        let object = api.fetch(&member).await?;
        contents.addons.push((member, object));
    }
    if cluster.blueprint.tp(&plane.name).is_none() {
        return Ok(contents);
    }
    let service = api
        .get("/api/v1/namespaces/default/services/kubernetes")
        .await?
        .unwrap_or_default();
    contents.api_service_ip = service.text("/spec/clusterIP").into();
    contents.pods = api
        .list(&format!(
            "{}/pods?fieldSelector=metadata.namespace=kube-system",
            api.scope("v1", "all")
        ))
        .await?;
    if api.is_arktos {
        contents.tenants = crate::cluster::tenant_names(api).await?;
        contents.networks = api.list(&api.networks_path("all")).await?;
    }
    if cluster.blueprint.profile.is_mizar() {
        contents.pods.extend(
            api.list("/api/v1/namespaces/default/pods?fieldSelector=spec.serviceAccountName=mizar-operator").await?,
        );
        for (_, plural) in mizar::KINDS
            .into_iter()
            .filter(|(_, plural)| *plural != "endpoints")
        {
            contents.mizar.insert(
                plural,
                api.list(&format!(
                    "{}/namespaces/default/{plural}",
                    api.scope("mizar.com/v1", "system")
                ))
                .await?,
            );
        }
    }
    if !contents.pods.iter().all(Object::is_ready) {
        contents.events = warnings(api).await?;
    }
    Ok(contents)
}

pub async fn warnings(api: &Api) -> Result<Vec<Value>> {
    api.list(&format!(
        "{}/events?fieldSelector=type=Warning",
        api.scope("v1", "all")
    ))
    .await
}

fn node(node: Value) -> Node {
    // A node that has just turned Ready keeps these for a moment, and a probe pod can wait for that.
    let passing = [
        "node.kubernetes.io/not-ready",
        "node.kubernetes.io/unreachable",
    ];
    let keeps_away = |taint: &&Value| {
        taint["effect"] != "PreferNoSchedule" && !passing.contains(&taint.text("/key"))
    };
    let taints = node.items("/spec/taints").iter().filter(keeps_away);
    Node {
        is_cordoned: node["spec"]["unschedulable"] == true,
        taints: taints.map(|taint| taint.text("/key").into()).collect(),
        name: node.name().into(),
        trouble: (!node.is_ready()).then(|| node.condition("Ready").text("/message").into()),
    }
}
