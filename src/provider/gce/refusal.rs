//! Google's errors in all their spellings, and which of them are retryable.

use google_cloud_auth::errors::CredentialsError;
use google_cloud_compute_v1::model::Operation;
use serde_json::Value;

use super::site::text;
use super::{login, policy};
use crate::error::{Class, Classified, with_causes};

/// In place of a status, for calls that got no answer.
const UNANSWERED: u16 = 0;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub status: u16,
    /// In lower case without underscores: replies say `resourceNotReady` and operations `RESOURCE_NOT_READY`.
    reason: String,
    message: String,
    source: Option<Box<google_cloud_compute_v1::Error>>,
}

impl Refusal {
    pub fn new(status: u16, reason: &str, message: &str) -> Self {
        let shown = if reason.is_empty() {
            message.into()
        } else {
            format!("{message} ({reason})")
        };
        Self {
            status,
            reason: reason.replace('_', "").to_lowercase(),
            message: shown,
            source: None,
        }
    }

    pub fn unanswered(error: &dyn std::error::Error) -> Self {
        Self::new(UNANSWERED, "", &with_causes(error))
    }

    pub fn of_login(error: &CredentialsError) -> Self {
        let reason = if error.is_transient() {
            "loginunreachable"
        } else {
            "nologin"
        };
        let message = format!("cannot log in to Google Cloud: {}", with_causes(error));
        Self {
            status: UNANSWERED,
            reason: reason.into(),
            message,
            source: None,
        }
    }

    pub fn of_reply(status: u16, body: &[u8]) -> Self {
        let error = &serde_json::from_slice::<Value>(body).unwrap_or_default()["error"];
        let reason = error["errors"][0]["reason"]
            .as_str()
            .or(error["status"].as_str());
        let fallback = format!("HTTP status {status}");
        Self::new(
            status,
            reason.unwrap_or_default(),
            error["message"].as_str().unwrap_or(&fallback),
        )
    }

    pub fn of_client(error: google_cloud_compute_v1::Error) -> Self {
        let refusal = Self::read_client_error(&error);
        Self {
            source: Some(Box::new(error)),
            ..refusal
        }
    }

    fn read_client_error(error: &google_cloud_compute_v1::Error) -> Self {
        use google_cloud_gax::error::rpc::StatusDetails;
        if let Some(login) =
            std::error::Error::source(error).and_then(|source| source.downcast_ref())
        {
            return Self::of_login(login);
        }
        match (error.http_status_code(), error.status()) {
            (Some(code), Some(status)) => {
                let reason = status.details.iter().find_map(|detail| match detail {
                    StatusDetails::ErrorInfo(info) => Some(info.reason.as_str()),
                    _ => None,
                });
                Self::new(code, reason.unwrap_or_default(), &status.message)
            }
            (Some(code), None) => Self::of_reply(code, &[]),
            _ if error.is_binding() || error.is_serialization() || error.is_deserialization() => {
                Self::new(400, "", &with_causes(error))
            }
            _ => Self::unanswered(error),
        }
    }

    /// A finished operation answers 200 even when it has failed.
    pub fn of_operation(operation: &Operation) -> Option<Self> {
        let errors = &operation.error.as_ref()?.errors;
        let status = operation
            .http_error_status_code
            .and_then(|code| code.try_into().ok())
            .unwrap_or(400);
        let messages: Vec<&str> = errors.iter().map(|error| text(&error.message)).collect();
        Some(Self::new(
            status,
            errors.first().map_or("", |error| text(&error.code)),
            &messages.join("; "),
        ))
    }

    /// Without the message, which may quote what was sent.
    pub fn summary(&self) -> String {
        let status = if self.status == UNANSWERED {
            "no answer".into()
        } else {
            self.status.to_string()
        };
        format!("{status} {}", self.reason).trim_end().into()
    }

    pub fn is_absent(&self) -> bool {
        self.status == 404
    }

