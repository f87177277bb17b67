//! The boot script of each group.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;

use crate::blueprint::Blueprint;
use crate::error::Result;
use crate::profile::Profile;
use crate::template::Template;

/// How often a settled machine looks at the store. Clouds charge for each look.
pub fn interval(profile: &Profile) -> Duration {
    Duration::from_secs(if profile.provider.is_local() { 2 } else { 5 })
}

/// By group name. `fragment` is the provider's part.
pub fn scripts(blueprint: &Blueprint, fragment: &str) -> Result<BTreeMap<String, String>> {
    let template = Template::parse(include_str!("../../templates/boot/boot.sh"))?;
    let fragment: Vec<&str> = fragment.lines().filter(|line| !line.starts_with("# shellcheck shell")).collect();
    let (fragment, interval) = (fragment.join("\n"), interval(&blueprint.profile).as_secs());
    let script = |group: &crate::blueprint::Group| {
        let values =
            json!({"role": group.role.name(), "group": group.name, "interval": interval, "fragment": fragment});
        Ok((group.name.clone(), template.render(&values)?))
    };
    blueprint.groups.iter().map(script).collect()
}
