//! The settings of a resource as a plan compares and shows them. They hold no secrets, and nothing is made from them.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Text(String),
    Gigabytes(u64),
}

/// What it takes to give a field a new value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnChange {
    Update,
    /// Delete, then create.
    Replace,
    /// A size that can be updated upwards only.
    Grow,
    /// Not possible; holds the way forward.
    Refuse(&'static str),
}

#[derive(Clone, Debug)]
pub struct Field {
    pub value: Value,
    pub on_change: OnChange,
}

#[derive(Clone, Debug, Default)]
pub struct Fields(pub(super) BTreeMap<&'static str, Field>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub field: String,
    pub from: String,
    pub to: String,
}

impl Fields {
    fn with(mut self, name: &'static str, value: Value, on_change: OnChange) -> Self {
        self.0.insert(name, Field { value, on_change });
        self
    }

    /// A field that changes in place.
    pub fn updates(self, name: &'static str, value: impl Display) -> Self {
        self.with(name, Value::Text(value.to_string()), OnChange::Update)
    }

    /// A field that only a new resource can change.
    pub fn replaces(self, name: &'static str, value: impl Display) -> Self {
        self.with(name, Value::Text(value.to_string()), OnChange::Replace)
    }

    pub fn grows(self, name: &'static str, gigabytes: impl Into<u64>) -> Self {
        self.with(name, Value::Gigabytes(gigabytes.into()), OnChange::Grow)
    }

    /// A field that can never change.
    pub fn fixed(self, name: &'static str, value: impl Display, remedy: &'static str) -> Self {
        self.with(
            name,
            Value::Text(value.to_string()),
            OnChange::Refuse(remedy),
        )
    }

    /// The same fields, for a resource that can change them all in place.
    pub fn in_place(mut self) -> Self {
        for field in self.0.values_mut() {
            field.on_change = OnChange::Update;
        }
        self
    }

    pub fn shown(&self) -> BTreeMap<String, String> {
        self.0
            .iter()
            .map(|(name, field)| (name.to_string(), field.value.to_string()))
            .collect()
    }
}

impl Difference {
    pub fn new(field: impl Display, from: impl Display, to: impl Display) -> Self {
        Self {
            field: field.to_string(),
            from: from.to_string(),
            to: to.to_string(),
        }
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Gigabytes(size) => write!(f, "{size}GB"),
        }
    }
}
