//! The GCE provider.

use super::{Inputs, Provider};
use crate::blueprint::{Blueprint, Group};
use crate::engine::Resource;
use crate::error::{Error, Result};
use crate::profile::Gce;

fn unavailable() -> Error {
    Error::failed("this build has no gce provider")
}

pub fn resources(_: &Gce, _: &Blueprint, _: &Inputs) -> Result<Vec<Resource>> {
    Err(unavailable())
}

pub fn public_address_id(group: &Group) -> String {
    format!("address/{}", group.name)
}

pub fn boot_fragment(_: &Gce, _: &str) -> Result<String> {
    Err(unavailable())
}

pub async fn connect(_: &Gce, _: &str) -> Result<Box<dyn Provider>> {
    Err(unavailable())
}
