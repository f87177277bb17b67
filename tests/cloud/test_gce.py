"""What only GCE does: its logins, operations, pages, managed groups and existing networks."""

import json
import math
import re
from collections import Counter
from pathlib import Path

import pytest

from .driver import TWO_BY_TWO, census, inventory, names
from .gce.discovery import Violation, document
from .gce.instances import metadata_of
from .model import Quota

pytestmark = pytest.mark.parametrize("cloud", ["gce"], indirect=True)
POOL = "resourcePartitions.pools.default"


def nodes(cloud):
    return [vm for vm in cloud.vms() if vm.pod_block]


def group_sizes(cloud):
    return {name: group["targetSize"] for name, group in cloud.groups.items.items()}


def test_the_example_profile_plans_without_a_login(cloud, operator):
    profile = Path(__file__).parents[2] / "profiles/gce-2x2.yaml"
    operator.env["GOOGLE_APPLICATION_CREDENTIALS"] = "absent.json"
    plan = json.loads(operator.run("plan", "--offline", "-f", profile, "-o", "json").stdout)
    kinds = Counter(resource["kind"] for resource in plan["resources"])
    assert (kinds["instance"], kinds["group"], kinds["disk"], kinds["subnet"]) == (5, 2, 4, 3)
    assert cloud.log == []


@pytest.mark.parametrize(
    "body, complaint",
    [
        ({"name": "a", "mtuu": 1460}, "unknown field"),
        ({"name": "a", "mtu": "1460"}, "not of type"),
        ({"name": "A"}, "does not match"),
        ({"name": "a", "routingConfig": {"routingMode": "LOCAL"}}, "not one of"),
        ({"mtu": 1460}, "required"),
    ],
)
def test_the_discovery_document_is_a_judge_that_can_say_no(cloud, body, complaint):
    method = document("compute").find("POST", "/compute/v1/projects/test-project/global/networks")
    with pytest.raises(Violation, match=complaint):
        method.check_request({}, body)


@pytest.mark.parametrize("at", ["create object lock.json", "create instance"])
def test_a_token_that_lapses_in_mid_run_is_replaced(cloud, operator, at):
    fault = cloud.inject(at, action=lambda: cloud.advance(2 * cloud.tokens.life))
    operator.up()
    assert fault.hit and 401 in [call.status for call in cloud.log]
    assert operator.pending() == {}


def test_a_token_is_refreshed_before_it_lapses(cloud, operator):
    # The library refreshes four minutes ahead, so a second into a run that takes two.
    cloud.tokens.life, cloud.scale = 241, 0.04
    operator.up()
    used = {call.request.headers["Authorization"] for call in cloud.log if call.write}
    assert len(used) > 1 and 401 not in [call.status for call in cloud.log]


@pytest.mark.parametrize("login", ["revoked", "absent"])
def test_a_bad_login_stops_at_once_with_the_remedy(cloud, operator, login):
    if login == "revoked":
        cloud.tokens.refresh_token = "another"
    else:
        operator.env["GOOGLE_APPLICATION_CREDENTIALS"] = "absent.json"
    assert "gcloud auth application-default login" in operator.up(status=1, timeout=10).stderr
    assert cloud.writes() == []


@pytest.mark.parametrize("kind", ["instance", "member"])
def test_a_stock_out_in_a_finished_operation_fails_the_run(cloud, operator, kind):
    cloud.compute.fail_next(kind, "ZONE_RESOURCE_POOL_EXHAUSTED", "The zone has none left.", 503)
    said = operator.up(status=1).stderr
    assert "The zone has none left." in said and "another machine type or zone" in said
    assert len(cloud.vms()) <= 1

    operator.up()
    assert len(cloud.vms()) == 2 and operator.pending() == {}


