//! Which probes are owed, and what a verdict may claim without them.

use super::*;
use crate::cli::verify::text;
use crate::verify::probe_plan::{FROM_API, NEIGHBOUR, PEER};
use crate::verify::probe_pod::Maker;
use crate::verify::{Skip, Status, Verdict, probes};

const TWO_NODES: &str =
    "release: {distribution: arktos}\nresourcePartitions: {pools: {default: {count: 2}}}";
const OTHER_NODE: &str = "demo-rp-1-default-2";
const ALL_OK: &str = "api=ok\ndns=ok 10.0.0.1\nhost=ok 10.0.0.1\nneighbour=ok";

/// The checks of the first pair, whose server ran on `NODE` and found no peer.
fn judged(
    plan: &Blueprint,
    client_node: &str,
    message: &str,
    nodes: Option<usize>,
    from_api: &[Fault],
) -> Vec<Check> {
    let mut client = pod(
        "client",
        "",
        json!({"containerStatuses": [{"state": {"terminated": {"message": message}}}]}),
    );
    client["spec"]["nodeName"] = client_node.into();
    let seen = Seen {
        server: &Outcome::Seen(pod("server", "", ready())),
        client: &Outcome::Seen(client),
        targets: &Targets {
            peer: None,
            schedulable_nodes: nodes,
        },
        from_api,
    };
    let setting = pods::Setting {
        events: &[],
        has_ready_nodes: true,
        master: "",
        hollow_hosts: Vec::new(),
    };
    probe_plan::plan(plan, &plan.tps[0])[0].judge(&seen, &setting)
}

fn verdict(plan: &Blueprint, checks: Vec<Check>) -> Verdict {
    Verdict::new(plan, checks, Vec::new())
}

fn last_line(plan: &Blueprint, verdict: &Verdict) -> String {
    text(plan, verdict).lines().last().unwrap().into()
}

fn failed(verdict: &Verdict) -> Vec<&str> {
    verdict
        .checks
        .iter()
        .filter(|check| check.failed())
        .map(|check| check.id)
        .collect()
}

#[test]
fn probes_that_were_kept_from_running_fail_when_nothing_else_does() {
    let plan = two_by_two();
    let verdict = verdict(
        &plan,
        probes::skipped(&plan, Skip::Blocked, partitions::NO_API),
    );
    assert!(!verdict.ok && !verdict.pods_proved);
    assert!(
        last_line(&plan, &verdict)
            .starts_with("demo FAILED verification: 0 checks passed, 28 failed")
    );
    assert!(
        only(verdict.findings, Cause::Unproved).details[0]
            .contains("probe-scheduled could not run: its API")
    );
}

#[test]
fn beside_the_fault_that_blocked_them_they_add_no_finding() {
    let plan = two_by_two();
    let mut checks = probes::skipped(&plan, Skip::Blocked, partitions::NO_API);
    checks.push(Check::of(
        "api",
        PartitionId::Tenant(1),
        [Fault::new(Cause::ApiDown, "refused")],
        "",
    ));
    only(verdict(&plan, checks).findings, Cause::ApiDown);
}

#[test]
fn read_only_succeeds_and_says_that_pods_were_not_proved() {
    let plan = two_by_two();
    let verdict = verdict(&plan, probes::skipped(&plan, Skip::ReadOnly, "read-only"));
    assert!(verdict.ok && !verdict.pods_proved);
    assert!(
        last_line(&plan, &verdict).contains("pods were NOT proved, because --read-only runs none")
    );
    assert!(!text(&plan, &verdict).contains("is verified"));
}

#[test]
fn one_partition_without_real_nodes_leaves_the_cluster_unproved() {
    let plan = blueprint(
        "release: {distribution: kubernetes}\ntenantPartitions: {count: 2}\n\
         resourcePartitions: {count: 2, overrides: {rp-2: {pools: {default: {count: 0}}}}}",
    );
    let checks = [
        judged(&plan, NODE, ALL_OK, Some(1), &[]),
        probe_plan::without_real_nodes(&plan, &plan.tps[1]),
    ];
    let verdict = verdict(&plan, checks.concat());
    assert!(verdict.ok && !verdict.pods_proved);
    assert!(
        last_line(&plan, &verdict)
            .contains("pods were NOT proved, because no real node serves tp-2")
    );
}

