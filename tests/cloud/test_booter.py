"""The booter itself, on a cloud of two bare machines.

A cluster that comes up behind the firewall proves little unless that firewall can stop something.
"""

import socket
import time
from dataclasses import replace

import pytest

from . import router
from .booter import Booter
from .model import GUEST_URL, OPERATOR_RANGE, Disk, Rule, Vm
from .router import OPERATOR, STRANGER
from .standin import StandIn
from .wire import Reply

pytestmark = pytest.mark.live

SCRIPT = """#!/bin/bash
set -e
echo booted >>/var/boots
echo booted >/dev/console
curl -fsS "$METADATA" >/var/name
for port in 80 81; do busybox httpd -p $port -h /var; done
"""


def bare_vm(name, host, **more):
    return Vm(name, name, name, f"10.40.0.{host}", "10.40.0.0/24", SCRIPT, "nobody", **more)


class BareCloud(StandIn):
    RERUNS_BOOT_SCRIPT = True

    def __init__(self):
        super().__init__()
        disk = Disk("data", "/dev/disk/by-id/data")
        self.machines = {
            "a": bare_vm("a", 2, public_address="198.51.100.7", disk=disk),
            "b": bare_vm("b", 3, pod_block="10.64.0.0/24"),
        }
        self.firewall = []

    def vms(self):
        return list(self.machines.values())

    def rules(self):
        return self.firewall

    def disks(self):
        return {"data"}

    def guest_env(self):
        return {"METADATA": GUEST_URL}

    def handle_guest(self, vm, request):
        return Reply(200, vm.name)


BareCloud.__abstractmethods__ = frozenset()  # it has no API, so the rest is never called


def eventually(holds):
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def shell(booter, name, script):
    machine = booter.machines().get(name)
    return machine.run(script).stdout if machine else ""


@pytest.fixture
def bare(prepared_kubernetes, outside, tmp_path):
    image, _ = prepared_kubernetes
    cloud = BareCloud()
    with Booter(cloud, outside, image, tmp_path / "machines") as booter:
        for name in "ab":
            eventually(lambda name=name: shell(booter, name, "curl -s 127.0.0.1:81/name") == name)
        yield cloud, booter
    cloud.close()
    assert cloud.violations == []


def test_only_what_rules_and_source_checks_allow_gets_through(bare):
    cloud, booter = bare

    def b_gets(port, source="10.40.0.3"):
        return shell(booter, "b", f"curl -sm 0.5 --interface {source} 10.40.0.2:{port}/name") == "a"

    def connects_from(source):
        with socket.socket() as client:
            client.settimeout(0.5)
            client.bind((source, 0))
            return client.connect_ex(("198.51.100.7", 80)) == 0

    assert not b_gets(80) and not connects_from(OPERATOR)
    cloud.firewall = [Rule("tcp", ("80",), ("10.0.0.0/8", OPERATOR_RANGE), ("a",))]
    eventually(lambda: b_gets(80))
    assert not b_gets(81)
    assert connects_from(OPERATOR) and not connects_from(STRANGER)

    shell(booter, "b", "ip address add 10.64.0.9 dev lo; ip address add 10.65.0.9 dev lo")
    assert b_gets(80, "10.64.0.9") and not b_gets(80, "10.65.0.9")
    assert "10.65.0.9 . 10.40.0.2 . 80" in booter.router.dropped()


def test_disks_outlast_power_cuts_and_the_data_disk_its_machine(bare):
    cloud, booter = bare
    first, second = cloud.vms()
    mount = f"mount {first.disk.device} /mnt"
    shell(booter, "a", f"mkfs.ext4 -q {first.disk.device} && {mount} && echo kept >/mnt/f")
    shell(booter, "a", "sync -f /mnt")

    size = f"blockdev --getsize64 {first.disk.device}"
    assert shell(booter, "a", size) == f"{2 << 30}\n"
    cloud.machines["a"] = replace(first, disk=replace(first.disk, size_gb=3))
    eventually(lambda: shell(booter, "a", size) == f"{3 << 30}\n")

    cloud.machines = {"b": replace(second, running=False)}
    eventually(lambda: not booter.machines())
    cloud.machines = {"a": replace(first, id="another"), "b": second}

    eventually(lambda: shell(booter, "a", f"{mount}; cat /mnt/f /var/boots") == "kept\nbooted\n")
    eventually(lambda: shell(booter, "b", "cat /var/boots") == "booted\n" * 2)
    shell(booter, "b", "systemctl reboot")
    eventually(lambda: shell(booter, "b", "cat /var/boots") == "booted\n" * 3)
    eventually(lambda: cloud.consoles["b"].split().count("booted") == 3)


def test_a_packet_to_the_forbidden_range_is_a_violation(
    prepared_kubernetes, outside, tmp_path, monkeypatch
):
    # A documentation range takes its place, so that even this test asks no link-local address.
    monkeypatch.setattr(router, "LINK_LOCAL", "192.0.2.0/24")
    cloud = BareCloud()
    del cloud.machines["a"]
    with Booter(cloud, outside, prepared_kubernetes[0], tmp_path / "machines") as booter:
        eventually(lambda: shell(booter, "b", "curl -sm 0.2 192.0.2.1; echo $?") == "28\n")
    cloud.close()
    assert cloud.violations == ["a machine asked a link-local address: 10.40.0.3 . 192.0.2.1 . 80"]
