//! Lets `object_store` outlive a lapsed token: by itself it gives up on the first 401.

use async_trait::async_trait;
use http::StatusCode;
use http::header::AUTHORIZATION;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};

use super::login::Login;

#[derive(Debug)]
pub struct Connector(pub Login);

#[derive(Debug)]
struct Renewing {
    client: HttpClient,
    login: Login,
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
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let session = self.login.session_number();
        let response = self.client.execute(request.clone()).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        self.login.renew(session);
        let Some(token) = self
            .login
            .header_map()
            .await
            .ok()
            .and_then(|mut headers| headers.remove(AUTHORIZATION))
        else {
            return Ok(response);
        };
        request.headers_mut().insert(AUTHORIZATION, token);
        self.client.execute(request).await
    }
}
