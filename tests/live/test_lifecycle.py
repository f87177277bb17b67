"""profiles/local.yaml from nothing to verified and back, through kills and faults."""

import json
import stat
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from signal import SIGCONT

import pytest
import yaml

from ..support.cli import PROFILES
from .cluster import causes, checks, pod, statuses
from .host import cgroups_of, wait_for

pytestmark = pytest.mark.live
NODE, MASTER = "local-rp-1-default-1", "local-tp-2-master"


def killed_at(cluster, command, words, signal="KILL"):
    """Runs the command until its progress shows the words."""
    run = cluster.start(command, "--yes")
    pid = cluster.host.pid_of(f"scaleout {command}")
    seen = any(words in line for line in run.stderr)
    cluster.host.shell(f"kill -{signal} {pid} 2>/dev/null; true")
    said = run.communicate()[1]
    assert seen
    return run.returncode, said


def verify_interrupted(cluster, machine, script, timeout):
    """Starts `verify`, and runs the script on the machine once the probes have begun."""
    run = cluster.start("verify", "--timeout", timeout, "-o", "json")
    pid = cluster.host.pid_of("scaleout verify")
    began_to_probe = any("running probe pods" in line for line in run.stderr)
    # Held, so that the script ends before the last snapshot, however long it takes.
    cluster.host.shell(f"kill -STOP {pid}")
    cluster.on(machine, script)
    cluster.host.shell(f"kill -CONT {pid}")
    # nsenter stops itself along with its child.
    run.send_signal(SIGCONT)
    assert began_to_probe
    return run


@pytest.fixture(scope="module")
def untouched(host):
    return host.state()


@pytest.fixture(scope="module")
def cluster(new_cluster, untouched):
    return new_cluster("kubernetes", yaml.safe_load((PROFILES / "local.yaml").read_text()))


@pytest.mark.parametrize("step", ["network/local: started", "master: started", "default: done"])
def test_down_clears_an_up_that_was_killed(cluster, host, untouched, step):
    killed_at(cluster, "up", step)
    cluster_id = (cluster.home / "clusters/local/id").read_text()
    cluster.run("down", "--yes")
    assert host.state() == untouched
    assert cgroups_of(cluster_id) == []
    assert list((cluster.home / "clusters").iterdir()) == []


def test_up_finishes_after_kills_beside_another_cluster(cluster, new_cluster):
    killed_at(cluster, "up", "network/local: started")
    killed_at(cluster, "up", "master: started")
    status, said = killed_at(cluster, "up", "boot/local-tp-1-master: started", signal="INT")
    assert (status, "interrupted" in said) == (1, True)
    assert cluster.json("status")["lockedBy"] is None
    killed_at(cluster, "up", "manifests/tp-1: started")

    neighbour = new_cluster("kubernetes", {"name": "local-2"})
    unrelated = cluster.folder / "unrelated-kubeconfig"
    unrelated.write_text("current-context: mine\n")
    for one in (cluster, neighbour):
        one.env.update(SCALEOUT_HOME=str(cluster.home), KUBECONFIG=str(unrelated))
    with ThreadPoolExecutor() as pool:
        ours, theirs = pool.map(lambda one: one.up(), (cluster, neighbour))
    assert ours["ok"] and theirs["ok"]
    assert {check["status"] for check in ours["checks"]} == {"pass"}
    assert [c["detail"] for c in checks(ours, "probe-service-host")] == ["10.0.0.1", "10.1.0.1"]
    assert unrelated.read_text() == "current-context: mine\n"
    for one, node in ((cluster, NODE), (neighbour, "local-2-rp-1-default-1")):
        path = Path(one.run("kubeconfig", "tp-1").stdout.strip())
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert [n["metadata"]["name"] for n in one.get("tp-1", "nodes")["items"]] == [node]
    assert [entry["name"] for entry in cluster.json("list")["clusters"]] == ["local", "local-2"]
    neighbour.run("down", "--yes")


def test_a_second_up_changes_nothing(cluster):
    def written():
        files = [
            cluster.home / "clusters/local/store/state.json",
            *cluster.home.glob("kubeconfigs/*/*"),
        ]
        files += cluster.home.glob("clusters/local/store/roles/*/*/manifest")
        return {path: path.stat().st_mtime_ns for path in files}

    before = written(), cluster.unit_starts()
    cluster.run("plan", "--check")
    assert "Nothing to change" in cluster.run("up", "--yes").stderr
    assert (written(), cluster.unit_starts()) == before
    assert cluster.get("tp-1", "pods")["items"] == []


