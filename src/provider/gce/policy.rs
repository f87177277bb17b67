//! Organization policies that refuse a cluster, and the settings that meet them.

/// By the end of the constraint's name, in lower case, which covers its `managed` form too.
const REMEDIES: [(&str, &str); 4] = [
    (
        "vmexternalipaccess",
        "set provider.gce.publicMasters: false and leave publicNodes off; this computer then needs a route into the network",
    ),
    (
        "requireshieldedvm",
        "set provider.gce.secureBoot: true, with an image that supports it",
    ),
    (
        "trustedimageprojects",
        "set `image` to one from a project that the policy trusts",
    ),
    (
        "resourcelocations",
        "set provider.gce.zone to a zone that the policy allows",
    ),
];

/// GCE gives these the reason of a stale fingerprint, so only the message tells. Custom ones are `customConstraints/`.
pub fn is_named_in(message: &str) -> bool {
    message.to_lowercase().contains("constraints/")
}

pub fn remedy(message: &str) -> String {
    let message = message.to_lowercase();
    let mut ways: Vec<&str> = REMEDIES
        .iter()
        .filter(|(name, _)| message.contains(name))
        .map(|(_, way)| *way)
        .collect();
    if ways.is_empty() {
        ways.push("ask its administrator to exempt the project");
    }
    format!(
        "an organization policy forbids this; {}",
        ways.join("; also ")
    )
}
