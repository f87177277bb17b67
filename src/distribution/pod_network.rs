//! A node's CNI configuration and routes. They come from the plan alone, so they need no API server.

use super::Builder;
use super::spec::{Content, Unit};
use crate::profile::Platform;

impl Builder<'_> {
    pub(super) fn pod_network(&mut self) {
        let blueprint = self.blueprint;
        let mode = match blueprint.profile.provider.platform() {
            _ if blueprint.profile.is_mizar() && self.group.hollow_nodes() == 0 => "mizar",
            Platform::Aws(_) => "overlay",
            _ => "routed",
        };
        let partitions: String =
            blueprint.rps.iter().map(|rp| format!("{} {} {}\n", rp.name, rp.node_range, rp.pod_cidr)).collect();
        self.spec.packages.insert("iptables");
        let command = vec![
            self.spec.script("pod-network", include_str!("../../templates/machine/pod-network.sh")),
            mode.into(),
            self.group.partition.clone(),
            self.spec.add("partitions", Content::Text(partitions)),
            self.group.hollow_nodes().to_string(),
        ];
        self.spec.units.push(Unit { runs_once: true, ..Unit::new("pod-network", "Pod network", command) });
    }
}
