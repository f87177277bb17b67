"""Up, an empty plan, and a down that leaves the cloud as it was found."""

import json
from collections import Counter

import pytest

from .driver import LAYOUTS, TWO_BY_TWO, census, inventory, names

# Masters, each with a data disk; then all machines.
SIZES = {"smallest": (1, 2), "2x2": (4, 7), "replicated": (3, 5)}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_up_converges_and_down_restores_the_inventory(cloud, operator, layout):
    start = inventory(cloud)
    operator.edit(LAYOUTS[layout])
    assert set(operator.pending().values()) == {"create"}
    assert cloud.writes() == []

    operator.up()
    built = inventory(cloud)
    masters = [vm for vm in cloud.vms() if "-master" in vm.name]
    assert (len({vm.disk.id for vm in masters}), len(cloud.vms())) == SIZES[layout]
    assert not any(vm.public_address for vm in cloud.vms() if not (vm.disk or "proxy" in vm.name))
    assert operator.pending() == {}

    mark = len(cloud.log)
    operator.up()
    assert [write for write in cloud.writes(mark) if " object " not in write] == []
    assert inventory(cloud) == built

    operator.down()
    assert inventory(cloud) == start


def test_a_name_can_be_used_again_at_once(cloud, operator):
    operator.up()
    first = Counter(kind for kind, _, _ in inventory(cloud))
    operator.down()
    operator.up()
    assert Counter(kind for kind, _, _ in inventory(cloud)) == first
    assert operator.pending() == {}


@pytest.mark.parametrize("lost", ["state", "readable state", "bucket"])
def test_down_needs_no_state(cloud, operator, lost):
    start = inventory(cloud)
    operator.edit(TWO_BY_TWO).up()
    operator.lose_state()
    if lost == "readable state":
        cloud.set_object("perf", "state.json", b'{"cut off')
    if lost == "bucket":
        cloud.remove("bucket", *names(cloud, "bucket"))
    operator.down()
    assert inventory(cloud) == start


def test_a_colleague_needs_only_the_name(cloud, operator, new_operator):
    start = inventory(cloud)
    operator.edit(TWO_BY_TWO).up()
    colleague = new_operator(cloud)

    listed = colleague.clusters()
    assert list(listed) == ["perf"] and listed["perf"]["machines"] == 7

    master = next(vm for vm in cloud.vms() if vm.name == "perf-tp-2-master")
    assert master.address in json.dumps(
        json.loads(colleague.by_name("status", "-o", "json").stdout)
    )
    kubeconfig = colleague.folder / colleague.by_name("kubeconfig", "tp-2").stdout.strip()
    assert kubeconfig.is_relative_to(colleague.home)
    assert f"https://{master.public_address}:" in kubeconfig.read_text()

    colleague.by_name("down", "--yes")
    assert inventory(cloud) == start
    assert colleague.clusters() == {}


def test_plan_shows_drift_and_up_repairs_it(cloud, operator):
    operator.up()
    built, disks = census(cloud), cloud.disks()
    cloud.remove("instance", "perf-tp-1-master")

    assert "instance/perf-tp-1-master" in operator.pending()
    operator.with_profile("plan", "--machines-only", "--check", status=4)
    operator.up()

    assert census(cloud) == built
    assert {vm.disk.id for vm in cloud.vms() if vm.disk} == disks
    operator.with_profile("plan", "--machines-only", "--check")


def test_stop_and_start_keep_machines_and_addresses(cloud, operator):
    operator.up()
    built, before = inventory(cloud), cloud.vms()
    operator.by_name("stop")
    assert inventory(cloud) == built
    assert not any(vm.running for vm in cloud.vms())
    operator.up()
    assert inventory(cloud) == built
    assert cloud.vms() == before


def test_throttling_only_slows_things_down(cloud, operator):
    start = inventory(cloud)
    cloud.throttle(burst=5, per_second=60)
    operator.up()
    assert operator.pending() == {}
    operator.down()
    assert inventory(cloud) == start
    assert cloud.throttled > 0
