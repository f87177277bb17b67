"""The order of changes, on a cluster with three nodes."""

import pytest

from .cluster import deployment
from .host import wait_for

pytestmark = [pytest.mark.live, pytest.mark.slow]
POOL = "resourcePartitions.pools.default"
NODES = [f"demo-rp-1-default-{number}" for number in (1, 2, 3)]


@pytest.fixture(scope="module")
def cluster(new_cluster):
    profile = {
        "release": {"distribution": "kubernetes", "version": "1.33.4"},
        "resourcePartitions": {"pools": {"default": {"count": 3}}},
        "rollout": {"maxUnavailable": 2},
    }
    made = new_cluster("kubernetes", profile)
    assert made.up()["ok"]
    return made


def nodes(cluster):
    return {node["metadata"]["name"]: node for node in cluster.get("tp-1", "nodes")["items"]}


def started(cluster, machine, unit):
    """Containers share one monotonic clock."""
    return int(
        cluster.on(machine, f"systemctl show --value -p ExecMainStartTimestampMonotonic {unit}")
    )


def test_an_upgrade_reaches_the_master_then_one_node_then_the_rest(cluster):
    cluster.edit({"release.version": "1.34.3"})
    cluster.fetch_release()
    assert cluster.up()["ok"]
    versions = {node["status"]["nodeInfo"]["kubeletVersion"] for node in nodes(cluster).values()}
    assert versions == {"v1.34.3"}
    first, *rest = (started(cluster, node, "kubelet") for node in NODES)
    assert started(cluster, "tp-1-master", "kube-apiserver") < first
    assert first + 8_000_000 < min(rest)
    assert cluster.pending() == {}


def test_a_bad_flag_reaches_one_node_which_goes_back(cluster):
    others = [started(cluster, node, "kubelet") for node in NODES[1:]]
    cluster.edit({"components": {"kubelet": {"flags": {"no-such-flag": "1"}}}})
    said = cluster.run("up", "--yes", status=1).stderr
    assert "no-such-flag" in said and f"was given back to {NODES[0]}," in said
    assert cluster.json("verify", "--timeout", 300)["ok"]

    cluster.edit({"components": None})
    assert cluster.up()["ok"]
    assert [started(cluster, node, "kubelet") for node in NODES[1:]] == others
    assert cluster.pending() == {}


def test_a_disruption_budget_holds_a_drain_up(cluster):
    held = deployment("held", nodeSelector={"kubernetes.io/hostname": NODES[2]})
    budget = {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "held"},
    }
    budget["spec"] = {"minAvailable": 1, "selector": held["spec"]["selector"]}
    cluster.create("tp-1", held, budget)
    wait_for(lambda: cluster.get("tp-1", "pdb", "held")["status"]["currentHealthy"], "the pod")

    cluster.edit({f"{POOL}.count": 2})
    said = cluster.run("up", "--yes", "--timeout", 10, status=1).stderr
    assert "disruption budget" in said and "default/held-" in said
    assert cluster.machines()[NODES[2]]["running"]
    assert cluster.get("tp-1", "pdb", "held")["status"]["currentHealthy"] == 1

    cluster.kubectl("tp-1", "delete", "pdb/held", "deployment/held")
    assert cluster.up()["ok"]
    assert list(nodes(cluster)) == NODES[:2]


def marks(node):
    taints = [taint["key"] for taint in node["spec"].get("taints", [])]
    return node["metadata"]["labels"].get("team"), "team" in taints


def test_a_new_node_has_the_pools_new_label_and_taint(cluster):
    marked = {f"{POOL}.labels": {"team": "perf"}, f"{POOL}.taints": ["team=perf:PreferNoSchedule"]}
    cluster.edit({**marked, f"{POOL}.count": 3})
    assert cluster.up()["ok"]
    assert marks(nodes(cluster)[NODES[2]]) == ("perf", True)


@pytest.mark.xfail(strict=True, reason="a kubelet sets labels and taints only when it registers")
def test_an_existing_node_has_them_too(cluster):
    assert marks(nodes(cluster)[NODES[0]]) == ("perf", True)
