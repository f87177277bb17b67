//! `scaleout status`. Its JSON is what load tests and scripts are handed.

use serde_json::{Value, json};

use super::output::{Output, rough, row, table};
use super::target::ClusterArgs;
use crate::cluster::fleet::View;
use crate::cluster::{Cluster, kubeconfigs};
use crate::error::Result;
use crate::kube::Object;
use crate::provider::Machine;
use crate::state::Lock;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: &Args) -> Result<()> {
    let cluster = args.cluster.open().await?;
    let (blueprint, state) = (&cluster.blueprint, &cluster.state);
    let view = cluster.fleet.view().await?;
    let names = blueprint
        .tps
        .iter()
        .map(|tp| &tp.name)
        .chain(blueprint.rps.iter().map(|rp| &rp.name));
    let mut tenants = Vec::new();
    for tenant in &blueprint.profile.tenants {
        let kubeconfig = kubeconfigs::tenant(&cluster, &tenant.name)
            .await
            .ok()
            .map(|path| path.display().to_string());
        tenants.push(
            json!({"name": tenant.name, "partition": blueprint.tenants.owner(&tenant.name), "kubeconfig": kubeconfig}),
        );
    }
    let status = json!({
        "name": blueprint.name(),
        "id": state.id,
        "place": cluster.provider.place(),
        "distribution": blueprint.profile.release.distribution.name(),
        "version": blueprint.profile.version(),
        "owner": state.created_by,
        "createdAt": state.created_at,
        "expiresAt": state.expires_at(),
        "lockedBy": Lock::holder(&cluster.store).await?,
        "partitions": names.map(|name| partition(&cluster, name)).collect::<Vec<_>>(),
        "proxy": cluster.router().map(|(name, _)| json!({"name": name, "publicAddress": cluster.provider.public_address(name), "kubeconfig": kubeconfig(&cluster, kubeconfigs::PROXY)})),
        "tenants": tenants,
        "machines": view.machines.iter().map(|found| machine(&cluster, &view, found)).collect::<Vec<_>>(),
    });
    args.output.show(status.clone(), || text(&cluster, &status))
}

fn kubeconfig(cluster: &Cluster, name: &str) -> Option<String> {
    kubeconfigs::partition(cluster, name)
        .ok()
        .map(|path| path.display().to_string())
}

fn partition(cluster: &Cluster, name: &str) -> Value {
    let blueprint = &cluster.blueprint;
    let replicas = blueprint
        .plane(name)
        .into_iter()
        .flat_map(|plane| &plane.replicas);
    let masters: Vec<Value> = replicas.map(|(name, address)| json!({"name": name, "address": address, "publicAddress": cluster.provider.public_address(name)})).collect();
    let mut partition =
        json!({"name": name, "kubeconfig": kubeconfig(cluster, name), "masters": masters});
    if let Some(tp) = blueprint.tp(name) {
        let declared = blueprint.tenants_on(name).next();
        partition["serviceCidr"] = json!(tp.service_cidr);
        partition["apiServiceIp"] = json!(tp.api_service_ip());
        partition["tenant"] = json!(declared.or(blueprint.profile.is_arktos().then_some("system")));
    }
    if let Some(rp) = blueprint.rp(name) {
        partition["podCidr"] = json!(rp.pod_cidr);
        partition["nodes"] = json!(blueprint.nodes_in(name));
        partition["hollowNodes"] = json!(blueprint.hollow_nodes_in(name));
    }
    partition
}

fn machine(cluster: &Cluster, view: &View, machine: &Machine) -> Value {
    let group = cluster.blueprint.group(&machine.group);
    let applied = view
        .reports
        .get(&machine.name)
        .map_or("", |report| &report.applied);
    json!({
        "name": machine.name,
        "role": group.map(|group| group.role.name()),
        "partition": group.map(|group| &group.partition).filter(|partition| !partition.is_empty()),
        "address": machine.address,
        "publicAddress": machine.public_address,
        "running": machine.running,
        "condition": view.obstacle(machine, applied).unwrap_or_else(|| "up".into()),
    })
}

fn text(cluster: &Cluster, status: &Value) -> String {
    let field = |pointer| status.text(pointer);
    let age = rough(chrono::Utc::now() - cluster.state.created_at);
    let mut text = format!(
        "{}: {} {} in {}, made {age} ago by {}\n",
        field("/name"),
        field("/distribution"),
        field("/version"),
        field("/place"),
        field("/owner")
    );
    if !field("/lockedBy").is_empty() {
        text += &format!("Locked by {}\n", field("/lockedBy"));
    }
    let mut machines = vec![row([&"MACHINE", &"ADDRESS", &"PUBLIC", &"CONDITION"])];
    machines.extend(status.items("/machines").iter().map(|machine| {
        ["/name", "/address", "/publicAddress", "/condition"]
            .map(|key| machine.text(key).into())
            .into()
    }));
    let mut kubeconfigs = vec![row([&"FOR", &"KUBECONFIG"])];
    let holders = status
        .items("/partitions")
        .iter()
        .filter(|partition| !partition.items("/masters").is_empty())
        .chain([&status["proxy"]])
        .chain(status.items("/tenants"));
    kubeconfigs.extend(
        holders
            .filter(|holder| !holder.is_null())
            .map(|holder| row([&holder.text("/name"), &holder.text("/kubeconfig")])),
    );
    format!(
        "{text}\n{}\n{}",
        table("", &machines),
        table("", &kubeconfigs)
    )
}