#[test]
fn a_check_that_does_not_apply_is_left_out_of_the_cell() {
    let plan = blueprint(TWO_NODES);
    for (client_node, schedulable, cell) in [(OTHER_NODE, 2, "ok 7/7"), (NODE, 1, "ok 6/6")] {
        let verdict = verdict(
            &plan,
            judged(&plan, client_node, ALL_OK, Some(schedulable), &[]),
        );
        assert!(
            text(&plan, &verdict).contains(cell),
            "{}",
            text(&plan, &verdict)
        );
        assert!(last_line(&plan, &verdict).starts_with("demo is verified"));
        let peer = verdict
            .checks
            .iter()
            .find(|check| check.id == PEER)
            .unwrap();
        assert_eq!(
            (peer.status, peer.skip),
            (Status::Skip, Some(Skip::NotApplicable))
        );
    }
}

#[test]
fn a_peer_that_the_profile_promises_is_required() {
    let plan = two_by_two();
    assert_eq!(
        failed(&verdict(&plan, judged(&plan, NODE, ALL_OK, Some(1), &[]))),
        [PEER]
    );
}

#[test]
fn no_partition_is_probed_without_a_peer_in_its_batch() {
    let plan = blueprint(
        "release: {distribution: kubernetes}\ntenantPartitions: {count: 17}\nresourcePartitions: {count: 17}",
    );
    assert_eq!(
        probe_plan::batches(&plan)
            .iter()
            .map(Vec::len)
            .collect::<Vec<_>>(),
        [9, 8]
    );
}

#[test]
fn the_neighbour_must_be_reached_and_on_another_node() {
    let plan = blueprint(TWO_NODES);
    let cut_off = ALL_OK.replace("neighbour=ok", "neighbour=failed timed out");
    let finding = only(
        findings(&judged(&plan, OTHER_NODE, &cut_off, Some(2), &[])),
        Cause::PodNetworkDown,
    );
    assert_eq!(
        finding.details,
        [format!(
            "tp-1: a pod on {OTHER_NODE} cannot reach one on {NODE}: timed out"
        )]
    );
    for (client_node, schedulable) in [(NODE, Some(2)), (OTHER_NODE, None)] {
        assert_eq!(
            failed(&verdict(
                &plan,
                judged(&plan, client_node, ALL_OK, schedulable, &[])
            )),
            [NEIGHBOUR]
        );
    }
}

#[test]
fn a_client_avoids_its_servers_node_only_when_another_would_take_it() {
    let plan =
        blueprint(&TWO_NODES.replace("count: 2", "count: 2, taints: ['ours=yes:NoSchedule']"));
    let probe = &probe_plan::plan(&plan, &plan.tps[0])[0];
    let avoided = |second: Node| {
        let mut snapshot = healthy(&plan);
        snapshot
            .control_planes
            .get_mut(&RP_1)
            .unwrap()
            .contents
            .as_mut()
            .unwrap()
            .nodes
            .push(second);
        let targets = Targets {
            peer: None,
            schedulable_nodes: probe.schedulable_nodes(&snapshot),
        };
        let maker = Maker {
            id: "run".into(),
            time: pace::LEAST_PROBE_TIME,
        };
        let client = maker
            .client(probe, &Outcome::Seen(pod("server", "", ready())), &targets)
            .unwrap();
        client["spec"]["affinity"]
            .to_string()
            .contains(&format!(r#""operator":"NotIn","values":["{NODE}"]"#))
    };
    let open = Node {
        name: OTHER_NODE.into(),
        taints: vec!["ours".into()],
        ..Node::default()
    };
    assert!(avoided(open.clone()));
    assert!(!avoided(Node {
        is_cordoned: true,
        ..open.clone()
    }));
    assert!(!avoided(Node {
        taints: vec!["theirs".into()],
        ..open.clone()
    }));
    assert!(!avoided(Node {
        name: format!("{NODE}-h1"),
        ..open
    }));
}

#[test]
fn an_api_server_must_reach_pods_except_with_mizar() {
    let plan = blueprint(TWO_NODES);
    let cut_off = [Fault::new(Cause::ApiCannotReachPods, "timed out").on("demo-tp-1-master")];
    assert_eq!(
        failed(&verdict(
            &plan,
            judged(&plan, OTHER_NODE, ALL_OK, Some(2), &cut_off)
        )),
        [FROM_API]
    );
    let mizar = blueprint(&format!(
        "{TWO_NODES}\nnetwork: {{provider: mizar}}\nprovider: {{local: {{outbound: true}}}}"
    ));
    let checks = judged(&mizar, OTHER_NODE, ALL_OK, Some(2), &[]);
    assert_eq!(
        checks
            .iter()
            .find(|check| check.id == FROM_API)
            .unwrap()
            .skip,
        Some(Skip::NotApplicable)
    );
}
