"""The way out, which here leads only to the test's own host."""

import subprocess

import pytest

from .host import wait_for

pytestmark = pytest.mark.live
OUTSIDE, IN_POD_RANGE = "198.18.9.1", "10.64.9.1"


def test_outbound_opens_a_way_for_all_but_the_clusters_own_ranges(new_cluster, host):
    host.shell(f"ip address add {OUTSIDE} dev lo; ip address add {IN_POD_RANGE} dev lo")
    subprocess.Popen([*host.prefix, "python3", "-m", "http.server", "--directory", "/var/empty"])
    wait_for(lambda: host.shell(f"curl -so /dev/null {OUTSIDE}:8000; echo $?") == "0\n", "a server")
    cluster = new_cluster(
        "kubernetes", {"resourcePartitions": {"pools": {"default": {"count": 0}}}}
    )

    def reaches(address):
        return (
            cluster.on("tp-1-master", f"curl -so /dev/null -m 5 {address}:8000; echo $?") == "0\n"
        )

    for outbound in (False, True, False):
        cluster.edit({"provider.local.outbound": outbound})
        cluster.up("--machines-only")
        if outbound:
            wait_for(lambda: reaches(OUTSIDE), "the way out", seconds=30)
        assert (reaches(OUTSIDE), reaches(IN_POD_RANGE)) == (outbound, False)
