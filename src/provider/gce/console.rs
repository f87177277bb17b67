//! The end of a machine's serial console.

use std::time::Duration;

use super::api::{Api, read};
use super::instance::about;
use crate::error::{Error, Result};
use crate::provider::Machine;

const TAIL_BYTES: i64 = 32 << 10;
/// The console only explains another failure, which must not wait for minutes of retries.
const PATIENCE: Duration = Duration::from_secs(30);

pub async fn tail(api: &Api, machine: &Machine) -> Result<String> {
    // GCE keeps no output of a machine that is off.
    if !machine.running {
        return Ok(String::new());
    }
    let request = || {
        about!(api, get_serial_port_output, &*machine.name)
            .set_port(1)
            .set_start(-TAIL_BYTES)
    };
    let output = tokio::time::timeout(PATIENCE, read!(api, &machine.name, request())).await;
    let output = output
        .map_err(|_| Error::failed(format!("GCE gave no answer in {} s", PATIENCE.as_secs())))??;
    Ok(output
        .and_then(|output| output.contents)
        .unwrap_or_default())
}
