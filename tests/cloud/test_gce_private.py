"""A cluster with private masters, on machines that really boot, behind a route like a VPN's."""

import pytest

from .booter import Booter
from .router import OPERATOR, STRANGER
from .test_booting import API, reaches, verified

pytestmark = [
    pytest.mark.live,
    pytest.mark.slow,
    pytest.mark.parametrize("cloud", ["gce"], indirect=True),
]
NETWORK = "10.41.0.0/16"


def test_private_masters_verify_and_become_public(
    cloud, operator, outside, tmp_path, prepared_kubernetes
):
    def master():
        return next(vm for vm in cloud.vms() if vm.disk)

    image, release = prepared_kubernetes
    operator.edit({"release.source": str(release), "network.nodeCidr": NETWORK})
    with Booter(cloud, outside, image, tmp_path / "machines") as booter:
        booter.router.open_vpn(NETWORK)
        operator.edit({"provider.gce.publicMasters": False})
        assert verified(operator, "up", "--yes") == {("tp-1", "rp-1")}
        operator.with_profile("plan", "--check")
        assert not any(vm.public_address for vm in cloud.vms())
        assert reaches(OPERATOR, master().address, API)
        assert not reaches(STRANGER, master().address, API)

        operator.edit({"provider.gce.publicMasters": True})
        assert verified(operator, "up", "--yes") == {("tp-1", "rp-1")}
        operator.with_profile("plan", "--check")
        assert reaches(OPERATOR, master().public_address, API)
        operator.down()
