//! Keeps a named set of objects on a partition: creates, updates, and removes what left the set.

use std::fmt;
use std::time::Duration;

use futures::future::try_join_all;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Api, KubeError, Object};
use crate::digest::fingerprint;
use crate::engine::retry_for;
use crate::error::Result;
use crate::profile::ApiDialect;

const DIGEST_ANNOTATION: &str = "scaleout.io/digest";
/// For a kind, tenant or namespace that was made a moment ago.
const PATIENCE: Duration = Duration::from_secs(45);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reference {
    pub api_version: String,
    pub kind: String,
    pub tenant: String,
    pub namespace: String,
    pub name: String,
}

impl Reference {
    pub fn of(object: &Value) -> Self {
        let field = |pointer| object.text(pointer).to_string();
        Self {
            api_version: field("/apiVersion"),
            kind: field("/kind"),
            tenant: field("/metadata/tenant"),
            namespace: field("/metadata/namespace"),
            name: field("/metadata/name"),
        }
    }

    /// One object can be named through several versions of its group, and with or without its default namespace.
    fn is_same_object(&self, other: &Self) -> bool {
        let identity = |r: &Self| {
            let or = |given: &str, usual: &str| {
                if given.is_empty() {
                    usual.to_string()
                } else {
                    given.to_string()
                }
            };
            (
                r.api_version
                    .rsplit_once('/')
                    .map(|(group, _)| group.to_string()),
                r.kind.clone(),
                or(&r.tenant, "system"),
                or(&r.namespace, "default"),
                r.name.clone(),
            )
        };
        identity(self) == identity(other)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let path: Vec<&str> = [&self.tenant, &self.namespace, &self.name]
            .into_iter()
            .map(String::as_str)
            .filter(|part| !part.is_empty())
            .collect();
        write!(f, "{} {}", self.kind, path.join("/"))
    }
}

/// A set's members are listed in a ConfigMap, which is written last.
#[derive(Clone, Copy)]
pub enum ObjectSet {
    /// Its list is public, because units wait for it.
    Manifests,
    Addons,
}

impl ObjectSet {
    fn inventory(self, members: &[Reference]) -> Value {
        let (namespace, name) = match self {
            Self::Manifests => ("kube-public", "scaleout-manifests"),
            Self::Addons => ("kube-system", "scaleout-addons"),
        };
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": namespace}, "data": {"objects": json!(members).to_string()}})
    }

    pub async fn members(self, api: &Api) -> Result<Vec<Reference>> {
        let inventory = api
            .fetch(&Reference::of(&self.inventory(&[])))
            .await?
            .unwrap_or_default();
        Ok(serde_json::from_str(inventory.text("/data/objects")).unwrap_or_default())
    }

    pub fn digest(objects: &[Value]) -> String {
        fingerprint(
            objects
                .iter()
                .map(|object| fingerprint(object.to_string()))
                .collect::<String>(),
        )
    }

    /// Equals [`ObjectSet::digest`] of what was applied while all of it exists. None when nothing was.
    pub async fn live_digest(self, api: &Api) -> Result<Option<String>> {
        let members = self.members(api).await?;
        let found = try_join_all(members.iter().map(|member| api.fetch(member))).await?;
        let digests: String = found.iter().flatten().map(applied_digest).collect();
        Ok((!members.is_empty()).then(|| fingerprint(digests)))
    }

    pub async fn apply(self, api: &Api, objects: &[Value]) -> Result<()> {
        let earlier = retry_for(PATIENCE, || self.members(api)).await?;
        for object in objects {
            api.apply(object).await?;
        }
        let members: Vec<Reference> = objects.iter().map(Reference::of).collect();
        // These take everything inside them along, which no edit of a list should do unasked.
        let holds_others = |member: &Reference| {
            matches!(
                member.kind.as_str(),
                "Namespace"
                    | "Tenant"
                    | "CustomResourceDefinition"
                    | "PersistentVolume"
                    | "PersistentVolumeClaim"
            )
        };
        for dropped in earlier.iter().rev().filter(|old| {
            !holds_others(old) && !members.iter().any(|member| member.is_same_object(old))
        }) {
            if let Some(collection) = api.collection(dropped).await? {
                api.delete(&format!(
                    "{collection}/{}?propagationPolicy=Background",
                    dropped.name
                ))
                .await?;
            }
        }
        api.apply(&self.inventory(&members)).await
    }
}

fn applied_digest(object: &Value) -> &str {
    object["metadata"]["annotations"][DIGEST_ANNOTATION]
        .as_str()
        .unwrap_or_default()
}

impl Api {
    /// None while the server does not know the kind.
    async fn collection(&self, reference: &Reference) -> Result<Option<String>> {
        let Reference {
            api_version, kind, ..
        } = reference;
        let find = |document: &Value| {
            document
                .items("/resources")
                .iter()
                .find(|entry| entry["kind"] == **kind && !entry.text("/name").contains('/'))
                .cloned()
        };
        let mut entry = self
            .kinds
            .lock()
            .ok()
            .and_then(|kinds| find(kinds.get(api_version)?));
        if entry.is_none() {
            let document = self
                .get(&self.scope(api_version, ""))
                .await?
                .unwrap_or_default();
            entry = find(&document);
            self.kinds
                .lock()
                .ok()
                .and_then(|mut kinds| kinds.insert(api_version.clone(), document));
        }
        Ok(entry.map(|entry| {
            let scope = self.scope(api_version, &reference.tenant);
            let namespace = if reference.namespace.is_empty() {
                "default"
            } else {
                &reference.namespace
            };
            match entry["namespaced"] == true {
                true => format!("{scope}/namespaces/{namespace}/{}", entry.text("/name")),
                false => format!("{scope}/{}", entry.text("/name")),
            }
        }))
    }

    pub async fn fetch(&self, reference: &Reference) -> Result<Option<Value>> {
        match self.collection(reference).await? {
            Some(collection) => self.get(&format!("{collection}/{}", reference.name)).await,
            None => Ok(None),
        }
    }

    /// Writes the object unless this very version of it was applied before.
    pub async fn apply(&self, object: &Value) -> Result<()> {
        let reference = Reference::of(object);
        let digest = fingerprint(object.to_string());
        let mut marked = object.clone();
        marked["metadata"]["annotations"][DIGEST_ANNOTATION] = digest.as_str().into();
        let attempt = || async {
            let unknown = || KubeError::UnknownKind {
                kind: reference.kind.clone(),
                api_version: reference.api_version.clone(),
            };
            let collection = self.collection(&reference).await?.ok_or_else(unknown)?;
            let path = format!("{collection}/{}", reference.name);
            match self.get(&path).await? {
                Some(live) if applied_digest(&live) == digest => Ok(()),
                _ if self.flavor.api == ApiDialect::Current => {
                    let applied = format!("{path}?fieldManager=scaleout&force=true");
                    self.send(
                        Method::PATCH,
                        &applied,
                        Some(("application/apply-patch+yaml", &marked)),
                    )
                    .await?
                    .into_json("refused")
                    .map(drop)
                }
                // Arktos has no server-side apply, so there a field that left the object stays.
                Some(_) => self.merge(&path, &marked).await,
                None => self.create(&collection, &marked).await.map(drop),
            }
        };
        retry_for(PATIENCE, attempt)
            .await
            .map_err(|error| error.during(&reference))
    }
}
