//! The cluster's S3 bucket. The core reads and writes its objects through `object_store`.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use object_store::ClientOptions;
use object_store::aws::AmazonS3Builder;
use quick_xml::escape::escape;
use reqwest::Method;

use super::api::{Failure, Node, Request, Service, accept};
use super::cloud::Cloud;
use super::renewing;
use super::tags::owner_of;
use crate::engine::retry;
use crate::error::{Context, Error, Result};
use crate::provider::{ID_MARK, NAME_MARK};
use crate::state::Store;

const NAMESPACE: &str = r#"xmlns="http://s3.amazonaws.com/doc/2006-03-01/""#;

pub async fn name(cloud: &Cloud) -> Result<String> {
    Ok(format!(
        "scaleout-{}-{}",
        cloud.account().await?,
        cloud.cluster
    ))
}

fn request<'a>(action: &'a str, method: Method, path: &'a str) -> Request<'a> {
    Request {
        service: Service::S3,
        action,
        method,
        path,
        query: &[],
        headers: &[],
        body: "",
    }
}

/// The bucket's tags, which may be none; None if there is no bucket.
async fn tags(cloud: &Cloud) -> Result<Option<Node>> {
    let name = name(cloud).await?;
    // Bucket names are shared by all accounts, and this one will hold the cluster's keys.
    let headers = [("x-amz-expected-bucket-owner", cloud.account().await?)];
    let request = Request {
        query: &[("tagging", "")],
        headers: &headers,
        ..request("GetBucketTagging", Method::GET, &name)
    };
    retry(|| async {
        match cloud.api.transport.send(&request).await {
            Ok(body) => Ok(Some(
                Node::parse(&body).ok_or_else(|| Failure::unreadable(request.action))?,
            )),
            Err(failure) if failure.is(&["NoSuchBucket"]) => Ok(None),
            Err(failure) if failure.is(&["NoSuchTagSet"]) => Ok(Some(Node::default())),
            Err(failure) if failure.is(&["PermanentRedirect", "AuthorizationHeaderMalformed"]) => {
                Err(Error::failed(format!(
                    "a cluster named {} exists in another region than {}",
                    cloud.cluster,
                    cloud.settings.region()
                ))
                .hint("give that cluster's zone, or choose another name"))
            }
            Err(failure) if failure.is(&["AccessDenied"]) => Err(failure.error.during(format!(
                "s3://{name} is closed to you, or is another account's"
            ))),
            Err(failure) => Err(failure.error),
        }
    })
    .await
}

pub async fn open(cloud: &Cloud) -> Result<Option<Store>> {
    match tags(cloud).await? {
        Some(tags) => marked_store(cloud, &tags).await.map(Some),
        None => Ok(None),
    }
}

async fn marked_store(cloud: &Cloud, tags: &Node) -> Result<Store> {
    let name = name(cloud).await?;
    let cluster_id = owner_of(&cloud.cluster, tags).ok_or_else(|| {
        Error::failed(format!(
            "the bucket {name} exists but does not belong to this cluster"
        ))
        .hint("remove it, or choose another cluster name")
    })?;
    let endpoint = cloud.api.transport.endpoint(Service::S3)?;
    let is_plain = endpoint.starts_with("http:");
    let options = ClientOptions::new()
        .with_allow_http(is_plain)
        .with_no_system_certificates(is_plain)
        .with_timeout(Duration::from_secs(300));
    let objects = AmazonS3Builder::new()
        .with_bucket_name(&name)
        .with_region(cloud.settings.region())
        .with_endpoint(endpoint)
        .with_client_options(options)
        .with_credentials(cloud.api.transport.login.clone())
        .with_http_connector(renewing::Connector(cloud.api.transport.login.clone()))
        .with_disable_bulk_delete(true)
        .build()
        .context("cannot set up the S3 client")?;
    cloud.known().cluster_id = Some(cluster_id.clone());
    Ok(Store::new(
        Arc::new(objects),
        format!("s3://{name}"),
        cluster_id,
    ))
}

