//! How long a request may take. The limits start short, and grow for a server that has exceeded them.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

const FIRST: Timeouts = Timeouts {
    connect: Duration::from_secs(4),
    read: Duration::from_secs(20),
};
/// An API server gives up on a request by itself after a minute.
const LONGEST: Timeouts = Timeouts {
    connect: Duration::from_secs(32),
    read: Duration::from_secs(80),
};

/// By server. It outlives the clients, because callers make a new one for each attempt.
static GROWN: Mutex<BTreeMap<String, Timeouts>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Timeouts {
    /// Includes the TLS handshake.
    pub connect: Duration,
    pub read: Duration,
}

impl Timeouts {
    /// For a caller that allows a whole answer at least `allowed`.
    pub fn of(server: &str, allowed: Duration) -> Self {
        let grown = GROWN
            .lock()
            .ok()
            .and_then(|grown| grown.get(server).copied())
            .unwrap_or(FIRST);
        Self {
            connect: grown.connect.max(allowed * 2 / 3),
            read: grown.read.max(allowed),
        }
    }

    /// Doubles the limits, once for all the requests that ran out together.
    pub fn note_exceeded(self, server: &str) {
        let Ok(mut grown) = GROWN.lock() else { return };
        let next = grown.entry(server.into()).or_insert(FIRST);
        next.connect = next.connect.max(self.connect * 2).min(LONGEST.connect);
        next.read = next.read.max(self.read * 2).min(LONGEST.read);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(server: &str, allowed: u64) -> [u64; 2] {
        let timeouts = Timeouts::of(server, Duration::from_secs(allowed));
        [timeouts.connect.as_secs(), timeouts.read.as_secs()]
    }

    #[test]
    fn limits_double_for_the_slow_server_alone_up_to_a_ceiling() {
        let together = Timeouts::of("slow", Duration::ZERO);
        together.note_exceeded("slow");
        together.note_exceeded("slow");
        assert_eq!(
            [seconds("slow", 0), seconds("quick", 0)],
            [[8, 40], [4, 20]]
        );
        for _ in 0..100 {
            Timeouts::of("slow", Duration::ZERO).note_exceeded("slow");
        }
        assert_eq!(seconds("slow", 0), [32, 80]);
    }

    #[test]
    fn a_caller_can_allow_more_but_not_less() {
        assert_eq!([seconds("any", 60), seconds("any", 1)], [[40, 60], [4, 20]]);
    }
}