def test_the_cluster_is_closed(cluster):
    assert (
        "CoreDNS" in cluster.kubectl("tp-1", "logs", "-n", "kube-system", "deploy/coredns").stdout
    )
    assert cluster.on(NODE, "ls /srv/scaleout/store/roles/*").split() == ["local-rp-1-default"]
    keys = "grep -rl 'PRIVATE KEY' /etc/scaleout | xargs stat -c '%a %n'"
    assert sorted(cluster.on(NODE, keys).splitlines()) == [
        f"600 /etc/scaleout/pki/{name}.pem"
        for name in ("bootstrap.tp-1", "kube-proxy.tp-1", "kubelet-serving")
    ]
    # TP 1's node knows TP 2's address, but its credential means nothing there.
    ask = "curl -s -o /dev/null -w '%{http_code}' --cacert /etc/scaleout/pki/servers-ca.pem"
    ask += " --cert /etc/scaleout/pki/kube-proxy.tp-1.pem https://10.40.0.20:6443/api/v1/services"
    assert cluster.on(NODE, ask) in ("401", "403")
    assert not any(line.startswith("10.") for line in cluster.host.shell("ip route").splitlines())


def test_a_stopped_kubelet_is_named_and_repaired(cluster):
    cluster.on(NODE, "systemctl stop kubelet")
    verdict = cluster.verify_fails("--read-only")
    assert causes(verdict) == ["unit-dead"]
    assert verdict["findings"][0]["details"] == [f"rp-1: kubelet is not running on {NODE}"]
    assert set(statuses(verdict, "probe-api")) == {"skip"}
    assert cluster.up()["ok"]


def test_probes_that_a_silent_api_server_ruled_out_run_when_it_returns(cluster):
    rule = "INPUT -p tcp --dport 6443 ! -i lo ! -s 10.0.0.0/8 -j REJECT"
    cluster.on(MASTER, f"iptables -I {rule}")
    run = verify_interrupted(cluster, MASTER, f"iptables -D {rule}", timeout=1)
    verdict = json.loads(run.communicate(timeout=180)[0])
    assert verdict["ok"]
    assert statuses(verdict, "probe-api") == ["pass", "pass"]
    assert verdict["podsProved"]


def test_an_install_that_begins_among_the_probes_is_waited_out(cluster):
    agent, held = "/var/lib/scaleout-agent", "/usr/local/bin/sync"
    # An install ends with `sync`, so it lasts for as long as this file does.
    script = f"#!/bin/sh\nwhile test -e {held}; do touch /run/held; sleep 0.2; done\n"
    cluster.on(NODE, f"cat >{held}; chmod +x {held}", stdin=script)
    install = f"touch {agent}/unfinished; until test -e /run/held; do sleep 0.2; done"
    run = verify_interrupted(cluster, NODE, install, timeout=120)
    waited = any("waiting for units" in line for line in run.stderr)
    cluster.on(NODE, f"rm {held}")
    verdict = json.loads(run.communicate(timeout=180)[0])
    assert waited
    assert verdict["ok"] and verdict["podsProved"]


def test_a_unit_that_keeps_exiting_ends_the_wait_with_its_log(cluster):
    folder = "/run/systemd/system/kubelet.service.d"
    fault = "[Service]\\nExecStart=\\nExecStart=/bin/cat /no-such-device\\n"
    restart = "systemctl daemon-reload; systemctl restart --no-block kubelet"
    cluster.on(NODE, f"mkdir {folder}; printf '{fault}' >{folder}/fault.conf; {restart}")
    began = time.monotonic()
    verdict = cluster.verify_fails(wait=100)
    waited = time.monotonic() - began
    cluster.on(NODE, f"rm -r {folder}; {restart}")
    assert waited < 50
    assert causes(verdict) == ["crash-loop"]
    assert any("/no-such-device" in line for line in verdict["findings"][0]["evidence"])
    assert "pods were NOT proved" in cluster.run("verify", "--read-only").stdout.splitlines()[-1]


def test_a_removed_cni_configuration_is_one_finding(cluster):
    cluster.on(NODE, "rm /etc/cni/net.d/*")
    stuck = [pod(f"stuck-{n}", "kube-system", nodeName=NODE) for n in range(8)]
    cluster.create("tp-1", *stuck, pod("on-host", "kube-system", nodeName=NODE, hostNetwork=True))
    verdict = cluster.verify_fails()
    (finding,) = verdict["findings"]
    assert (finding["cause"], finding["partitions"]) == ("missing-cni", ["rp-1"])
    assert sum("stuck-" in symptom for symptom in finding["symptoms"]) == 8
    assert not any("on-host" in symptom for symptom in finding["symptoms"])
    assert cluster.up()["ok"]


