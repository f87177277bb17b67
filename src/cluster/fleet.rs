//! The machines of a cluster and their reports, shared by everything that watches them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectMeta;
use tokio::sync::Mutex;

use crate::agent::report::{Obstacle, Report};
use crate::engine::retry;
use crate::error::{Error, Result};
use crate::id::{GroupId, MachineId};
use crate::provider::{Machine, Provider};
use crate::state::Store;

#[cfg(test)]
mod tests;

const MAX_REPORT_BYTES: u64 = 256 << 10;

pub struct Fleet {
    provider: Arc<dyn Provider>,
    store: Store,
    max_age: Duration,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    view: Option<(Instant, Arc<View>)>,
    reports: Reports,
}

/// By machine name. Only reports whose listing changed are read again.
#[derive(Default)]
struct Reports(HashMap<String, (ObjectMeta, Report)>);

impl Reports {
    async fn read(
        &mut self,
        store: &Store,
        mut listed: Vec<ObjectMeta>,
    ) -> Result<BTreeMap<MachineId, Report>> {
        let name_of = |meta: &ObjectMeta| meta.location.filename().unwrap_or_default().to_string();
        listed.retain(|meta| meta.size <= MAX_REPORT_BYTES && !name_of(meta).contains('.'));
        let is_changed = |meta: &&ObjectMeta| {
            self.0
                .get(&name_of(meta))
                .is_none_or(|(known, _)| known != *meta)
        };
        let changed: Vec<ObjectMeta> = listed.iter().filter(is_changed).cloned().collect();
        let read = |meta: ObjectMeta| async move {
            Ok::<_, Error>((store.read(meta.location.as_ref()).await?, meta))
        };
        let fresh: Vec<_> = futures::stream::iter(changed)
            .map(read)
            .buffer_unordered(32)
            .try_collect()
            .await?;
        for (stored, meta) in fresh {
            let Some(stored) = stored else {
                self.0.remove(&name_of(&meta));
                continue;
            };
            // The machine may have reported again since the listing. If not, the listing's time is the finer one.
            let stored_at = stored.stored_at.max(meta.last_modified);
            let report = Report::parse(&String::from_utf8_lossy(&stored.content), stored_at);
            self.0.insert(name_of(&meta), (meta, report));
        }
        Ok(listed
            .iter()
            .map(name_of)
            .filter_map(|name| Some((MachineId::new(&name), self.0.get(&name)?.1.clone())))
            .collect())
    }
}

#[derive(Default)]
pub struct View {
    pub machines: Vec<Machine>,
    pub reports: BTreeMap<MachineId, Report>,
    /// By the store's clock. A report's age is measured at this moment, however long the rest of a snapshot takes.
    pub listed_at: DateTime<Utc>,
}

impl View {
    pub fn machines_of<'a>(&'a self, group: &'a GroupId) -> impl Iterator<Item = &'a Machine> {
        self.machines
            .iter()
            .filter(move |machine| machine.group == *group)
    }

    pub fn names_in(&self, group: &GroupId) -> Vec<MachineId> {
        self.machines_of(group)
            .map(|machine| machine.name.clone())
            .collect()
    }

    /// The report of a machine that runs and has not fallen silent.
    pub fn current_report(&self, machine: &Machine) -> Result<&Report, Obstacle> {
        match self.reports.get(&machine.name) {
            _ if !machine.running => Err(Obstacle::Off),
            None => Err(Obstacle::NoReport),
            Some(report) if report.is_stale(self.listed_at) => {
                Err(Obstacle::SilentSince(report.stored_at))
            }
            Some(report) => Ok(report),
        }
    }

    /// None when the machine runs this bundle as planned.
    pub fn obstacle(&self, machine: &Machine, fingerprint: &str) -> Option<Obstacle> {
        self.current_report(machine)
            .map_or_else(Some, |report| report.obstacle(fingerprint))
    }
}

impl Fleet {
    pub fn new(provider: Arc<dyn Provider>, store: Store, max_age: Duration) -> Self {
        Self {
            provider,
            store,
            max_age,
            cache: Mutex::default(),
        }
    }

    /// However many steps ask, the provider and the store are listed once per interval.
    pub async fn view(&self) -> Result<Arc<View>> {
        let mut cache = self.cache.lock().await;
        if let Some((_, view)) = cache
            .view
            .as_ref()
            .filter(|(at, _)| at.elapsed() < self.max_age)
        {
            return Ok(view.clone());
        }
        let listed_at = self.store.now();
        let (mut machines, listed) = tokio::try_join!(
            retry(|| self.provider.machines(&self.store.cluster_id)),
            self.store.list("reports")
        )?;
        machines.sort_by(|a, b| {
            (&a.group, a.name.len(), &a.name).cmp(&(&b.group, b.name.len(), &b.name))
        });
        let reports = cache.reports.read(&self.store, listed).await?;
        let view = Arc::new(View {
            machines,
            reports,
            listed_at,
        });
        cache.view = Some((Instant::now(), view.clone()));
        Ok(view)
    }

    pub async fn refresh(&self) {
        self.cache.lock().await.view = None;
    }

    /// Drops what a machine said before it was stopped or replaced, which would pass for its successor's word.
    pub async fn forget(&self, is_gone: impl Fn(&str) -> bool) -> Result<()> {
        let listed = self.store.list("reports").await?;
        let stale = listed
            .iter()
            .filter(|meta| meta.location.filename().is_some_and(&is_gone));
        self.store
            .delete_all(stale.map(|meta| meta.location.to_string()).collect())
            .await?;
        self.refresh().await;
        Ok(())
    }
}
