//! The changes that turn live resources into wanted ones, and their dependencies.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::execute::Task;
use super::field::{Difference, OnChange, Value};
use super::graph::{Graph, Handle};
use super::kind::Client;
use super::resource::{Live, Member, Need, Resource, ResourceId, Runs};
use crate::error::{Classified, Result, bulleted};
use crate::id::MachineId;

/// Stands for a live value that could not be read.
const UNKNOWN: &str = "(unknown)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Replace,
    Delete,
    Keep,
}

pub struct Change {
    pub id: ResourceId,
    pub action: Action,
    /// None for a deletion.
    pub wanted: Option<Resource>,
    /// None for a creation.
    pub live: Option<Live>,
    pub differences: Vec<Difference>,
    /// The members of a pool that only new machines can bring in line.
    pub outdated: Vec<MachineId>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Conflict {
    #[error(
        "{0} exists but does not belong to this cluster; remove it, or choose another cluster name"
    )]
    Foreign(ResourceId),
    #[error("{id}: {} cannot change from {} to {}; {remedy}", .difference.field, .difference.from, .difference.to)]
    Immutable {
        id: ResourceId,
        difference: Difference,
        remedy: &'static str,
    },
    #[error("{id} depends on {needed}, which is not in the plan; this is a bug in scaleout")]
    Dangling { id: ResourceId, needed: ResourceId },
}

#[derive(Debug, thiserror::Error)]
#[error("{}", bulleted("this plan cannot be applied", .0))]
pub struct Conflicts(pub Vec<Conflict>);

impl Classified for Conflicts {}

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

impl Task for Change {
    fn id(&self) -> ResourceId {
        self.id.clone()
    }

    fn action(&self) -> Action {
        self.action
    }
}

impl Change {
    /// The live resource, if it is to be deleted or replaced.
    pub fn to_delete(&self) -> Option<&Live> {
        match self.action {
            Action::Replace | Action::Delete => self.live.as_ref(),
            Action::Create | Action::Update | Action::Keep => None,
        }
    }

    /// The wanted resource, if it is to be created, updated or replaced.
    pub fn to_write(&self) -> Option<&Resource> {
        match self.action {
            Action::Create | Action::Update | Action::Replace => self.wanted.as_ref(),
            Action::Delete | Action::Keep => None,
        }
    }

    pub fn loses_data(&self) -> bool {
        self.to_delete().is_some_and(|live| live.holds_data)
    }

    pub fn runs(&self) -> Option<&Runs> {
        match &self.wanted {
            Some(wanted) => wanted.runs.as_ref(),
            None => self.live.as_ref()?.runs.as_ref(),
        }
    }

    /// The first half of applying it.
    pub async fn delete(&self, client: &dyn Client) -> Result<()> {
        match self.to_delete() {
            Some(live) => live.delete(client).await,
            None => Ok(()),
        }
    }

    /// The second half of applying it.
    pub async fn write(&self, client: &dyn Client) -> Result<()> {
        let staying = if self.action == Action::Update {
            self.live.as_ref()
        } else {
            None
        };
        match self.to_write() {
            Some(resource) => resource.write(client, staying).await,
            None => Ok(()),
        }
    }
}

/// Only resources marked with `owner` are changed or deleted. A foreign one with a wanted name is an error.
pub fn diff(wanted: Vec<Resource>, found: Vec<Live>, owner: &str) -> Result<Graph<Change>> {
    let (ours, foreign): (Vec<Live>, Vec<Live>) = found
        .into_iter()
        .partition(|live| live.owner.as_deref() == Some(owner));
    let foreign: HashSet<ResourceId> = foreign.into_iter().map(|live| live.id).collect();
    let mut surplus = Vec::new();
    let mut by_id: HashMap<ResourceId, Live> = HashMap::new();
    for mut live in ours {
        if by_id.contains_key(&live.id) {
            // A create that was repeated after a lost reply can leave a twin.
            live.id.number = Some(surplus.len() + 2);
            surplus.push(live);
        } else {
            by_id.insert(live.id.clone(), live);
        }
    }
    let mut conflicts = Vec::new();
    let mut graph = Graph::default();
    for resource in wanted {
        let live = by_id.remove(&resource.id);
        if live.is_none() && foreign.contains(&resource.id) {
            conflicts.push(Conflict::Foreign(resource.id.clone()));
        }
        graph.add(compare(resource, live, &mut conflicts));
    }
    order_wanted(&mut graph, &mut conflicts);
    if !conflicts.is_empty() {
        return Err(Conflicts(conflicts).into());
    }
    surplus.extend(by_id.into_values());
    surplus.sort_by(|a, b| a.id.cmp(&b.id));
    add_deletions(&mut graph, surplus);
    Ok(graph)
}

