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
            .planes
            .iter()
            .filter(|plane| self.balanced.contains(&plane.name))
            .collect();
        if used.is_empty() {
            return Ok(());
        }
        let planes: Vec<Value> = used.into_iter().map(|plane| self.backend(plane)).collect();
        let config = render(
            &json!({"bind": "127.0.0.1", "authority": self.servers_ca(), "planes": planes, "router": false}),
        )?;
        self.haproxy("balancer", "Balancer for replicated control planes", config);
        Ok(())
    }

    pub(super) fn backend(&mut self, plane: &ControlPlane) -> Value {
        json!({
            "name": plane.name,
            "server_name": server_name(&plane.name),
            "port": plane.balancer_port,
            "replicated": plane.is_replicated(),
            "credential": plane.is_replicated().then(|| self.credential(Identity::HealthChecker, &plane.name)),
            "health_path": super::health_path(&self.blueprint.profile),
            "servers": plane.replicas.iter().map(|(name, address)| json!({"name": name, "address": format!("{address}:{API_PORT}")})).collect::<Vec<_>>(),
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
