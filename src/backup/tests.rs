//! Backups of every released format still open, and no damage goes unnoticed.

use super::*;

const FORMAT_1: &[u8] = include_bytes!("../../tests/fixtures/formats/1/backup.tar.gz");

fn read(bytes: &[u8]) -> Result<Backup> {
    Backup::read(bytes, "it", tempfile::tempdir().unwrap())
}

#[test]
fn format_1_opens_whole() {
    let backup = read(FORMAT_1).unwrap();
    assert_eq!(backup.header.version, Version::new(1, 34, 3));
    assert_eq!(backup.header.etcd_version, Some(Version::new(3, 5, 16)));
    assert_eq!(
        Vec::from_iter(backup.header.partitions.clone()),
        [PartitionId::Tenant(1)]
    );
    assert!(backup.snapshot(PartitionId::Tenant(1)).is_file());
    assert!(crate::cluster::plan::restore(&backup.state.layout).is_ok());
}

#[test]
fn a_changed_or_missing_byte_is_noticed() {
    // The first ten bytes hold gzip's time stamp, which nothing checks.
    for at in (10..FORMAT_1.len())
        .step_by(FORMAT_1.len() / 25)
        .chain([FORMAT_1.len() - 1])
    {
        let mut changed = FORMAT_1.to_vec();
        changed[at] ^= 0x10;
        assert!(read(&changed).is_err(), "changed at {at}");
        assert!(read(&FORMAT_1[..at]).is_err(), "cut at {at}");
    }
}
