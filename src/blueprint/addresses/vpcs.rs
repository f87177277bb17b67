//! The first octets of each tenant partition's Mizar VPCs.

use super::{MIZAR_OCTET, Planner};
use crate::blueprint::ranges::{Ledger, range};
use crate::profile::{Octets, octets};

/// Much of GCE's and AWS' own public space, which a VPC would hide from its pods.
const CLOUD_OCTETS: [u8; 4] = [34, 35, 52, 54];

impl Planner<'_> {
    pub(super) fn vpc_octets(&mut self, ledger: &mut Ledger) {
        let mut open = Vec::new();
        for id in self.profile.tp_ids() {
            let field = format!("tenantPartitions.overrides.{id}.vpcRange");
            let stated = self
                .profile
                .tp_override(id)
                .and_then(|own| octets(own.vpc_range.as_ref()?));
            let recorded = self.recorded.vpc_octets.get(&id).copied();
            if let Some(stated) = stated
                && let Some(Octets { first, last }) = recorded
                && (stated.first > first || stated.last < last)
            {
                self.refuse(
                    &field,
                    format!("the cluster has VPCs in {first}-{last}; the span can only widen"),
                );
            }
            match stated.or(recorded) {
                Some(Octets {
                    first: MIZAR_OCTET,
                    last: MIZAR_OCTET,
                }) => self.refuse(
                    &field,
                    "Mizar keeps 20 for its own vpc0; choose another octet".into(),
                ),
                Some(Octets { first, last }) => {
                    (first..=last)
                        .filter(|octet| *octet != MIZAR_OCTET)
                        .for_each(|octet| self.claim(ledger, range(octet, 0, 0, 8), &field));
                    self.allocations
                        .vpc_octets
                        .insert(id, Octets { first, last });
                }
                None => open.push((id, field)),
            }
        }
        let usable: Vec<u8> = (11..=99)
            .filter(|octet| *octet != MIZAR_OCTET && !CLOUD_OCTETS.contains(octet))
            .collect();
        for (id, field) in open {
            // The displaced count down from 99, away from the usual octets of later partitions.
            let mut candidates = usable
                .get(id.number() as usize - 1)
                .into_iter()
                .chain(usable.iter().rev());
            match candidates.find(|octet| ledger.clash(range(**octet, 0, 0, 8)).is_none()) {
                Some(&octet) => {
                    ledger.take(range(octet, 0, 0, 8), field);
                    self.allocations.vpc_octets.insert(
                        id,
                        Octets {
                            first: octet,
                            last: octet,
                        },
                    );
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
