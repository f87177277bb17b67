"""`up` against a stand-in whose VMs really boot ends in a cluster that passes `verify`."""

import contextlib
import json
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ..live.host import wait_for
from .booter import Booter
from .driver import REPLICATED, TWO_BY_TWO, inventory
from .router import OPERATOR, STRANGER

pytestmark = pytest.mark.live

PATIENCE = 420  # seconds, for a boot and again for verification
ETCD, API = 2379, 6443


@pytest.fixture
def booted(cloud, operator, outside, tmp_path):
    @contextlib.contextmanager
    def life_cycle(prepared, layout):
        image, release = prepared
        start = inventory(cloud)
        operator.edit({"release.source": str(release), **layout})
        with Booter(cloud, outside, image, tmp_path / "machines") as booter:
            try:
                yield booter
            except AssertionError:
                print(booter.post_mortem())
                raise
            operator.down()
        assert inventory(cloud) == start

    return life_cycle


def verified(operator, *command):
    """Run a command that ends in verification; return the pairs on which probe pods passed."""
    options = ("-o", "json", "--timeout", PATIENCE)
    report = json.loads(operator.with_profile(*command, *options, timeout=3 * PATIENCE).stdout)
    assert report["ok"] and report["podsProved"]
    probes = [check for check in report["checks"] if check["id"].startswith("probe-")]
    assert {c["status"] for c in probes if c["id"] == "probe-from-api"} == {"pass"}
    return {(c["partition"], c["resourcePartition"]) for c in probes if c["status"] == "pass"}


def reaches(source, address, port):
    with socket.socket() as client:
        client.settimeout(1)
        client.bind((source, 0))
        return client.connect_ex((address, port)) == 0


def assert_closed_by_default(booter):
    machines = booter.machines()
    master = machines["perf-tp-1-master"]
    assert reaches(OPERATOR, master.vm.public_address, API)
    assert not reaches(STRANGER, master.vm.public_address, API)
    assert not reaches(OPERATOR, master.vm.public_address, ETCD)
    node = next(machine for machine in machines.values() if not machine.vm.public_address)
    connect = f"timeout 1 bash -c ': </dev/tcp/{master.vm.address}/%d'"
    assert [node.run(connect % port).returncode == 0 for port in (API, ETCD)] == [True, False]
    assert master.run("findmnt --noheadings --output FSTYPE /var/lib/etcd").stdout == "ext4\n"


def test_stock_kubernetes(operator, booted, prepared_kubernetes):
    # Two resource partitions, so that pod traffic has to cross between them.
    with booted(prepared_kubernetes, {"resourcePartitions.count": 2}) as booter:
        assert verified(operator, "up", "--yes") == {("tp-1", "rp-1"), ("tp-1", "rp-2")}
        operator.with_profile("plan", "--check")
        assert_closed_by_default(booter)


@pytest.mark.arktos
def test_arktos(operator, booted, prepared_arktos):
    with booted(prepared_arktos, TWO_BY_TWO) as booter:
        pairs = {(tp, rp) for tp in ("tp-1", "tp-2") for rp in ("rp-1", "rp-2")}
        assert verified(operator, "up", "--yes") == pairs
        operator.with_profile("plan", "--check")
        assert_closed_by_default(booter)


@pytest.mark.slow
def test_replicated_masters(operator, booted, prepared_kubernetes):
    with booted(prepared_kubernetes, REPLICATED):
        assert verified(operator, "up", "--yes") == {("tp-1", "rp-1")}


@pytest.mark.slow
def test_a_cluster_outlives_its_machines(cloud, operator, booted, prepared_kubernetes):
    def etcd_cluster():
        """Changes if etcd starts afresh."""
        master = booter.machines()["perf-tp-1-master"]
        found = master.run("stat --format %w /var/lib/etcd/*/ | sort")
        assert found.returncode == 0 and found.stdout
        return found.stdout

    with booted(prepared_kubernetes, {}) as booter:
        verified(operator, "up", "--yes")
        before = etcd_cluster()

        operator.with_profile("stop")
        operator.with_profile("start")
        assert verified(operator, "verify")

        with cloud.lock:
            cloud.remove("instance", "perf-tp-1-master")
        assert verified(operator, "up", "--yes")
        assert etcd_cluster() == before

        # The cloud replaces a node by itself, and GCE keeps its name. Once a Node is silent, `up` removes it.
        (node,) = (name for kind, name, _ in inventory(cloud) if kind == "instance" and "/" in name)
        with cloud.lock:
            cloud.remove("instance", node)
        if cloud.name == "aws":
            wait_for(lambda: "orphaned" in operator.with_profile("plan").stdout, "an orphan", 180)
        assert verified(operator, "up", "--yes")
        operator.with_profile("plan", "--check")

        for count in (2, 1):
            operator.edit({"resourcePartitions.pools.default.count": count})
            assert verified(operator, "up", "--yes")
            assert len(cloud.vms()) == 1 + count

        # The backup's Node and its DNS pods are on a machine that never comes back.
        operator.with_profile("backup", "--out", "backup.tar.gz")
        operator.down()
        assert verified(operator, "restore", "backup.tar.gz", "--yes")
        operator.with_profile("plan", "--check")


@pytest.mark.slow
def test_a_new_machine_type_rolls_in_batches(cloud, operator, booted, prepared_kubernetes):
    pool = "resourcePartitions.pools.default"
    kubectl = (prepared_kubernetes[1] / "kubelet").resolve().with_name("kubectl")

    def machines():
        with cloud.lock:
            return {vm.name for vm in cloud.vms() if vm.running and "default" in vm.name}

    def serving():
        listing = [kubectl, "--kubeconfig", kubeconfig, "get", "nodes", "--no-headers"]
        rows = subprocess.check_output(listing, env=operator.env, text=True).splitlines()
        return {row.split()[0] for row in rows if row.split()[1] == "Ready"} & machines()

    with booted(prepared_kubernetes, {f"{pool}.count": 3}):
        verified(operator, "up", "--yes")
        kubeconfig = operator.with_profile("kubeconfig").stdout.strip()
        old, samples = machines(), []
        operator.edit({f"{pool}.machineType": cloud.machine_type(4)})
        with ThreadPoolExecutor() as threads:
            rolling = threads.submit(verified, operator, "up", "--yes")
            while not rolling.done():
                samples.append((len(serving()), len(machines()), len(machines() & old)))
                time.sleep(1)
        assert rolling.result()
        capacity, sizes, left = (set(column) for column in zip(*samples, strict=True))
        print(f"serving {capacity}, machines {sizes}, old {left}")
        assert (min(capacity), max(sizes)) == (2, 4)
        assert left >= {3, 2, 0} and len(machines()) == 3
        operator.with_profile("plan", "--check")

        before = machines()
        verified(operator, "replace", min(before), "--yes")
        assert before - machines() == {min(before)} and len(machines()) == 3

        # The master's own credentials carry the snapshot both ways.
        operator.with_profile("backup", "--out", "backup.tar.gz")
        verified(operator, "restore", "backup.tar.gz", "--yes", "--allow-data-loss")
