//! One cluster's view of one region: the client, the IDs learned so far, and steps that all kinds share.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::api::{Api, Listing, Node, Service, filters, merged};
use super::images::Image;
use super::kinds::{self, Kind};
use super::tags;
use crate::digest::{random_hex, sha256};
use crate::engine::{Live, Resource, poll, retry};
use crate::error::{Error, Result};
use crate::profile::Aws;
use crate::provider::NAME_MARK;

/// How long a machine or a NAT gateway may take to start or to go.
const PATIENCE: Duration = Duration::from_secs(20 * 60);
/// How long to look for a resource whose creation is in doubt. Listings lag, so one miss proves nothing.
const SEARCH: Duration = Duration::from_secs(15);
/// Codes that may mean that a killed run made the resource too recently for it to have been listed.
const CONFLICTS: &[&str] = &[
    "InvalidGroup.Duplicate",
    "InvalidIPAddress.InUse",
    "InvalidLaunchTemplateName.AlreadyExistsException",
    "InvalidNetworkInterface.InUse",
    "InvalidSubnet.Conflict",
];

pub struct Cloud {
    pub api: Api,
    pub settings: Aws,
    pub cluster: String,
    /// The user's limit for each wait, in place of ours.
    pub timeout: Option<Duration>,
    pub account: OnceCell<String>,
    /// By AMI ID.
    pub images: tokio::sync::Mutex<HashMap<String, Image>>,
    /// Makes client tokens unique to this run: AWS remembers them for longer than a cluster may live.
    run: String,
    known: Mutex<Known>,
}

#[derive(Default)]
pub struct Known {
    /// AWS's IDs, by cluster ID and resource ID.
    ids: HashMap<(String, String), String>,
    /// By allocation ID.
    pub public_addresses: HashMap<String, Ipv4Addr>,
    /// From the bucket, once it has been opened.
    pub cluster_id: Option<String>,
}

/// An EC2 call that creates a resource.
pub struct Creation {
    pub action: &'static str,
    pub resource_type: &'static str,
    /// Where the reply has the new ID.
    pub id_at: &'static str,
    pub takes_token: bool,
}

impl Cloud {
    pub fn new(settings: &Aws, cluster: &str, timeout: Option<Duration>) -> Result<Self> {
        Ok(Self {
            api: Api::new(settings.region())?,
            settings: settings.clone(),
            cluster: cluster.into(),
            timeout,
            account: OnceCell::new(),
            images: Default::default(),
            run: random_hex(16),
            known: Mutex::default(),
        })
    }

    pub fn patience(&self) -> Duration {
        self.timeout.unwrap_or(PATIENCE)
    }

    pub async fn account(&self) -> Result<&str> {
        let ask = || async {
            let identity = self
                .api
                .call(Service::Sts, "GetCallerIdentity", json!({}), &[])
                .await?
                .unwrap_or_default();
            match identity.text("Account") {
                account
                    if account.len() == 12 && account.bytes().all(|byte| byte.is_ascii_digit()) =>
                {
                    Ok(account.to_owned())
                }
                _ => Err(Error::failed("GetCallerIdentity named no AWS account")
                    .hint("check AWS_ENDPOINT_URL")),
            }
        };
        self.account.get_or_try_init(ask).await.map(String::as_str)
    }

    pub fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Of twins, the first is the one that stays.
    pub fn learn(&self, found: &[Live]) {
        let ours = found
            .iter()
            .rev()
            .filter_map(|live| Some(((live.owner.clone()?, live.id.clone()), id_of(live).into())));
        self.known().ids = ours.collect();
    }

    /// The public address that the resource `id` reserves.
    pub fn allocated(&self, id: &str) -> Option<Ipv4Addr> {
        let known = self.known();
        let allocation = known.ids.get(&(known.cluster_id.clone()?, id.into()))?;
        known.public_addresses.get(allocation).copied()
    }

    pub fn forget(&self, live: &Live) {
        self.known().ids.retain(|(_, id), aws_id| {
            (id.as_str(), aws_id.as_str()) != (live.id.as_str(), id_of(live))
        });
    }

    /// AWS's ID for what a field of `resource` names: a resource of the cluster, or an ID from the profile.
    pub fn target(&self, resource: &Resource, field: &str) -> Result<String> {
        let named = resource.value(field);
        if named.contains('/') {
            self.id(resource, named)
        } else {
            Ok(named.into())
        }
    }

    /// AWS's ID for the resource `id` of the same cluster as `resource`.
    pub fn id(&self, resource: &Resource, id: &str) -> Result<String> {
        let found = self
            .known()
            .ids
            .get(&(tags::owner(resource).into(), id.into()))
            .cloned();
        found.ok_or_else(|| {
            Error::failed(format!("{id} is missing")).hint("run `scaleout up` again")
        })
    }

