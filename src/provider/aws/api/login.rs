//! The user's AWS credentials, from the usual chain, renewed before they expire.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use object_store::aws::AwsCredential;
use tokio::sync::Mutex;

use crate::error::{Error, Result, with_causes};

const RENEWAL_MARGIN: Duration = Duration::from_secs(300);
const RELOAD: Duration = Duration::from_secs(60);

pub struct Login {
    pub region: String,
    /// With the time at which to renew them.
    current: Mutex<Option<(Credentials, Option<SystemTime>)>>,
}

impl Login {
    pub fn new(region: &str) -> Self {
        Self {
            region: region.into(),
            current: Mutex::default(),
        }
    }

    pub async fn credentials(&self) -> Result<Credentials> {
        self.renewed_if(|_, due| due.is_some_and(|due| due <= SystemTime::now()))
            .await
    }

    /// After AWS has called this key expired: whether the chain now gives others.
    pub async fn replace(&self, expired_key_id: &str) -> Result<bool> {
        let is_same = |other: &Credentials| other.access_key_id() == expired_key_id;
        Ok(!is_same(&self.renewed_if(|held, _| is_same(held)).await?))
    }

    async fn renewed_if(
        &self,
        is_stale: impl Fn(&Credentials, Option<SystemTime>) -> bool,
    ) -> Result<Credentials> {
        let mut current = self.current.lock().await;
        if let Some((held, _)) = current.as_ref().filter(|(held, due)| !is_stale(held, *due)) {
            return Ok(held.clone());
        }
        let fresh = self.load().await?;
        let due = fresh.expiry().map(|expiry| {
            let life = expiry.duration_since(SystemTime::now()).unwrap_or_default();
            expiry - RENEWAL_MARGIN.min(life / 2)
        });
        // A session in a file states no expiry, and whatever wrote it may write the next.
        let due = due.or_else(|| fresh.session_token().map(|_| SystemTime::now() + RELOAD));
        *current = Some((fresh.clone(), due));
        Ok(fresh)
    }

    /// Builds the chain anew, because it reads its files once and other tools rewrite them.
    async fn load(&self) -> Result<Credentials> {
        let missing = |cause: String| {
            Error::failed(format!("no AWS credentials: {cause}")).hint(
                "log in with `aws login`, `aws sso login` or `aws configure`, or set AWS_PROFILE or AWS_ACCESS_KEY_ID",
            )
        };
        let config = aws_config::defaults(BehaviorVersion::latest())
            .region(Region::new(self.region.clone()))
            .load()
            .await;
        let chain = config
            .credentials_provider()
            .ok_or_else(|| missing("there is no provider".into()))?;
        chain
            .provide_credentials()
            .await
            .map_err(|error| missing(with_causes(&error)))
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Login")
    }
}

#[async_trait]
impl object_store::CredentialProvider for Login {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let unauthenticated = |error| object_store::Error::Unauthenticated {
            path: String::new(),
            source: Box::new(error),
        };
        let credentials = self.credentials().await.map_err(unauthenticated)?;
        Ok(Arc::new(AwsCredential {
            key_id: credentials.access_key_id().into(),
            secret_key: credentials.secret_access_key().into(),
            token: credentials.session_token().map(Into::into),
        }))
    }
}
