//! Reports are dated by the store, at the moment of their own read.

use async_trait::async_trait;
use chrono::TimeDelta;
use object_store::ClientOptions;
use object_store::aws::AmazonS3Builder;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService,
};
use object_store::memory::InMemory;

use super::*;

const KEY: &str = "reports/node/demo-1";

/// A store with one report, and a listing from before the machine's last heartbeat.
async fn reported_since_the_listing() -> (Store, Vec<ObjectMeta>) {
    let store = Store::new(Arc::new(InMemory::new()), "memory", "id");
    store
        .put(
            KEY,
            format!("stage running\ntime {}", Utc::now().timestamp()),
        )
        .await
        .unwrap();
    let mut listed = store.list("reports").await.unwrap();
    listed[0].last_modified -= TimeDelta::seconds(35);
    (store, listed)
}

#[tokio::test]
async fn a_report_made_between_listing_and_read_shows_no_skew() {
    let (store, listed) = reported_since_the_listing().await;
    let skew = Reports::default().read(&store, listed).await.unwrap()["demo-1"].skew;
    assert!(skew.abs() < TimeDelta::seconds(10), "{skew}");
}

#[tokio::test]
async fn a_report_removed_between_listing_and_read_is_absent() {
    let (store, listed) = reported_since_the_listing().await;
    store.delete(KEY).await.unwrap();
    assert!(
        Reports::default()
            .read(&store, listed)
            .await
            .unwrap()
            .is_empty()
    );
}

/// Answers every request in process, with a clock that stands in the year 2020.
#[derive(Debug)]
struct FarBehind;

impl HttpConnector for FarBehind {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(crate::state::with_server_time(HttpClient::new(Self)))
    }
}

#[async_trait]
impl HttpService for FarBehind {
    async fn call(&self, _: HttpRequest) -> Result<HttpResponse, HttpError> {
        let reply = http::Response::builder()
            .header("Date", "Wed, 01 Jan 2020 12:00:30 GMT")
            .header("Last-Modified", "Wed, 01 Jan 2020 12:00:00 GMT")
            .header("Content-Length", "0");
        Ok(reply.body(bytes::Bytes::new().into()).unwrap())
    }
}

#[tokio::test]
async fn age_is_measured_by_the_stores_clock() {
    let bucket = AmazonS3Builder::new()
        .with_bucket_name("demo")
        .with_endpoint("https://127.0.0.1:9")
        .with_access_key_id("test")
        .with_secret_access_key("test")
        .with_http_connector(FarBehind);
    let store = Store::new(Arc::new(bucket.build().unwrap()), "s3://demo", "id");
    let stored = store.read(KEY).await.unwrap().unwrap();
    let age = store.now() - stored.stored_at;
    assert!((29..60).contains(&age.num_seconds()), "{age}");
}
