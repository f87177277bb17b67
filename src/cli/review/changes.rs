//! What changes: in the profile, and resource by resource.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::cluster::graph::{self, DIGEST_FIELD, UNIT_FIELD};
use crate::cluster::plan::Plan;
use crate::engine::{Action, Change, Difference};
use crate::profile::{Profile, to_written};

pub fn profile_edits(plan: &Plan) -> Vec<Difference> {
    fn flatten(path: String, value: &Value, into: &mut BTreeMap<String, String>) {
        match value {
            Value::Object(fields) => fields
                .iter()
                .for_each(|(key, inner)| flatten(format!("{path}.{key}"), inner, into)),
            Value::Array(items) if items.is_empty() => {}
            // A signed URL's query is a secret.
            Value::String(text) if text.contains("://") && path == ".release.source" => drop(
                into.insert(
                    path,
                    text.split('?')
                        .next()
                        .and_then(|url| url.rsplit('@').next())
                        .unwrap_or_default()
                        .into(),
                ),
            ),
            _ => drop(
                into.insert(
                    path,
                    value
                        .as_str()
                        .map_or_else(|| value.to_string(), String::from),
                ),
            ),
        }
    }
    let fields = |profile: &Profile| {
        let mut fields = BTreeMap::new();
        flatten(String::new(), &to_written(profile), &mut fields);
        fields
    };
    let Some(old) = &plan.old else {
        return Vec::new();
    };
    let (before, after) = (fields(&old.profile), fields(&plan.blueprint.profile));
    let shown = |value: Option<&String>| value.cloned().unwrap_or_else(|| "(not set)".into());
    let paths: BTreeSet<&String> = before
        .keys()
        .chain(after.keys())
        .filter(|path| before.get(*path) != after.get(*path))
        .collect();
    paths
        .into_iter()
        .map(|path| Difference {
            field: path.trim_start_matches('.').into(),
            from: shown(before.get(path)),
            to: shown(after.get(path)),
        })
        .collect()
}

pub fn restarts(change: &Change) -> Vec<&str> {
    change
        .differences
        .iter()
        .filter_map(|difference| difference.field.strip_prefix(UNIT_FIELD))
        .collect()
}

fn detail(change: &Change) -> String {
    let is_plain = |difference: &&Difference| {
        difference.field != DIGEST_FIELD && !difference.field.starts_with(UNIT_FIELD)
    };
    let mut parts: Vec<String> = change
        .differences
        .iter()
        .filter(is_plain)
        .map(|difference| {
            format!(
                "{}: {} -> {}",
                difference.field, difference.from, difference.to
            )
        })
        .collect();
    match (
        change.resource.kind.as_str(),
        change.action,
        restarts(change),
    ) {
        (graph::BUNDLE, Action::Update, units) if units.is_empty() => {
            parts.push("restarts nothing".into())
        }
        (graph::BUNDLE, Action::Update, units) => {
            parts.push(format!("restarts {}", units.join(", ")))
        }
        (graph::DRAIN, ..) => parts.push(format!(
            "evicts the pods of {} machines",
            change.resource.value("machines").split(' ').count()
        )),
        (graph::ORPHANS, ..) => {
            let nodes: Vec<&str> = change.resource.value("nodes").split(' ').collect();
            parts.push(format!(
                "deletes the Nodes whose machines are gone: {}",
                abridged(&nodes)
            ))
        }
        _ => {}
    }
    parts.extend(change.loses_data().then(|| "LOSES DATA".into()));
    parts.join("; ")
}

pub fn abridged(names: &[&str]) -> String {
    match names {
        [first, .., last] if names.len() > 3 => format!("{first} ... {last} ({})", names.len()),
        _ => names.join(", "),
    }
}

/// One line for all resources of a kind that change alike. Whatever is removed or replaced is named in full.
pub fn rows(plan: &Plan) -> Vec<Vec<String>> {
    let mut lines: Vec<(Action, &str, String, Vec<&str>)> = Vec::new();
    for change in plan.changes.iter().filter(|change| change.is_pending()) {
        let (resource, detail) = (&change.resource, detail(change));
        let is_additive = matches!(change.action, Action::Create | Action::Update);
        match lines.iter_mut().find(|(action, kind, known, _)| {
            is_additive && *action == change.action && *kind == resource.kind && *known == detail
        }) {
            Some((.., names)) => names.push(&resource.name),
            None => lines.push((change.action, &resource.kind, detail, vec![&resource.name])),
        }
    }
    lines
        .into_iter()
        .map(|(action, kind, detail, names)| {
            vec![
                action.name().into(),
                format!("{kind} {}", abridged(&names)),
                detail,
            ]
        })
        .collect()
}