def test_a_retryable_error_in_a_finished_operation_gets_a_new_request_id(cloud, operator):
    cloud.compute.fail_next("network", "INTERNAL_ERROR", "Please try again.", 503)
    operator.up()
    tries = [call for call in cloud.log if call.write == "create network perf"]
    assert len({call.request.query["requestId"] for call in tries}) == len(tries) == 2


def test_a_moody_cloud_only_slows_things_down(cloud, operator):
    start = inventory(cloud)
    cloud.scale, cloud.compute.wait_seconds = 0.005, 0
    cloud.subnets.one_at_a_time, cloud.accounts.lag = True, 3
    operator.edit(TWO_BY_TWO).up()
    refused = {call.write.split()[1] for call in cloud.log if call.write and call.status == 400}
    assert refused >= {"subnet", "bucket"}
    assert operator.pending() == {}
    operator.down()
    assert inventory(cloud) == start


def test_every_listing_is_followed_to_its_last_page(cloud, operator):
    start, cloud.page_size = inventory(cloud), 1
    operator.edit(TWO_BY_TWO).up()
    assert operator.pending() == {}
    operator.down()
    assert inventory(cloud) == start


def test_a_pool_is_split_at_a_thousand_machines(cloud, operator):
    operator.edit({f"{POOL}.count": 1002, f"{POOL}.bootDisk": "10GB"}).up()
    assert group_sizes(cloud) == {"perf-rp-1-default": 1000, "perf-rp-1-default--2": 2}
    assert len({vm.pod_block for vm in nodes(cloud)}) == 1002
    assert operator.pending() == {}

    before = {vm.id for vm in nodes(cloud)}
    operator.edit({f"{POOL}.count": 999}).up()
    assert sum(group_sizes(cloud).values()) == len(nodes(cloud)) == 999
    assert {vm.id for vm in nodes(cloud)} < before
    assert operator.pending() == {}


def test_preflight_lists_all_problems_at_once(cloud, operator):
    cloud.quotas["disk_gb"] = Quota(100, used_by_others=30)
    operator.edit({"provider.gce.network": "nowhere", "image": "projects/a/global/images/absent"})
    operator.edit({f"{POOL}.machineType": "z9-imaginary", f"{POOL}.bootDiskType": "pd-paper"})
    said = operator.edit({"tenantPartitions.master.dataDisk": "80GB"}).up(status=1).stderr
    for expected in ("nowhere", "images/absent", "z9-imaginary", "pd-paper"):
        assert expected in said
    assert "SSD_TOTAL_GB: needed 130 / used 30 / limit 100" in said
    assert cloud.writes() == []


def test_quota_counts_only_what_a_change_adds(cloud, operator):
    cloud.quotas["cpus"] = Quota(8)
    operator.up()
    operator.edit({f"{POOL}.count": 2}).up()
    said = operator.edit({f"{POOL}.count": 4}).up(status=1).stderr
    assert "N2_CPUS: needed 4 / used 8 / limit 8" in said


def test_drift_is_shown_and_repaired_in_place(cloud, operator):
    operator.up()
    built = inventory(cloud)
    firewall, master = cloud.firewalls.items["perf-api"], cloud.instances.items["perf-tp-1-master"]
    firewall["sourceRanges"].append("0.0.0.0/0")
    master["tags"]["items"], master["status"] = [], "TERMINATED"
    cloud.buckets.of_cluster("perf").policy["bindings"].pop()

    drifted = ["firewall/perf-api", "instance/perf-tp-1-master", "access/perf"]
    assert operator.pending() == dict.fromkeys(drifted, "update")
    assert "0.0.0.0/0" in operator.with_profile("plan", "--machines-only").stdout
    operator.up()

    assert operator.pending() == {} and inventory(cloud) == built
    assert cloud.firewalls.items["perf-api"]["sourceRanges"] == ["203.0.113.0/24"]
    assert master["status"] == "RUNNING" and master["tags"]["items"] == ["perf-tp-master"]


