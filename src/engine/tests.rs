//! Ownership, ordering and failure, on resources that are only names.

use std::sync::Mutex;

use async_trait::async_trait;
use tokio::sync::Notify;

use super::{Action, Driver, Live, OnChange, Resource, diff, execute};
use crate::error::{Error, Result};

fn thing(name: &str, needs: &[&str]) -> Resource {
    Resource::new("thing", name).after(needs.iter().map(|needed| format!("thing/{needed}")))
}

/// Behaves as each resource's name says.
#[derive(Default)]
struct Scripted {
    log: Mutex<Vec<String>>,
    release: Notify,
}

#[async_trait]
impl Driver for Scripted {
    async fn create(&self, resource: &Resource) -> Result<()> {
        match resource.name.as_str() {
            "slow" | "endless-wait" => self.release.notified().await,
            "releaser" => self.release.notify_one(),
            _ => {}
        }
        let mut log = self.log.lock().unwrap();
        log.push(resource.name.clone());
        match resource.name.as_str() {
            "denied" => Err(Error::failed("quota")),
            "throttled" if log.iter().filter(|name| *name == "throttled").count() < 3 => {
                Err(Error::passing("later"))
            }
            _ => Ok(()),
        }
    }

    async fn update(&self, resource: &Resource, _: &Live) -> Result<()> {
        self.create(resource).await
    }

    async fn delete(&self, live: &Live) -> Result<()> {
        self.create(&thing(&live.name, &[])).await
    }

    fn only_waits(&self, resource: &Resource) -> bool {
        resource.name == "endless-wait"
    }
}

async fn run(wanted: Vec<Resource>, found: Vec<Live>) -> (Result<()>, Vec<String>) {
    let driver = Scripted::default();
    let outcome = execute(&diff(wanted, found, "us").unwrap(), &driver, false, &|_| {}).await;
    (outcome, driver.log.into_inner().unwrap())
}

#[tokio::test]
async fn a_step_does_not_wait_for_its_wave() {
    let (outcome, log) = run(
        vec![
            thing("slow", &[]),
            thing("quick", &[]),
            thing("releaser", &["quick"]),
        ],
        Vec::new(),
    )
    .await;
    outcome.unwrap();
    assert_eq!(log, ["quick", "releaser", "slow"]);
}

#[tokio::test]
async fn only_passing_errors_are_retried_and_a_failure_abandons_waits() {
    let wanted = vec![
        thing("endless-wait", &[]),
        thing("throttled", &[]),
        thing("denied", &["throttled"]),
        thing("never", &["denied"]),
    ];
    let (outcome, log) = run(wanted, Vec::new()).await;
    assert_eq!(
        outcome.unwrap_err().message,
        "cannot create thing/denied: quota"
    );
    assert_eq!(log, ["throttled", "throttled", "throttled", "denied"]);
}

#[tokio::test]
async fn deletion_runs_backwards_and_spares_what_is_not_ours() {
    let found = vec![
        thing("a", &[]).as_live("us"),
        thing("b", &["a"]).as_live("us"),
        thing("theirs", &[]).as_live("them"),
        Live::new("thing", "unmarked", None),
    ];
    assert_eq!(run(Vec::new(), found).await.1, ["b", "a"]);
}

#[test]
fn each_field_changes_in_its_own_way() {
    let action = |on_change: OnChange, to: &str| {
        let live = thing("a", &[])
            .field("size", "20GB", OnChange::Update)
            .as_live("us");
        diff(
            vec![thing("a", &[]).field("size", to, on_change)],
            vec![live],
            "us",
        )
        .map(|changes| changes[0].action)
        .ok()
    };
    assert_eq!(action(OnChange::Replace, "20GB"), Some(Action::Keep));
    assert_eq!(action(OnChange::Replace, "30GB"), Some(Action::Replace));
    assert_eq!(action(OnChange::Grow, "100GB"), Some(Action::Update));
    assert_eq!(action(OnChange::Grow, "10GB"), None);
    assert_eq!(action(OnChange::Refuse("no"), "30GB"), None);
}

#[test]
fn a_foreign_namesake_and_a_circle_are_refused() {
    let foreign = diff(
        vec![thing("a", &[])],
        vec![Live::new("thing", "a", None)],
        "us",
    );
    assert!(
        foreign
            .unwrap_err()
            .message
            .contains("thing/a exists but does not belong")
    );
    assert!(
        diff(
            vec![thing("a", &["b"]), thing("b", &["a"])],
            Vec::new(),
            "us"
        )
        .unwrap_err()
        .message
        .contains("circle")
    );
}
