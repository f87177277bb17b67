//! The folder of one local resource, and the mark that says whose it is.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::engine::Resource;
use crate::error::{Context, Error, Result};
use crate::home;

const MARK: &str = "resource.json";

pub struct Folder(PathBuf);

/// The resource as it was last applied, which is all that `start` needs.
pub struct Mark<K> {
    pub name: String,
    pub owner: String,
    /// None if it cannot be read. The resource can still be deleted.
    pub spec: Option<K>,
}

#[derive(Deserialize)]
struct MarkFile {
    name: String,
    spec: Map<String, Value>,
    /// The first release kept part of the spec in these two.
    #[serde(default)]
    fields: Map<String, Value>,
    #[serde(default)]
    group: Value,
}

impl Folder {
    pub fn new(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn read(&self, name: &str) -> Option<String> {
        std::fs::read_to_string(self.join(name))
            .ok()
            .map(|text| text.trim().into())
    }

    /// The folder of a process belongs to its cluster even if its mark is damaged, or nothing would end that process.
    pub fn mark<K: DeserializeOwned>(&self) -> Option<Mark<K>> {
        self.read_mark().or_else(|| {
            let cluster = Self::new(self.0.parent()?.parent()?.into());
            self.join("lock").exists().then_some(Mark {
                name: self.0.file_name()?.to_str()?.into(),
                owner: cluster.read("id")?,
                spec: None,
            })
        })
    }

    fn read_mark<K: DeserializeOwned>(&self) -> Option<Mark<K>> {
        let MarkFile {
            name,
            spec,
            mut fields,
            group,
        } = serde_json::from_str(&self.read(MARK)?).ok()?;
        let owner = spec.get("owner")?.as_str()?.into();
        fields.insert("group".into(), group);
        fields.extend(spec);
        Some(Mark {
            name,
            owner,
            spec: serde_json::from_value(fields.into()).ok(),
        })
    }

    pub fn spec<K: DeserializeOwned>(&self) -> Result<K> {
        self.mark()
            .and_then(|mark| mark.spec)
            .ok_or_else(|| self.damaged())
    }

    pub fn owner(&self) -> Result<String> {
        self.mark::<Value>()
            .map(|mark| mark.owner)
            .ok_or_else(|| self.damaged())
    }

    fn damaged(&self) -> Error {
        Error::failed(format!("{} is missing or damaged", self.0.display()))
            .hint("`scaleout up` makes it again")
    }

    pub fn write_mark(&self, resource: &Resource, spec: &impl Serialize) -> Result<()> {
        let mut spec = serde_json::to_value(spec).context("cannot encode a mark")?;
        spec["owner"] = resource.owner.as_str().into();
        home::write_private(
            &self.join(MARK),
            format!("{:#}", json!({"name": resource.name(), "spec": spec})),
        )
    }

    /// Keeps a link that still leads somewhere: an overlay's lower layer must not change under it.
    pub fn link(&self, name: &str, target: &Path) -> Result<()> {
        let link = self.join(name);
        if link.is_dir() {
            return Ok(());
        }
        let _ = std::fs::remove_file(&link);
        std::os::unix::fs::symlink(target, &link)
            .context(format!("cannot write {}", link.display()))
    }

    /// Renames first, so that a removal that is cut short leaves no half resource under the old name.
    pub async fn remove(self) -> Result<()> {
        home::blocking(move || {
            let Some(trash) = self
                .0
                .parent()
                .and_then(Path::parent)
                .map(|cluster| cluster.join("trash"))
            else {
                return Ok(());
            };
            if !self.0.exists() {
                return Ok(());
            }
            home::create_private_dir(&trash)?;
            let doomed = trash.join(crate::digest::random_hex(12));
            std::fs::rename(&self.0, &doomed)
                .context(format!("cannot remove {}", self.0.display()))?;
            home::remove_dir(&doomed)
        })
        .await
    }
}
