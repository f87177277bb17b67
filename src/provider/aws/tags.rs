//! The tags that say whose a resource is, and the user's labels beside them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::api::Node;
use crate::engine::{Live, Resource};
use crate::provider::{ID_MARK, NAME_MARK};

/// The field that holds the user's labels, as `key=value,key=value`.
pub const LABELS: &str = "labels";
/// On nodes and boot volumes: the machine group that they come and go with.
pub const PART_OF: &str = "scaleout-part-of";
/// Starts the tags that record a field which AWS does not report back.
const NOTE: &str = "scaleout-note-";

pub type Tags = BTreeMap<String, String>;

pub fn labels_field<K: AsRef<str>, V: AsRef<str>>(
    labels: impl IntoIterator<Item = (K, V)>,
) -> String {
    let mut pairs: Vec<String> = labels
        .into_iter()
        .map(|(key, value)| format!("{}={}", key.as_ref(), value.as_ref()))
        .collect();
    pairs.sort();
    pairs.join(",")
}

/// The tags that a profile could have set. Any other is someone else's, and is left alone.
pub fn labels_of(node: &Node) -> String {
    let plain = |text: &str| {
        text.chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c))
    };
    labels_field(
        node.tags()
            .filter(|(key, value)| plain(key) && plain(value) && !key.starts_with("scaleout")),
    )
}

fn parse_labels(field: &str) -> Tags {
    field
        .split(',')
        .filter_map(|pair| pair.split_once('='))
        .map(|(key, value)| (key.into(), value.into()))
        .collect()
}

/// The labels to set and the keys to remove, if there is any difference.
pub fn relabelling(resource: &Resource, live: &Live) -> Option<(Tags, Vec<String>)> {
    let wanted = parse_labels(resource.value(LABELS));
    let stale = parse_labels(live.value(LABELS))
        .into_keys()
        .filter(|key| !wanted.contains_key(key))
        .collect();
    (resource.value(LABELS) != live.value(LABELS)).then_some((wanted, stale))
}

pub fn owner(resource: &Resource) -> &str {
    resource.spec["owner"].as_str().unwrap_or_default()
}

pub fn wanted(cluster: &str, resource: &Resource) -> Tags {
    let mut tags = parse_labels(resource.value(LABELS));
    let own = [
        ("Name", resource.name.as_str()),
        (NAME_MARK, cluster),
        (ID_MARK, owner(resource)),
    ];
    tags.extend(own.map(|(key, value)| (key.into(), value.into())));
    tags
}

/// Tags from which `found` reads these fields back.
pub fn notes(resource: &Resource, fields: &[&str]) -> Tags {
    fields
        .iter()
        .map(|field| (format!("{NOTE}{field}"), resource.value(field).into()))
        .collect()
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
    node.tag(ID_MARK)
        .filter(|_| node.tag(NAME_MARK) == Some(cluster))
        .map(Into::into)
}

/// What all kinds have in common. `handle.id` is AWS's own ID.
pub fn found(cluster: &str, kind: &str, name: &str, id: &str, node: &Node) -> Live {
    let live = Live {
        handle: json!({"id": id}),
        ..Live::new(kind, name, owner_of(cluster, node))
    };
    let notes = node
        .tags()
        .filter_map(|(key, value)| Some((key.strip_prefix(NOTE)?, value)));
    notes
        .fold(live, |live, (field, value)| live.field(field, value))
        .field(LABELS, labels_of(node))
}
