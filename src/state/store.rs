//! A cluster's bucket, or folder: state, lock, bundles and the machines' reports.

use std::path::Path as FilePath;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, WriteMultipart};
use tokio::io::AsyncReadExt;

use crate::engine::retry;
use crate::error::{Context, Error, Result, with_causes};

/// Above S3's smallest part. Two are in flight per upload, however large the file.
const PART_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub struct Store {
    objects: Arc<dyn ObjectStore>,
    /// The bucket's URL or the folder's path, for messages.
    pub location: String,
    /// The cluster ID that the bucket is marked with.
    pub cluster_id: String,
}

impl Store {
    pub fn new(objects: Arc<dyn ObjectStore>, location: impl Into<String>, cluster_id: impl Into<String>) -> Self {
        Self { objects, location: location.into(), cluster_id: cluster_id.into() }
    }

    /// Clients of cloud stores have already retried what passes.
    fn error(&self, verb: &str, key: &str, error: &object_store::Error) -> Error {
        Error::failed(format!("cannot {verb} {}/{key}: {}", self.location, with_causes(error)))
    }

    pub async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        match async { self.objects.get(&Path::from(key)).await?.bytes().await }.await {
            Ok(bytes) => Ok(Some(bytes)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.error("read", key, &error)),
        }
    }

    pub async fn put(&self, key: &str, content: impl Into<Bytes>) -> Result<()> {
        self.objects
            .put(&Path::from(key), content.into().into())
            .await
            .map(drop)
            .map_err(|error| self.error("write", key, &error))
    }

    /// Writes only where nothing is, and says whether the object now holds `content`.
    pub async fn put_new(&self, key: &str, content: Bytes) -> Result<bool> {
        retry(|| async {
            let outcome = self.objects.put_opts(&Path::from(key), content.clone().into(), PutMode::Create.into()).await;
            let Err(error) = outcome else { return Ok(true) };
            // After a lost reply, the object that is in the way may be ours.
            match (self.get(key).await?, &error) {
                (Some(found), _) => Ok(found == content),
                (None, object_store::Error::PermissionDenied { .. } | object_store::Error::Unauthenticated { .. }) => {
                    Err(self.error("write", key, &error))
                }
                (None, _) => Err(Error::passing(self.error("write", key, &error))),
            }
        })
        .await
    }

    pub async fn upload(&self, key: &str, file: &FilePath) -> Result<()> {
        let reading = format!("cannot read {}", file.display());
        let mut source = tokio::fs::File::open(file).await.context(&reading)?;
        if source.metadata().await.context(&reading)?.len() <= PART_BYTES as u64 {
            return self.put(key, tokio::fs::read(file).await.context(&reading)?).await;
        }
        let failed = |error| self.error("write", key, &error);
        let mut writer = WriteMultipart::new_with_chunk_size(
            self.objects.put_multipart(&Path::from(key)).await.map_err(failed)?,
            PART_BYTES,
        );
        let mut buffer = vec![0; 1 << 20];
        loop {
            writer.wait_for_capacity(2).await.map_err(failed)?;
            match source.read(&mut buffer).await.context(&reading)? {
                0 => return writer.finish().await.map(drop).map_err(failed),
                length => writer.write(&buffer[..length]),
            }
        }
    }

    /// An empty prefix lists everything.
    pub async fn list(&self, prefix: &str) -> Result<Vec<ObjectMeta>> {
        self.objects
            .list(Some(&Path::from(prefix)))
            .try_collect()
            .await
            .map_err(|error| self.error("list", prefix, &error))
    }

    pub async fn delete(&self, key: &str) -> Result<()> {
        match self.objects.delete(&Path::from(key)).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(self.error("delete", key, &error)),
        }
    }

    pub async fn delete_all(&self, keys: Vec<String>) -> Result<()> {
        futures::stream::iter(keys)
            .map(|key| async move { self.delete(&key).await })
            .buffer_unordered(32)
            .try_collect()
            .await
    }
}
