//! Diagrams. They hold only names that scaleout made, so nothing needs escaping.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::blueprint::Blueprint;
use crate::cluster::plan::Plan;

fn id(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

pub fn topology(blueprint: &Blueprint) -> String {
    let mut text = "flowchart LR\n  subgraph tps [Tenant partitions]\n".to_string();
    text.extend(blueprint.tps.iter().map(|tp| {
        format!(
            "    {}[\"{}<br>{}\"]\n",
            id(&tp.name),
            tp.name,
            tp.service_cidr
        )
    }));
    text += "  end\n  subgraph rps [Resource partitions]\n";
    for rp in &blueprint.rps {
        let nodes = blueprint.nodes_in(&rp.name);
        text += &format!(
            "    {}[\"{}<br>{}<br>nodes: {nodes}\"]\n",
            id(&rp.name),
            rp.name,
            rp.pod_cidr
        );
    }
    text += "  end\n";
    if blueprint.profile.is_arktos() {
        text += "  tps -- each schedules onto all --> rps\n";
    } else {
        text.extend(
            blueprint
                .rps
                .iter()
                .map(|rp| format!("  {} --> {}\n", id(&rp.home), id(&rp.name))),
        );
    }
    if blueprint.profile.routes_tenants() {
        text += "  proxy([proxy]) -- by tenant --> tps\n";
    }
    text
}

/// By kind, so that it stays readable at any size.
pub fn dependencies(plan: &Plan) -> String {
    let pending = || plan.changes.iter().filter(|change| change.is_pending());
    let nodes: HashMap<&str, String> = pending()
        .map(|change| {
            (
                change.resource.id.as_str(),
                format!("{} {}", change.action.name(), change.resource.kind),
            )
        })
        .collect();
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    nodes
        .values()
        .for_each(|node| *counts.entry(node).or_default() += 1);
    let mut edges = BTreeSet::new();
    for resource in pending().map(|change| &change.resource) {
        edges.extend(resource.depends_on.iter().filter_map(|needed| {
            nodes
                .get(needed.as_str())
                .zip(nodes.get(resource.id.as_str()))
        }));
    }
    let mut text = "flowchart TD\n".to_string();
    text.extend(
        counts
            .iter()
            .map(|(node, count)| format!("  {}[\"{node} x{count}\"]\n", id(node))),
    );
    text.extend(
        edges
            .iter()
            .map(|(first, then)| format!("  {} --> {}\n", id(first), id(then))),
    );
    text
}