    /// The entries of an EC2 listing that bear the cluster's name.
    pub async fn marked(&self, listing: &Listing) -> Result<Arc<Vec<Node>>> {
        self.api
            .list(
                listing,
                filters(&[(&format!("tag:{NAME_MARK}"), &self.cluster)]),
            )
            .await
    }

    /// The common part of an EC2 resource that its `Name` tag names.
    pub fn found(&self, kind: &str, node: &Node, id_at: &str) -> Live {
        let id = node.text(id_at);
        tags::found(
            &self.cluster,
            kind,
            node.tag("Name").unwrap_or(id),
            id,
            node,
        )
    }

    /// Creates and marks a resource exactly once, however often this is called and whichever replies
    /// are lost. Returns its ID.
    pub async fn create_once(
        &self,
        resource: &Resource,
        creation: &Creation,
        params: Value,
    ) -> Result<String> {
        if let Ok(id) = self.id(resource, &resource.id) {
            return Ok(id);
        }
        let marks = tags::specification(
            creation.resource_type,
            &tags::wanted(&self.cluster, resource),
        );
        let params = merged(json!({"TagSpecification": [marks]}), params);
        let token = creation
            .takes_token
            .then(|| sha256(format!("{} {params}", self.run)));
        let params = merged(params, json!({"ClientToken": token}));
        let id = retry(|| async {
            match self
                .api
                .attempt(Service::Ec2, creation.action, &params)
                .await
            {
                Ok(reply) if !reply.text(creation.id_at).is_empty() => {
                    Ok(reply.text(creation.id_at).to_owned())
                }
                Ok(_) => Err(Error::failed(format!("{} returned no ID", creation.action))),
                Err(failure)
                    if (failure.in_doubt && !creation.takes_token) || failure.is(CONFLICTS) =>
                {
                    self.search(resource).await?.ok_or(failure.error)
                }
                Err(failure) => Err(failure.error),
            }
        })
        .await?;
        self.known().ids.insert(
            (tags::owner(resource).into(), resource.id.clone()),
            id.clone(),
        );
        Ok(id)
    }

    async fn search(&self, resource: &Resource) -> Result<Option<String>> {
        let kind: &dyn Kind = kinds::named(&resource.kind)?;
        let is_it = |live: &&Live| {
            live.id == resource.id && live.owner.as_deref() == Some(tags::owner(resource))
        };
        let began = std::time::Instant::now();
        poll(&resource.id, self.patience(), || async {
            let id = kind
                .list(self)
                .await?
                .iter()
                .find(is_it)
                .map(|live| id_of(live).to_owned());
            Ok((id.is_some() || began.elapsed() >= SEARCH).then_some(id))
        })
        .await
    }

    /// Waits until listings no longer show the resource.
    pub async fn await_removal(&self, live: &Live) -> Result<()> {
        let kind = kinds::named(&live.kind)?;
        poll(&format!("{} to go", live.id), self.patience(), || async {
            Ok(kind
                .list(self)
                .await?
                .iter()
                .all(|other| id_of(other) != id_of(live))
                .then_some(()))
        })
        .await?;
        self.forget(live);
        Ok(())
    }

    /// Gives these EC2 resources the labels of `resource`, in place of those of `live`.
    pub async fn relabel(&self, ids: &[&str], resource: &Resource, live: &Live) -> Result<()> {
        let Some((labels, stale)) = tags::relabelling(resource, live) else {
            return Ok(());
        };
        let stale: Vec<Value> = stale.iter().map(|key| json!({"Key": key})).collect();
        for (action, tags) in [("CreateTags", tags::list(&labels)), ("DeleteTags", stale)] {
            // Without any tag, DeleteTags would remove them all.
            for ids in ids.chunks(500).filter(|_| !tags.is_empty()) {
                self.api
                    .ec2(action, json!({"ResourceId": ids, "Tag": tags}), &[])
                    .await?;
            }
        }
        Ok(())
    }
}

pub fn id_of(live: &Live) -> &str {
    detail(live, "id")
}

/// A text from the handle of a live resource; empty if there is none.
pub fn detail<'a>(live: &'a Live, key: &str) -> &'a str {
    live.handle[key].as_str().unwrap_or_default()
}

/// Builders for what `list` knows beyond the compared fields.
pub trait Details {
    fn with(self, key: &str, value: impl Into<Value>) -> Self;

    /// What must outlast it: AWS's IDs, which `observe` turns into ours, or our own.
    fn needs<'a>(self, ids: impl IntoIterator<Item = &'a str>) -> Self;

    /// A compared field that names a resource which must outlast it.
    fn link(self, field: &str, id: &str) -> Self;
}

impl Details for Live {
    fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.handle[key] = value.into();
        self
    }

    fn needs<'a>(mut self, ids: impl IntoIterator<Item = &'a str>) -> Self {
        self.depends_on
            .extend(ids.into_iter().filter(|id| !id.is_empty()).map(Into::into));
        self
    }

    fn link(self, field: &str, id: &str) -> Self {
        self.field(field, if id.is_empty() { "none" } else { id })
            .needs([id])
    }
}
