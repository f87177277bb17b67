//! The identities of partitions, groups, machines and nodes. Names are made from these, and never taken apart.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PartitionId {
    Tenant(u32),
    Resource(u32),
}

impl PartitionId {
    pub fn number(self) -> u32 {
        match self {
            Self::Tenant(number) | Self::Resource(number) => number,
        }
    }
}

impl fmt::Display for PartitionId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tenant(number) => write!(f, "tp-{number}"),
            Self::Resource(number) => write!(f, "rp-{number}"),
        }
    }
}

/// For what a user has typed or a file holds. Only the spelling that `Display` gives is accepted.
impl FromStr for PartitionId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = match text.split_once('-') {
            Some(("tp", number)) => number.parse().ok().map(Self::Tenant),
            Some(("rp", number)) => number.parse().ok().map(Self::Resource),
            _ => None,
        };
        match parsed {
            Some(id) if id.to_string() == text => Ok(id),
            _ => Err(format!("{text:?} is not a partition, such as tp-1 or rp-2")),
        }
    }
}

impl Serialize for PartitionId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for PartitionId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(serde::de::Error::custom)
    }
}

/// An identity that is an opaque name, because a provider may report one that no blueprint knows.
macro_rules! opaque_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            pub fn new(name: impl Into<String>) -> Self {
                Self(name.into())
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

opaque_id! {
    /// Machines that boot alike: one master, the proxy, or a pool of one partition.
    GroupId
}

opaque_id! {
    MachineId
}

impl GroupId {
    /// The one machine of a master or the proxy.
    pub fn only_machine(&self) -> MachineId {
        MachineId::new(&self.0)
    }
}

/// A Kubernetes Node: a machine itself, or one of the hollow nodes that it runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeId {
    pub machine: MachineId,
    pub hollow: Option<u32>,
}

impl MachineId {
    /// The Nodes that it registers, in a pool with so many hollow nodes per machine.
    pub fn nodes(&self, hollow_nodes: u32) -> Vec<NodeId> {
        let node = |hollow| NodeId {
            machine: self.clone(),
            hollow,
        };
        if hollow_nodes == 0 {
            vec![node(None)]
        } else {
            (1..=hollow_nodes).map(Some).map(node).collect()
        }
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.hollow {
            Some(number) => write!(f, "{}-h{number}", self.machine),
            None => self.machine.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_has_one_spelling() {
        assert_eq!("rp-12".parse(), Ok(PartitionId::Resource(12)));
        for other in ["tp-01", "tp-+1", "tp-", "tp", "TP-1", "tp-1-master", ""] {
            assert!(other.parse::<PartitionId>().is_err(), "{other}");
        }
    }
}
