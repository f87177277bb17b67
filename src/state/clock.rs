//! The store's clock. Reports are dated by it, and this computer's may be far off.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use async_trait::async_trait;
use chrono::{DateTime, Duration, Utc};
use http::{Extensions, HeaderMap};
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpResponse, HttpService};

/// Agrees with this computer's until a reply says otherwise, which a folder never does.
#[derive(Clone, Default)]
pub struct Clock {
    lead_milliseconds: Arc<AtomicI64>,
}

/// How far a server's clock was ahead of this computer's when it replied.
#[derive(Clone, Copy)]
struct Lead(Duration);

impl Clock {
    pub fn now(&self) -> DateTime<Utc> {
        Utc::now() + Duration::milliseconds(self.lead_milliseconds.load(Ordering::Relaxed))
    }

    pub fn set_from(&self, reply: &Extensions) {
        if let Some(Lead(lead)) = reply.get() {
            self.lead_milliseconds
                .store(lead.num_milliseconds(), Ordering::Relaxed);
        }
    }
}

/// `object_store` drops a reply's `Date` header but keeps its extensions, so this client puts the time there.
pub fn with_server_time(client: HttpClient) -> HttpClient {
    HttpClient::new(Dating(client))
}

#[derive(Debug)]
struct Dating(HttpClient);

#[async_trait]
impl HttpService for Dating {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let mut response = self.0.execute(request).await?;
        if let Some(date) = date_of(response.headers()) {
            response.extensions_mut().insert(Lead(date - Utc::now()));
        }
        Ok(response)
    }
}

fn date_of(headers: &HeaderMap) -> Option<DateTime<Utc>> {
    let text = headers.get(http::header::DATE)?.to_str().ok()?;
    Some(DateTime::parse_from_rfc2822(text).ok()?.to_utc())
}
