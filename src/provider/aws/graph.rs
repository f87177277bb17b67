//! From a blueprint to AWS resources. Pure; the longest chain is the same at any size.

use serde_json::json;

use super::kinds::{
    address, endpoint, group, instance, instance_profile, interface, internet_gateway,
    launch_template, nat_gateway, role, route, route_table, security_group, subnet, volume, vpc,
};
use super::launch::user_data;
use super::tags::{LABELS, labels_field};
use crate::blueprint::{Blueprint, Group, Role, nth};
use crate::digest::fingerprint;
use crate::engine::OnChange::{self, Grow, Refuse, Replace, Update};
use crate::engine::Resource;
use crate::error::{Error, Result};
use crate::profile::Aws;
use crate::provider::{COUNT_FIELD, Inputs, RUNNING_FIELD};

const USER_DATA_BYTES: usize = 16384;
/// The first address that AWS does not keep for itself. The proxy and the masters come later.
const NAT_OFFSET: u32 = 4;
const FIXED: OnChange = Refuse("keep it, or run `scaleout down` and make a new cluster");

struct Graph<'a> {
    settings: &'a Aws,
    blueprint: &'a Blueprint,
    inputs: &'a Inputs<'a>,
    resources: Vec<Resource>,
}

pub fn resources(settings: &Aws, blueprint: &Blueprint, inputs: &Inputs) -> Result<Vec<Resource>> {
    check_name(blueprint.name())?;
    let mut graph = Graph {
        settings,
        blueprint,
        inputs,
        resources: Vec::new(),
    };
    graph.network();
    for role in Role::ALL
        .into_iter()
        .filter(|role| blueprint.groups.iter().any(|group| group.role == *role))
    {
        graph.identity(role);
    }
    for group in &blueprint.groups {
        if group.role == Role::Node {
            graph.pool(group)?
        } else {
            graph.single(group)?
        }
    }
    Ok(graph.resources)
}

/// Not a rule of profiles, or `down` could not remove what an older scaleout made under such a name.
fn check_name(cluster: &str) -> Result<()> {
    if cluster == "sg" || cluster.starts_with("sg-") {
        let message = format!(
            "name: the security groups of `{cluster}` would begin with `sg-`, which AWS forbids"
        );
        return Err(Error::invalid(message)
            .hint("choose another name; `scaleout down` removes what this one has"));
    }
    Ok(())
}

fn id(kind: &str, name: &str) -> String {
    format!("{kind}/{name}")
}

/// A field that names another resource, and so a dependency, unless it is an ID from the profile.
fn link(resource: Resource, field: &str, target: String, on_change: OnChange) -> Resource {
    resource
        .field(field, &target, on_change)
        .after(Some(target).filter(|target| target.contains('/')))
}