fn compare(resource: Resource, live: Option<Live>, conflicts: &mut Vec<Conflict>) -> Change {
    let id = resource.id.clone();
    let Some(live) = live else {
        return Change {
            id,
            action: Action::Create,
            wanted: Some(resource),
            live: None,
            differences: Vec::new(),
            outdated: Vec::new(),
        };
    };
    let mut action = Action::Keep;
    let mut differences = Vec::new();
    for (name, field) in &resource.fields.0 {
        let found = live.fields.get(name);
        if found == Some(&field.value) {
            continue;
        }
        let difference = Difference::new(
            name,
            found.map_or(UNKNOWN.into(), Value::to_string),
            &field.value,
        );
        let shrinks = matches!((found, &field.value), (Some(Value::Gigabytes(from)), Value::Gigabytes(to)) if to < from);
        let mut refuse = |remedy| {
            conflicts.push(Conflict::Immutable {
                id: id.clone(),
                difference: difference.clone(),
                remedy,
            })
        };
        match field.on_change {
            OnChange::Replace => action = Action::Replace,
            OnChange::Refuse(remedy) => refuse(remedy),
            OnChange::Grow if shrinks => {
                refuse("it can only grow, so keep it or make a new partition")
            }
            OnChange::Update | OnChange::Grow if action == Action::Keep => action = Action::Update,
            OnChange::Update | OnChange::Grow => {}
        }
        differences.push(difference);
    }
    let outdated = outdated_members(&resource, &live);
    // A replacement that was cut short has left a pool whose own fields look right.
    if action != Action::Replace && !(outdated.is_empty() && live.condemned.is_empty()) {
        action = Action::Replace;
        differences.push(Difference::new(
            "machines to replace",
            outdated.len().max(live.condemned.len()),
            0,
        ));
    }
    Change {
        id,
        action,
        wanted: Some(resource),
        live: Some(live),
        differences,
        outdated,
    }
}

fn outdated_members(resource: &Resource, live: &Live) -> Vec<MachineId> {
    let is_outdated = |member: &&Member| {
        let mut lasting = resource
            .fields
            .0
            .iter()
            .filter(|(_, field)| field.on_change == OnChange::Replace);
        live.condemned.contains(&member.machine)
            || lasting.any(|(name, field)| {
                member.fields.get(name).or(live.fields.get(name)) != Some(&field.value)
            })
    };
    live.members
        .iter()
        .filter(is_outdated)
        .map(|member| member.machine.clone())
        .collect()
}

fn order_wanted(graph: &mut Graph<Change>, conflicts: &mut Vec<Conflict>) {
    let handles: HashMap<&ResourceId, Handle> = graph
        .entries()
        .map(|(handle, change)| (&change.id, handle))
        .collect();
    let mut edges = Vec::new();
    for (handle, change) in graph.entries() {
        for needed in change.wanted.iter().flat_map(|resource| &resource.needs) {
            match handles.get(needed) {
                Some(first) => edges.push((*first, handle)),
                None => conflicts.push(Conflict::Dangling {
                    id: change.id.clone(),
                    needed: needed.clone(),
                }),
            }
        }
    }
    for (first, then) in edges {
        graph.order([first], then);
    }
}

/// Reverses the edges: a resource goes only after everything that uses it.
fn add_deletions(graph: &mut Graph<Change>, surplus: Vec<Live>) {
    let mut users: HashMap<Need, Vec<Handle>> = HashMap::new();
    let mut deletions = Vec::new();
    for live in surplus {
        let id = live.id.clone();
        let known_as = [
            Need::One(ResourceId {
                number: None,
                ..id.clone()
            }),
            Need::Every(id.kind),
            Need::Handle(live.handle.clone()),
        ];
        let needs = live.needs.clone();
        let deletion = Change {
            id,
            action: Action::Delete,
            wanted: None,
            live: Some(live),
            differences: Vec::new(),
            outdated: Vec::new(),
        };
        let handle = graph.add(deletion);
        for need in needs {
            users.entry(need).or_default().push(handle);
        }
        deletions.push((handle, known_as));
    }
    for (handle, known_as) in deletions {
        let first = known_as.iter().filter_map(|need| users.get(need)).flatten();
        graph.order(first.copied().filter(|user| *user != handle), handle);
    }
}
