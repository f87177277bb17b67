//! Which tenant partition owns which tenant names.

use std::collections::BTreeMap;

use crate::id::PartitionId;
use crate::profile::Profile;

const LETTERS: usize = 26;
const SECOND_CHARACTERS: &str = "-0123456789abcdefghijklmnopqrstuvwxyz";

#[derive(Clone, Debug, PartialEq)]
pub struct TenantMap {
    /// How many characters of a name decide: one, or two where there are more partitions than letters.
    pub key_length: usize,
    /// The owner of every way that a name can start.
    pub by_start: BTreeMap<String, PartitionId>,
    pub pinned: BTreeMap<String, PartitionId>,
}

impl TenantMap {
    pub fn new(profile: &Profile) -> Self {
        let tps = profile.tp_ids();
        let key_length = if tps.len() <= LETTERS { 1 } else { 2 };
        let starts = |first: char| {
            let seconds = if key_length == 2 {
                SECOND_CHARACTERS
            } else {
                ""
            };
            [first.to_string()].into_iter().chain(
                seconds
                    .chars()
                    .map(move |second| format!("{first}{second}")),
            )
        };
        let lettered: Vec<String> = ('a'..='z').flat_map(starts).collect();
        let mut by_start = BTreeMap::new();
        for (index, tp) in tps.iter().enumerate() {
            // kube-up's split, in whole numbers: its floats leave `z` without an owner for 11 and 22.
            let share = &lettered
                [lettered.len() * index / tps.len()..lettered.len() * (index + 1) / tps.len()];
            by_start.extend(share.iter().map(|start| (start.clone(), *tp)));
            if index == 0 {
                by_start.extend(('0'..='9').flat_map(starts).map(|start| (start, *tp)));
            }
        }
        let pinned = profile
            .tenants
            .iter()
            .filter_map(|tenant| {
                Some((
                    tenant.name.clone(),
                    tenant.partition.as_ref()?.parse().ok()?,
                ))
            })
            .collect();
        Self {
            key_length,
            by_start,
            pinned,
        }
    }

    /// None only for text that is no tenant name.
    pub fn owner(&self, tenant: &str) -> Option<PartitionId> {
        let start: String = tenant.chars().take(self.key_length).collect();
        self.pinned
            .get(tenant)
            .or_else(|| self.by_start.get(&start))
            .copied()
    }

    /// The first and last start, among letters, that a partition owns.
    pub fn span(&self, tp: PartitionId) -> Option<(&str, &str)> {
        let mut starts = self
            .by_start
            .iter()
            .filter(|(start, owner)| **owner == tp && start.as_str() >= "a")
            .map(|(start, _)| start.as_str());
        let first = starts.next()?;
        Some((first, starts.next_back().unwrap_or(first)))
    }
}