def test_a_deleted_service_account_gets_its_grants_back(cloud, operator):
    operator.up()
    (node,) = nodes(cloud)
    del cloud.accounts.items[node.identity]
    cloud.buckets.forget_account(node.identity)
    assert not cloud.may(node, "read", "perf", "roles/node/x")
    operator.up()
    assert cloud.may(node, "read", "perf", "roles/node/x")


def test_viewers_of_the_project_cannot_read_the_keys(cloud, operator):
    seen = []

    def policy():
        return seen.append(json.dumps(cloud.buckets.of_cluster("perf").policy))

    cloud.inject("create object", times=math.inf, action=policy)
    operator.up()
    assert seen and not any("projectViewer" in each for each in seen)
    assert all("projectOwner" in each for each in seen)


def test_settings_reach_the_machines(cloud, operator):
    ssh = {"ssh.publicKeys": ["ssh-ed25519 " + "A" * 68], "provider.gce.publicNodes": True}
    pool = {"spot": True, "bootDisk": "30GB", "bootDiskType": "pd-standard"}
    operator.edit({POOL: pool, "image": "ubuntu-22.04", "labels": {"team": "perf"}, **ssh}).up()

    (node,) = nodes(cloud)
    instance, disk = cloud.instances.items[node.name], cloud.all_disks.items[node.name]
    assert instance["scheduling"]["provisioningModel"] == "SPOT"
    assert (disk["sizeGb"], disk["type"].split("/")[-1]) == ("30", "pd-standard")
    assert "ubuntu-2204" in disk["sourceImage"]
    assert all(each["labels"]["team"] == "perf" for each in cloud.instances.items.values())
    assert metadata_of(instance)["block-project-ssh-keys"] == "true"
    assert node.public_address and names(cloud, "router") == []
    assert any(rule.ports == ("22",) and node.id in rule.targets for rule in cloud.rules())
    assert operator.pending() == {}


def test_new_labels_and_a_newer_image_replace_no_machine(cloud, operator):
    operator.up()
    before = cloud.vms()
    cloud.catalog.publish_image("debian-cloud", "debian-12", "debian-12-bookworm-v20270101")
    operator.edit({"labels": {"team": "scale"}}).up()
    assert cloud.vms() == before and len(names(cloud, "template")) == 1
    labelled = [*cloud.instances.items.values(), cloud.all_disks.items["perf-tp-1-master-data"]]
    assert [each["labels"]["team"] for each in labelled] == ["scale"] * 3
    assert operator.pending() == {}


def test_an_existing_network_gets_subnets_of_our_own(cloud, operator):
    cloud.add_network("10.40.0.0/22")
    start = inventory(cloud)
    said = operator.edit({"provider.gce.network": "theirs"}).up(status=1).stderr
    assert re.search("overlaps 10.40.0.0/22 of subnet theirs.*nodeCidr", said)

    operator.edit({"network.nodeCidr": "10.41.0.0/16"}).up()
    assert names(cloud, "subnet") == ["perf-masters", "perf-rp-1", "theirs"]
    assert names(cloud, "router") == ["theirs"]
    operator.down()
    assert inventory(cloud) == start


def test_an_existing_subnet_lends_no_node_a_masters_address(cloud, operator):
    provider = cloud.add_network("10.50.0.0/22")
    start = inventory(cloud)
    operator.edit({"provider": provider, "network.nodeCidr": "10.50.0.0/22", **TWO_BY_TWO})
    operator.edit({f"{POOL}.count": 15}).up()
    assert len({vm.address for vm in cloud.vms()}) == 35 and operator.pending() == {}
    assert names(cloud, "pod-range") == ["perf-rp-1", "perf-rp-2"]
    operator.down()
    assert inventory(cloud) == start


def test_an_existing_network_needs_a_way_out(cloud, operator):
    said = operator.edit({"provider.gce.network": "default"}).up(status=1).stderr
    assert "Cloud NAT" in said and "publicNodes" in said


