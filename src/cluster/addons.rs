//! The user's manifest files, read and checked before anything is planned.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use crate::blueprint::Blueprint;
use crate::id::PartitionId;
use crate::kube::{Object, Reference};
use crate::profile::{Problem, read_bounded};

/// Objects by partition, in the order of the profile and of each file.
#[derive(Clone, Default)]
pub struct Addons(BTreeMap<PartitionId, Vec<Value>>);

impl Addons {
    pub fn read(blueprint: &Blueprint, folder: &Path) -> Result<Self, Vec<Problem>> {
        let (mut addons, mut problems) = (Self::default(), Vec::new());
        for (index, addon) in blueprint.profile.addons.iter().enumerate() {
            let mut refuse =
                |why: String| problems.push(Problem::new(format!("addons[{index}].file"), why));
            let objects = read_file(&folder.join(&addon.file))
                .map_err(&mut refuse)
                .unwrap_or_default();
            let partitions = match &addon.partitions {
                Some(names) => names.iter().filter_map(|name| name.parse().ok()).collect(),
                None => blueprint.profile.tp_ids(),
            };
            for partition in partitions {
                let applied = addons.0.entry(partition).or_default();
                for object in &objects {
                    let reference = Reference::of(object);
                    if applied
                        .iter()
                        .any(|earlier| Reference::of(earlier) == reference)
                    {
                        refuse(format!(
                            "{reference} is given to {partition} twice; keep one"
                        ));
                    }
                    applied.push(object.clone());
                }
            }
        }
        if problems.is_empty() {
            Ok(addons)
        } else {
            Err(problems)
        }
    }

    pub fn of(&self, partition: PartitionId) -> &[Value] {
        self.0.get(&partition).map_or(&[], Vec::as_slice)
    }
}

fn read_file(path: &Path) -> Result<Vec<Value>, String> {
    let name = path.display().to_string();
    let file = std::fs::File::open(path).map_err(|error| {
        format!("cannot read {name}: {error}; paths start in the profile's folder")
    })?;
    let text = read_bounded(file, &name)
        .map_err(|error| format!("{error}; {}", error.remedy().unwrap_or("name a YAML file")))?;
    // As kubectl reads them, where `defaultMode: 0644` is octal. A snippet could show a Secret.
    let options = serde_saphyr::options! { legacy_octal_numbers: true, with_snippet: false };
    let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(&text, options)
        .map_err(|error| format!("{name} is not valid YAML: {error}"))?;
    let members = |document: Value| {
        if document["kind"] == "List" {
            document.items("/items").to_vec()
        } else {
            vec![document]
        }
    };
    let objects: Vec<Value> = documents
        .into_iter()
        .filter(|document| !document.is_null())
        .flat_map(members)
        .collect();
    for (index, object) in objects.iter().enumerate() {
        let Reference {
            api_version,
            kind,
            tenant,
            namespace,
            name: object_name,
        } = Reference::of(object);
        let fits_a_path = |part: &str| {
            part != ".."
                && part
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
        };
        let annotations = &object["metadata"]["annotations"];
        let is_whole = ![&api_version, &kind, &object_name]
            .into_iter()
            .any(String::is_empty)
            && (annotations.is_null() || annotations.is_object());
        if !is_whole
            || !api_version
                .split('/')
                .chain([&*kind, &tenant, &namespace, &object_name])
                .all(fits_a_path)
        {
            return Err(format!(
                "object {} of {name} is no Kubernetes object; give it a valid apiVersion, kind and metadata.name",
                index + 1
            ));
        }
    }
    if objects.is_empty() {
        Err(format!(
            "{name} holds no objects; add some, or remove this add-on"
        ))
    } else {
        Ok(objects)
    }
}
