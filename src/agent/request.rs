//! What scaleout asks of a group's machines. A group has one list of requests, and a machine answers each once.

use std::fmt;
use std::net::Ipv4Addr;

use super::PROTOCOL;
use crate::id::MachineId;

/// A machine that joins later must not answer requests that nobody waits for.
const LIFETIME_SECONDS: i64 = 15 * 60;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    /// Store the journal.
    Logs,
    /// Store the journal, units, metrics and profiles.
    Everything,
    /// Install the bundle again.
    Repair,
    /// Restart all that watches an API server.
    RestartClients,
    /// Store a snapshot of etcd.
    Snapshot,
    /// Take the master with this address out of etcd.
    RemoveMember(Ipv4Addr),
    /// Follow the group's order to restore etcd or to start it empty.
    ResetEtcd,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub nonce: String,
    pub verb: Verb,
    /// None means every machine of the group.
    pub machine: Option<MachineId>,
}

impl Request {
    /// The list with this request added and the expired ones left out. None when it is there already.
    pub fn added_to(&self, list: &str, now: i64) -> Option<String> {
        let is_current = |line: &&str| {
            let expiry = line
                .rsplit(' ')
                .next()
                .and_then(|word| word.parse::<i64>().ok());
            expiry.is_some_and(|expiry| expiry > now)
        };
        let current: Vec<&str> = list.lines().filter(is_current).collect();
        let own = format!("protocol {PROTOCOL} {self} ");
        if current.iter().any(|line| line.starts_with(&own)) {
            return None;
        }
        let others: String = current.iter().map(|line| format!("{line}\n")).collect();
        Some(format!("{others}{own}{}\n", now + LIFETIME_SECONDS))
    }
}

/// Also the whole request of protocol 0.
impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{} {} {}",
            self.nonce,
            self.verb,
            self.machine.as_deref().unwrap_or("all")
        )
    }
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Logs => "logs",
            Self::Everything => "everything",
            Self::Repair => "repair",
            Self::RestartClients => "restart-clients",
            Self::Snapshot => "snapshot",
            Self::RemoveMember(address) => return write!(f, "remove-member={address}"),
            Self::ResetEtcd => "reset-etcd",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_to_one_group_stand_side_by_side_until_they_expire() {
        let logs = Request {
            nonce: "a".into(),
            verb: Verb::Logs,
            machine: Some(MachineId::new("m-1")),
        };
        let repair = Request {
            nonce: "b".into(),
            verb: Verb::Repair,
            machine: None,
        };
        let both = repair
            .added_to(&logs.added_to("", 0).unwrap(), 100)
            .unwrap();
        assert_eq!(
            both,
            "protocol 1 a logs m-1 900\nprotocol 1 b repair all 1000\n"
        );
        assert_eq!(logs.added_to(&both, 200), None);
        assert_eq!(
            logs.added_to(&both, 1000).unwrap(),
            "protocol 1 a logs m-1 1900\n"
        );
    }
}