impl Graph<'_> {
    fn add(&mut self, mut resource: Resource) {
        resource.spec["owner"] = self.inputs.cluster_id.into();
        let takes_labels =
            ![route::KIND, role::KIND, instance_profile::KIND].contains(&resource.kind.as_str());
        let labels = labels_field(&self.blueprint.profile.labels);
        self.resources.push(if takes_labels {
            resource.field(LABELS, labels, Update)
        } else {
            resource
        });
    }

    fn named(&self, ending: &str) -> String {
        format!("{}-{ending}", self.blueprint.name())
    }

    fn vpc(&self) -> String {
        self.settings
            .vpc
            .clone()
            .unwrap_or_else(|| id(vpc::KIND, self.blueprint.name()))
    }

    fn subnet(&self, ending: &str) -> String {
        self.settings
            .subnet
            .clone()
            .unwrap_or_else(|| id(subnet::KIND, &self.named(ending)))
    }

    /// Public addresses work only once it is attached. An existing VPC has its own.
    fn gateway(&self) -> Option<String> {
        self.settings
            .vpc
            .is_none()
            .then(|| id(internet_gateway::KIND, self.blueprint.name()))
    }

    fn network(&mut self) {
        let (blueprint, name) = (self.blueprint, self.blueprint.name());
        if self.settings.vpc.is_none() {
            self.add(Resource::new(vpc::KIND, name).field("range", blueprint.node_cidr, FIXED));
            self.add(link(
                Resource::new(internet_gateway::KIND, name),
                "vpc",
                self.vpc(),
                Update,
            ));
        }
        if self.settings.subnet.is_some() {
            return;
        }
        let nodes_via = if self.settings.public_nodes {
            route::INTERNET
        } else {
            route::NAT
        };
        for (table, via) in [
            (self.named("masters"), route::INTERNET),
            (self.named("nodes"), nodes_via),
        ] {
            self.add(link(
                Resource::new(route_table::KIND, &table),
                "vpc",
                self.vpc(),
                FIXED,
            ));
            let gateway = if via == route::NAT {
                Some(id(nat_gateway::KIND, name))
            } else {
                self.gateway()
            };
            let route = Resource::new(route::KIND, &table).field("via", via, Update);
            self.add(route.after([id(route_table::KIND, &table)]).after(gateway));
        }
        let nodes = blueprint
            .rps
            .iter()
            .map(|rp| (rp.name.as_str(), rp.node_range, "nodes"));
        for (ending, range, table) in [("masters", blueprint.master_range, "masters")]
            .into_iter()
            .chain(nodes)
        {
            let subnet =
                Resource::new(subnet::KIND, self.named(ending)).field("range", range, FIXED);
            let subnet = link(
                subnet.field("zone", &self.settings.zone, FIXED),
                "vpc",
                self.vpc(),
                FIXED,
            );
            self.add(link(
                subnet,
                "routeTable",
                id(route_table::KIND, &self.named(table)),
                Update,
            ));
        }
        if nodes_via == route::NAT {
            self.add(Resource::new(address::KIND, self.named("nat")));
            let nat = Resource::new(nat_gateway::KIND, name)
                .field("address", nth(blueprint.master_range, NAT_OFFSET), FIXED)
                .field("state", "available", Update);
            let nat = link(
                nat,
                "publicAddress",
                id(address::KIND, &self.named("nat")),
                FIXED,
            );
            self.add(link(nat, "subnet", self.subnet("masters"), FIXED).after(self.gateway()));
            // With it, nodes get their bundles and start to install packages, which takes the NAT gateway.
            let s3 = Resource::new(endpoint::KIND, self.named("s3"))
                .after([id(nat_gateway::KIND, name)]);
            let s3 = link(
                s3.field("state", "available", Update),
                "vpc",
                self.vpc(),
                FIXED,
            );
            self.add(link(
                s3,
                "routeTable",
                id(route_table::KIND, &self.named("nodes")),
                Update,
            ));
        }
    }

    fn identity(&mut self, role: Role) {
        let name = role::name(self.blueprint.name(), role);
        let rules = self.blueprint.firewall_rules();
        let ingress =
            security_group::ingress(rules.iter().filter(|rule| rule.targets.contains(&role)));
        self.add(link(
            Resource::new(security_group::KIND, &name).field("ingress", ingress, Update),
            "vpc",
            self.vpc(),
            FIXED,
        ));
        let identity = Resource {
            spec: json!({"role": role.name()}),
            ..Resource::new(role::KIND, &name)
        };
        self.add(identity.field("access", role::access(role), Update));
        self.add(link(
            Resource::new(instance_profile::KIND, &name),
            "role",
            id(role::KIND, &name),
            Update,
        ));
    }

    /// The fields that decide what a machine is.
    fn shaped(&self, resource: Resource, group: &Group, on_change: OnChange) -> Resource {
        let image = self.inputs.images.get(&group.image).unwrap_or(&group.image);
        let resource = resource
            .field("machineType", &group.machine_type, on_change.clone())
            .field("image", image, on_change.clone())
            .field(
                "bootDisk",
                format!("{} {}", group.boot_disk.size, group.boot_disk.kind),
                on_change.clone(),
            );
        if group.role != Role::Node {
            return resource;
        }
        resource.field("spot", group.spot, on_change.clone()).field(
            "publicAddresses",
            self.settings.public_nodes,
            on_change,
        )
    }

    /// An instance or a launch template, with what it needs to boot.
    fn launcher(&self, kind: &str, group: &Group, on_change: OnChange) -> Result<Resource> {
        let script = self
            .inputs
            .boot_scripts
            .get(&group.name)
            .map_or("", String::as_str);
        if script.len() > USER_DATA_BYTES {
            let message = format!(
                "the boot script of {} has {} bytes, and AWS takes {USER_DATA_BYTES}",
                group.name,
                script.len()
            );
            return Err(Error::invalid(message).hint("use shorter cluster and pool names"));
        }
        let spec =
            json!({"script": script, "profile": role::name(self.blueprint.name(), group.role)});
        let resource = self.shaped(
            Resource {
                spec,
                ..Resource::new(kind, &group.name)
            },
            group,
            on_change,
        );
        Ok(if group.role == Role::Node {
            resource.field("bootScript", fingerprint(user_data(script)), Update)
        } else {
            resource
        })
    }

    fn of_role(&self, kind: &str, group: &Group) -> String {
        id(kind, &role::name(self.blueprint.name(), group.role))
    }

    /// No machine waits for a route: boot scripts try again until there is one.
    fn running(&self, resource: Resource, group: &Group) -> Resource {
        Resource {
            group: Some(group.name.clone()),
            ..resource
        }
        .field(COUNT_FIELD, group.count, Update)
        .field(RUNNING_FIELD, true, Update)
        .after([self.of_role(instance_profile::KIND, group)])
    }

    fn single(&mut self, group: &Group) -> Result<()> {
        let name = &group.name;
        self.add(Resource::new(address::KIND, name));
        let fixed = group
            .address
            .map(|address| address.to_string())
            .unwrap_or_default();
        let port = link(
            Resource::new(interface::KIND, name).field("address", fixed, FIXED),
            "subnet",
            self.subnet("masters"),
            FIXED,
        );
        let port = link(
            port,
            "securityGroup",
            self.of_role(security_group::KIND, group),
            Update,
        );
        self.add(
            link(port, "publicAddress", id(address::KIND, name), Update).after(self.gateway()),
        );
        let machine = self.running(self.launcher(instance::KIND, group, Replace)?, group);
        let mut machine = link(machine, "interface", id(interface::KIND, name), Replace);
        if let Some(disk) = &group.data_disk {
            let data = Resource {
                holds_data: true,
                ..Resource::new(volume::KIND, name)
            };
            self.add(
                data.field("size", disk.size, Grow)
                    .field("type", &disk.kind, Update)
                    .field("zone", &self.settings.zone, FIXED),
            );
            machine = link(machine, "dataDisk", id(volume::KIND, name), Update);
        }
        self.add(machine);
        Ok(())
    }

    fn pool(&mut self, group: &Group) -> Result<()> {
        let template = self.launcher(launch_template::KIND, group, Update)?;
        self.add(link(
            template,
            "securityGroup",
            self.of_role(security_group::KIND, group),
            Update,
        ));
        let pool = self.running(
            self.shaped(Resource::new(group::KIND, &group.name), group, Replace),
            group,
        );
        let pool = link(
            pool,
            "template",
            id(launch_template::KIND, &group.name),
            Update,
        );
        // In a shared subnet, nodes could otherwise take the fixed addresses.
        let singles = self
            .blueprint
            .groups
            .iter()
            .filter(|other| other.address.is_some() && self.settings.subnet.is_some());
        let reserved = singles.map(|single| id(interface::KIND, &single.name));
        self.add(link(pool, "subnet", self.subnet(&group.partition), FIXED).after(reserved));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, HashMap};

    use super::*;
    use crate::engine::diff;
    use crate::profile::{Overrides, parse};

    fn plan(settings: &str, script_bytes: usize) -> Result<Vec<Resource>> {
        let text = format!(
            "apiVersion: scaleout/v1\nname: perf\nprovider: {{aws: {{zone: us-west-2a}}}}\n{settings}"
        );
        let profile = parse(&text, "profile.yaml", &Overrides::default())
            .unwrap()
            .profile;
        let blueprint = Blueprint::new(&profile, &Default::default()).unwrap();
        let scripts = blueprint
            .groups
            .iter()
            .map(|group| (group.name.clone(), "#".repeat(script_bytes)))
            .collect();
        let inputs = Inputs {
            cluster_id: "id",
            boot_scripts: &scripts,
            images: &BTreeMap::new(),
        };
        resources(profile.provider.aws.as_ref().unwrap(), &blueprint, &inputs)
    }

    /// Also fails on a dependency that names no resource.
    fn longest_chain(partitions: u32) -> usize {
        let counts = format!(
            "tenantPartitions: {{count: {partitions}}}\nresourcePartitions: {{count: {partitions}}}"
        );
        let wanted = plan(&format!("release: {{distribution: arktos}}\n{counts}"), 1).unwrap();
        let mut depths: HashMap<String, usize> = HashMap::new();
        for change in diff(wanted, Vec::new(), "id").unwrap() {
            let depth = change
                .resource
                .depends_on
                .iter()
                .map(|id| depths[id])
                .max()
                .unwrap_or(0)
                + 1;
            depths.insert(change.resource.id, depth);
        }
        depths.into_values().max().unwrap()
    }

    #[test]
    fn the_longest_chain_is_the_same_at_any_size() {
        assert_eq!((longest_chain(1), longest_chain(64)), (5, 5));
    }

    #[test]
    fn user_data_over_the_limit_is_refused_with_its_size() {
        assert!(plan("", 16384).is_ok());
        assert!(
            plan("", 16385)
                .unwrap_err()
                .message
                .contains("perf-tp-1-master has 16385 bytes")
        );
    }
}
