//! Which tenant partition owns which tenant names.

use std::collections::BTreeMap;

use crate::profile::Profile;

const LETTERS: usize = 26;
const FIRST_CHARACTERS: &str = "0123456789abcdefghijklmnopqrstuvwxyz";

#[derive(Clone, Debug, PartialEq)]
pub struct TenantMap {
    /// How many characters of a name decide: one, or two where there are more partitions than letters.
    pub key_length: usize,
    /// The owner of every way that a name can start.
    pub by_start: BTreeMap<String, String>,
    pub pinned: BTreeMap<String, String>,
}

impl TenantMap {
    pub fn new(profile: &Profile) -> Self {
        let tps: Vec<String> = profile
            .tp_ids()
            .iter()
            .map(|id| format!("tp-{id}"))
            .collect();
        let key_length = if tps.len() <= LETTERS { 1 } else { 2 };
        let starts = |first: char| {
            let seconds = "-"
                .chars()
                .chain(FIRST_CHARACTERS.chars())
                .filter(|_| key_length == 2);
            [first.to_string()]
                .into_iter()
                .chain(seconds.map(move |second| format!("{first}{second}")))
        };
        let lettered: Vec<String> = ('a'..='z').flat_map(starts).collect();
        let mut by_start = BTreeMap::new();
        for (index, tp) in tps.iter().enumerate() {
            // kube-up's split, in whole numbers: its floats leave `z` without an owner for 11 and 22.
            let share = &lettered
                [lettered.len() * index / tps.len()..lettered.len() * (index + 1) / tps.len()];
            let digits = ('0'..='9').filter(|_| index == 0).flat_map(starts);
            by_start.extend(
                share
                    .iter()
                    .cloned()
                    .chain(digits)
                    .map(|start| (start, tp.clone())),
            );
        }
        let pinned = profile
            .tenants
            .iter()
            .filter_map(|tenant| Some((tenant.name.clone(), tenant.partition.clone()?)))
            .collect();
        Self {
            key_length,
            by_start,
            pinned,
        }
    }

    /// None only for text that is no tenant name.
    pub fn owner(&self, tenant: &str) -> Option<&str> {
        let start: String = tenant.chars().take(self.key_length).collect();
        self.pinned
            .get(tenant)
            .or_else(|| self.by_start.get(&start))
            .map(String::as_str)
    }

    /// The first and last start, among letters, that a partition owns.
    pub fn span(&self, tp: &str) -> Option<(&str, &str)> {
        let mut starts = self
            .by_start
            .iter()
            .filter(|(start, owner)| *owner == tp && start.as_str() >= "a")
            .map(|(start, _)| start.as_str());
        let first = starts.next()?;
        Some((first, starts.next_back().unwrap_or(first)))
    }
}
