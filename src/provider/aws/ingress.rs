//! The ingress rules of a security group, one per service and source.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::{Value, json};

use super::api::Node;
use crate::blueprint::{FirewallRule, Protocol};

const ANY_PROTOCOL: &str = "-1";

/// What a reply and a request call the list of one kind of source, and each entry's name in it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SourceKind {
    reply: [&'static str; 2],
    request: [&'static str; 2],
}

const RANGE: SourceKind = SourceKind {
    reply: ["ipRanges", "cidrIp"],
    request: ["IpRanges", "CidrIp"],
};
const SOURCE_KINDS: [SourceKind; 4] = [
    RANGE,
    SourceKind {
        reply: ["ipv6Ranges", "cidrIpv6"],
        request: ["Ipv6Ranges", "CidrIpv6"],
    },
    SourceKind {
        reply: ["groups", "groupId"],
        request: ["Groups", "GroupId"],
    },
    SourceKind {
        reply: ["prefixListIds", "prefixListId"],
        request: ["PrefixListIds", "PrefixListId"],
    },
];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rule {
    protocol: String,
    /// First and last. ICMP has a type and a code here, and either may be -1.
    ports: Option<[i32; 2]>,
    source_kind: SourceKind,
    source: String,
}

#[derive(Default)]
pub struct Ingress(BTreeSet<Rule>);

impl Ingress {
    pub fn wanted<'a>(rules: impl Iterator<Item = &'a FirewallRule>) -> Self {
        let mut all = BTreeSet::new();
        for rule in rules {
            let (protocol, spans) = match &rule.protocol {
                Protocol::All => (ANY_PROTOCOL, vec![None]),
                Protocol::Udp(port) => ("udp", vec![Some([*port, *port])]),
                Protocol::Tcp(spans) => (
                    "tcp",
                    spans
                        .iter()
                        .map(|(first, last)| Some([*first, *last]))
                        .collect(),
                ),
            };
            for span in spans {
                all.extend(rule.sources.iter().map(|source| Rule {
                    protocol: protocol.into(),
                    ports: span.map(|span| span.map(i32::from)),
                    source_kind: RANGE,
                    source: source.to_string(),
                }));
            }
        }
        Self(all)
    }

    pub fn found(permissions: &[Node]) -> Self {
        let mut all = BTreeSet::new();
        for permission in permissions {
            let protocol = permission.text("ipProtocol");
            let ports = match ["fromPort", "toPort"].map(|end| permission.text(end).parse()) {
                [Ok(first), Ok(last)] if protocol != ANY_PROTOCOL => Some([first, last]),
                _ => None,
            };
            for source_kind in SOURCE_KINDS {
                let [list, name] = source_kind.reply;
                all.extend(permission.items(list).iter().map(|source| Rule {
                    protocol: protocol.into(),
                    ports,
                    source_kind,
                    source: source.text(name).into(),
                }));
            }
        }
        Self(all)
    }

    /// The rules that `other` lacks, as a request takes them.
    pub fn beyond(&self, other: &Self) -> Vec<Value> {
        let permission = |rule: &Rule| {
            let [list, name] = rule.source_kind.request;
            json!({
                "IpProtocol": rule.protocol,
                "FromPort": rule.ports.map(|[first, _]| first),
                "ToPort": rule.ports.map(|[_, last]| last),
                list: [{name: rule.source}],
            })
        };
        self.0.difference(&other.0).map(permission).collect()
    }
}

/// Such as `tcp:2379-2380 from 10.40.0.0/22`.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if self.protocol == ANY_PROTOCOL {
            "all"
        } else {
            &self.protocol
        })?;
        match self.ports {
            None => {}
            Some([first, last]) if first == last => write!(f, ":{first}")?,
            Some([first, last]) if first < 0 || last < 0 => write!(f, ":{first}/{last}")?,
            Some([first, last]) => write!(f, ":{first}-{last}")?,
        }
        write!(f, " from {}", self.source)
    }
}

impl fmt::Display for Ingress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut rules: Vec<String> = self.0.iter().map(Rule::to_string).collect();
        rules.sort();
        f.write_str(&rules.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_rule_that_is_found_can_be_revoked() {
        for (protocol, ports) in [
            ("tcp", Some([22, 22])),
            ("udp", Some([1, 9])),
            ("icmp", Some([-1, -1])),
            ("icmp", Some([8, -1])),
            ("50", None),
            ("-1", None),
        ] {
            let span = ports.map(|[first, last]| {
                format!("<fromPort>{first}</fromPort><toPort>{last}</toPort>")
            });
            let reply = format!(
                "<item><ipProtocol>{protocol}</ipProtocol>{}<groups><item><groupId>sg-1</groupId></item></groups></item>",
                span.unwrap_or_default()
            );
            let sent = Ingress::found(&[Node::parse(&reply).unwrap()]).beyond(&Ingress::default());
            let [first, last] = [0, 1].map(|end| ports.map(|ports| ports[end]));
            let expected = json!({"IpProtocol": protocol, "FromPort": first, "ToPort": last, "Groups": [{"GroupId": "sg-1"}]});
            assert_eq!(sent, [expected]);
        }
    }
}
