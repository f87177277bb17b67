//! Lets `object_store` outlive a session that ends early: by itself it gives up on the first refusal.

use std::sync::Arc;

use async_trait::async_trait;
use http::StatusCode;
use http::header::AUTHORIZATION;
use object_store::aws::AwsAuthorizer;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::{ClientOptions, CredentialProvider};

use super::api::{Failure, Login};

#[derive(Debug)]
pub struct Connector(pub Arc<Login>);

#[derive(Debug)]
struct Renewing {
    client: HttpClient,
    login: Arc<Login>,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = crate::state::with_server_time(ReqwestConnector::default().connect(options)?);
        Ok(HttpClient::new(Renewing {
            client,
            login: self.0.clone(),
        }))
    }
}

#[async_trait]
impl HttpService for Renewing {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let response = self.client.execute(request.clone()).await?;
        if response.status() != StatusCode::BAD_REQUEST {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = body.bytes().await?;
        if Failure::refused("", head.status.as_u16(), &String::from_utf8_lossy(&body)).is_expiry()
            && let Some(request) = self.signed_anew(request).await
        {
            return self.client.execute(request).await;
        }
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}

impl Renewing {
    /// None when the chain has no other credentials.
    async fn signed_anew(&self, mut request: HttpRequest) -> Option<HttpRequest> {
        let headers = request.headers_mut();
        headers.remove("x-amz-security-token");
        let signature = headers.remove(AUTHORIZATION)?;
        let (key_id, _) = signature
            .to_str()
            .ok()?
            .split_once("Credential=")?
            .1
            .split_once('/')?;
        self.login
            .replace(key_id)
            .await
            .ok()
            .filter(|is_replaced| *is_replaced)?;
        let digest = headers
            .get("x-amz-content-sha256")
            .and_then(|digest| hex::decode(digest).ok());
        let credential = self.login.get_credential().await.ok()?;
        AwsAuthorizer::new(&credential, "s3", &self.login.region)
            .try_authorize(&mut request, digest.as_deref())
            .ok()?;
        Some(request)
    }
}
