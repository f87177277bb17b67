//! Replacing the authorities that sign clients, in phases that each work beside the one before.

use serde::{Deserialize, Serialize};

use super::mint::{new_authority, new_token};
use super::{Authority, Item, Secrets};
use crate::error::Result;
use crate::id::PartitionId;

/// The number of phases that have been entered. Every machine must have one before the next begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rotation(u32);

/// Counts each kind of change to the keys. Plans know keys only by this, never by their content.
#[derive(Clone, Copy)]
pub struct Epochs {
    /// Renewals of the certificates.
    pub generation: u32,
    pub rotation: Rotation,
    /// Restores that brought other keys.
    pub lineage: u32,
}

impl Rotation {
    const PHASES: u32 = 3;

    pub fn is_under_way(self) -> bool {
        !self.0.is_multiple_of(Self::PHASES)
    }

    pub fn is_next_the_last(self) -> bool {
        self.0 % Self::PHASES == Self::PHASES - 1
    }

    /// What the next phase does.
    pub fn next_phase(self) -> &'static str {
        match self.0 % Self::PHASES {
            0 => "phase 1 of 3: the new authorities are trusted beside the old",
            1 => "phase 2 of 3: every component gets a certificate from the new authorities",
            _ => "phase 3 of 3: the old authorities and tokens are refused",
        }
    }

    pub fn advance(&mut self, secrets: &mut Secrets, partitions: &[PartitionId]) -> Result<()> {
        match self.0 % Self::PHASES {
            0 => {
                for authority in partitions.iter().copied().map(Authority::Clients) {
                    secrets
                        .spare_authorities
                        .insert(authority.to_string(), new_authority(&authority)?);
                }
            }
            1 => {
                for (name, spare) in &mut secrets.spare_authorities {
                    if let Some(signing) = secrets.authorities.get_mut(name) {
                        std::mem::swap(signing, spare);
                    }
                }
            }
            _ => {
                secrets.spare_authorities.clear();
                secrets.admin_token = new_token();
            }
        }
        self.0 = self.0.saturating_add(1);
        Ok(())
    }
}

impl Epochs {
    pub const FIRST: Self = Self {
        generation: 1,
        rotation: Rotation(0),
        lineage: 0,
    };

    /// Changes whenever the item must be made again.
    pub fn stamp(self, item: &Item) -> String {
        let phases = self.rotation.0;
        let rotated = match item {
            Item::AuthorityCertificate(Authority::Clients(_)) => phases,
            Item::Signer(Authority::Clients(_))
            | Item::AuthorityKey(Authority::Clients(_))
            | Item::Client(Authority::Clients(_), _) => phases.saturating_add(1) / Rotation::PHASES,
            Item::ProxyTokenFile => phases / Rotation::PHASES,
            _ => 0,
        };
        let generation = if item.expires() { self.generation } else { 0 };
        match (rotated, self.lineage) {
            // As the first release wrote it, so that taking a cluster over replaces no certificate.
            (0, 0) => generation.to_string(),
            (rotated, lineage) => format!("{generation}.{rotated}.{lineage}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pki::{Mint, Subject};

    #[test]
    fn each_phase_trusts_its_neighbours_signer_and_stamps_follow_the_keys() {
        let (partitions, mut secrets, mut epochs) =
            ([PartitionId::Tenant(1)], Secrets::default(), Epochs::FIRST);
        secrets.extend(&partitions).unwrap();
        let clients = Authority::Clients(partitions[0]);
        let items = [
            Item::AuthorityCertificate(clients.clone()),
            Item::Signer(clients.clone()),
            Item::ProxyTokenFile,
        ];
        let mut phases = Vec::new();
        for _ in 0..7 {
            let mint = Mint {
                secrets: &secrets,
                not_after: chrono::Utc::now(),
            };
            let client = Item::Client(clients.clone(), Subject::default());
            assert_eq!(epochs.stamp(&client)[1..], epochs.stamp(&items[1])[1..]);
            phases.push(
                items
                    .clone()
                    .map(|item| (mint.pem(&item).unwrap(), epochs.stamp(&item))),
            );
            epochs.rotation.advance(&mut secrets, &partitions).unwrap();
        }
        for pair in phases.windows(2) {
            assert!(pair[0][0].0.contains(&pair[1][1].0) && pair[1][0].0.contains(&pair[0][1].0));
            for (before, after) in pair[0].iter().zip(&pair[1]) {
                assert_eq!(before.0 == after.0, before.1 == after.1);
            }
        }
        assert!(!phases[3][0].0.contains(&phases[0][1].0));
    }
}
