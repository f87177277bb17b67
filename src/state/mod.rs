//! What a cluster remembers between runs.

mod store;

pub use store::Store;
