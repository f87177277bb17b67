//! Why the store, or a document in it, cannot be used.

use crate::error::{Classified, with_causes};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// Clients of cloud stores have already retried it.
    #[error("cannot {verb} {place}: {}", with_causes(.source))]
    Request {
        verb: &'static str,
        place: String,
        source: object_store::Error,
    },
    #[error("the cluster is locked by {holder}")]
    Locked { holder: String },
    #[error("this run has lost the cluster's lock, and has stopped")]
    LockLost,
    #[error("another run has changed {place} since this one read it")]
    Changed { place: String },
    #[error("another run has begun to use {place}, so it is kept")]
    InUse { place: String },
}

impl Classified for StoreError {
    fn remedy(&self) -> Option<String> {
        match self {
            Self::Request { .. } => None,
            Self::LockLost | Self::Changed { .. } | Self::InUse { .. } => {
                Some("someone else is working on this cluster; see `scaleout status`, and run the command again if it is still wanted".into())
            }
            Self::Locked { .. } => {
                Some("wait for it; if that run is dead, `scaleout unlock` frees the lock".into())
            }
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("{place} is damaged: {source}")]
    Damaged {
        place: String,
        source: serde_json::Error,
    },
    #[error("{place} is damaged: it has no formatVersion")]
    Unversioned { place: String },
    #[error("{place} has format {version}, and this scaleout reads up to {newest}")]
    TooNew {
        place: String,
        version: u64,
        newest: usize,
    },
}

impl Classified for FormatError {
    fn remedy(&self) -> Option<String> {
        match self {
            Self::Damaged { .. } | Self::Unversioned { .. } => None,
            Self::TooNew { .. } => Some("upgrade scaleout".into()),
        }
    }
}
