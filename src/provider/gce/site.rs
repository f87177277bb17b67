//! Where a cluster lives, how its resources refer to each other, and how they are marked as its own.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::blueprint::{Blueprint, Role};
use crate::engine::{Kind, Live};
use crate::id::GroupId;
use crate::profile::Gce;
use crate::provider::{ID_MARK, Inputs, NAME_MARK};

pub const LONGEST_NAME: usize = 63;

pub struct Site {
    pub project: String,
    pub region: String,
    pub zone: String,
    pub cluster: String,
}

/// All that wanted resources are made from.
pub struct Design<'a> {
    pub settings: &'a Gce,
    pub blueprint: &'a Blueprint,
    pub inputs: &'a Inputs<'a>,
    pub site: Site,
}

/// Kept as JSON in `description`, since most kinds have no labels.
pub struct Mark {
    pub id: String,
    /// The blueprint group of a machine or a managed group.
    pub group: Option<GroupId>,
}

impl Site {
    pub fn new(settings: &Gce, cluster: &str) -> Self {
        let (project, zone) = (settings.project.clone(), settings.zone.clone());
        Self {
            project,
            region: settings.region().into(),
            zone,
            cluster: cluster.into(),
        }
    }

    pub fn global(&self, collection: &str, name: &str) -> String {
        format!("projects/{}/global/{collection}/{name}", self.project)
    }

    pub fn regional(&self, collection: &str, name: &str) -> String {
        format!(
            "projects/{}/regions/{}/{collection}/{name}",
            self.project, self.region
        )
    }

    pub fn zonal(&self, collection: &str, name: &str) -> String {
        format!(
            "projects/{}/zones/{}/{collection}/{name}",
            self.project, self.zone
        )
    }

    /// The network tag by which firewall rules find a role's machines.
    pub fn tag(&self, role: Role) -> String {
        format!("{}-{}", self.cluster, role.name())
    }

    /// None unless the mark names exactly this cluster.
    pub fn mark(&self, description: &str) -> Option<Mark> {
        let mark: Value = serde_json::from_str(description).ok()?;
        if mark[NAME_MARK] != self.cluster {
            return None;
        }
        let id = mark[ID_MARK].as_str()?;
        Some(Mark {
            id: id.into(),
            group: mark["group"].as_str().map(GroupId::new),
        })
    }

    pub fn description(&self, cluster_id: &str) -> String {
        json!({NAME_MARK: self.cluster, ID_MARK: cluster_id}).to_string()
    }

    pub fn description_of(&self, cluster_id: &str, group: &GroupId) -> String {
        json!({NAME_MARK: self.cluster, ID_MARK: cluster_id, "group": group}).to_string()
    }

    pub fn live<K: Kind>(
        &self,
        name: &Option<String>,
        description: &Option<String>,
        found: K::Found,
    ) -> Live {
        Live::new::<K>(
            text(name),
            self.mark(text(description)).map(|mark| mark.id),
            found,
        )
    }
}

impl Design<'_> {
    /// The marks are labels too, so that bills can be split by cluster.
    pub fn labels(&self) -> BTreeMap<String, String> {
        let marks = [
            (NAME_MARK, self.site.cluster.as_str()),
            (ID_MARK, self.inputs.cluster_id),
        ];
        let mut labels = self.blueprint.profile.labels.clone();
        labels.extend(marks.map(|(key, value)| (key.into(), value.into())));
        labels
    }
}

/// Google's client makes every field optional.
pub fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}

/// References come back as full URLs, however they were sent.
pub fn name_in(link: &Option<String>) -> &str {
    text(link).rsplit('/').next().unwrap_or_default()
}

pub fn path_in(link: &str) -> &str {
    link.find("projects/").map_or(link, |start| &link[start..])
}

pub fn is_mark(label: &str) -> bool {
    label == NAME_MARK || label == ID_MARK
}

/// Labels as a plan shows them.
pub fn shown_labels<'a>(labels: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    listed(
        labels
            .into_iter()
            .filter(|(key, _)| !is_mark(key))
            .map(|(key, value)| format!("{key}={value}")),
    )
}

/// A set as a field's value: GCE does not promise to keep the order.
pub fn listed(items: impl IntoIterator<Item = String>) -> String {
    let mut items = Vec::from_iter(items);
    items.sort();
    if items.is_empty() {
        "none".into()
    } else {
        items.join(",")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_exact_cluster_name_makes_a_mark() {
        let site = Site::new(&Gce::default(), "perf");
        let owner = |description: &str| site.mark(description).map(|mark| mark.id);
        assert_eq!(
            owner(r#"{"scaleout-cluster":"perf","scaleout-id":"7"}"#),
            Some("7".into())
        );
        for other in [
            r#"{"scaleout-cluster":"perf-2","scaleout-id":"7"}"#,
            r#"{"scaleout-cluster":"perf"}"#,
            "[1]",
            "perf",
            "",
        ] {
            assert_eq!(owner(other), None, "{other}");
        }
    }
}
