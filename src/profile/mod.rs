//! The profile: its types, and everything that turns a user's file into them.

mod conform;
mod defaults;
mod flavor;
mod formats;
pub mod import;
mod load;
mod problem;
mod quantity;
mod tree;
mod types;
mod validate;

pub use flavor::{ApiDialect, Flavor, NodeIdentity};
pub use formats::{Octets, check as check_format, is_label, octets};
#[cfg(test)]
pub use load::parse;
pub use load::{
    Loaded, Overrides, editor_schema, load, read_bounded, reload, reload_recorded, schema,
    to_written,
};
pub use problem::{Problem, suggest};
pub use quantity::{Period, Share, Size, Version};
pub use types::*;

pub const API_VERSION: &str = "scaleout/v1";
pub const MAX_PARTITIONS: u32 = 64;
