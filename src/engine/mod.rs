//! Compares wanted resources with live ones and applies the difference. Knows no cloud and no Kubernetes.

mod diff;
mod execute;
mod resource;
mod retry;
#[cfg(test)]
mod tests;

pub use diff::{Action, Change, Difference, diff, sort};
pub use execute::{Driver, Event, execute};
pub use resource::{Live, OnChange, Resource};
pub use retry::{poll, retry, retry_for};
