//! Diagrams. They hold only names that scaleout made, so nothing needs escaping.

use std::collections::{BTreeMap, BTreeSet};

use crate::blueprint::Blueprint;
use crate::cluster::plan::Plan;
use crate::cluster::rollout::Task;
use crate::engine::Task as _;

fn id(name: impl ToString) -> String {
    name.to_string()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

pub fn topology(blueprint: &Blueprint) -> String {
    let mut text = "flowchart LR\n  subgraph tps [Tenant partitions]\n".to_string();
    text.extend(
        blueprint
            .tps
            .iter()
            .map(|tp| format!("    {}[\"{}<br>{}\"]\n", id(tp.id), tp.id, tp.service_cidr)),
    );
    text += "  end\n  subgraph rps [Resource partitions]\n";
    for rp in &blueprint.rps {
        let nodes = blueprint.nodes_in(rp.id);
        text += &format!(
            "    {}[\"{}<br>{}<br>nodes: {nodes}\"]\n",
            id(rp.id),
            rp.id,
            rp.pod_cidr
        );
    }
    text += "  end\n";
    if blueprint.flavor.is_scale_out() {
        text += "  tps -- each schedules onto all --> rps\n";
    } else {
        text.extend(
            blueprint
                .rps
                .iter()
                .map(|rp| format!("  {} --> {}\n", id(rp.home), id(rp.id))),
        );
    }
    if blueprint.profile.routes_tenants() {
        text += "  proxy([proxy]) -- by tenant --> tps\n";
    }
    text
}

/// By kind, so that it stays readable at any size.
pub fn dependencies(plan: &Plan) -> String {
    let rollout = &plan.rollout;
    let node = |task: &Task| format!("{} {}", task.action.name(), task.id().kind);
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    let mut edges = BTreeSet::new();
    for (handle, task) in rollout.entries().filter(|(_, task)| task.is_pending()) {
        *counts.entry(node(task)).or_default() += 1;
        let needs = rollout.needs(handle).iter().map(|needed| &rollout[*needed]);
        edges.extend(
            needs
                .filter(|needed| needed.is_pending())
                .map(|needed| (node(needed), node(task))),
        );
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
