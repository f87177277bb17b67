//! The changes that turn live resources into wanted ones, in dependency order.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::resource::{Live, OnChange, Resource};
use crate::error::{Error, Result, bulleted};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Replace,
    Delete,
    Keep,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub field: String,
    pub from: String,
    pub to: String,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub action: Action,
    /// For a deletion this holds only the identity, and `depends_on` is what must go first.
    pub resource: Resource,
    pub live: Option<Live>,
    pub differences: Vec<Difference>,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Replace => "replace",
            Self::Delete => "delete",
            Self::Keep => "keep",
        }
    }
}

impl Change {
    pub fn is_pending(&self) -> bool {
        self.action != Action::Keep
    }

    pub fn loses_data(&self) -> bool {
        self.resource.holds_data && matches!(self.action, Action::Replace | Action::Delete)
    }
}

/// Only resources marked with `owner` are changed or deleted. A foreign one with a wanted name is an error.
pub fn diff(wanted: Vec<Resource>, found: Vec<Live>, owner: &str) -> Result<Vec<Change>> {
    let (ours, foreign): (Vec<Live>, Vec<Live>) = found
        .into_iter()
        .partition(|live| live.owner.as_deref() == Some(owner));
    let foreign: HashSet<String> = foreign.into_iter().map(|live| live.id).collect();
    let mut surplus = Vec::new();
    let mut by_id: HashMap<String, Live> = HashMap::new();
    for mut live in ours {
        if by_id.contains_key(&live.id) {
            // A create that was repeated after a lost reply can leave a twin.
            live.id = format!("{}#{}", live.id, surplus.len() + 2);
            surplus.push(live);
        } else {
            by_id.insert(live.id.clone(), live);
        }
    }
    let mut refusals = Vec::new();
    let mut changes = Vec::new();
    for resource in wanted {
        let live = by_id.remove(&resource.id);
        if live.is_none() && foreign.contains(&resource.id) {
            refusals.push(format!(
                "{} exists but does not belong to this cluster; remove it, or choose another cluster name",
                resource.id
            ));
        }
        changes.push(compare(resource, live, &mut refusals));
    }
    if !refusals.is_empty() {
        return Err(Error::failed(bulleted(
            "this plan cannot be applied",
            refusals,
        )));
    }
    surplus.extend(by_id.into_values());
    surplus.sort_by(|a, b| a.id.cmp(&b.id));
    changes.extend(deletions(&surplus));
    sort(changes)
}

fn compare(resource: Resource, live: Option<Live>, refusals: &mut Vec<String>) -> Change {
    let mut action = if live.is_some() {
        Action::Keep
    } else {
        Action::Create
    };
    let mut differences = Vec::new();
    for (name, field) in &resource.fields {
        let Some(from) = live
            .as_ref()
            .and_then(|live| live.fields.get(name))
            .filter(|from| **from != field.value)
        else {
            continue;
        };
        let mut refuse = |remedy: &str| {
            refusals.push(format!(
                "{}: {name} cannot change from {from} to {}; {remedy}",
                resource.id, field.value
            ))
        };
        let number = |text: &str| {
            text.trim_end_matches(char::is_alphabetic)
                .parse::<u64>()
                .ok()
        };
        match field.on_change {
            OnChange::Replace => action = Action::Replace,
            OnChange::Refuse(remedy) => refuse(remedy),
            OnChange::Grow if number(&field.value) < number(from) => {
                refuse("it can only grow, so keep it or make a new partition")
            }
            OnChange::Update | OnChange::Grow if action == Action::Keep => action = Action::Update,
            OnChange::Update | OnChange::Grow => {}
        }
        differences.push(Difference {
            field: name.clone(),
            from: from.clone(),
            to: field.value.clone(),
        });
    }
    Change {
        action,
        resource,
        live,
        differences,
    }
}

/// Reverses the edges: a resource goes only after everything that uses it.
fn deletions(surplus: &[Live]) -> Vec<Change> {
    let mut users: HashMap<&str, Vec<&str>> = HashMap::new();
    for live in surplus {
        for needed in &live.depends_on {
            users.entry(needed).or_default().push(&live.id);
        }
    }
    let deletion = |live: &Live| {
        let keys = [
            format!("{}/{}", live.kind, live.name),
            format!("{}/*", live.kind),
        ];
        let first = keys
            .iter()
            .filter_map(|key| users.get(key.as_str()))
            .flatten()
            .filter(|id| **id != live.id);
        let identity = Resource {
            id: live.id.clone(),
            group: live.group.clone(),
            holds_data: live.holds_data,
            ..Resource::new(&live.kind, &live.name)
        };
        Change {
            action: Action::Delete,
            resource: identity.after(first.copied()),
            live: Some(live.clone()),
            differences: Vec::new(),
        }
    };
    surplus.iter().map(deletion).collect()
}

/// For each change, how many others it waits for, and which wait for it.
pub(super) fn edges(changes: &[Change]) -> (Vec<usize>, Vec<Vec<usize>>) {
    let index: HashMap<&str, usize> = changes
        .iter()
        .enumerate()
        .map(|(at, change)| (change.resource.id.as_str(), at))
        .collect();
    let (mut waiting, mut followers) = (vec![0; changes.len()], vec![Vec::new(); changes.len()]);
    for (at, change) in changes.iter().enumerate() {
        for needed in change
            .resource
            .depends_on
            .iter()
            .filter_map(|id| index.get(id.as_str()))
        {
            waiting[at] += 1;
            followers[*needed].push(at);
        }
    }
    (waiting, followers)
}

/// Puts each change after those it depends on, and otherwise keeps the given order.
pub fn sort(changes: Vec<Change>) -> Result<Vec<Change>> {
    let (mut waiting, followers) = edges(&changes);
    let mut ready: BTreeSet<usize> = (0..changes.len()).filter(|at| waiting[*at] == 0).collect();
    let mut unsorted: Vec<Option<Change>> = changes.into_iter().map(Some).collect();
    let mut sorted = Vec::new();
    while let Some(at) = ready.pop_first() {
        sorted.extend(unsorted[at].take());
        for follower in &followers[at] {
            waiting[*follower] -= 1;
            if waiting[*follower] == 0 {
                ready.insert(*follower);
            }
        }
    }
    let stuck: Vec<String> = unsorted
        .into_iter()
        .flatten()
        .map(|change| change.resource.id)
        .collect();
    if stuck.is_empty() {
        Ok(sorted)
    } else {
        Err(Error::failed(bulleted(
            "these resources depend on each other in a circle",
            stuck,
        )))
    }
}
