//! The user's kubeconfigs: private files of one cluster, which never touch `~/.kube/config`.

use std::path::PathBuf;

use base64::Engine;
use serde_json::{Value, json};

use super::{Cluster, tenants};
use crate::digest::fingerprint;
use crate::distribution::PARTITION_PREFIX;
use crate::error::{Context, Error, Result};
use crate::home;
use crate::profile::suggest;

pub const PROXY: &str = "proxy";

pub fn folder(name: &str, id: &str) -> PathBuf {
    home::root().join("kubeconfigs").join(format!(
        "{name}-{}",
        id.chars()
            .filter(char::is_ascii_alphanumeric)
            .take(6)
            .collect::<String>()
    ))
}

pub fn remove(name: &str, id: &str) -> Result<()> {
    home::remove_dir(&folder(name, id))
}

fn encode(text: &str) -> String {
    base64::engine::general_purpose::STANDARD.encode(text)
}

/// For a partition or the proxy. A stock resource partition leads to the control plane that owns it.
pub fn partition(cluster: &Cluster, name: &str) -> Result<PathBuf> {
    let blueprint = &cluster.blueprint;
    if let Some(router) = cluster.router().filter(|_| name == PROXY) {
        return write(
            cluster,
            PROXY,
            &url(cluster, router)?,
            "system",
            &json!({"token": cluster.state.secrets.admin_token}),
        );
    }
    let plane = blueprint
        .plane(blueprint.rp(name).map_or(name, |rp| &rp.home))
        .ok_or_else(|| {
            let known: Vec<&str> = blueprint
                .planes
                .iter()
                .map(|plane| plane.name.as_str())
                .chain(cluster.router().map(|_| PROXY))
                .collect();
            Error::invalid(format!("{} has no partition {name:?}", blueprint.name()))
                .hint(suggest(name, &known))
        })?;
    let (certificate, key) = cluster.admin(plane)?;
    let user =
        json!({"client-certificate-data": encode(&certificate), "client-key-data": encode(&key)});
    write(
        cluster,
        &plane.name,
        &url(cluster, cluster.front_of(plane))?,
        "system",
        &user,
    )
}

pub async fn tenant(cluster: &Cluster, name: &str) -> Result<PathBuf> {
    let blueprint = &cluster.blueprint;
    let is_declared = blueprint
        .profile
        .tenants
        .iter()
        .any(|tenant| tenant.name == name);
    let plane = blueprint
        .tenants
        .owner(name)
        .and_then(|owner| blueprint.plane(owner))
        .filter(|_| is_declared);
    let plane = plane.ok_or_else(|| {
        Error::invalid(format!("the profile declares no tenant {name:?}"))
            .hint("add it under `tenants` and run `scaleout up`")
    })?;
    let token = tenants::token(&cluster.api(plane).await?, name).await?;
    let token = token.ok_or_else(|| {
        Error::failed(format!("tenant {name} has no administrator yet")).hint("run `scaleout up`")
    })?;
    // Discovery requests name no tenant, and the token is good on its own partition only.
    let server = match cluster.router() {
        Some(router) => format!("{}{PARTITION_PREFIX}{}", url(cluster, router)?, plane.name),
        None => url(cluster, cluster.front_of(plane))?,
    };
    write(
        cluster,
        &format!("tenant-{name}"),
        &server,
        name,
        &json!({"token": token}),
    )
}

fn url(cluster: &Cluster, (machine, port): (&str, u16)) -> Result<String> {
    let address = cluster.address_of(machine).ok_or_else(|| {
        Error::failed(format!("{machine} has no address yet")).hint("run `scaleout up`")
    })?;
    Ok(format!("https://{address}:{port}"))
}

/// Leaves a file alone that says the same, although a fresh certificate would differ.
fn write(
    cluster: &Cluster,
    label: &str,
    server: &str,
    tenant: &str,
    user: &Value,
) -> Result<PathBuf> {
    let (name, state) = (cluster.blueprint.name(), &cluster.state);
    let path = folder(name, &state.id).join(label);
    let authority = cluster.authority()?;
    let header = format!(
        "# Written by scaleout ({})\n",
        fingerprint(format!(
            "{server} {} {} {authority}",
            state.certificates.generation, user["token"]
        ))
    );
    if std::fs::read_to_string(&path).is_ok_and(|text| text.starts_with(&header)) {
        return Ok(path);
    }
    let context_name = format!("{name}-{label}");
    let mut context = json!({"cluster": context_name, "user": context_name});
    if cluster.blueprint.profile.is_arktos() {
        context["tenant"] = tenant.into();
    }
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": context_name,
        "contexts": [{"name": context_name, "context": context}],
        "clusters": [{"name": context_name, "cluster": {"server": server, "certificate-authority-data": encode(&authority)}}],
        "users": [{"name": context_name, "user": user}],
    });
    home::write_private(
        &path,
        header
            + &serde_json::to_string_pretty(&config).context("cannot encode a kubeconfig")?
            + "\n",
    )?;
    Ok(path)
}
