//! A small client for AWS's form-in, XML-out services. Their SDK crates hold two million lines.

mod failure;
mod login;
mod transport;
mod xml;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

pub use failure::{Failure, is_early};
pub use login::Login;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::Mutex;
pub use transport::{Request, Service, Transport, decode};
pub use xml::Node;

use crate::engine::retry;
use crate::error::Result;

/// A paged read.
pub struct Listing {
    pub service: Service,
    pub action: &'static str,
    /// The element that holds the entries.
    pub entries: &'static str,
    /// The largest page that the action allows; None where it has no pages.
    pub page: Option<u32>,
}

impl Listing {
    pub const fn ec2(action: &'static str, entries: &'static str, page: Option<u32>) -> Self {
        Self {
            service: Service::Ec2,
            action,
            entries,
            page,
        }
    }
}

/// The entries of a listing, and when it was asked for.
type Answer = Option<(Instant, Arc<Vec<Node>>)>;

pub struct Api {
    pub transport: Transport,
    answers: Mutex<HashMap<String, Arc<Mutex<Answer>>>>,
}

impl Api {
    pub fn new(region: &str) -> Result<Self> {
        Ok(Self {
            transport: Transport::new(region)?,
            answers: Mutex::default(),
        })
    }

    /// One try. `params` has the names that go on the wire; nulls are left out.
    pub async fn attempt(
        &self,
        service: Service,
        action: &str,
        params: &Value,
    ) -> Result<Node, Failure> {
        let request = Request {
            service,
            action,
            method: Method::POST,
            path: "",
            query: &[],
            headers: &[(
                "content-type",
                "application/x-www-form-urlencoded; charset=utf-8",
            )],
            body: &form(service, action, params),
        };
        let root = Node::parse(&self.transport.send(&request).await?)
            .ok_or_else(|| Failure::unreadable(action))?;
        Ok(if service == Service::Ec2 {
            root
        } else {
            root.at(&format!("{action}Result")).clone()
        })
    }

    /// For calls that are safe to repeat. None if AWS answers with one of the `accepted` codes, which
    /// is how a repeated write learns that the first one took.
    pub async fn call(
        &self,
        service: Service,
        action: &str,
        params: Value,
        accepted: &[&str],
    ) -> Result<Option<Node>> {
        retry(|| async { accept(self.attempt(service, action, &params).await, accepted) }).await
    }

    pub async fn ec2(&self, action: &str, params: Value, accepted: &[&str]) -> Result<()> {
        self.call(Service::Ec2, action, params, accepted)
            .await
            .map(drop)
    }

    /// Every entry as of now. Callers that ask the same at once share one answer, so a hundred
    /// steps that wait for their machines cost no more reads than one.
    pub async fn list(&self, listing: &Listing, params: Value) -> Result<Arc<Vec<Node>>> {
        self.list_since(Some(Instant::now()), listing, params).await
    }

    /// For what does not change during a run.
    pub async fn list_once(&self, listing: &Listing, params: Value) -> Result<Arc<Vec<Node>>> {
        self.list_since(None, listing, params).await
    }

    async fn list_since(
        &self,
        since: Option<Instant>,
        listing: &Listing,
        params: Value,
    ) -> Result<Arc<Vec<Node>>> {
        let shared = self
            .answers
            .lock()
            .await
            .entry(format!("{} {params}", listing.action))
            .or_default()
            .clone();
        // Lets those who were started together all ask before the first is served.
        tokio::task::yield_now().await;
        let mut answer = shared.lock().await;
        if let Some((_, entries)) = answer.as_ref().filter(|(asked, _)| Some(*asked) >= since) {
            return Ok(entries.clone());
        }
        let asked = Instant::now();
        let entries = Arc::new(self.read_pages(listing, params).await?);
        *answer = Some((asked, entries.clone()));
        Ok(entries)
    }

    async fn read_pages(&self, listing: &Listing, params: Value) -> Result<Vec<Node>> {
        let (size, token) = if listing.service == Service::Ec2 {
            ("MaxResults", "nextToken")
        } else {
            ("MaxRecords", "NextToken")
        };
        let (mut entries, mut next) = (Vec::new(), None);
        loop {
            let params = merged(
                params.clone(),
                json!({size: listing.page, "NextToken": next}),
            );
            let page = self
                .call(listing.service, listing.action, params, &[])
                .await?
                .unwrap_or_default();
            entries.extend_from_slice(page.items(listing.entries));
            match page.text(token) {
                "" => return Ok(entries),
                more => next = Some(more.to_owned()),
            }
        }
    }
}

pub fn accept<T>(outcome: Result<T, Failure>, accepted: &[&str]) -> Result<Option<T>> {
    match outcome {
        Ok(reply) => Ok(Some(reply)),
        Err(failure) if failure.is(accepted) => Ok(None),
        Err(failure) => Err(failure.into()),
    }
}

/// EC2's `Filter` parameter, with one value for each name.
pub fn filters(wanted: &[(&str, &str)]) -> Value {
    json!({"Filter": wanted.iter().map(|(name, value)| json!({"Name": name, "Value": [value]})).collect::<Value>()})
}

pub fn merged(mut params: Value, more: Value) -> Value {
    if let (Some(params), Value::Object(more)) = (params.as_object_mut(), more) {
        params.extend(more);
    }
    params
}

fn form(service: Service, action: &str, params: &Value) -> String {
    let (version, list_infix) = match service {
        Service::AutoScaling => ("2011-01-01", "member."),
        Service::Iam => ("2010-05-08", "member."),
        Service::Sts => ("2011-06-15", "member."),
        _ => ("2016-11-15", ""),
    };
    let mut pairs = vec![
        ("Action".into(), action.into()),
        ("Version".into(), version.into()),
    ];
    flatten("", params, list_infix, &mut pairs);
    transport::encode_pairs(
        pairs
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str())),
    )
}

fn flatten(prefix: &str, value: &Value, list_infix: &str, pairs: &mut Vec<(String, String)>) {
    let name = || prefix.trim_end_matches('.').to_owned();
    match value {
        Value::Null => {}
        Value::Object(members) => {
            members.iter().for_each(|(key, member)| {
                flatten(&format!("{prefix}{key}."), member, list_infix, pairs)
            });
        }
        Value::Array(items) => {
            (1..).zip(items).for_each(|(at, item)| {
                flatten(
                    &format!("{prefix}{list_infix}{at}."),
                    item,
                    list_infix,
                    pairs,
                )
            });
        }
        Value::String(text) => pairs.push((name(), text.clone())),
        other => pairs.push((name(), other.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_protocol_numbers_lists_its_own_way() {
        let params =
            json!({"Tag": [{"Key": "a b", "Value": "&="}], "Skipped": null, "Force": true});
        assert_eq!(
            form(Service::Ec2, "X", &params),
            "Action=X&Version=2016-11-15&Tag.1.Key=a%20b&Tag.1.Value=%26%3D&Force=true"
        );
        assert!(form(Service::Iam, "X", &params).contains("&Tag.member.1.Key=a%20b&"));
    }
}
