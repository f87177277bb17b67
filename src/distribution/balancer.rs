//! Each machine's own HAProxy in front of replicated control planes.
//!
//! Unlike a cloud's balancer it is the same everywhere, is no single point of failure, and has no
//! rule against a backend calling itself.

use serde_json::{Value, json};

use super::Builder;
use super::identity::{Identity, server_name};
use super::spec::{Content, Unit, words};
use crate::blueprint::{API_PORT, ControlPlane};
use crate::error::Result;
use crate::template::Template;

pub(super) fn render(values: &Value) -> Result<String> {
    static TEMPLATE: std::sync::LazyLock<Result<Template>> = std::sync::LazyLock::new(|| {
        Template::parse(include_str!("../../templates/machine/haproxy.cfg"))
    });
    TEMPLATE.as_ref().map_err(Clone::clone)?.render(values)
}

impl Builder<'_> {
    pub(super) fn balancer(&mut self) -> Result<()> {
        let blueprint = self.blueprint;
        let used: Vec<&ControlPlane> = blueprint
            .control_planes
            .iter()
            .filter(|control_plane| self.balanced.contains(&control_plane.id))
            .collect();
        if used.is_empty() {
            return Ok(());
        }
        let control_planes: Vec<Value> = used
            .into_iter()
            .map(|control_plane| self.backend(control_plane))
            .collect();
        let config = render(
            &json!({"bind": "127.0.0.1", "authority": self.servers_ca(), "control_planes": control_planes, "router": false}),
        )?;
        self.haproxy("balancer", "Balancer for replicated control planes", config);
        Ok(())
    }

    pub(super) fn backend(&mut self, control_plane: &ControlPlane) -> Value {
        json!({
            "name": control_plane.id,
            "server_name": server_name(control_plane.id),
            "port": control_plane.balancer_port,
            "replicated": control_plane.is_replicated(),
            "credential": control_plane.is_replicated().then(|| self.credential(Identity::HealthChecker, control_plane.id)),
            "health_path": self.flavor.api.health_path(),
            "servers": control_plane.replicas.iter().map(|replica| json!({"name": replica.group, "address": format!("{}:{API_PORT}", replica.address)})).collect::<Vec<_>>(),
        })
    }

    pub(super) fn haproxy(
        &mut self,
        name: &'static str,
        description: &'static str,
        config: String,
    ) {
        self.spec.packages.insert("haproxy");
        let config = self.spec.add(&format!("{name}.cfg"), Content::Text(config));
        // A reload keeps the port open and lets connections finish.
        let settings = vec![
            "Type=notify",
            "ExecReload=/bin/kill -USR2 $MAINPID",
            "KillMode=mixed",
        ];
        self.spec.units.push(Unit {
            settings,
            ..Unit::new(
                name,
                description,
                words(["/usr/sbin/haproxy", "-Ws", "-f", &config]),
            )
        });
    }
}
