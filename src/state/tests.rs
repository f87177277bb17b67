//! State and saved plans of every released format still open.

use serde_json::Value;

use super::{State, read_versioned};
use crate::cli::saved_plan::SavedPlan;
use crate::testing::{SAVED_PLAN, STATE};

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
    let state: State = read_versioned(STATE.as_bytes(), "fixture", "").unwrap();
    assert_holds(&serde_json::to_value(&state).unwrap(), &json(STATE), "");
    let blueprint = state.layout.blueprint().unwrap();
    assert_eq!(blueprint.allocations, state.layout.allocations);
    // It runs Mizar, which had another default image then.
    assert_eq!(
        blueprint.group("perf-tp-1-master").unwrap().image,
        "ubuntu-22.04"
    );
    let plan = SavedPlan::parse(SAVED_PLAN.as_bytes(), "fixture").unwrap();
    assert_holds(&serde_json::to_value(plan).unwrap(), &json(SAVED_PLAN), "");
    let newer = read_versioned::<State>(br#"{"formatVersion": 2}"#, "fixture", "")
        .err()
        .unwrap();
    assert_eq!(newer.hint.as_deref(), Some("upgrade scaleout"));
}