def test_one_machine_of_a_group_stops_and_is_not_replaced(cloud, operator):
    operator.edit({f"{POOL}.count": 2}).up()
    before, (first, _) = cloud.vms(), nodes(cloud)
    for _ in range(2):
        operator.by_name("stop", first.name)
        cloud.settle()
        assert [vm.id for vm in cloud.vms() if not vm.running] == [first.id]
    assert operator.pending() == {"group/perf-rp-1-default": "update"}
    operator.by_name("start", first.name)
    assert cloud.vms() == before and operator.pending() == {}


def test_a_lost_master_returns_on_its_disk_and_addresses(cloud, operator):
    operator.up()
    built, lost = census(cloud), next(vm for vm in cloud.vms() if vm.disk)
    cloud.remove("instance", lost.name)
    assert operator.pending() == {f"instance/{lost.name}": "create"}
    operator.up()
    new = next(vm for vm in cloud.vms() if vm.disk)
    assert new.id != lost.id and census(cloud) == built
    assert (new.disk, new.address) == (lost.disk, lost.address)
    assert new.public_address == lost.public_address


def test_down_in_another_zone_touches_nothing(cloud, operator):
    operator.up()
    mark = len(cloud.log)
    said = operator.edit({"provider.gce.zone": "us-west2-c"}).down(status=1).stderr
    assert "is in zone us-west2-b" in said and cloud.writes(mark) == []


def test_a_plan_reads_as_often_for_a_large_cluster_as_for_a_small_one(cloud, new_operator):
    def calls(name, count):
        operator = new_operator(cloud, name).edit(TWO_BY_TWO)
        operator.edit({"tenantPartitions.count": count, "resourcePartitions.count": count}).up()
        mark = len(cloud.log)
        assert operator.pending() == {}
        return sum(cloud.is_metered(call.request) for call in cloud.log[mark:])

    assert calls("small", 1) == calls("large", 5)


def test_nodes_tell_the_guest_agent_to_leave_their_addresses_alone(cloud, operator):
    operator.up()
    assert [vm.metadata["disable-address-manager"] for vm in nodes(cloud)] == ["true"]


def test_a_machine_sees_its_data_disk_grow(cloud, operator):
    for size in (20, 30):
        operator.edit({"tenantPartitions.master.dataDisk": f"{size}GB"}).up()
        assert [vm.disk.size_gb for vm in cloud.vms() if vm.disk] == [size]


def test_down_waits_until_deleted_accounts_are_no_longer_listed(cloud, operator):
    operator.up()
    cloud.accounts.listed_after_deletion = 3
    operator.down()
    # An account of the old cluster that was still listed would be in the new one's way.
    operator.up()


def test_down_does_not_claim_an_empty_listing_that_it_never_saw(cloud, operator):
    operator.up()
    cloud.accounts.listed_after_deletion, operator.env["SCALEOUT_RETRY_SECONDS"] = 600, "1"
    assert "still listed: service-account/" in operator.down(status=1).stderr
    assert names(cloud, "bucket")


def test_another_quota_project_is_named_with_the_remedy(cloud, operator):
    login = operator.folder / "login.json"
    login.write_text(json.dumps(cloud.tokens.login_file() | {"quota_project_id": "elsewhere"}))
    operator.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(login)
    said = operator.up(status=1).stderr
    assert "elsewhere" in said and "application-default set-quota-project" in said


@pytest.mark.parametrize(
    "slow, awaited", [("network", "operation-"), ("instance", "the machines of perf-rp-1-default")]
)
def test_waits_follow_the_timeout(cloud, operator, slow, awaited):
    cloud.scale, cloud.LATENCIES = 1, {slow: 600}
    said = operator.up("--timeout", 2, status=1, timeout=60).stderr
    assert f"gave up after 2 s waiting for {awaited}" in said
    cloud.settle()
    cloud.scale = 0
    operator.up()
    assert operator.pending() == {}
