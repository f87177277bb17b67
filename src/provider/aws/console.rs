//! An instance's serial console.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::api::Service;
use super::cloud::Cloud;
use crate::error::{Context, Result};

/// Up to 64 KB.
pub async fn read(cloud: &Cloud, instance: &str) -> Result<String> {
    let ask = |params, accepted| {
        cloud
            .api
            .call(Service::Ec2, "GetConsoleOutput", params, accepted)
    };
    let mut reply = ask(
        json!({"InstanceId": instance, "Latest": true}),
        &["UnsupportedOperation"],
    )
    .await?;
    if reply.is_none() {
        // Types from before Nitro have only what was saved shortly after the start.
        reply = ask(json!({"InstanceId": instance}), &[]).await?;
    }
    decode(reply.unwrap_or_default().text("output"))
}

fn decode(output: &str) -> Result<String> {
    let encoded: String = output.split_whitespace().collect();
    let bytes = STANDARD
        .decode(encoded)
        .context("GetConsoleOutput: the reply is unreadable")?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_may_be_absent_wrapped_or_cut_within_a_character() {
        assert_eq!(decode("").unwrap(), "");
        assert_eq!(decode("qW9r\nDQo=").unwrap(), "\u{fffd}ok\r\n");
        assert!(decode("<html>").is_err());
    }
}