def test_a_bad_image_and_a_full_disk_are_named(cluster):
    absent = pod("absent", "kube-system", image="127.0.0.1:9/absent:1")
    cluster.create("tp-2", absent)
    cluster.on(NODE, "mount -t tmpfs -o size=1m none /var/log; fallocate -l 1m /var/log/filler")
    wait_for(
        lambda: "Image" in cluster.kubectl("tp-2", "get", "pods", "-A").stdout, "the pull to fail"
    )
    verdict = cluster.verify_fails("--read-only")
    cluster.on(NODE, "umount --lazy /var/log")
    cluster.kubectl("tp-2", "delete", "pod", "-n", "kube-system", "absent")
    assert causes(verdict) == ["disk-full", "image-pull"]
    assert any("127.0.0.1:9/absent" in line for line in verdict["findings"][1]["evidence"])


def test_dns_that_runs_but_cannot_reach_its_api_is_named(cluster):
    rule = "FORWARD -p tcp --dport 6443 -j REJECT"
    cluster.on(NODE, f"iptables -I {rule}")
    cluster.kubectl("tp-1", "delete", "pod", "-n", "kube-system", "-l", "k8s-app=kube-dns")
    selected = ("pods", "-n", "kube-system", "-l", "k8s-app=kube-dns")
    wait_for(lambda: "Running" in cluster.kubectl("tp-1", "get", *selected).stdout, "DNS to run")
    verdict = cluster.verify_fails("--read-only", wait=1)
    cluster.on(NODE, f"iptables -D {rule}")
    assert causes(verdict) == ["dns-not-ready"]
    assert "running but not ready" in verdict["findings"][0]["details"][0]


def test_a_wrong_service_range_is_named(cluster):
    cluster.on(
        MASTER,
        "sed -i s,10.1.0.0/16,10.9.0.0/16, /etc/systemd/system/kube-apiserver.service;"
        "systemctl daemon-reload; systemctl stop kube-apiserver etcd; rm -r /var/lib/etcd/data;"
        "systemctl start etcd kube-apiserver",
    )
    shown = ("get", "service", "kubernetes")
    admin = cluster.kubeconfig("tp-2", "--break-glass")
    wait_for(
        lambda: "10.9.0.1" in cluster.kubectl(admin, *shown, check=False).stdout, "the new range"
    )
    verdict = cluster.verify_fails("--read-only")
    finding = verdict["findings"][0]
    assert finding["cause"] == "wrong-service-range"
    assert "at 10.9.0.1, not at 10.1.0.1" in finding["details"][0]


def test_collect_goes_past_dead_machines_and_holds_no_secret(cluster):
    cluster.on(MASTER, "systemctl stop kube-apiserver")
    cluster.cut_power("local-rp-2-default-1")
    result = cluster.json("collect", "--out", "all.tar.gz")
    missed = "\n".join(result["missed"])
    assert "local-rp-2-default-1: it is not running" in missed
    assert "tp-2: objects" in missed and f"{MASTER}: samples/kube-apiserver.metrics" in missed
    assert "tp-1" not in missed
    with tarfile.open(cluster.folder / "all.tar.gz") as archive:
        files = {entry.name: archive.extractfile(entry).read() for entry in archive}
    master = "machines/local-tp-1-master"
    assert b"apiserver_request_total" in files[f"{master}/samples/kube-apiserver.metrics"]
    assert files[f"{master}/samples/etcd.cpu.pprof"].startswith(b"\x1f\x8b")
    assert b"10.0.0.0/16" in files[f"{master}/units/kube-apiserver.service"]
    assert b"kube-apiserver" in files[f"machines/{MASTER}/journal.log"]
    assert b"coredns" in files["partitions/tp-1/pods.json"]
    secrets = json.loads((cluster.home / "clusters/local/store/state.json").read_text())["secrets"]
    for needle in ("PRIVATE KEY", "eyJhbGci", secrets["adminToken"]):
        assert not any(needle.encode() in content for content in files.values())
    assert "kubelet[" in cluster.run("logs", "rp-1-default-1", "--unit", "kubelet").stdout


def test_down_finishes_after_a_kill_and_without_state(cluster, host, untouched):
    cluster_id = cluster.json("status")["id"]
    killed_at(cluster, "down", "machine/local-tp-1-master: started")
    (cluster.home / "clusters/local/store/state.json").unlink(missing_ok=True)
    for mark in cluster.home.glob("clusters/local/*/*/resource.json"):
        if mark.with_name("lock").exists():
            mark.write_text("")
    cluster.run("down", "--yes")
    assert host.state() == untouched
    assert cgroups_of(cluster_id) == []
    assert list(cluster.home.glob("kubeconfigs/*")) == []
    assert str(cluster.home) in cluster.run("down", "--yes").stdout
