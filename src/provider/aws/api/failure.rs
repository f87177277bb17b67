//! A call that failed, and whether trying again can help.

use super::xml::Node;
use crate::error::{Class, Classified, Error, with_causes};

/// The request was not carried out, and later it will be.
const RETRYABLE: &[&str] = &[
    "RequestLimitExceeded",
    "Throttling",
    "ThrottlingException",
    "TooManyRequestsException",
    "SlowDown",
    "RequestTimeout",
    "ConcurrentModification",
    "EntityTemporarilyUnmodifiable",
    "OperationAborted",
    "ResourceContention",
    "ScalingActivityInProgress",
    // Something else has not finished starting or ending.
    "BucketNotEmpty",
    "DeleteConflict",
    "DependencyViolation",
    "Gateway.NotAttached",
    "IncorrectInstanceState",
    "IncorrectState",
    "InvalidIPAddress.InUse",
    "InvalidNetworkInterface.InUse",
    "VolumeInUse",
    // What was just created is not known everywhere yet.
    "NoSuchBucket",
    "NoSuchEntity",
];
/// It comes with a status that would be retryable.
const OUT_OF_STOCK: &str = "InsufficientInstanceCapacity";
const DENIED: &[&str] = &[
    "UnauthorizedOperation",
    "AccessDenied",
    "AccessDeniedException",
];
const BAD_LOGIN: &[&str] = &[
    "AuthFailure",
    "InvalidAccessKeyId",
    "InvalidClientTokenId",
    "SignatureDoesNotMatch",
];
const EXPIRED: &[&str] = &["ExpiredToken", "ExpiredTokenException", "RequestExpired"];

#[derive(Debug, thiserror::Error)]
enum ApiError {
    #[error("{action}: {}", with_causes(.source))]
    Unanswered {
        action: String,
        source: reqwest::Error,
    },
    #[error("{action}: the reply is unreadable")]
    Unreadable { action: String },
    #[error("{action}: {code}: {reason}")]
    Refused {
        action: String,
        status: u16,
        code: String,
        reason: String,
    },
}

impl Classified for ApiError {
    fn class(&self) -> Class {
        let Self::Refused {
            status,
            code,
            reason,
            ..
        } = self
        else {
            return Class::Retryable;
        };
        let is_busy = *status >= 500 || *status == 429;
        let is_retryable =
            is_busy || RETRYABLE.contains(&code.as_str()) || is_not_found(code) || is_early(reason);
        if is_retryable && code != OUT_OF_STOCK {
            Class::Retryable
        } else {
            Class::Failed
        }
    }

    fn remedy(&self) -> Option<String> {
        let Self::Refused { code, .. } = self else {
            return None;
        };
        let remedy = match code.as_str() {
            _ if self.class() == Class::Retryable => return None,
            OUT_OF_STOCK => "choose another machine type or zone, or try later",
            code if DENIED.contains(&code) => {
                "docs/aws.md lists the permissions that scaleout needs"
            }
            code if BAD_LOGIN.contains(&code) || EXPIRED.contains(&code) => {
                "log in again, and check this computer's clock"
            }
            code if code.ends_with("LimitExceeded") => {
                "raise the quota in the Service Quotas console, then run the command again"
            }
            _ => return None,
        };
        Some(remedy.into())
    }
}

#[derive(Clone, Debug)]
pub struct Failure {
    /// AWS's error code; empty when it gave none.
    pub code: String,
    /// No verdict came back, so a write may have been carried out.
    pub in_doubt: bool,
    pub error: Error,
}

impl Failure {
    pub fn unanswered(action: &str, source: reqwest::Error) -> Self {
        let in_doubt = !source.is_connect();
        Self {
            code: String::new(),
            in_doubt,
            error: ApiError::Unanswered {
                action: action.into(),
                source,
            }
            .into(),
        }
    }

    pub fn unreadable(action: &str) -> Self {
        Self {
            code: String::new(),
            in_doubt: true,
            error: ApiError::Unreadable {
                action: action.into(),
            }
            .into(),
        }
    }

    pub fn refused(action: &str, status: u16, body: &str) -> Self {
        let (code, reason) = code_and_reason(body)
            .unwrap_or_else(|| (format!("HTTP {status}"), "no reason given".into()));
        let error = Error::from(ApiError::Refused {
            action: action.into(),
            status,
            code: code.clone(),
            reason,
        });
        Self {
            in_doubt: matches!(status, 500 | 502 | 504) && error.is_retryable(),
            code,
            error,
        }
    }

