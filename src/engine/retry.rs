//! Trying again, for retryable errors and for conditions that take time.

use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};

use crate::error::{Classified, Error, Result};

/// Spans GCE's per-minute rate limits and the five minutes that AWS allows for consistency.
const PATIENCE: Duration = Duration::from_secs(300);

/// Neither is retryable: patience is spent once.
#[derive(Debug, thiserror::Error)]
enum Timeout {
    #[error("{last} (still so after {} s)", .waited.as_secs())]
    Retrying {
        waited: Duration,
        #[source]
        last: Error,
    },
    #[error("gave up after {} s waiting for {what}{}", .limit.as_secs(), reason(.last))]
    Polling {
        what: String,
        limit: Duration,
        #[source]
        last: Option<Error>,
    },
}

impl Classified for Timeout {
    fn remedy(&self) -> Option<String> {
        match self {
            Self::Retrying { last, .. } => last.remedy().map(String::from),
            Self::Polling { .. } => None,
        }
    }
}

fn reason(last: &Option<Error>) -> String {
    last.as_ref()
        .map(|error| format!(": {error}"))
        .unwrap_or_default()
}

/// Says when a wait has lasted long enough to be mentioned: after 10 s, and then at growing intervals.
struct Reminder {
    started: Instant,
    due: Duration,
}

impl Reminder {
    fn new() -> Self {
        Self {
            started: Instant::now(),
            due: Duration::from_secs(10),
        }
    }

    fn is_due(&mut self) -> bool {
        let waited = self.started.elapsed();
        if waited < self.due {
            return false;
        }
        self.due = waited + (waited * 2).min(Duration::from_secs(120));
        true
    }
}

/// Repeats `work` with back-off while it fails with a retryable error. `SCALEOUT_RETRY_SECONDS` sets for how long.
pub async fn retry<T, F: Future<Output = Result<T>>>(work: impl FnMut() -> F) -> Result<T> {
    let chosen = std::env::var("SCALEOUT_RETRY_SECONDS")
        .ok()
        .and_then(|seconds| seconds.parse::<u32>().ok());
    retry_for(
        chosen.map_or(PATIENCE, |seconds| Duration::from_secs(seconds.into())),
        work,
    )
    .await
}

pub async fn retry_for<T, F: Future<Output = Result<T>>>(
    patience: Duration,
    work: impl FnMut() -> F,
) -> Result<T> {
    let started = Instant::now();
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(50))
        .with_factor(1.5)
        .with_max_delay(Duration::from_secs(8))
        .with_jitter()
        .without_max_times();
    let mut reminder = Reminder::new();
    let tell = |error: &Error, pause: Duration| {
        tracing::debug!("trying again in {pause:.1?}: {error}");
        if reminder.is_due() {
            tracing::info!(
                "still trying after {} s of at most {}: {error}",
                started.elapsed().as_secs(),
                patience.as_secs()
            );
        }
    };
    let is_worth_retrying = |error: &Error| error.is_retryable() && started.elapsed() < patience;
    let outcome = work
        .retry(backoff)
        .when(is_worth_retrying)
        .notify(tell)
        .await;
    match outcome {
        Err(last) if last.is_retryable() => Err(Timeout::Retrying {
            waited: started.elapsed(),
            last,
        }
        .into()),
        other => other,
    }
}

/// Asks until there is an answer, at intervals of a twentieth of the time so far, so that
/// waiting overshoots by little whether it takes a second or ten minutes. A timeout is a failure.
pub async fn poll<T, F: Future<Output = Result<Option<T>>>>(
    what: &str,
    limit: Duration,
    mut ask: impl FnMut() -> F,
) -> Result<T> {
    let started = Instant::now();
    let mut reminder = Reminder::new();
    loop {
        let last = match ask().await {
            Ok(Some(answer)) => return Ok(answer),
            Ok(None) => None,
            Err(error) if error.is_retryable() => Some(error),
            Err(error) => return Err(error),
        };
        if started.elapsed() >= limit {
            return Err(Timeout::Polling {
                what: what.into(),
                limit,
                last,
            }
            .into());
        }
        if reminder.is_due() {
            tracing::info!(
                "still waiting for {what} after {} s{}",
                started.elapsed().as_secs(),
                reason(&last)
            );
        }
        tokio::time::sleep(
            (started.elapsed() / 20).clamp(Duration::from_millis(20), Duration::from_secs(5)),
        )
        .await;
    }
}
