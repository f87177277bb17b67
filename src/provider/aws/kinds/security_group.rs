//! One security group per role, with exactly the blueprint's ingress rules.

use std::collections::BTreeSet;

use async_trait::async_trait;
use futures::try_join;
use serde_json::{Value, json};

use super::Kind;
use crate::blueprint::{FirewallRule, Protocol};
use crate::engine::{Live, Resource};
use crate::error::Result;
use crate::provider::aws::api::{Listing, Node, filters};
use crate::provider::aws::blockers::delete_naming_blockers;
use crate::provider::aws::cloud::{Cloud, Creation, Details, id_of};
use crate::provider::aws::tags;

pub const KIND: &str = "security-group";
pub const LISTING: Listing =
    Listing::ec2("DescribeSecurityGroups", "securityGroupInfo", Some(1000));
const CREATION: Creation = Creation {
    action: "CreateSecurityGroup",
    resource_type: "security-group",
    id_at: "groupId",
    takes_token: false,
};
/// The lists of sources in a permission, with the element that names each source.
const SOURCES: [(&str, &str); 4] = [
    ("ipRanges", "cidrIp"),
    ("ipv6Ranges", "cidrIpv6"),
    ("groups", "groupId"),
    ("prefixListIds", "prefixListId"),
];

pub struct SecurityGroup;

#[async_trait]
impl Kind for SecurityGroup {
    async fn list(&self, cloud: &Cloud) -> Result<Vec<Live>> {
        // Names are unique within a VPC, so only in an existing one can a stranger have ours.
        let neighbours = async {
            match &cloud.settings.vpc {
                Some(vpc) => cloud.api.list(&LISTING, filters(&[("vpc-id", vpc)])).await,
                None => Ok(Default::default()),
            }
        };
        let (marked, neighbours) = try_join!(cloud.marked(&LISTING), neighbours)?;
        let strangers = neighbours
            .iter()
            .filter(|group| tags::owner_of(&cloud.cluster, group).is_none());
        let live = |group: &Node| {
            tags::found(
                &cloud.cluster,
                KIND,
                group.text("groupName"),
                group.text("groupId"),
                group,
            )
            .link("vpc", group.text("vpcId"))
            .field(
                "ingress",
                joined(group.items("ipPermissions").iter().flat_map(rules_of)),
            )
        };
        Ok(marked.iter().chain(strangers).map(live).collect())
    }

    async fn create(&self, cloud: &Cloud, resource: &Resource) -> Result<()> {
        let params = json!({
            "GroupName": resource.name,
            "GroupDescription": "Managed by scaleout",
            "VpcId": cloud.target(resource, "vpc")?,
        });
        set_rules(
            cloud,
            &cloud.create_once(resource, &CREATION, params).await?,
            "",
            resource.value("ingress"),
        )
        .await
    }

    async fn update(&self, cloud: &Cloud, resource: &Resource, live: &Live) -> Result<()> {
        set_rules(
            cloud,
            id_of(live),
            live.value("ingress"),
            resource.value("ingress"),
        )
        .await?;
        cloud.relabel(&[id_of(live)], resource, live).await
    }

    async fn delete(&self, cloud: &Cloud, live: &Live) -> Result<()> {
        delete_naming_blockers(cloud, live, "DeleteSecurityGroup", "GroupId", "group-id").await
    }
}

/// The value of the field `ingress`: rules such as `tcp:2379-2380 from 10.40.0.0/22`, one per source.
pub fn ingress<'a>(rules: impl Iterator<Item = &'a FirewallRule>) -> String {
    joined(rules.flat_map(|rule| {
        let services = match &rule.protocol {
            Protocol::All => vec![service("-1", "", "")],
            Protocol::Udp(port) => vec![service("udp", &port.to_string(), &port.to_string())],
            Protocol::Tcp(spans) => spans
                .iter()
                .map(|(first, last)| service("tcp", &first.to_string(), &last.to_string()))
                .collect(),
        };
        services.into_iter().flat_map(|service| {
            rule.sources
                .iter()
                .map(move |source| format!("{service} from {source}"))
        })
    }))
}

