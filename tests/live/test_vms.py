"""Local machines that are VMs, beside masters in containers. All run under software emulation."""

import tarfile

import pytest

from .cluster import statuses
from .host import wait_for

pytestmark = [pytest.mark.live, pytest.mark.slow]
PATIENCE = 2400


def vms(host):
    return [pid for pid, command in host.processes().items() if command.startswith("qemu-system")]


def verified(cluster, *command):
    verdict = cluster.json(*command, "--timeout", PATIENCE, timeout=2 * PATIENCE)
    assert verdict["ok"] and set(statuses(verdict, "probe-api")) == {"pass"}


@pytest.mark.arktos
def test_arktos_on_a_vm_node_survives_a_power_cycle(new_cluster, host):
    untouched, node = host.state(), "demo-rp-1-default-1"
    cluster = new_cluster("arktos", {"provider": {"local": {"nodes": "vm"}}})
    verified(cluster, "up", "--yes")
    cluster.run("plan", "--check")
    assert len(vms(host)) == 1

    # It has rebooted into cgroup v1, and its kubelet runs as on a cloud.
    seen = cluster.on(node, "cat /proc/cmdline; ls /sys/fs/cgroup/memory; ps -wwo args= -C kubelet")
    assert "unified_cgroup_hierarchy=0" in seen and "kubepods" in seen.split()
    assert "--node-ip=" in seen and "--cgroups-per-qos" not in seen
    assert cluster.run("ssh", node, "--", "echo", "a  'b' $c").stdout == "a  'b' $c\n"
    assert "kubelet[" in cluster.run("logs", node, "--unit", "kubelet").stdout
    assert cluster.json("collect", "--out", "all.tar.gz", "--timeout", 300)["missed"] == []
    with tarfile.open(cluster.folder / "all.tar.gz") as archive:
        assert f"machines/{node}/journal.log" in archive.getnames()

    cluster.run("stop", node)
    assert vms(host) == []
    assert b"Power down" in (cluster.home / f"clusters/demo/machine/{node}/console").read_bytes()
    cluster.run("start", node)
    verified(cluster, "verify")

    cluster.run("down", "--yes")
    assert host.state() == untouched


def test_a_vm_master_grows_its_disk_and_leaves_nothing_after_kills(new_cluster, host):
    untouched, master = host.state(), "demo-tp-1-master"
    profile = {
        "provider": {"local": {"masters": "vm"}},
        "tenantPartitions": {"master": {"dataDisk": "10GB"}},
    }
    # A program that does nothing stands in for the API server, as this test needs only the machine.
    idle = {"binary": "/usr/bin/true"}
    profile["components"] = {"apiServer": idle, "controllerManager": idle, "scheduler": idle}
    cluster = new_cluster("kubernetes", profile)

    def size():
        script = "mountpoint -q /var/lib/etcd && df --output=size -BG /var/lib/etcd | tail -1"
        return cluster.on(master, script, status=None).strip()

    for wanted in ("10G", "20G"):
        cluster.edit({"tenantPartitions.master.dataDisk": f"{wanted}B"})
        cluster.run("up", "--yes", "--machines-only")
        wait_for(lambda wanted=wanted: size() == wanted, f"a disk of {wanted}", PATIENCE)

    cluster.edit({"provider.local.masters": "container"})
    assert "keep provider.local.masters" in cluster.run("plan", status=1).stderr
    (router,) = (pid for pid, command in host.processes().items() if command == "sleep infinity")
    host.shell(f"kill -9 {router}")
    cluster.run("start")
    assert len(vms(host)) == 1
    host.shell(f"kill -9 {vms(host)[0]}")
    cluster.run("down", "--yes")
    assert host.state() == untouched
    assert list((cluster.home / "clusters").iterdir()) == []
