"""What cannot work is refused before the first write, or as soon as the cloud says so."""

import re
import time

import pytest

from .driver import census, inventory
from .model import Quota

WRONG_ZONES = {
    "gce": [{"zone": "us-west2"}, {"region": "us-west2-b"}, {"region": "europe-west1"}],
    "aws": [{"zone": "us-east-1"}, {"region": "us-west-2a"}, {"region": "eu-west-1"}],
}


def needing_32_cpus(cloud):
    eight = cloud.machine_type(8)
    return {
        "tenantPartitions.master.machineType": eight,
        "resourcePartitions.pools.default": {"count": 3, "machineType": eight},
    }


@pytest.mark.parametrize("case", range(3))
def test_zones_and_regions_are_not_mixed_up(cloud, operator, case):
    ((field, value),) = WRONG_ZONES[cloud.name][case].items()
    path = f"provider.{cloud.name}.{field}"
    said = operator.edit({path: value}).up(status=2).stderr
    assert path in said and value in said
    assert cloud.log == []


def test_an_old_kubelet_is_refused_on_an_image_without_cgroup_v1(cloud, operator):
    operator.edit({"release.distribution": "arktos", "image": "debian-13"})
    assert "cgroup" in operator.up(status=2).stderr
    assert cloud.writes() == []


def test_nothing_is_applied_without_allowed_ranges(cloud, operator):
    operator.edit({"network.allowedCidrs": None})
    assert any("allowedCidrs" in warning for warning in operator.plan()["warnings"])
    assert "allowedCidrs" in operator.up(status=1).stderr
    assert cloud.writes() == []


def test_boot_scripts_fit_user_data_at_any_count(cloud, operator):
    counts = {"tenantPartitions.count": 64, "resourcePartitions.count": 64}
    operator.edit({"release.distribution": "arktos", **counts})
    operator.with_profile("render", "--out", "rendered")
    sizes = [path.stat().st_size for path in (operator.folder / "rendered").rglob("boot.sh")]
    assert len(sizes) == 64 * 3 + 1
    assert max(sizes) <= 16384


def test_preflight_lists_every_problem_with_need_use_and_limit(cloud, operator):
    cloud.quotas["cpus"] = Quota(24, used_by_others=8)
    cloud.quotas["addresses"] = Quota(5, used_by_others=5)
    operator.edit(needing_32_cpus(cloud))
    operator.edit({"resourcePartitions.pools.odd": {"count": 0, "machineType": "z9-imaginary"}})
    said = operator.up(status=1).stderr
    assert re.search(r"\b32\b.*\b8\b.*\b24\b", said)
    assert "address" in said.lower() and "z9-imaginary" in said
    assert cloud.writes() == []


def test_quota_taken_in_mid_apply_stops_promptly_and_can_be_resumed(cloud, operator):
    start = inventory(cloud)
    quota = cloud.quotas["cpus"] = Quota(40)
    cloud.inject("create network", action=lambda: setattr(quota, "used_by_others", 24))
    began = time.monotonic()
    said = operator.edit(needing_32_cpus(cloud)).up(status=1).stderr
    assert time.monotonic() - began < 15, "it waited, or retried until its patience ran out"
    assert re.search("QUOTA_EXCEEDED|Quota .* exceeded|VcpuLimitExceeded|vCPU", said)

    quota.used_by_others = 0
    operator.up()
    assert sum(n for (kind, _), n in census(cloud).items() if kind == "instance") == 4
    assert operator.pending() == {}
    operator.down()
    assert inventory(cloud) == start
