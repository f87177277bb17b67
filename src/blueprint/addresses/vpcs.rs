//! The first octets of each tenant partition's Mizar VPCs.

use super::{MIZAR_OCTET, Planner};
use crate::blueprint::ranges::{Ledger, range};
use crate::profile::octets;

/// Much of GCE's and AWS' own public space, which a VPC would hide from its pods.
const CLOUD_OCTETS: [u8; 4] = [34, 35, 52, 54];

impl Planner<'_> {
    pub(super) fn vpc_octets(&mut self, ledger: &mut Ledger) {
        let mut open = Vec::new();
        for id in self.profile.tp_ids() {
            let name = format!("tp-{id}");
            let field = format!("tenantPartitions.overrides.{name}.vpcRange");
            let stated = self
                .profile
                .tenant_partitions
                .overrides
                .get(&name)
                .and_then(|own| octets(own.vpc_range.as_ref()?));
            let recorded = self.recorded.vpc_octets.get(&name).copied();
            if let Some((_, (first, last))) = stated
                .zip(recorded)
                .filter(|(new, old)| new.0 > old.0 || new.1 < old.1)
            {
                self.refuse(
                    &field,
                    format!("the cluster has VPCs in {first}-{last}; the span can only widen"),
                );
            }
            match stated.or(recorded) {
                Some((MIZAR_OCTET, MIZAR_OCTET)) => self.refuse(
                    &field,
                    "Mizar keeps 20 for its own vpc0; choose another octet".into(),
                ),
                Some((first, last)) => {
                    (first..=last)
                        .filter(|octet| *octet != MIZAR_OCTET)
                        .for_each(|octet| self.claim(ledger, range(octet, 0, 0, 8), &field));
                    self.allocations.vpc_octets.insert(name, (first, last));
                }
                None => open.push((id, name, field)),
            }
        }
        let usable: Vec<u8> = (11..=99)
            .filter(|octet| *octet != MIZAR_OCTET && !CLOUD_OCTETS.contains(octet))
            .collect();
        for (id, name, field) in open {
            // The displaced count down from 99, away from the usual octets of later partitions.
            let mut candidates = usable
                .get(id as usize - 1)
                .into_iter()
                .chain(usable.iter().rev());
            match candidates.find(|octet| ledger.clash(range(**octet, 0, 0, 8)).is_none()) {
                Some(&octet) => {
                    ledger.take(range(octet, 0, 0, 8), field);
                    self.allocations.vpc_octets.insert(name, (octet, octet));
                }
                None => self.refuse(
                    &field,
                    "no first octet from 11 to 99 is left; narrow another partition's vpcRange"
                        .into(),
                ),
            }
        }
    }
}
