//! The AWS provider.

use super::{Inputs, Provider};
use crate::blueprint::{Blueprint, Group};
use crate::engine::Resource;
use crate::error::{Error, Result};
use crate::profile::Aws;

fn unavailable() -> Error {
    Error::failed("this build has no aws provider")
}

pub fn resources(_: &Aws, _: &Blueprint, _: &Inputs) -> Result<Vec<Resource>> {
    Err(unavailable())
}

pub fn public_address_id(group: &Group) -> String {
    format!("address/{}", group.name)
}

pub fn boot_fragment(_: &Aws, _: &str) -> Result<String> {
    Err(unavailable())
}

pub async fn connect(_: &Aws, _: &str) -> Result<Box<dyn Provider>> {
    Err(unavailable())
}
