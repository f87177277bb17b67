//! Compares wanted resources with live ones and runs graphs of tasks. Knows no cloud and no Kubernetes.

mod diff;
mod execute;
mod field;
mod graph;
mod kind;
mod resource;
mod retry;
#[cfg(test)]
mod tests;

pub use diff::{Action, Change, diff};
pub use execute::{Event, OnFailure, Task, execute};
pub use field::{Difference, Fields};
pub use graph::{Graph, Handle};
pub use kind::{Client, Kind};
pub use resource::{Labels, Live, Member, Need, Resource, ResourceId, Runs};
pub use retry::{poll, retry, retry_for};
