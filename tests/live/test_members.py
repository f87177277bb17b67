"""etcd's members come and go while a client writes, and no acknowledged write is lost."""

import itertools
import json
import threading
from pathlib import Path

import pytest

pytestmark = [pytest.mark.live, pytest.mark.slow]
REPLICAS = "tenantPartitions.master.replicas"


@pytest.fixture(scope="module")
def cluster(new_cluster):
    made = new_cluster("kubernetes", {})
    assert made.up()["ok"]
    made.numbers, made.acknowledged = itertools.count(), set()
    return made


@pytest.fixture(autouse=True)
def writer(cluster):
    """Yields whether each write was acknowledged."""
    outcomes, is_over = [], threading.Event()

    def write():
        while not is_over.wait(1):
            name = f"written-{next(cluster.numbers)}"
            kubeconfig = Path(cluster.run("kubeconfig", status=None).stdout.strip())
            done = cluster.kubectl(kubeconfig, "create", "configmap", name, check=False)
            outcomes.append(done.returncode == 0)
            cluster.acknowledged.update([name] if outcomes[-1] else [])

    thread = threading.Thread(target=write)
    thread.start()
    yield outcomes
    is_over.set()
    thread.join()
    print("writes:", "".join(".x"[not outcome] for outcome in outcomes))
    held = {item["metadata"]["name"] for item in cluster.get("tp-1", "configmaps")["items"]}
    assert any(outcomes) and cluster.acknowledged <= held


def members(cluster):
    """The ID of each, by name. None may be left a learner."""
    pki = "/etc/scaleout/pki"
    ask = f"curl -sS --cacert {pki}/etcd-ca.pem --cert {pki}/etcd.pem -d '{{}}'"
    listed = cluster.on("tp-1-master", f"{ask} https://127.0.0.1:2379/v3/cluster/member/list")
    assert "isLearner" not in listed
    return {member["name"]: member["ID"] for member in json.loads(listed)["members"]}


def assert_kept_serving(outcomes):
    """A connection to a replica that stops is cut. The next must be served."""
    assert not any(not first and not second for first, second in itertools.pairwise(outcomes))


def test_one_master_grows_to_three(cluster):
    cluster.edit({REPLICAS: 3})
    assert "--machines-only" in cluster.run("plan", "--machines-only", status=2).stderr
    cluster.finish("up")
    assert len(members(cluster)) == 3


def test_a_replicas_destroyed_disk_is_repaired_without_leave(cluster, writer):
    before, victim = members(cluster), "demo-tp-1-master"
    cluster.destroy_disk(victim)
    assert not cluster.json("plan")["losesData"]
    cluster.finish("up")
    after = members(cluster)
    assert [name for name in after if before[name] != after[name]] == [victim]
    assert_kept_serving(writer)


def test_replace_gives_a_replica_a_new_member(cluster, writer):
    before, victim = members(cluster), "demo-tp-1-master-003"
    cluster.finish("replace", victim)
    after = members(cluster)
    assert [name for name in after if before[name] != after[name]] == [victim]
    assert_kept_serving(writer)


def test_replicas_never_restart_together_unasked(cluster):
    cluster.edit({"logLevel": 1})
    said = cluster.run("up", "--yes", "--machines-only", status=2).stderr
    cluster.edit({"logLevel": None})
    assert "would all stop at once" in said
    cluster.run("verify", "--read-only")


def test_three_grow_to_five_and_shrink_back(cluster, writer):
    for count in (5, 3):
        cluster.edit({REPLICAS: count})
        cluster.finish("up")
        assert len(members(cluster)) == count
    assert_kept_serving(writer)


def test_three_shrink_to_one(cluster):
    cluster.edit({REPLICAS: 1})
    cluster.finish("up")
    assert list(members(cluster)) == ["demo-tp-1-master"]
    assert len(cluster.machines()) == 2
