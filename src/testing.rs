//! What unit tests share.

use proptest::test_runner::{Config, RngSeed};

use crate::blueprint::Blueprint;
use crate::error::Result;
use crate::profile::{self, Loaded, Overrides};

pub const STATE: &str = include_str!("../tests/fixtures/formats/1/state.json");
pub const SAVED_PLAN: &str = include_str!("../tests/fixtures/formats/1/plan.json");

/// A profile from its fields beyond `apiVersion` and `name`, on `local` unless they name a provider.
pub fn loaded(fields: &str) -> Result<Loaded> {
    let provider = if fields.lines().any(|line| line.starts_with("provider:")) {
        ""
    } else {
        "provider: {local: {}}\n"
    };
    profile::parse(
        &format!("apiVersion: scaleout/v1\nname: demo\n{provider}{fields}\n"),
        "demo.yaml",
        &Overrides::default(),
    )
}

pub fn grown(fields: &str, old: Option<&Blueprint>) -> Result<Blueprint> {
    crate::cluster::plan::design(&loaded(fields)?, old).map(|(blueprint, _)| blueprint)
}

pub fn blueprint(fields: &str) -> Blueprint {
    grown(fields, None).unwrap()
}

pub fn refusal(fields: &str) -> String {
    grown(fields, None).unwrap_err().to_string()
}

pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Requires the part of a page between its markers to be `generated`. `SCALEOUT_UPDATE_DOCS=1` rewrites it.
pub fn assert_page_is_current(name: &str, generated: &str) {
    let path = format!("{}/docs/{name}", env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(&path).unwrap();
    let (before, rest) = page.split_once("<!-- generated -->\n").unwrap();
    let current = format!(
        "{before}<!-- generated -->\n{generated}\n{}",
        &rest[rest.find("<!-- end -->").unwrap()..]
    );
    if std::env::var_os("SCALEOUT_UPDATE_DOCS").is_some_and(|value| value == "1") {
        std::fs::write(path, current).unwrap();
    } else {
        assert!(
            page == current,
            "docs/{name} is stale; run SCALEOUT_UPDATE_DOCS=1 cargo test"
        );
    }
}
