"""Backups and restores, a move of etcd, a lost disk, and access that can be taken away."""

import stat
import subprocess
import tarfile

import pytest

from .host import wait_for

pytestmark = [pytest.mark.live, pytest.mark.slow]
MASTER = "demo-tp-1-master"


@pytest.fixture(scope="module")
def cluster(new_cluster):
    made = new_cluster("kubernetes", {"backups": {"every": "1m", "keep": 2}})
    made.fetch_release("--restore")
    made.edit({"release.etcdVersion": "3.4.16"})
    made.fetch_release()
    assert made.up()["ok"]
    made.kubectl("tp-1", "create", "configmap", "precious", "--from-literal=a=b")
    return made


def configmaps(cluster):
    names = {item["metadata"]["name"] for item in cluster.get("tp-1", "configmaps")["items"]}
    return names - {"kube-root-ca.crt"}


def stored(cluster, kind):
    names = [backup["name"] for backup in cluster.json("backup", "--list")["backups"]]
    return [name for name in names if name.startswith(kind)]


def streamed_list(cluster):
    query = "watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan"
    path = f"/api/v1/namespaces?{query}&allowWatchBookmarks=true&timeoutSeconds=2"
    said = cluster.kubectl("tp-1", "get", "--raw", path, check=False)
    return said.stdout + said.stderr


def test_etcd_moves_after_a_backup_and_never_back(cluster):
    assert "RequestWatchProgress" in streamed_list(cluster)
    cluster.edit({"release.etcdVersion": "3.5.16"})
    step = cluster.pending()[f"bundle/{MASTER}"]
    assert step["interruptsApi"] and "backup/before-upgrade" in step["dependsOn"]
    cluster.finish("up")
    assert "3.5.16" in cluster.on(MASTER, "/proc/$(pidof etcd)/exe --version")
    assert len(stored(cluster, "upgrade")) == 1
    cluster.on(MASTER, "systemctl restart kube-apiserver")
    wait_for(lambda: "initial-events-end" in streamed_list(cluster), "a streamed list")
    cluster.edit({"release.etcdVersion": "3.4.16"})
    said = cluster.run("plan", status=2).stderr
    cluster.edit({"release.etcdVersion": None})
    assert "never downgraded" in said


def test_a_deleted_object_returns(cluster):
    cluster.run("backup", "--out", "good.tar.gz")
    good = cluster.folder / "good.tar.gz"
    assert stat.S_IMODE(good.stat().st_mode) == 0o600
    with tarfile.open(good) as archive:
        assert archive.getnames() == ["backup.json", "state.json", "etcd/tp-1.db.gz"]
    cluster.kubectl("tp-1", "delete", "configmap", "precious")
    cluster.kubectl("tp-1", "create", "configmap", "later")

    content = bytearray(good.read_bytes())
    content[len(content) // 2] ^= 1
    (cluster.folder / "bad.tar.gz").write_bytes(content)
    refused = cluster.run("restore", "bad.tar.gz", "--yes", "--allow-data-loss", status=2)
    assert "bad.tar.gz is damaged" in refused.stderr
    assert "--allow-data-loss" in cluster.run("restore", good, "--yes", status=1).stderr
    assert configmaps(cluster) == {"later"}

    cluster.finish("restore", good, "--allow-data-loss")
    assert configmaps(cluster) == {"precious"}


def test_rotation_refuses_every_earlier_kubeconfig_while_pods_run(cluster):
    witness = cluster.run_pod("tp-1", "witness")["status"]["containerStatuses"]
    kinds = [[], ["--user", "ada@example.com", "--ttl", "1h"], ["--break-glass"]]
    earlier = [cluster.copy_of_kubeconfig(*kind) for kind in kinds]
    assert all(cluster.get(path, "pods")["items"] for path in earlier)
    who = [cluster.kubectl(path, "auth", "whoami").stdout for path in earlier]
    assert ["system:masters" in said for said in who] == [False, False, True]
    assert "ada@example.com" in who[1] and "scaleout:admins" in who[1]
    certificate = (
        f"grep -o 'certificate-data\": \"[^\"]*' {earlier[1]} | cut -d'\"' -f3 | base64 -d"
    )
    lasts = f"{certificate} | openssl x509 -noout -checkend"
    ends = [
        subprocess.run(f"{lasts} {s}", shell=True, check=False).returncode for s in (3000, 3700)
    ]
    assert ends == [0, 1]
    viewer = cluster.kubeconfig("--user", "bo", "--group", "viewers")
    assert "Forbidden" in cluster.kubectl(viewer, "get", "secrets", check=False).stderr

    cluster.finish("rotate")

    for path in earlier:
        assert cluster.kubectl(path, "get", "pods", check=False).returncode != 0
    assert cluster.running("tp-1", "witness")["status"]["containerStatuses"] == witness


def test_a_lost_disk_needs_leave_and_a_scheduled_backup_brings_it_back(cluster):
    wait_for(lambda: len(stored(cluster, "scheduled")) == 2, "two scheduled backups", 200)
    cluster.run("backup", "--from", stored(cluster, "scheduled")[0], "--out", "scheduled.tar.gz")
    cluster.destroy_disk(MASTER)
    assert "--allow-data-loss" in cluster.run("up", "--yes", status=1).stderr
    cluster.finish("up", "--allow-data-loss")
    assert configmaps(cluster) == set()
    cluster.finish("restore", "scheduled.tar.gz", "--allow-data-loss")
    assert configmaps(cluster) == {"precious"}


def test_a_backup_outlives_down_and_comes_back_on_three_replicas(cluster):
    assert "deletes the backups in the store" in cluster.run("down", "--yes").stderr
    cluster.edit({"tenantPartitions.master.replicas": 3, "backups": None})
    cluster.finish("restore", "good.tar.gz")
    assert configmaps(cluster) == {"precious"}

    cluster.kubectl("tp-1", "create", "configmap", "on-three")
    cluster.run("backup", "--out", "three.tar.gz")
    cluster.kubectl("tp-1", "delete", "configmap", "precious", "on-three")
    cluster.finish("restore", "three.tar.gz", "--allow-data-loss")
    assert configmaps(cluster) == {"precious", "on-three"}
