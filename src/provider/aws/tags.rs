//! The tags that say whose a resource is, and the user's labels beside them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::api::Node;
use crate::engine::{Fields, Kind, Labels, Live, Resource};
use crate::provider::{ID_MARK, NAME_MARK};

/// The field that holds the user's labels, as `key=value,key=value`.
pub const LABELS: &str = "labels";
/// On nodes and boot volumes: the machine group that they come and go with.
pub const PART_OF: &str = "scaleout-part-of";
/// Starts the tags that record a field which AWS does not report back.
const NOTE: &str = "scaleout-note-";

pub type Tags = BTreeMap<String, String>;

pub fn shown_labels(labels: &Labels) -> String {
    let mut pairs: Vec<String> = labels
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    pairs.sort();
    pairs.join(",")
}

/// The tags that a profile could have set. Any other is someone else's, and is left alone.
fn labels_of(node: &Node) -> Labels {
    let plain = |text: &str| {
        text.chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c))
    };
    let ours = node
        .tags()
        .filter(|(key, value)| plain(key) && plain(value) && !key.starts_with("scaleout"));
    ours.map(|(key, value)| (key.into(), value.into()))
        .collect()
}

/// The keys of the labels that are no longer wanted.
pub fn stale_keys(resource: &Resource, live: &Live) -> Vec<Value> {
    let stale = live
        .labels
        .keys()
        .filter(|key| !resource.labels.contains_key(*key));
    stale.map(|key| json!({"Key": key})).collect()
}

pub fn wanted(cluster: &str, resource: &Resource) -> Tags {
    let mut tags = resource.labels.clone();
    let own = [
        ("Name", resource.name()),
        (NAME_MARK, cluster),
        (ID_MARK, &resource.owner),
    ];
    tags.extend(own.map(|(key, value)| (key.into(), value.into())));
    tags
}

/// Tags from which `with_notes` reads the named fields back.
pub fn notes(fields: &Fields, names: &[&str]) -> Tags {
    let noted = fields
        .shown()
        .into_iter()
        .filter(|(name, _)| names.contains(&name.as_str()));
    noted
        .map(|(name, value)| (format!("{NOTE}{name}"), value))
        .collect()
}

/// A field whose tag has been removed is unknown.
pub fn with_notes(live: Live, node: &Node, names: &[&'static str]) -> Live {
    names.iter().fold(live, |live, name| {
        live.field_if_known(name, node.tag(&format!("{NOTE}{name}")))
    })
}

pub fn list(tags: &Tags) -> Vec<Value> {
    tags.iter()
        .map(|(key, value)| json!({"Key": key, "Value": value}))
        .collect()
}

/// An entry of EC2's `TagSpecification`, which marks a resource in the call that creates it.
pub fn specification(resource_type: &str, tags: &Tags) -> Value {
    json!({"ResourceType": resource_type, "Tag": list(tags)})
}

pub fn owner_of(cluster: &str, node: &Node) -> Option<String> {
    if node.tag(NAME_MARK) == Some(cluster) {
        node.tag(ID_MARK).map(Into::into)
    } else {
        None
    }
}

/// What all kinds that take tags have in common. `id` is AWS's own.
pub fn found<K: Kind>(cluster: &str, name: &str, id: &str, node: &Node, found: K::Found) -> Live {
    let labels = labels_of(node);
    let mut live =
        Live::new::<K>(name, owner_of(cluster, node), found).field(LABELS, shown_labels(&labels));
    live.handle = id.into();
    live.labels = labels;
    live
}
