//! One cluster's view of one region: the client, the IDs learned so far, and steps that all kinds share.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::api::{Api, Listing, Node, Service, filters, merged};
use super::images::Image;
use super::kinds::AwsKind;
use super::link::Link;
use super::tags;
use crate::digest::{random_hex, sha256};
use crate::engine::{Client, Live, Resource, ResourceId, poll, retry};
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
    ids: HashMap<(String, ResourceId), String>,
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
            .filter_map(|live| Some(((live.owner.clone()?, live.id.clone()), live.handle.clone())));
        self.known().ids = ours.collect();
    }

    /// The public address that the resource `id` reserves.
    pub fn allocated(&self, id: ResourceId) -> Option<Ipv4Addr> {
        let known = self.known();
        let allocation = known.ids.get(&(known.cluster_id.clone()?, id))?;
        known.public_addresses.get(allocation).copied()
    }

    pub fn target(&self, resource: &Resource, link: &Link) -> Result<String> {
        match link {
            Link::Own(id) => self.id(resource, id),
            Link::Existing(id) => Ok(id.clone()),
        }
    }

    /// AWS's ID for the resource `id` of the same cluster as `resource`.
    pub fn id(&self, resource: &Resource, id: &ResourceId) -> Result<String> {
        let found = self
            .known()
            .ids
            .get(&(resource.owner.clone(), id.clone()))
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
    pub fn found<K: AwsKind>(&self, node: &Node, id_at: &str, found: K::Found) -> Live {
        let id = node.text(id_at);
        tags::found::<K>(
            &self.cluster,
            node.tag("Name").unwrap_or(id),
            id,
            node,
            found,
        )
    }

    /// Creates and marks a resource exactly once, however often this is called and whichever replies
    /// are lost. Returns its ID.
    pub async fn create_once<K: AwsKind>(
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
                    self.search::<K>(resource).await?.ok_or(failure.error)
                }
                Err(failure) => Err(failure.error),
            }
        })
        .await?;
        self.known()
            .ids
            .insert((resource.owner.clone(), resource.id.clone()), id.clone());
        Ok(id)
    }

    async fn search<K: AwsKind>(&self, resource: &Resource) -> Result<Option<String>> {
        let is_it =
            |live: &Live| live.id == resource.id && live.owner.as_ref() == Some(&resource.owner);
        let began = std::time::Instant::now();
        poll(&resource.id.to_string(), self.patience(), || async {
            let id = K::list(self)
                .await?
                .into_iter()
                .find(is_it)
                .map(|live| live.handle);
            Ok((id.is_some() || began.elapsed() >= SEARCH).then_some(id))
        })
        .await
    }

    /// Waits until listings no longer show the resource.
    pub async fn await_removal<K: AwsKind>(&self, live: &Live) -> Result<()> {
        poll(&format!("{} to go", live.id), self.patience(), || async {
            Ok(K::list(self)
                .await?
                .iter()
                .all(|other| other.handle != live.handle)
                .then_some(()))
        })
        .await?;
        self.note_deleted(live);
        Ok(())
    }

    /// Gives an EC2 resource the labels that are wanted.
    pub async fn relabel(&self, resource: &Resource, live: &Live) -> Result<()> {
        self.relabel_all(&[&live.handle], resource, live).await
    }

    /// Gives these EC2 resources the labels of `resource`, in place of those of `live`.
    pub async fn relabel_all(&self, ids: &[&str], resource: &Resource, live: &Live) -> Result<()> {
        if resource.labels == live.labels {
            return Ok(());
        }
        for (action, tags) in [
            ("CreateTags", tags::list(&resource.labels)),
            ("DeleteTags", tags::stale_keys(resource, live)),
        ] {
            // Without any tag, DeleteTags would remove them all.
            if tags.is_empty() {
                continue;
            }
            for ids in ids.chunks(500) {
                self.api
                    .ec2(action, json!({"ResourceId": ids, "Tag": tags}), &[])
                    .await?;
            }
        }
        Ok(())
    }
}

impl Client for Cloud {
    fn note_deleted(&self, live: &Live) {
        self.known()
            .ids
            .retain(|(_, id), handle| *id != live.id || *handle != live.handle);
    }
}
