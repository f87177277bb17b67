//! The size of a machine type as its name tells it, for totals and fit without asking a cloud.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Capacity {
    pub vcpus: u32,
    pub memory_gib: f64,
}

/// None for families whose names do not tell.
pub fn capacity(machine_type: &str) -> Option<Capacity> {
    match machine_type.split_once('.') {
        Some((family, size)) => aws(family, size),
        None => gce(machine_type),
    }
}

fn gce(machine_type: &str) -> Option<Capacity> {
    let (vcpus, memory_gib): (u16, f64) = match machine_type.split('-').collect::<Vec<_>>()[..] {
        [.., "custom", vcpus, mib] => (
            vcpus.parse().ok()?,
            f64::from(mib.parse::<u32>().ok()?) / 1024.0,
        ),
        [family, shape, vcpus] => {
            let per_vcpu = match (family, shape) {
                ("n1", "standard") => 3.75,
                ("n1", "highmem") => 6.5,
                ("n1", "highcpu") => 0.9,
                ("e2" | "n2" | "n2d" | "n4" | "c2" | "c2d" | "c3" | "c3d" | "t2d", "standard") => {
                    4.0
                }
                ("e2" | "n2" | "n2d" | "n4" | "c2d" | "c3" | "c3d", "highmem") => 8.0,
                ("e2" | "n2" | "n2d", "highcpu") => 1.0,
                ("n4" | "c2d" | "c3" | "c3d", "highcpu") => 2.0,
                _ => return None,
            };
            let vcpus: u16 = vcpus.parse().ok()?;
            (vcpus, f64::from(vcpus) * per_vcpu)
        }
        _ => return None,
    };
    Some(Capacity {
        vcpus: vcpus.into(),
        memory_gib,
    })
}

fn aws(family: &str, size: &str) -> Option<Capacity> {
    let vcpus = match size {
        "large" => 2,
        "xlarge" => 4,
        _ => 4 * u32::from(size.strip_suffix("xlarge")?.parse::<u8>().ok()?),
    };
    let per_vcpu = match family.as_bytes() {
        [b't', b'2' | b'3', ..] | [b'm', b'4'..=b'8', ..] => 4.0,
        [b'c', b'5'..=b'8', ..] => 2.0,
        [b'r', b'5'..=b'8', ..] => 8.0,
        _ => return None,
    };
    Some(Capacity {
        vcpus,
        memory_gib: f64::from(vcpus) * per_vcpu,
    })
}
