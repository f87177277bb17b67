//! Feeds every reader damaged copies of good input. None may panic, and unpacking must stay in its folder.
//!
//! Seeded, and quick by default. `SCALEOUT_FUZZ_SECONDS` runs each target for that long instead.

use std::time::{Duration, Instant};

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::agent::report::Report;
use crate::cli::saved_plan::SavedPlan;
use crate::cluster::plan;
use crate::profile::{self, Overrides, import};
use crate::release::unpack;
use crate::state::State;
use crate::testing::{SAVED_PLAN, STATE};

const PROFILE: &str = include_str!("../tests/fixtures/every-field.yaml");
const PASTE: &str = include_str!("../tests/fixtures/kube-up/terminal.txt");
const TOKENS: [&str; 32] = [
    "0",
    "1",
    "64",
    "65",
    "255",
    "-1",
    "4294967295",
    "18446744073709551616",
    "1e99",
    "0.0.0.0/0",
    "255.255.255.255/32",
    "10.0.0.0/31",
    "null",
    "[]",
    "{}",
    "\"\"",
    "&a ",
    "*a",
    "<<: ",
    "\n",
    "\n  ",
    "- ",
    "é",
    "\u{1}",
    "'",
    "\"",
    "\\",
    "${",
    "$(",
    "../",
    "+262142-12-31T23:59:59Z",
    "tp-2",
];

fn mutate(seed: &[u8], random: &mut TestRng) -> Vec<u8> {
    let mut below = |limit: usize| random.next_u32() as usize % limit.max(1);
    let mut bytes = seed.to_vec();
    for _ in 0..=below(3) {
        let at = below(bytes.len());
        let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"./-".contains(byte);
        let word = bytes[..at]
            .iter()
            .rposition(|byte| !is_word(byte))
            .map_or(0, |edge| edge + 1)
            ..at + bytes[at..].iter().take_while(|byte| is_word(byte)).count();
        let span = at..bytes.len().min(at + below(40));
        match below(6) {
            0 => drop(bytes.drain(span)),
            1 => drop(bytes.splice(at..at, bytes[span].to_vec())),
            2 => drop(bytes.splice(at..span.end.min(at + 1), [below(256) as u8])),
            3 => drop(bytes.splice(word, below(300).to_string().bytes())),
            _ => drop(bytes.splice(word, TOKENS[below(TOKENS.len())].bytes())),
        }
    }
    bytes
}

/// `read` says whether it accepted the input. The seed must be accepted, and some damage refused.
fn fuzz(seed: &[u8], read: impl Fn(&[u8]) -> bool + std::panic::RefUnwindSafe) {
    assert!(read(seed));
    let seconds = std::env::var("SCALEOUT_FUZZ_SECONDS")
        .ok()
        .map(|seconds| Duration::from_secs(seconds.parse().unwrap()));
    let (started, mut random) = (
        Instant::now(),
        TestRng::deterministic_rng(RngAlgorithm::XorShift),
    );
    let (mut runs, mut refused) = (0, 0);
    while seconds.map_or(runs < 80, |limit| started.elapsed() < limit) {
        let input = mutate(seed, &mut random);
        let accepted = std::panic::catch_unwind(|| read(&input))
            .unwrap_or_else(|_| panic!("input {runs}:\n{}", String::from_utf8_lossy(&input)));
        (runs, refused) = (runs + 1, refused + usize::from(!accepted));
    }
    println!("{runs} inputs, {refused} refused");
    assert!(refused > 0);
}

#[test]
fn profiles() {
    fuzz(PROFILE.as_bytes(), |bytes| {
        let loaded = profile::read_bounded(bytes, "fuzz")
            .and_then(|text| profile::parse(&text, "fuzz", &Overrides::default()));
        loaded
            .and_then(|loaded| plan::design(&loaded, None))
            .is_ok()
    });
}

#[test]
fn pastes() {
    fuzz(PASTE.as_bytes(), |bytes| {
        import::import(
            import::Source::Paste {
                file: "fuzz",
                text: &String::from_utf8_lossy(bytes),
            },
            &|_| Vec::new(),
        )
        .is_ok()
    });
}

#[test]
fn state() {
    fuzz(STATE.as_bytes(), |bytes| {
        State::parse(bytes, "fuzz").is_ok_and(|state| {
            state.expires_at();
            plan::restore(&state.layout).is_ok()
        })
    });
}

#[test]
fn saved_plans() {
    fuzz(SAVED_PLAN.as_bytes(), |bytes| {
        SavedPlan::parse(bytes, "fuzz")
            .and_then(|saved| saved.load())
            .is_ok()
    });
}

#[test]
fn reports() {
    fuzz(
        b"stage running\napplied abc\nunit etcd active/running 2\nlog etcd a b\ntime 1700000000\n",
        |bytes| {
            Report::parse(&String::from_utf8_lossy(bytes), chrono::Utc::now())
                .obstacle("abc")
                .is_none()
        },
    );
}

#[test]
fn releases() {
    let mut builder = tar::Builder::new(Vec::new());
    let entries = [
        ("../../kubelet", b'0', 6),
        ("/etc/kubectl", b'0', 6),
        ("bin/etcd", b'2', 0),
        ("bin/etcd/coredns", b'0', 6),
        ("kubemark", b'1', 0),
        ("other", b'0', 6),
    ];
    for (path, kind, size) in entries {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.as_old_mut().linkname[..2].copy_from_slice(b"..");
        header.set_entry_type(tar::EntryType::new(kind));
        header.set_size(size);
        header.set_cksum();
        builder
            .append(&header, &b"binary"[..size as usize])
            .unwrap();
    }
    fuzz(&builder.into_inner().unwrap(), |bytes| {
        // With checksums repaired, damage reaches past the first test of each header.
        let mut bytes = bytes.to_vec();
        for block in bytes.chunks_exact_mut(512).filter(|block| block[148] != 0) {
            let mut header = tar::Header::from_byte_slice(block).clone();
            header.set_cksum();
            block.copy_from_slice(header.as_bytes());
        }
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("a/b");
        std::fs::create_dir_all(&folder).unwrap();
        let accepted = unpack::extract(&bytes[..], &folder).is_ok();
        let listing = |path: &std::path::Path| {
            std::fs::read_dir(path)
                .unwrap()
                .flatten()
                .collect::<Vec<_>>()
        };
        assert_eq!(
            (
                listing(root.path()).len(),
                listing(&root.path().join("a")).len()
            ),
            (1, 1)
        );
        assert!(
            listing(&folder)
                .iter()
                .all(|entry| entry.file_type().unwrap().is_file()
                    && entry.metadata().unwrap().len() <= bytes.len() as u64)
        );
        accepted
    });
}
