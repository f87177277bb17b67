//! The account of every variable. It shows no value that the profile does not hold.

use std::collections::BTreeSet;

use super::draft::Draft;
use super::settings::Settings;
use super::shell::{NOT_EXPORTED, Reading};
use super::variables::{self, Fate};

const MAX_FIELDS_SHOWN: usize = 4;

pub fn write(reading: &Reading, settings: &Settings, draft: &Draft) -> String {
    let mut entries = Vec::new();
    let mut notes = Vec::new();
    for name in settings.variables.keys() {
        entries.extend(
            fates(name, reading, settings, draft)
                .into_iter()
                .map(|(fate, detail)| (fate, name, detail)),
        );
    }
    for (name, (line, reason)) in &reading.idle {
        let row = variables::find(name);
        let detail = match row {
            None if reading.used.contains(name) => "only builds other values",
            _ => reason,
        };
        entries.push((Fate::NoEffect, name, detail.into()));
        if *reason == NOT_EXPORTED && row.is_some_and(|row| row.fate == Fate::Carried) {
            notes.push(format!(
                "line {line}: {name} {reason}; put `export` before it if it should count"
            ));
        }
    }
    entries.sort_by_key(|(fate, name, _)| (*fate, *name));
    let mut text = String::new();
    for group in entries.chunk_by(|one, next| one.0 == next.0) {
        let width = group
            .iter()
            .map(|(_, name, _)| name.len())
            .max()
            .unwrap_or(0)
            .min(48);
        text.extend(
            group
                .first()
                .map(|(fate, ..)| format!("{}:\n", fate.title())),
        );
        text.extend(
            group
                .iter()
                .map(|(_, name, detail)| format!("  {name:width$}  {detail}\n")),
        );
    }
    text += "Check before `up`:\n";
    text.extend(
        settings
            .notes
            .iter()
            .chain(&notes)
            .map(|note| format!("  - {note}\n")),
    );
    text.strip_suffix("Check before `up`:\n")
        .map(String::from)
        .unwrap_or(text)
}

fn fates(name: &str, reading: &Reading, settings: &Settings, draft: &Draft) -> Vec<(Fate, String)> {
    let only = |fate, detail: &str| vec![(fate, detail.to_string())];
    let Some(row) = variables::find(name) else {
        return match variables::nearest(name) {
            _ if reading.used.contains(name) => only(Fate::NoEffect, "only builds other values"),
            Some(known) => only(Fate::Unknown, &format!("did you mean {known}?")),
            None => only(Fate::Unknown, "not carried over"),
        };
    };
    let is_kubemarks =
        name.starts_with("KUBEMARK_") || name.starts_with("HOLLOW_") || name == "NUM_REPLICAS";
    if is_kubemarks && !settings.runs_kubemark {
        return only(
            Fate::NoEffect,
            "only start-kubemark.sh reads it, and that is not run here",
        );
    }
    if let Some(cloud) = row.cloud.filter(|cloud| *cloud != settings.cloud) {
        return only(Fate::NoEffect, &format!("counts only on {}", cloud.title()));
    }
    if settings
        .variables
        .get(name)
        .is_some_and(|setting| setting.value.as_deref() == Ok(""))
    {
        return only(Fate::NoEffect, "is empty, so kube-up's default applies");
    }
    let mut fates = settings.verdicts.get(name).cloned().unwrap_or_default();
    fates.extend(fields_from(name, draft).map(|fields| (Fate::Carried, fields)));
    match row.fate {
        _ if !fates.is_empty() => fates,
        Fate::Carried
            if row.names == "KUBEMARK_*"
                && !name
                    .strip_prefix("KUBEMARK_")
                    .is_some_and(replaces_a_setting) =>
        {
            only(
                Fate::NotReproduced,
                "hollow nodes run in this cluster, as units; there is no second cluster or image",
            )
        }
        fate => only(fate, row.detail),
    }
}

fn replaces_a_setting(name: &str) -> bool {
    !name.starts_with("NODE_") && variables::find(name).is_some_and(|row| row.fate == Fate::Carried)
}

fn fields_from(name: &str, draft: &Draft) -> Option<String> {
    let mut seen = BTreeSet::new();
    let mut fields: Vec<String> = draft
        .fields
        .iter()
        .filter(|field| field.source.as_deref() == Some(name))
        .map(|field| format!("{}: {}", field.name(), field.value))
        // Both kinds of master get the same.
        .map(|field| {
            field
                .split_once("Partitions.master.")
                .map(|(_, rest)| format!("master.{rest}"))
                .unwrap_or(field)
        })
        .filter(|field| seen.insert(field.clone()))
        .collect();
    if fields.len() > MAX_FIELDS_SHOWN {
        let more = fields.split_off(MAX_FIELDS_SHOWN - 1).len();
        fields.push(format!("and {more} more"));
    }
    (!fields.is_empty()).then(|| fields.join(", "))
}