fn joined(rules: impl Iterator<Item = String>) -> String {
    rules
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect::<Vec<_>>()
        .join(", ")
}

fn service(protocol: &str, first: &str, last: &str) -> String {
    match (protocol, first) {
        ("-1", _) => "all".into(),
        (_, "") => protocol.into(),
        _ if first == last => format!("{protocol}:{first}"),
        // ICMP has a type and a code here, and either may be -1.
        _ if first == "-1" || last == "-1" => format!("{protocol}:{first}/{last}"),
        _ => format!("{protocol}:{first}-{last}"),
    }
}

fn rules_of(permission: &Node) -> Vec<String> {
    let service = service(
        permission.text("ipProtocol"),
        permission.text("fromPort"),
        permission.text("toPort"),
    );
    let sources = SOURCES.iter().flat_map(|(list, name)| {
        permission
            .items(list)
            .iter()
            .map(|source| source.text(name))
    });
    sources
        .map(|source| format!("{service} from {source}"))
        .collect()
}

fn permission(rule: &str) -> Option<Value> {
    let (service, source) = rule.split_once(" from ")?;
    let (protocol, ports) = service
        .split_once(':')
        .map_or((service, None), |(protocol, ports)| (protocol, Some(ports)));
    let span = ports.map(|ports| {
        let split = ports
            .split_once('/')
            .or_else(|| ports.split_once('-').filter(|(first, _)| !first.is_empty()));
        split.unwrap_or((ports, ports))
    });
    let (list, name) = match source.split_once('-') {
        Some(("sg", _)) => ("Groups", "GroupId"),
        Some(("pl", _)) => ("PrefixListIds", "PrefixListId"),
        _ if source.contains(':') => ("Ipv6Ranges", "CidrIpv6"),
        _ => ("IpRanges", "CidrIp"),
    };
    Some(json!({
        "IpProtocol": if protocol == "all" { "-1" } else { protocol },
        "FromPort": span.map(|(first, _)| first),
        "ToPort": span.map(|(_, last)| last),
        list: [{name: source}],
    }))
}

/// Opens before it closes, so that widening a range cuts nobody off. Each call is all or nothing.
async fn set_rules(cloud: &Cloud, id: &str, current: &str, wanted: &str) -> Result<()> {
    for (action, these, but_not, done) in [
        (
            "AuthorizeSecurityGroupIngress",
            wanted,
            current,
            "InvalidPermission.Duplicate",
        ),
        (
            "RevokeSecurityGroupIngress",
            current,
            wanted,
            "InvalidPermission.NotFound",
        ),
    ] {
        let changing = these
            .split(", ")
            .filter(|rule| but_not.split(", ").all(|other| other != *rule));
        let permissions: Vec<Value> = changing.filter_map(permission).collect();
        if !permissions.is_empty() {
            cloud
                .api
                .ec2(
                    action,
                    json!({"GroupId": id, "IpPermissions": permissions}),
                    &[done],
                )
                .await?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_rule_that_is_found_can_be_revoked() {
        for (protocol, first, last) in [
            ("tcp", "22", "22"),
            ("udp", "1", "9"),
            ("icmp", "-1", "-1"),
            ("icmp", "8", "-1"),
            ("icmp", "3", "4"),
            ("50", "", ""),
            ("-1", "", ""),
        ] {
            let sent =
                permission(&format!("{} from sg-1", service(protocol, first, last))).unwrap();
            let read = |key: &str| sent[key].as_str().unwrap_or_default();
            assert_eq!(
                (read("IpProtocol"), read("FromPort"), read("ToPort")),
                (protocol, first, last)
            );
            assert_eq!(sent["Groups"], json!([{"GroupId": "sg-1"}]));
        }
    }
}