/// New buckets block public access and encrypt their objects without being asked.
pub async fn create(cloud: &Cloud, cluster_id: &str) -> Result<Store> {
    if let Some(store) = open(cloud).await? {
        return Ok(store);
    }
    let name = name(cloud).await?;
    let marks = [(NAME_MARK, cloud.cluster.as_str()), (ID_MARK, cluster_id)]
        .map(|(key, value)| {
            format!(
                "<Tag><Key>{key}</Key><Value>{}</Value></Tag>",
                escape(value)
            )
        })
        .concat();
    let location = match cloud.settings.region() {
        "us-east-1" => String::new(),
        region => format!("<LocationConstraint>{region}</LocationConstraint>"),
    };
    let body = format!(
        "<CreateBucketConfiguration {NAMESPACE}>{location}<Tags>{marks}</Tags></CreateBucketConfiguration>"
    );
    let creation = Request {
        body: &body,
        ..request("CreateBucket", Method::PUT, &name)
    };
    let made = retry(|| async {
        accept(
            cloud.api.transport.send(&creation).await,
            &["BucketAlreadyOwnedByYou"],
        )
    })
    .await?;
    retry(|| async {
        match tags(cloud).await? {
            Some(tags) if made.is_none() || tags.tag(ID_MARK).is_some() => {
                marked_store(cloud, &tags).await
            }
            // Tags at creation are recent, and some endpoints still drop them.
            Some(_) => {
                put_tags(cloud, &name, &marks).await?;
                Err(Error::retryable(format!(
                    "s3://{name} does not show its tags"
                )))
            }
            None => Err(Error::retryable(format!("s3://{name} has not appeared"))),
        }
    })
    .await
}

async fn put_tags(cloud: &Cloud, name: &str, marks: &str) -> Result<()> {
    let body = format!("<Tagging {NAMESPACE}><TagSet>{marks}</TagSet></Tagging>");
    let checksum = STANDARD.encode(digest(&SHA256, body.as_bytes()));
    let headers = [
        ("x-amz-sdk-checksum-algorithm", "SHA256"),
        ("x-amz-checksum-sha256", &checksum),
    ];
    let put = Request {
        query: &[("tagging", "")],
        headers: &headers,
        body: &body,
        ..request("PutBucketTagging", Method::PUT, name)
    };
    Ok(cloud.api.transport.send(&put).await.map(drop)?)
}

pub async fn delete(cloud: &Cloud) -> Result<()> {
    let name = name(cloud).await?;
    retry(|| async {
        match cloud
            .api
            .transport
            .send(&request("DeleteBucket", Method::DELETE, &name))
            .await
        {
            Err(failure) if failure.is(&["BucketNotEmpty"]) => {
                let Some(store) = open(cloud).await? else {
                    return Ok(());
                };
                store.delete_last_reports().await?;
                Err(failure.error)
            }
            outcome => accept(outcome, &["NoSuchBucket"]).map(drop),
        }
    })
    .await
}

pub async fn cluster_names(cloud: &Cloud) -> Result<Vec<String>> {
    let prefix = format!("scaleout-{}-", cloud.account().await?);
    let (mut names, mut token) = (Vec::new(), String::new());
    loop {
        let query = [
            ("bucket-region", cloud.settings.region()),
            ("max-buckets", "1000"),
            ("prefix", &prefix),
            ("continuation-token", &token),
        ];
        let query: Vec<_> = query
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .collect();
        let listing = Request {
            query: &query,
            ..request("ListBuckets", Method::GET, "")
        };
        let page = retry(|| async {
            let body = cloud.api.transport.send(&listing).await?;
            Ok(Node::parse(&body).ok_or_else(|| Failure::unreadable(listing.action))?)
        })
        .await?;
        names.extend(
            page.items("Buckets")
                .iter()
                .filter_map(|each| each.text("Name").strip_prefix(&prefix))
                .map(String::from),
        );
        match page.text("ContinuationToken") {
            "" => return Ok(names),
            more => token = more.into(),
        }
    }
}
