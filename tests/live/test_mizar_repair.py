"""Real Mizar on 2 x 2, broken by restarts and repaired, first by `up` and then by itself."""

import ipaddress
import json
import os
import uuid

import pytest

from .cluster import causes, pod
from .host import wait_for

pytestmark = [pytest.mark.live, pytest.mark.arktos, pytest.mark.mizar, pytest.mark.alone]

NODE = "demo-rp-1-default-1"
PATIENCE = 900


@pytest.fixture(scope="module")
def cluster(new_cluster):
    profile = {
        "tenantPartitions": {"count": 2},
        "resourcePartitions": {"count": 2},
        "proxy": {"enabled": False},
        "tenants": [{"name": "acme"}],
    }
    made = new_cluster("arktos", profile)
    archives = os.environ["SCALEOUT_TEST_MIZAR"].split(os.pathsep)
    network = {"provider": "mizar", "mizar": {"selfRepair": False}}
    made.edit({"network": network, "release.imageArchives": archives})
    made.finish("up")
    return made


def repairs(cluster):
    return json.loads(cluster.get("tp-1", "configmap", "mizar-repair")["data"]["status"])["repairs"]


def operators(cluster):
    pods = (cluster.get(tp, "pods", "-l", "app=mizar-operator")["items"] for tp in ("tp-1", "tp-2"))
    return [each["metadata"]["uid"] for (each,) in pods]


def damage(cluster):
    """Once `verify` sees nothing else, such as a machine that still boots."""

    def look():
        verdict = cluster.json("verify", "--read-only", "--timeout", 0, status=None)
        return causes(verdict) == ["mizar-damaged"] and verdict["findings"][0]

    return wait_for(look, "verify to name the damage", 400)


def call_master(cluster, target, tp, node):
    """At its own address, as DNS pods do. A call to its service would correct a wrong host."""
    (api,) = cluster.get(tp, "endpoints", "kubernetes")["subsets"]
    url = f"https://{api['addresses'][0]['ip']}:{api['ports'][0]['port']}/version"
    curl = f"curl --insecure --connect-timeout 2 {url}"
    # The first waits for the pod's network. Any packet from the master hides the fault for a moment.
    again = f"for _ in 1 2 3 4 5 6 7 8; do sleep 1; {curl} || exit; done"
    call = f"{curl} --retry 9 --retry-delay 1 --retry-all-errors; {again}"
    containers = [{"name": "main", "image": "scaleout.local/probe:1", "args": [call]}]
    # Mizar tells pods apart by name alone.
    name = f"caller-{uuid.uuid4().hex[:8]}"
    cluster.create(target, pod(name, nodeName=node, restartPolicy="Never", containers=containers))

    def end():
        phase = cluster.get(target, "pod", name)["status"]["phase"]
        return phase in ("Succeeded", "Failed") and phase

    outcome = wait_for(end, "the call to end", 300)
    cluster.kubectl(target, "delete", "pod", name)
    return outcome


@pytest.mark.parametrize(
    ("tp", "tenant"), [("tp-1", "acme"), ("tp-1", "system"), ("tp-2", "system")]
)
def test_packets_for_an_absent_pod_do_not_cut_a_node_off_from_the_master(cluster, tp, tenant):
    """Mizar places at random. Its fault needs a divider on a node, and the bouncer elsewhere."""

    def spec(plural):
        items = cluster.get(tp, f"{plural}.mizar.com")["items"]
        return next(each["spec"] for each in items if each["spec"]["vpc"].startswith(tenant))

    bouncer, divider = spec("bouncers"), spec("dividers")["droplet"]
    absent = ipaddress.ip_address(bouncer["nip"]) + 250
    sending = f"while sleep 0.2; do echo >/dev/udp/{absent}/9; done"
    cluster.on(f"{tp}-master", f"systemd-run timeout 40 bash -c '{sending}'")
    target = tp if tenant == "system" else f"--tenant={tenant}"
    node = NODE if divider.endswith("-master") else divider
    assert call_master(cluster, target, tp, node) == "Succeeded"


def test_up_repairs_a_restarted_node_and_first_names_the_pod_that_is_lost(cluster):
    cluster.run_pod("--tenant=acme", "bare", nodeName=NODE)
    elsewhere = cluster.run_pod("--tenant=acme", "spared", nodeName="demo-rp-2-default-1")
    before = operators(cluster)
    assert repairs(cluster) == 0
    cluster.cut_power(NODE)
    cluster.run("start", NODE)
    finding = damage(cluster)
    assert f"the daemon on {NODE} has restarted" in finding["details"][0]
    assert finding["next"] == "scaleout up"
    assert (
        "LOSES PODS that have no controller: tp-1 acme/default/bare\n" in cluster.run("plan").stdout
    )
    cluster.finish("up")
    assert operators(cluster) == before and repairs(cluster) == 1
    assert (
        cluster.running("--tenant=acme", "spared")["metadata"]["uid"]
        == elsewhere["metadata"]["uid"]
    )


def test_up_rebuilds_after_a_restart_of_an_operator(cluster):
    cluster.kubectl("tp-2", "delete", "pod", "-l", "app=mizar-operator")
    assert "the operator of tp-2 has restarted" in damage(cluster)["details"][0]
    assert "rebuilds the whole pod network" in cluster.run("plan").stdout
    cluster.finish("up")


def test_the_cluster_repairs_itself_after_all_machines_lose_power(cluster):
    cluster.edit({"network.mizar.selfRepair": None})
    cluster.finish("up")
    before = repairs(cluster)
    cluster.host.cut_power()
    # This only gives the machines their power back.
    cluster.run("start")
    assert cluster.json("verify", "--timeout", PATIENCE, timeout=3 * PATIENCE)["podsProved"]
    assert repairs(cluster) > before


def test_replacing_and_removing_a_node_need_no_rebuild(cluster):
    cluster.edit({"network.mizar.selfRepair": False})
    cluster.finish("up")
    before = operators(cluster)
    cluster.finish("replace", NODE)
    cluster.edit({"resourcePartitions.overrides.rp-2.pools.default.count": 0})
    cluster.finish("up")
    assert operators(cluster) == before
