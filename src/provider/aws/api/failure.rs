//! A call that failed, and whether trying again can help.

use super::xml::Node;
use crate::error::{Error, with_causes};

/// The request was not carried out, and later it will be.
const PASSING: &[&str] = &[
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

#[derive(Clone, Debug)]
pub struct Failure {
    /// AWS's error code; empty when it gave none.
    pub code: String,
    /// No verdict came back, so a write may have been carried out.
    pub in_doubt: bool,
    pub error: Error,
}

impl Failure {
    pub fn unanswered(action: &str, cause: &reqwest::Error) -> Self {
        let error = Error::passing(format!("{action}: {}", with_causes(cause)));
        Self {
            code: String::new(),
            in_doubt: !cause.is_connect(),
            error,
        }
    }

    pub fn unreadable(action: &str) -> Self {
        Self {
            code: String::new(),
            in_doubt: true,
            error: Error::passing(format!("{action}: the reply is unreadable")),
        }
    }

    pub fn refused(action: &str, status: u16, body: &str) -> Self {
        let (code, reason) = code_and_reason(body)
            .unwrap_or_else(|| (format!("HTTP {status}"), "no reason given".into()));
        let message = format!("{action}: {code}: {reason}");
        let among = |codes: &[&str]| codes.contains(&code.as_str());
        let error = if code == "InsufficientInstanceCapacity" {
            Error::failed(message).hint("choose another machine type or zone, or try later")
        } else if status >= 500
            || status == 429
            || among(PASSING)
            || is_not_found(&code)
            || is_early(&reason)
        {
            Error::passing(message)
        } else if among(DENIED) {
            Error::failed(message).hint("docs/aws.md lists the permissions that scaleout needs")
        } else if among(BAD_LOGIN) || among(EXPIRED) {
            Error::failed(message).hint("log in again, and check this computer's clock")
        } else if code.ends_with("LimitExceeded") {
            Error::failed(message)
                .hint("raise the quota in the Service Quotas console, then run the command again")
        } else {
            Error::failed(message)
        };
        Self {
            in_doubt: matches!(status, 500 | 502 | 504) && error.is_passing(),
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
    fn only_what_passes_is_retried() {
        for (status, code, reason, passes) in [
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
                    failure.error.is_passing(),
                    failure.in_doubt
                ),
                (code, passes, false)
            );
        }
    }

    #[test]
    fn a_gateway_error_leaves_the_write_in_doubt() {
        let failure = Failure::refused("CreateVpc", 502, "<html><body>Bad Gateway</body></html>");
        assert!(failure.in_doubt && failure.error.is_passing());
    }
}
