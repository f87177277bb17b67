//! Application Default Credentials, shared by every client and renewed when Google rejects a token.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use google_cloud_auth::credentials::{
    Builder, CacheableResource, Credentials, CredentialsProvider,
};
use google_cloud_auth::errors::CredentialsError;
use http::{Extensions, HeaderMap};
use object_store::gcp::GcpCredential;

use crate::error::with_causes;

pub const REMEDY: &str =
    "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS";
/// Google checks a user's calls against the login's quota project, which need not be the cluster's.
pub const QUOTA_PROJECT_REMEDY: &str = "if that is another project, run `gcloud auth application-default \
    set-quota-project` with the cluster's; otherwise enable the APIs and get the roles that docs/gce.md lists";

#[derive(Clone, Debug, Default)]
pub struct Login {
    session: Arc<Mutex<Session>>,
    has_worked: Arc<AtomicBool>,
}

#[derive(Debug, Default)]
struct Session {
    number: u64,
    /// Loaded on first use, because loading starts to fetch a token.
    credentials: Option<Credentials>,
}

impl Login {
    fn session(&self) -> MutexGuard<'_, Session> {
        self.session.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn session_number(&self) -> u64 {
        self.session().number
    }

    /// The library refreshes by a clock that stands still while a laptop sleeps, so a token can lapse unnoticed.
    /// Of all the calls that were rejected in one session, only the first ends it.
    pub fn renew(&self, rejected_session: u64) {
        let mut session = self.session();
        if session.number == rejected_session {
            *session = Session {
                number: rejected_session + 1,
                credentials: None,
            };
        }
    }

    /// Until then, a login that cannot be reached is more likely absent than busy.
    pub fn has_worked(&self) -> bool {
        self.has_worked.load(Ordering::Relaxed)
    }

    fn credentials(&self) -> Result<Credentials, CredentialsError> {
        let mut session = self.session();
        if let Some(credentials) = &session.credentials {
            return Ok(credentials.clone());
        }
        let loaded = Builder::default()
            .build()
            .map_err(|error| CredentialsError::from_source(false, error))?;
        Ok(session.credentials.insert(loaded).clone())
    }

    pub async fn header_map(&self) -> Result<HeaderMap, CredentialsError> {
        match self.headers(Extensions::new()).await? {
            CacheableResource::New { data, .. } => Ok(data),
            CacheableResource::NotModified => {
                Err(CredentialsError::from_msg(true, "the login gave no token"))
            }
        }
    }
}

impl CredentialsProvider for Login {
    async fn headers(
        &self,
        extensions: Extensions,
    ) -> Result<CacheableResource<HeaderMap>, CredentialsError> {
        let headers = self.credentials()?.headers(extensions).await?;
        self.has_worked.store(true, Ordering::Relaxed);
        Ok(headers)
    }

    async fn universe_domain(&self) -> Option<String> {
        None
    }
}

#[async_trait]
impl object_store::CredentialProvider for Login {
    type Credential = GcpCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<GcpCredential>> {
        let headers = self
            .header_map()
            .await
            .map_err(|error| object_store::Error::Generic {
                store: "GCS",
                source: format!("{}; {REMEDY}", with_causes(&error)).into(),
            })?;
        let header = headers
            .get(http::header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok());
        Ok(Arc::new(GcpCredential {
            bearer: header
                .unwrap_or_default()
                .trim_start_matches("Bearer ")
                .into(),
        }))
    }
}