    /// Whether the very same request may succeed later.
    pub fn is_worth_resending(&self, login_has_worked: bool) -> bool {
        match self.reason.as_str() {
            "loginunreachable" => login_has_worked,
            "nologin" => false,
            // Rate limits come as 403, like missing permissions.
            "ratelimitexceeded" | "userratelimitexceeded" => true,
            // IAM gives a full project the status of a rate limit.
            _ if self.message.contains("Maximum number of service accounts") => false,
            _ => matches!(self.status, UNANSWERED | 408 | 429 | 500..),
        }
    }

    /// A deletion that is blocked by something whose name shows that it is not on its way out with the cluster.
    pub fn is_blocked_by_stranger(&self, cluster: &str) -> bool {
        let holder = self
            .message
            .split_once("used by '")
            .and_then(|(_, rest)| rest.split('\'').next());
        holder
            .and_then(|link| link.rsplit('/').next())
            .is_some_and(|name| !name.starts_with(cluster))
    }

    /// Whether the step may succeed when it starts afresh.
    fn is_retryable(&self) -> bool {
        if policy::is_named_in(&self.message) {
            return false;
        }
        let names_account = self.message.contains("gserviceaccount.com");
        let account_is_too_new = names_account
            && (self.reason == "externalresourcenotfound"
                || self.message.contains("does not exist"));
        account_is_too_new
            || matches!(
                self.reason.as_str(),
                "resourcenotready"
                    | "resourceinusebyanotherresource"
                    | "conditionnotmet"
                    | "ratelimitexceeded"
                    | "resourceoperationrateexceeded"
                    | "internalerror"
            )
    }
}

impl Classified for Refusal {
    fn class(&self) -> Class {
        if self.is_retryable() {
            Class::Retryable
        } else {
            Class::Failed
        }
    }

    fn remedy(&self) -> Option<String> {
        if policy::is_named_in(&self.message) {
            return Some(policy::remedy(&self.message));
        }
        let remedy = match (self.reason.as_str(), self.status) {
            ("nologin" | "loginunreachable", _) | (_, 401) => login::REMEDY,
            ("quotaexceeded", _) => {
                "free or raise the quota, or plan less; `up` then continues where it stopped"
            }
            (reason, _) if reason.starts_with("zoneresourcepoolexhausted") => {
                "the zone is out of such machines; choose another machine type or zone, or run `up` again later"
            }
            ("servicedisabled" | "accessnotconfigured" | "userprojectdenied", _) => {
                login::QUOTA_PROJECT_REMEDY
            }
            _ if self.message.contains("serviceusage.services.use") => login::QUOTA_PROJECT_REMEDY,
            (_, 403) => {
                "check that the API is enabled and that you have the roles that docs/gce.md lists"
            }
            _ => return None,
        };
        Some(remedy.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;

    #[test]
    fn a_403_is_resent_only_when_it_is_a_rate_limit() {
        let resent = |reason| Refusal::new(403, reason, "").is_worth_resending(true);
        assert!(resent("rateLimitExceeded") && resent("RATE_LIMIT_EXCEEDED"));
        assert!(!resent("forbidden") && !resent("QUOTA_EXCEEDED"));
    }

    #[test]
    fn a_stock_out_is_final_although_its_status_is_503() {
        let error = Error::from(Refusal::new(
            503,
            "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS",
            "none left",
        ));
        assert!(!error.is_retryable() && error.remedy().is_some());
    }

    #[test]
    fn a_policy_is_final_and_a_stale_fingerprint_is_not() {
        let error = |message| Error::from(Refusal::new(412, "conditionNotMet", message));
        assert!(error("Supplied fingerprint does not match").is_retryable());
        for (message, remedy) in [
            (
                "denied by org policy: [constraints/compute.managed.vmExternalIpAccess]",
                "publicMasters",
            ),
            (
                "constraints/compute.vmExternalIpAccess; constraints/compute.requireShieldedVm",
                "secureBoot",
            ),
            (
                "denied by custom org policy: [customConstraints/custom.onlyE2]",
                "administrator",
            ),
        ] {
            assert!(
                !error(message).is_retryable() && error(message).remedy().unwrap().contains(remedy),
                "{message}"
            );
        }
    }

    #[test]
    fn a_reply_that_is_not_json_still_has_a_message() {
        assert_eq!(
            Error::from(Refusal::of_reply(400, b"<html>")).to_string(),
            "HTTP status 400"
        );
    }
}
