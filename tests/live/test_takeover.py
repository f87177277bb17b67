"""A running cluster that the first release made is taken over with nothing replaced."""

import pytest

from ..support.cli import BINARY, RELEASED

pytestmark = [pytest.mark.live, pytest.mark.released]


def test_agents_are_updated_and_data_is_kept(new_cluster):
    cluster = new_cluster("kubernetes", {}, binary=RELEASED)
    assert cluster.up()["ok"]
    witness = cluster.run_pod("tp-1", "witness")

    def inits():
        return {
            p for p, args in cluster.host.processes().items() if args.startswith("systemd-nspawn")
        }

    machines, before = cluster.machines(), inits()
    cluster.binary = BINARY
    assert cluster.machines() == machines
    assert cluster.json("verify")["podsProved"]
    assert "kubelet[" in cluster.run("logs", "rp-1-default-1", "--unit", "kubelet").stdout
    pending = {(step["kind"], step["action"]) for step in cluster.pending().values()}
    assert pending == {("bundle", "update"), ("boot", "update"), ("manifests", "update")}

    assert cluster.up()["podsProved"]
    assert cluster.pending() == {}
    assert len(before) == 2 and inits() == before
    reports = [p for p in cluster.home.glob("clusters/demo/store/reports/*/*") if not p.suffix]
    assert [report.read_text().splitlines()[0] for report in reports] == ["protocol 1"] * 2
    assert "/usr/bin/etcd" in cluster.on("tp-1-master", "ps -o args= -C etcd")
    cluster.run("backup", "--out", "backup.tar.gz")
    after = cluster.running("tp-1", "witness")
    assert after["metadata"]["uid"] == witness["metadata"]["uid"]
    assert after["status"]["containerStatuses"] == witness["status"]["containerStatuses"]

    cluster.edit({"release.etcdVersion": "3.5.16"})
    cluster.fetch_release()
    assert "backup/before-upgrade" in cluster.pending()
    cluster.finish("up")
    assert "3.5.16" in cluster.on("tp-1-master", "/proc/$(pidof etcd)/exe --version")
    assert cluster.running("tp-1", "witness")["metadata"]["uid"] == witness["metadata"]["uid"]
