//! The result of one check.

use std::fmt::{self, Display};

use serde::{Serialize, Serializer};

use super::diagnosis::Cause;
use crate::blueprint::Group;
use crate::id::PartitionId;

/// What a check covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Proxy,
    Partition(PartitionId),
    Cluster,
}

impl From<PartitionId> for Scope {
    fn from(id: PartitionId) -> Self {
        Self::Partition(id)
    }
}

impl From<&Group> for Scope {
    fn from(group: &Group) -> Self {
        group.partition.map_or(Self::Proxy, Self::Partition)
    }
}

impl Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Proxy => f.write_str("proxy"),
            Self::Partition(id) => id.fmt(f),
            Self::Cluster => f.write_str("cluster"),
        }
    }
}

impl Serialize for Scope {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pass,
    Fail,
    Skip,
}

/// Why a check was skipped. The serialised names are part of the JSON output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Skip {
    /// This cluster has nothing for it to prove.
    NotApplicable,
    ReadOnly,
    /// The profile gives the partition no node that runs containers.
    NoRealNode,
    /// It is required, and a fault kept it from running. No verdict with such a check is a success.
    Blocked,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    pub id: &'static str,
    pub partition: Scope,
    /// For a probe, where its pod ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_partition: Option<PartitionId>,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip: Option<Skip>,
    pub detail: String,
    #[serde(skip)]
    pub faults: Vec<Fault>,
}

/// One thing that is wrong.
#[derive(Clone, Debug)]
pub struct Fault {
    pub cause: Cause,
    pub what: String,
    /// Log lines and events.
    pub evidence: Vec<String>,
    /// Whose logs to read next.
    pub machine: Option<String>,
    /// Where it is, if its check covers the whole cluster.
    pub partition: Option<Scope>,
}

impl Fault {
    pub fn new(cause: Cause, what: impl Display) -> Self {
        Self {
            cause,
            what: what.to_string(),
            evidence: Vec::new(),
            machine: None,
            partition: None,
        }
    }

    pub fn on(mut self, machine: &str) -> Self {
        self.machine = (!machine.is_empty()).then(|| machine.into());
        self
    }

    pub fn shown_by(mut self, evidence: &[String]) -> Self {
        self.evidence = evidence.to_vec();
        self
    }
}

impl Check {
    /// Passes, with `passed` as its detail, exactly when there is no fault.
    pub fn of(
        id: &'static str,
        partition: impl Into<Scope>,
        faults: impl IntoIterator<Item = Fault>,
        passed: impl Display,
    ) -> Self {
        let faults: Vec<Fault> = faults.into_iter().collect();
        let named = faults
            .iter()
            .take(3)
            .map(|fault| fault.what.as_str())
            .collect::<Vec<_>>()
            .join("; ");
        let (status, detail) = match faults.len() {
            0 => (Status::Pass, passed.to_string()),
            1..=3 => (Status::Fail, named),
            count => (Status::Fail, format!("{named}; and {} more", count - 3)),
        };
        Self {
            id,
            partition: partition.into(),
            resource_partition: None,
            status,
            skip: None,
            detail,
            faults,
        }
    }

    pub fn skipped(
        id: &'static str,
        partition: impl Into<Scope>,
        skip: Skip,
        why: impl Display,
    ) -> Self {
        Self {
            status: Status::Skip,
            skip: Some(skip),
            ..Self::of(id, partition, [], why)
        }
    }

    pub fn partition_of(&self, fault: &Fault) -> Scope {
        fault.partition.unwrap_or(self.partition)
    }

    pub fn failed(&self) -> bool {
        self.status == Status::Fail
    }

    pub fn is_lasting(&self) -> bool {
        self.faults.iter().any(|fault| fault.cause.is_lasting())
    }
}
