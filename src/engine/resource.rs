//! A resource as it is wanted, and as it was found.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::Arc;

use super::field::{Fields, Value};
use super::kind::{AnyFound, AnySpec, Client, FoundAs, Kind};
use super::retry::retry;
use crate::error::{Error, Result};
use crate::id::{GroupId, MachineId};

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResourceId {
    pub kind: &'static str,
    pub name: String,
    /// Tells apart several of one name.
    pub number: Option<usize>,
}

/// The machines that a resource stands for.
#[derive(Clone, Debug, PartialEq)]
pub enum Runs {
    Machine {
        group: GroupId,
        machine: MachineId,
    },
    /// The provider names them.
    Pool {
        group: GroupId,
        count: u32,
    },
}

/// What must outlast a live resource.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Need {
    One(ResourceId),
    Every(&'static str),
    /// Whichever resource has this [`Live::handle`].
    Handle(String),
}

#[derive(Clone)]
pub struct Resource {
    pub id: ResourceId,
    /// The cluster ID that it is marked with.
    pub owner: String,
    /// The user's, where the kind takes them.
    pub labels: Labels,
    pub fields: Fields,
    /// Each must be a wanted resource too, or the plan is refused.
    pub needs: Vec<ResourceId>,
    pub runs: Option<Runs>,
    pub holds_data: bool,
    spec: Arc<dyn AnySpec>,
}

#[derive(Clone)]
pub struct Live {
    pub id: ResourceId,
    /// The cluster ID in its mark. None for a resource without one, which is never touched.
    pub owner: Option<String>,
    /// The provider's own ID, where names are not enough.
    pub handle: String,
    pub labels: Labels,
    pub needs: Vec<Need>,
    pub runs: Option<Runs>,
    pub holds_data: bool,
    /// Of a pool.
    pub members: Vec<Member>,
    /// Machines of it that are to be replaced although nothing about them differs.
    pub condemned: Vec<MachineId>,
    /// Those that could be read.
    pub(super) fields: BTreeMap<&'static str, Value>,
    /// None in an offline plan.
    found: Option<Arc<dyn AnyFound>>,
}

/// A machine of a pool, with the fields that it was made with, as far as they could be read.
#[derive(Clone)]
pub struct Member {
    pub machine: MachineId,
    pub(super) fields: BTreeMap<&'static str, Value>,
}

impl Member {
    pub fn new(machine: MachineId, described: &Live) -> Self {
        Self {
            machine,
            fields: described.fields.clone(),
        }
    }
}

impl ResourceId {
    pub fn new(kind: &'static str, name: impl ToString) -> Self {
        Self {
            kind,
            name: name.to_string(),
            number: None,
        }
    }
}

impl Display for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)?;
        match self.number {
            Some(number) => write!(f, "#{number}"),
            None => Ok(()),
        }
    }
}

impl From<ResourceId> for Need {
    fn from(id: ResourceId) -> Self {
        Self::One(id)
    }
}

impl Runs {
    /// A master or the proxy.
    pub fn single(group: GroupId) -> Self {
        Self::Machine {
            machine: group.only_machine(),
            group,
        }
    }

    pub fn group(&self) -> &GroupId {
        match self {
            Self::Machine { group, .. } | Self::Pool { group, .. } => group,
        }
    }

    pub fn count(&self) -> u32 {
        match self {
            Self::Machine { .. } => 1,
            Self::Pool { count, .. } => *count,
        }
    }
}

impl Resource {
    pub fn new<K: Kind>(name: impl ToString, spec: K) -> Self {
        Self {
            id: K::id(name),
            owner: String::new(),
            labels: Labels::new(),
            fields: spec.fields(),
            needs: Vec::new(),
            runs: None,
            holds_data: K::HOLDS_DATA,
            spec: Arc::new(spec),
        }
    }

    pub fn name(&self) -> &str {
        &self.id.name
    }

