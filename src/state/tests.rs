//! State and saved plans of every released format still open.

use super::{State, read_versioned};
use crate::cli::saved_plan::SavedPlan;
use crate::testing::{SAVED_PLAN, STATE};

/// Everything that a released format holds must come out again.
#[test]
fn format_1_opens_whole() {
    let json = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
    let state: State = read_versioned(STATE.as_bytes(), "fixture", "").unwrap();
    assert_eq!(serde_json::to_value(&state).unwrap(), json(STATE));
    assert_eq!(state.layout.blueprint().unwrap().allocations, state.layout.allocations);
    assert_eq!(
        serde_json::to_value(SavedPlan::parse(SAVED_PLAN.as_bytes(), "fixture").unwrap()).unwrap(),
        json(SAVED_PLAN)
    );
    let newer = read_versioned::<State>(br#"{"formatVersion": 2}"#, "fixture", "").err().unwrap();
    assert_eq!(newer.hint.as_deref(), Some("upgrade scaleout"));
}
