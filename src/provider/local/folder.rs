//! The folder of one local resource, and the mark that says whose it is.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::KIND_FIELD;
use crate::engine::{Live, Resource};
use crate::error::{Context, Error, Result};
use crate::home;
use crate::profile::MachineKind;

const MARK: &str = "resource.json";

pub struct Folder(PathBuf);

/// The resource as it was last applied, which is all that `start` needs.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mark {
    pub name: String,
    pub fields: BTreeMap<String, String>,
    pub depends_on: Vec<String>,
    pub spec: Value,
    pub group: Option<String>,
    pub holds_data: bool,
}

impl Mark {
    pub fn owner(&self) -> &str {
        self.text("owner")
    }

    /// Of a machine, its disk or its image.
    pub fn kind(&self) -> MachineKind {
        if self.text(KIND_FIELD) == MachineKind::Vm.name() {
            MachineKind::Vm
        } else {
            MachineKind::Container
        }
    }

    pub fn text(&self, key: &str) -> &str {
        self.spec[key]
            .as_str()
            .or_else(|| self.fields.get(key).map(String::as_str))
            .unwrap_or_default()
    }

    pub fn to_live(&self, kind: &str) -> Live {
        let live = Live::new(kind, &self.name, Some(self.owner().into()));
        Live {
            fields: self.fields.clone(),
            depends_on: self.depends_on.clone(),
            group: self.group.clone(),
            holds_data: self.holds_data,
            ..live
        }
    }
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

    pub fn mark(&self) -> Option<Mark> {
        serde_json::from_str(&self.read(MARK)?).ok()
    }

    pub fn require_mark(&self) -> Result<Mark> {
        self.mark().ok_or_else(|| {
            Error::failed(format!("{} is missing or damaged", self.0.display()))
                .hint("`scaleout up` makes it again")
        })
    }

    pub fn write_mark(&self, resource: &Resource) -> Result<()> {
        let Live {
            name,
            fields,
            depends_on,
            group,
            holds_data,
            ..
        } = resource.as_live("");
        let mark = Mark {
            name,
            fields,
            depends_on,
            spec: resource.spec.clone(),
            group,
            holds_data,
        };
        home::write_private(
            &self.join(MARK),
            serde_json::to_vec_pretty(&mark).context("cannot encode a mark")?,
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
                .filter(|_| self.0.exists())
            else {
                return Ok(());
            };
            home::create_private_dir(&trash)?;
            let doomed = trash.join(crate::digest::random_hex(12));
            std::fs::rename(&self.0, &doomed)
                .context(format!("cannot remove {}", self.0.display()))?;
            home::remove_dir(&doomed)
        })
        .await
    }
}
