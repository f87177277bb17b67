"""`down` removes exactly what is ours, and says so when it cannot."""

import json
import math

from .driver import TWO_BY_TWO, inventory, names
from .standin import Mishap


def test_down_removes_what_exists_rather_than_what_the_profile_says(cloud, operator):
    start = inventory(cloud)
    operator.edit(TWO_BY_TWO).up()
    operator.edit({"tenantPartitions.count": 1, "resourcePartitions.count": 1})
    fault = cloud.inject("delete address", Mishap.UNAVAILABLE)
    operator.down()
    assert fault.hit
    assert inventory(cloud) == start


def test_down_fails_naming_what_it_had_to_leave(cloud, operator):
    start = inventory(cloud)
    operator.up()
    cloud.inject("delete address", Mishap.DENIED, times=math.inf)
    said = operator.down(status=1).stderr
    assert names(cloud, "address") and all(name in said for name in names(cloud, "address"))
    assert names(cloud, "instance") == names(cloud, "disk") == []
    assert list(operator.clusters()) == ["perf"]

    cloud.heal()
    operator.down()
    assert inventory(cloud) == start


def test_down_names_a_resource_that_blocks_the_network(cloud, operator):
    start = inventory(cloud)
    operator.up()
    blocker = cloud.add_blocker("perf")
    operator.env["SCALEOUT_RETRY_SECONDS"] = "1"
    assert blocker in operator.down(status=1).stderr
    assert blocker in names(cloud, "firewall")

    cloud.remove("firewall", blocker)
    operator.down()
    assert inventory(cloud) == start


def test_down_spares_clusters_and_strangers_with_similar_names(cloud, operator, new_operator):
    cloud.add_foreign(cloud.FOREIGN_KIND, "perf-tp-2-master")
    neighbours = [new_operator(cloud, name) for name in ("perf-2", "my-perf")]
    for neighbour in neighbours:
        neighbour.up()
    start = inventory(cloud)

    operator.up()
    assert sorted(operator.clusters()) == ["my-perf", "perf", "perf-2"]
    operator.lose_state()
    operator.down()

    assert inventory(cloud) == start
    assert [neighbour.pending() for neighbour in neighbours] == [{}, {}]


def test_up_refuses_to_adopt_a_stranger_of_the_same_name(cloud, operator):
    operator.up()
    name = names(cloud, cloud.FOREIGN_KIND)[-1]
    operator.down()
    cloud.add_foreign(cloud.FOREIGN_KIND, name)
    start, mark = inventory(cloud), len(cloud.log)

    assert name in operator.up(status=1).stderr
    assert cloud.writes(mark) == []
    operator.down(status=None)
    assert inventory(cloud) == start


def test_an_existing_network_is_used_and_spared(cloud, operator, new_operator):
    existing = {"provider": cloud.add_network("10.50.0.0/22"), "network.nodeCidr": "10.50.0.0/22"}
    start, networks = inventory(cloud), names(cloud, "network")
    operator.edit(existing).up()
    assert names(cloud, "network") == networks
    assert {vm.subnet for vm in cloud.vms()} == {"10.50.0.0/22"}
    assert operator.pending() == {}

    operator.lose_state()
    new_operator(cloud).by_name("down", "--yes")
    assert inventory(cloud) == start


def test_down_that_finds_nothing_says_where_it_looked(cloud, operator):
    done = operator.by_name("down", "--yes", status=None)
    said = done.stdout + done.stderr
    assert "nothing" in said.lower() and "perf" in said
    assert cloud.provider_block()[cloud.name]["zone"] in said
    assert cloud.writes() == []


def test_a_dead_runs_lock_on_another_computer_holds_until_it_is_freed(cloud, operator):
    cloud.inject("create instance", Mishap.KILLED, action=operator.kill)
    operator.up(status=-9)
    lock = json.loads(cloud.objects("perf")["lock.json"]) | {"host": "far", "user": "ada@far"}
    cloud.set_object("perf", "lock.json", json.dumps(lock).encode())
    before = inventory(cloud)

    for command in (operator.up, operator.down):
        assert "ada@far" in command(status=1).stderr
    assert inventory(cloud) == before

    operator.by_name("unlock", "--yes")
    operator.up()
    assert operator.pending() == {} and len(cloud.vms()) == 2


def test_down_with_a_wrong_id_or_zone_removes_nothing_and_fails(cloud, operator):
    operator.up()
    built, id = inventory(cloud), operator.clusters()["perf"]["id"]
    assert id in operator.down("--id", id[:8], status=1).stderr
    zone = cloud.provider_block()[cloud.name]["zone"]
    operator.edit({f"provider.{cloud.name}.zone": zone[:-1] + "c"})
    assert zone in operator.down(status=1).stderr
    assert inventory(cloud) == built


def test_a_cluster_whose_bucket_is_gone_is_still_listed(cloud, operator):
    operator.up()
    [bucket] = [name for kind, name, _ in inventory(cloud) if kind == "bucket"]
    with cloud.lock:
        cloud.remove("bucket", bucket)
    assert "store is gone" in operator.clusters()["perf"]["problem"]
