//! Every limit and pause of a verification. They start short, for a fast machine, and grow for a slow one. Pure.

use std::time::Duration;

/// A server without a quorum accepts a request and never answers it.
const FIRST_ANSWER_LIMIT: Duration = Duration::from_secs(6);
/// An API server gives up on a request by itself after this long.
pub const LONGEST_ANSWER_LIMIT: Duration = Duration::from_secs(60);
pub const LEAST_PROBE_TIME: Duration = Duration::from_secs(25);
const LEAST_PROBE_LIFETIME: Duration = Duration::from_secs(1800);

/// For one answer of an API server, after `waited` in vain.
pub fn answer_limit(waited: Duration) -> Duration {
    (FIRST_ANSWER_LIMIT + waited).min(LONGEST_ANSWER_LIMIT)
}

/// Between two polls. One that took long was real work for a busy server.
pub fn pause(waited: Duration, last_poll: Duration) -> Duration {
    (waited / 20)
        .max(last_poll * 2)
        .clamp(Duration::from_millis(250), Duration::from_secs(15))
}

/// For pods to start, and again for them to finish, however much of the patience other checks have used.
pub fn probe_time(patience: Duration, waited: Duration) -> Duration {
    patience
        .saturating_sub(waited)
        .max(patience / 4)
        .max(LEAST_PROBE_TIME)
}

/// For traffic to flow once its pods run. It leaves a client time to start and to report.
pub fn traffic_time(probe_time: Duration) -> Duration {
    (probe_time / 5)
        .max(Duration::from_secs(60))
        .min(probe_time / 2)
}

/// After this a probe pod ends by itself, and any later run removes it. A server must outlive its client.
pub fn probe_lifetime(probe_time: Duration) -> Duration {
    // The API holds it in 32 bits.
    (probe_time * 3).clamp(LEAST_PROBE_LIFETIME, Duration::from_secs(i32::MAX as u64))
}
