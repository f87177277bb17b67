//! State and saved plans of every released format still open.

use serde_json::Value;

use super::{Layout, State};
use crate::cli::saved_plan::SavedPlan;
use crate::cluster::plan::restore;
use crate::id::GroupId;
use crate::profile::Version;
use crate::testing::{SAVED_PLAN, STATE, blueprint, grown};

/// Fields may have been added since, and nothing else may differ.
fn assert_holds(now: &Value, released: &Value, path: &str) {
    match released.as_object() {
        Some(fields) if now.is_object() => {
            for (key, value) in fields {
                let kept = now
                    .get(key)
                    .unwrap_or_else(|| unreachable!("{path}/{key} is lost"));
                assert_holds(kept, value, &format!("{path}/{key}"));
            }
        }
        _ => assert_eq!(now, released, "{path}"),
    }
}

/// Everything that a released format holds must come out again.
#[test]
fn format_1_opens_whole() {
    let json = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
    let state: State = State::parse(STATE.as_bytes(), "fixture").unwrap();
    assert_holds(&serde_json::to_value(&state).unwrap(), &json(STATE), "");
    let blueprint = restore(&state.layout).unwrap();
    assert_eq!(blueprint.allocations, state.layout.allocations);
    // It runs Mizar, which had another default image then.
    assert_eq!(
        blueprint
            .group(&GroupId::new("perf-tp-1-master"))
            .unwrap()
            .image,
        "ubuntu-22.04"
    );
    let plan = SavedPlan::parse(SAVED_PLAN.as_bytes(), "fixture").unwrap();
    assert_holds(&serde_json::to_value(plan).unwrap(), &json(SAVED_PLAN), "");
    let newer = State::parse(br#"{"formatVersion": 3}"#, "fixture")
        .err()
        .unwrap();
    assert_eq!(newer.remedy(), Some("upgrade scaleout"));
}

#[test]
fn format_2_is_format_1_migrated_and_opens_whole() {
    let text = include_str!("../../tests/fixtures/formats/2/state.json");
    let state = State::parse(text.as_bytes(), "fixture").unwrap();
    assert_holds(
        &serde_json::to_value(&state).unwrap(),
        &serde_json::from_str(text).unwrap(),
        "",
    );
    assert!(
        State {
            format_version: 1,
            ..state
        } == State::parse(STATE.as_bytes(), "fixture").unwrap()
    );
}

#[test]
fn a_cluster_keeps_the_defaults_that_it_was_made_with() {
    let fields = "provider: {aws: {zone: us-west-2a}}";
    let mut layout = Layout::of(&blueprint(fields));
    layout.defaults.version = Version::new(1, 30, 0);
    layout.defaults.machines.node_type = "m5.large".into();
    let old = restore(&layout).unwrap();
    let new = grown(
        &format!("{fields}\nresourcePartitions: {{count: 2}}"),
        Some(&old),
    )
    .unwrap();
    assert_eq!(new.profile.version(), Version::new(1, 30, 0));
    assert_eq!(
        new.group(&GroupId::new("demo-rp-2-default"))
            .unwrap()
            .machine_type,
        "m5.large"
    );
    assert_eq!(new.written.release.version, None);
}

#[test]
fn no_rule_of_today_rejects_a_clusters_own_state() {
    let mut layout = Layout::of(&blueprint("provider: {aws: {zone: us-west-2a}}"));
    layout.profile.release.version = Some(Version::new(1, 27, 0));
    layout.profile.image = Some("rocky-9".into());
    assert!(crate::profile::reload(&layout.profile, "a file").is_err());
    assert_eq!(restore(&layout).unwrap().groups[0].image, "rocky-9");
}