    /// Whether the code is one of these. `NotFound` stands for all of EC2's ways to say so.
    pub fn is(&self, codes: &[&str]) -> bool {
        codes.contains(&self.code.as_str())
            || (codes.contains(&"NotFound") && is_not_found(&self.code))
    }

    pub fn is_expiry(&self) -> bool {
        self.is(EXPIRED)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            code: String::new(),
            in_doubt: false,
            error,
        }
    }
}

/// An image is the one thing that we name without having just made or seen it.
fn is_not_found(code: &str) -> bool {
    (code.ends_with("NotFound") || code.ends_with("NotFoundException"))
        && !code.starts_with("InvalidAMIID")
}

/// EC2 and Auto Scaling report a new profile, template or subnet, and an interface that is still being
/// released, as invalid input; only the text tells.
pub fn is_early(reason: &str) -> bool {
    let reason = reason.to_lowercase();
    let signs = [
        "invalid iam instance profile",
        "has no associated iam roles",
        "does not exist",
        "to assume role",
        "currently in use",
    ];
    // Whole words, because the text quotes names that users choose.
    let mut words = reason.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let is_image = |word: &str| {
        word.strip_prefix("ami-")
            .is_some_and(|id| id.chars().all(|c| c.is_ascii_hexdigit()))
    };
    let is_lasting = words.any(|word| is_image(word) || matches!(word, "quota" | "quotas"));
    signs.iter().any(|sign| reason.contains(sign)) && !is_lasting
}

fn code_and_reason(body: &str) -> Option<(String, String)> {
    if let Some(root) = Node::parse(body) {
        let error = [root.at("Errors/Error"), root.at("Error"), &root]
            .into_iter()
            .find(|e| !e.text("Code").is_empty())?;
        return Some((error.text("Code").into(), error.text("Message").into()));
    }
    let json: serde_json::Value = serde_json::from_str(body).ok()?;
    let code = json.get("__type")?.as_str()?.rsplit('#').next()?;
    let reason = json
        .get("Message")
        .or(json.get("message"))
        .and_then(|reason| reason.as_str());
    Some((code.into(), reason.unwrap_or_default().into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_retryable_codes_are_retried() {
        for (status, code, reason, is_retryable) in [
            (503, "RequestLimitExceeded", "", true),
            (400, "InvalidSubnetID.NotFound", "", true),
            (
                400,
                "InvalidParameterValue",
                "Invalid IAM Instance Profile name",
                true,
            ),
            (
                400,
                "InvalidParameterValue",
                "Invalid value for InstanceType",
                false,
            ),
            (
                400,
                "InvalidAMIID.NotFound",
                "The image id '[ami-1]' does not exist",
                false,
            ),
            (
                400,
                "ValidationError",
                "The image id '[ami-0d2]' does not exist",
                false,
            ),
            (
                400,
                "ValidationError",
                "Launch template miami-rp-1-default does not exist",
                true,
            ),
            (
                400,
                "InvalidParameterValue",
                "Value (ami-1-node) is invalid. Invalid IAM Instance Profile name",
                true,
            ),
            (
                400,
                "InvalidParameterValue",
                "Value (quota-node) is invalid. Invalid IAM Instance Profile name",
                true,
            ),
            (
                400,
                "NoSuchResourceException",
                "The quota does not exist.",
                false,
            ),
            (409, "DeleteConflict", "", true),
            (400, "VcpuLimitExceeded", "", false),
            (500, "InsufficientInstanceCapacity", "", false),
            (403, "UnauthorizedOperation", "", false),
        ] {
            let body = format!(
                "<R><Errors><Error><Code>{code}</Code><Message>{reason}</Message></Error></Errors></R>"
            );
            let failure = Failure::refused("RunInstances", status, &body);
            assert_eq!(
                (
                    failure.code.as_str(),
                    failure.error.is_retryable(),
                    failure.in_doubt
                ),
                (code, is_retryable, false)
            );
        }
    }

    #[test]
    fn a_gateway_error_leaves_the_write_in_doubt() {
        let failure = Failure::refused("CreateVpc", 502, "<html><body>Bad Gateway</body></html>");
        assert!(failure.in_doubt && failure.error.is_retryable());
    }
}
