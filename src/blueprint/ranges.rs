//! Arithmetic on address ranges, and a ledger that hands out disjoint ones.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

pub const fn range(a: u8, b: u8, c: u8, prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, 0), prefix)
}

pub fn nth(range: Ipv4Net, offset: u32) -> Ipv4Addr {
    u32::from(range.network()).wrapping_add(offset).into()
}

pub fn size(range: Ipv4Net) -> u64 {
    1 << (32 - range.prefix_len())
}

pub fn overlap(a: Ipv4Net, b: Ipv4Net) -> bool {
    a.contains(&b.network()) || b.contains(&a.network())
}

/// The longest prefix that holds this many addresses.
pub fn prefix_for(addresses: u64) -> u8 {
    32u8.saturating_sub(addresses.next_power_of_two().trailing_zeros() as u8)
}

/// The range of this prefix length at `index` within `pool`, if there is one.
pub fn part(pool: Ipv4Net, prefix: u8, index: u32) -> Option<Ipv4Net> {
    let offset = u64::from(index) << (32 - prefix.min(32));
    let fits = prefix >= pool.prefix_len() && offset < size(pool);
    if fits {
        Ipv4Net::new(nth(pool, offset as u32), prefix).ok()
    } else {
        None
    }
}

/// Ranges in use, each with the field that it comes from.
#[derive(Default)]
pub struct Ledger(Vec<(Ipv4Net, String)>);

impl Ledger {
    pub fn clash(&self, candidate: Ipv4Net) -> Option<&(Ipv4Net, String)> {
        self.0.iter().find(|(taken, _)| overlap(*taken, candidate))
    }

    pub fn take(&mut self, range: Ipv4Net, holder: impl Into<String>) {
        self.0.push((range, holder.into()));
    }

    pub fn first_free(&self, pool: Ipv4Net, prefix: u8) -> Option<Ipv4Net> {
        (0..)
            .map_while(|index| part(pool, prefix, index))
            .find(|candidate| self.clash(*candidate).is_none())
    }
}
