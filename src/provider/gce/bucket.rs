//! The cluster's bucket: finding, creating and deleting it. The core reads and writes the objects.

use std::sync::Arc;
use std::time::Duration;

use object_store::ClientOptions;
use object_store::gcp::GoogleCloudStorageBuilder;
use reqwest::Method;
use serde_json::{Value, json};

use super::api::{Api, endpoint, present};
use super::site::Site;
use super::{access, renewing};
use crate::digest::sha256;
use crate::engine::retry;
use crate::error::{Context, Error, Result};
use crate::provider::{ID_MARK, NAME_MARK};
use crate::state::Store;

const PREFIX: &str = "scaleout-";
const ZONE_MARK: &str = "scaleout-zone";
/// Enough for one part of an upload on a slow line.
const TRANSFER_LIMIT: Duration = Duration::from_secs(600);

/// Bucket names are shared by all of Google's customers, and may not contain "google".
pub fn name(site: &Site) -> String {
    let digest = sha256(format!("{}/{}", site.project, site.cluster));
    format!("{PREFIX}{}-{digest:.16}", site.cluster.replace("goog", "g"))
}

fn collection_url() -> String {
    format!("{}/storage/v1/b", endpoint("storage"))
}

pub fn url(site: &Site) -> String {
    format!("{}/{}", collection_url(), name(site))
}

async fn list(api: &Api, prefix: &str) -> Result<Vec<Value>> {
    let listed = api
        .rest_list(
            &collection_url(),
            &[("project", &api.site.project), ("prefix", prefix)],
            "items",
        )
        .await;
    listed.map_err(|error| {
        error.during(format!(
            "cannot list the buckets of project {}",
            api.site.project
        ))
    })
}

/// The cluster ID on the bucket. It is found by listing, so that one in a stranger's project is never given our keys.
pub async fn owner(api: &Api) -> Result<Option<String>> {
    let (site, name) = (&api.site, name(&api.site));
    let Some(bucket) = list(api, &name)
        .await?
        .into_iter()
        .find(|bucket| bucket["name"] == name)
    else {
        return Ok(None);
    };
    let labels = &bucket["labels"];
    let id = if labels[NAME_MARK] == site.cluster {
        labels[ID_MARK].as_str()
    } else {
        None
    };
    match (id, labels[ZONE_MARK].as_str()) {
        (Some(id), Some(zone)) if zone == site.zone => Ok(Some(id.into())),
        // Going on would delete its network and keys while overlooking its machines.
        (Some(_), Some(zone)) => Err(Error::failed(format!(
            "cluster {} is in zone {zone}, not in {}",
            site.cluster, site.zone
        ))
        .hint(
            "give that zone, or another name for a new cluster; a cluster cannot change its zone",
        )),
        _ => Err(Error::failed(format!(
            "the bucket gs://{name} exists but does not belong to this cluster"
        ))
        .hint("remove it, or choose another cluster name")),
    }
}

fn store(api: &Api, cluster_id: &str) -> Result<Store> {
    let (name, endpoint) = (name(&api.site), endpoint("storage"));
    let options = ClientOptions::new()
        .with_allow_http(endpoint.starts_with("http:"))
        .with_timeout(TRANSFER_LIMIT);
    let objects = GoogleCloudStorageBuilder::new()
        .with_bucket_name(&name)
        .with_base_url(&endpoint)
        .with_credentials(Arc::new(api.login.clone()))
        .with_client_options(options)
        .with_http_connector(renewing::Connector(api.login.clone()))
        .build()
        .context(format!("cannot open gs://{name}"))?;
    Ok(Store::new(
        Arc::new(objects),
        format!("gs://{name}"),
        cluster_id,
    ))
}

pub async fn open(api: &Api) -> Result<Option<Store>> {
    owner(api).await?.map(|id| store(api, &id)).transpose()
}

pub async fn create(api: &Api, cluster_id: &str) -> Result<Store> {
    let (site, name) = (&api.site, name(&api.site));
    let body = json!({
        "name": name,
        "location": site.region,
        "labels": {NAME_MARK: site.cluster, ID_MARK: cluster_id, ZONE_MARK: site.zone},
        "iamConfiguration": {"uniformBucketLevelAccess": {"enabled": true}, "publicAccessPrevention": "enforced"},
        // Otherwise the cluster's keys could be restored for a week after `down`.
        "softDeletePolicy": {"retentionDurationSeconds": "0"},
    });
    let creating = |error: Error| error.during(format!("cannot create gs://{name}"));
    let id = match api
        .rest(
            Method::POST,
            &format!("{}?project={}", collection_url(), site.project),
            Some(&body),
        )
        .await
    {
        Ok(Ok(_)) => cluster_id.into(),
        Ok(Err(refusal)) if refusal.status == 409 => owner(api).await?.ok_or_else(|| {
            creating(Error::from(refusal))
                .hint("another project has that bucket; choose another cluster name")
        })?,
        Ok(Err(refusal)) => return Err(creating(refusal.into())),
        Err(error) => return Err(creating(error)),
    };
    if id == cluster_id {
        retry(|| access::revoke(api)).await.map_err(creating)?;
    }
    store(api, &id)
}

pub async fn delete(api: &Api) -> Result<()> {
    let attempt = || async {
        match api.rest(Method::DELETE, &url(&api.site), None).await? {
            Err(not_empty) if not_empty.status == 409 => {
                store(api, "")?.delete_last_reports().await?;
                Err(Error::retryable(Error::from(not_empty)))
            }
            answer => present(answer).map(drop),
        }
    };
    retry(attempt)
        .await
        .map_err(|error| error.during(format!("cannot delete gs://{}", name(&api.site))))
}

pub async fn cluster_names(api: &Api) -> Result<Vec<String>> {
    let buckets = list(api, PREFIX).await?;
    let here = buckets
        .iter()
        .map(|bucket| &bucket["labels"])
        .filter(|labels| labels[ZONE_MARK] == api.site.zone);
    Ok(here
        .filter_map(|labels| labels[NAME_MARK].as_str().map(Into::into))
        .collect())
}
