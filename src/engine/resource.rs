//! A resource as it is wanted, and as it was found.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde_json::Value;

/// What it takes to give a field a new value.
#[derive(Clone, Debug, PartialEq)]
pub enum OnChange {
    Update,
    /// Delete, then create.
    Replace,
    /// A number that can be updated upwards only, such as a disk's size.
    Grow,
    /// Not possible; holds the way forward.
    Refuse(&'static str),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub value: String,
    pub on_change: OnChange,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resource {
    /// `kind/name`.
    pub id: String,
    pub kind: String,
    pub name: String,
    pub depends_on: Vec<String>,
    /// Compared with the live fields of the same name, and shown in plans: no secrets.
    pub fields: BTreeMap<String, Field>,
    /// Whatever else its provider needs to create it.
    pub spec: Value,
    /// The blueprint group whose machines this resource runs: set on instances and machine groups only.
    pub group: Option<String>,
    /// Deleting or replacing it loses data.
    pub holds_data: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Live {
    pub id: String,
    pub kind: String,
    pub name: String,
    /// The cluster ID in its mark. None for a resource without one, which is never touched.
    pub owner: Option<String>,
    /// What must outlast it. Where exact references are costly, `kind/*` names every resource of a kind.
    pub depends_on: Vec<String>,
    pub fields: BTreeMap<String, String>,
    /// Whatever its provider needs to update or delete it.
    pub handle: Value,
    pub group: Option<String>,
    pub holds_data: bool,
}

impl Resource {
    pub fn new(kind: &str, name: impl Display) -> Self {
        Self {
            id: format!("{kind}/{name}"),
            kind: kind.into(),
            name: name.to_string(),
            ..Self::default()
        }
    }

    pub fn field(mut self, name: &str, value: impl Display, on_change: OnChange) -> Self {
        self.fields.insert(
            name.into(),
            Field {
                value: value.to_string(),
                on_change,
            },
        );
        self
    }

    pub fn after<T: Into<String>>(mut self, ids: impl IntoIterator<Item = T>) -> Self {
        self.depends_on.extend(ids.into_iter().map(Into::into));
        self
    }

    pub fn value(&self, field: &str) -> &str {
        self.fields.get(field).map_or("", |field| &field.value)
    }

    /// What would be found once this is applied; lets two profiles be compared offline.
    pub fn as_live(&self, owner: &str) -> Live {
        Live {
            depends_on: self.depends_on.clone(),
            fields: self
                .fields
                .iter()
                .map(|(name, field)| (name.clone(), field.value.clone()))
                .collect(),
            group: self.group.clone(),
            holds_data: self.holds_data,
            ..Live::new(&self.kind, &self.name, Some(owner.into()))
        }
    }
}

impl Live {
    pub fn new(kind: &str, name: impl Display, owner: Option<String>) -> Self {
        Self {
            id: format!("{kind}/{name}"),
            kind: kind.into(),
            name: name.to_string(),
            owner,
            ..Self::default()
        }
    }

    pub fn field(mut self, name: &str, value: impl Display) -> Self {
        self.fields.insert(name.into(), value.to_string());
        self
    }

    pub fn value(&self, field: &str) -> &str {
        self.fields.get(field).map_or("", String::as_str)
    }
}
