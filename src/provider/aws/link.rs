//! References between resources.

use std::fmt;

use crate::engine::{Live, Need, ResourceId};

#[derive(Clone)]
pub enum Link {
    Own(ResourceId),
    /// AWS's ID for something that the profile names.
    Existing(String),
}

impl Link {
    pub fn own_id(&self) -> Option<ResourceId> {
        match self {
            Self::Own(id) => Some(id.clone()),
            Self::Existing(_) => None,
        }
    }
}

impl From<ResourceId> for Link {
    fn from(id: ResourceId) -> Self {
        Self::Own(id)
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Own(id) => id.fmt(f),
            Self::Existing(id) => id.fmt(f),
        }
    }
}

/// The references of a live resource, by AWS's IDs. An empty one is none.
pub trait Linking {
    /// These must outlast it.
    fn using<'a>(self, ids: impl IntoIterator<Item = &'a str>) -> Self;

    /// The same, for one that is also compared.
    fn link(self, field: &'static str, id: &str) -> Self;
}

impl Linking for Live {
    fn using<'a>(mut self, ids: impl IntoIterator<Item = &'a str>) -> Self {
        self.needs.extend(
            ids.into_iter()
                .filter(|id| !id.is_empty())
                .map(|id| Need::Handle(id.into())),
        );
        self
    }

    fn link(self, field: &'static str, id: &str) -> Self {
        self.field(field, if id.is_empty() { "none" } else { id })
            .using([id])
    }
}
