//! The units of a machine that runs hollow (kubemark) nodes in place of a kubelet.

use serde_json::{Value, json};

use super::Builder;
use super::flags::{Flags, Program};
use super::identity::Identity;
use super::spec::Unit;
use crate::blueprint::ControlPlane;
use crate::profile::ApiDialect;

const SETTINGS: [&str; 7] = [
    // With a thread per core each, hundreds of mostly idle processes spend their time waking threads.
    "Environment=NUMBER=%i GOMAXPROCS=1",
    // It pulls nothing, and would wait for a registry login from the metadata server.
    "Environment=AWS_EC2_METADATA_DISABLED=true",
    // Lets the kernel serve the timers of many nodes in one wake-up.
    "TimerSlackNSec=10ms",
    // Its server has no authentication and would serve the machine's logs.
    "TemporaryFileSystem=/var/log /tmp",
    // Its fake runtime has a fixed socket and folder. Shared, nodes would start pods in each other's runtime.
    "TemporaryFileSystem=/run /var/lib/dockershim",
    "BindReadOnlyPaths=-/run/systemd/resolve",
    // Hundreds that start at once would starve systemd and the agent.
    "Nice=19",
];

impl Builder<'_> {
    pub(super) fn hollow_nodes(&mut self, home: &ControlPlane) {
        let kubeconfig = self.kubeconfig(Identity::Kubelet, home);
        let mut flags = Flags::default();
        flags
            .set("morph", "kubelet")
            .set("kubeconfig", &kubeconfig)
            .set("kubelet-read-only-port", 0);
        let others =
            self.tenant_servers(Identity::Kubelet, "tenant-server-kubeconfigs", &mut flags);
        let mut before = Vec::new();
        if self.flavor.is_scale_out() {
            flags.set("resource-server-kubeconfig", &kubeconfig);
        }
        if self.flavor.api == ApiDialect::Legacy {
            before.push(self.registration(&kubeconfig));
        } else {
            self.set_labels_and_taints(&mut flags);
        }
        // One wait for all of them: hundreds of pollers would slow the API servers' start.
        let wait = Unit::new(
            "partitions-ready",
            "Wait for the control planes",
            self.wait_for(&kubeconfig, &others),
        );
        self.spec.units.push(Unit {
            runs_once: true,
            ..wait
        });
        let script = self.spec.script(
            "hollow-node",
            include_str!("../../templates/machine/hollow-node.sh"),
        );
        let command = [vec![script], self.command(Program::Kubemark, flags)].concat();
        self.spec.units.push(Unit {
            instances: self.group.hollow_nodes(),
            before,
            after: vec!["pod-network", "partitions-ready"],
            settings: SETTINGS.into(),
            ..Unit::new("hollow-node@", "Hollow node", command)
        });
    }

    fn registration(&mut self, kubeconfig: &str) -> Vec<String> {
        let script = self.spec.script(
            "register-hollow-node",
            include_str!("../../templates/machine/register-hollow-node.sh"),
        );
        let labels: Value = self.node_labels().into_iter().collect();
        let taints: Value = self
            .group
            .pool
            .iter()
            .flat_map(|pool| &pool.taints)
            .map(|text| taint(text))
            .collect();
        vec![
            script,
            kubeconfig.into(),
            labels.to_string(),
            taints.to_string(),
        ]
    }
}

/// From `key=value:Effect` or `key:Effect`.
pub fn taint(text: &str) -> Value {
    let (pair, effect) = text.rsplit_once(':').unwrap_or((text, ""));
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    json!({"key": key, "value": value, "effect": effect})
}