    pub fn after(mut self, ids: impl IntoIterator<Item = ResourceId>) -> Self {
        self.needs.extend(ids);
        self
    }

    pub fn running(self, runs: Runs) -> Self {
        Self {
            runs: Some(runs),
            ..self
        }
    }

    /// None for a resource of another kind.
    pub fn spec<K: Kind>(&self) -> Option<&K> {
        let spec: &dyn Any = &*self.spec;
        spec.downcast_ref()
    }

    /// Updates `live`, or creates the resource where there is none.
    pub async fn write(&self, client: &dyn Client, live: Option<&Live>) -> Result<()> {
        retry(|| self.spec.write(client, self, live)).await
    }

    /// What would be found once this is applied; lets two profiles be compared offline.
    pub fn as_live(&self) -> Live {
        Live {
            id: self.id.clone(),
            owner: Some(self.owner.clone()),
            handle: String::new(),
            labels: self.labels.clone(),
            needs: self.needs.iter().cloned().map(Need::One).collect(),
            runs: self.runs.clone(),
            holds_data: self.holds_data,
            members: Vec::new(),
            condemned: Vec::new(),
            fields: BTreeMap::new(),
            found: None,
        }
        .with_fields(&self.fields)
    }
}

impl Live {
    pub fn new<K: Kind>(name: impl ToString, owner: Option<String>, found: K::Found) -> Self {
        Self {
            id: K::id(name),
            owner,
            handle: String::new(),
            labels: Labels::new(),
            needs: Vec::new(),
            runs: None,
            holds_data: K::HOLDS_DATA,
            members: Vec::new(),
            condemned: Vec::new(),
            fields: BTreeMap::new(),
            found: Some(Arc::new(FoundAs::<K>(found))),
        }
    }

    pub fn name(&self) -> &str {
        &self.id.name
    }

    pub fn field(mut self, name: &'static str, value: impl Display) -> Self {
        self.fields.insert(name, Value::Text(value.to_string()));
        self
    }

    /// None leaves the field unknown.
    pub fn field_if_known(self, name: &'static str, value: Option<impl Display>) -> Self {
        match value {
            Some(value) => self.field(name, value),
            None => self,
        }
    }

    pub fn size(mut self, name: &'static str, gigabytes: Option<u64>) -> Self {
        self.fields
            .extend(gigabytes.map(|size| (name, Value::Gigabytes(size))));
        self
    }

    pub fn with_fields(mut self, fields: &Fields) -> Self {
        self.fields.extend(
            fields
                .0
                .iter()
                .map(|(name, field)| (*name, field.value.clone())),
        );
        self
    }

    /// Where a field holds the handle of another resource, puts that resource's ID in its place.
    pub fn name_handles<'a>(&mut self, id_of: impl Fn(&str) -> Option<&'a ResourceId>) {
        for value in self.fields.values_mut() {
            if let Value::Text(text) = value
                && let Some(id) = id_of(text)
            {
                *text = id.to_string();
            }
        }
    }

    pub fn has_machine(&self, name: &MachineId) -> bool {
        matches!(&self.runs, Some(Runs::Machine { machine, .. }) if machine == name)
            || self.members.iter().any(|member| member.machine == *name)
    }

    pub fn needing(mut self, need: impl Into<Need>) -> Self {
        self.needs.push(need.into());
        self
    }

    /// None for a resource of another kind.
    pub fn found<K: Kind>(&self) -> Option<&K::Found> {
        let found: &dyn Any = self.found.as_deref()?;
        found.downcast_ref::<FoundAs<K>>().map(|found| &found.0)
    }

    pub async fn delete(&self, client: &dyn Client) -> Result<()> {
        let found = self.found.as_ref().ok_or_else(|| self.not_listed())?;
        retry(|| found.remove(client, self)).await?;
        client.note_deleted(self);
        Ok(())
    }

    pub(super) fn not_listed(&self) -> Error {
        Error::failed(format!(
            "{} is known only from a profile, so it cannot be changed",
            self.id
        ))
    }
}
