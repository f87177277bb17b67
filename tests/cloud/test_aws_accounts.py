"""What real AWS accounts do to a first run: late IAM, foreign keys and policies, shared quotas."""

import hashlib
import json
import time
from datetime import UTC, datetime

import pytest

from .aws.records import ACCOUNT, REGION
from .aws.signing import Key, authorization
from .driver import inventory, names
from .model import Quota
from .standin import Mishap

pytestmark = pytest.mark.parametrize("cloud", ["aws"], indirect=True)

POOL = "resourcePartitions.pools.default"
OWN_KEY = f"arn:aws:kms:{REGION}:{ACCOUNT}:key/0ea3fef3"
KMS_HINT = "AWSServiceRoleForAutoScaling may use it"
ENDPOINT = "vpc-endpoint/perf-s3"


def test_a_first_launch_that_fails_is_left_to_the_groups_own_retry(cloud, operator):
    cloud.unauthenticated_launches = 1
    operator.up()
    activities = cloud.groups["perf-rp-1-default"]["_activities"]
    assert [each["StatusCode"] for each in activities] == ["Successful", "Failed"]

    cloud.unauthenticated_launches = 100
    said = operator.edit({f"{POOL}.count": 2}).up("--timeout", 1, status=1).stderr
    assert "Authentication Failure" in said


@pytest.mark.parametrize("name", ["miami", "quota-test"])
def test_no_name_loses_the_wait_for_iam(cloud, new_operator, name):
    cloud.LATENCIES, cloud.scale = {"instance-profile": 1.5}, 1
    operator = new_operator(cloud, name)
    operator.up()
    assert any(c.status == 400 and c.write.startswith("create instance ") for c in cloud.log)
    assert operator.pending() == {}


def test_a_name_that_no_security_group_can_have_is_refused_in_the_plan(cloud, new_operator):
    for name in ("sg", "sg-1"):
        operator = new_operator(cloud, name)
        assert "`sg-`" in operator.with_profile("plan", "--offline", status=2).stderr
        assert "another name" in operator.up(status=2).stderr
    assert cloud.writes() == []
    new_operator(cloud, "sgx").with_profile("plan", "--offline")


def test_what_exists_under_such_a_name_can_be_listed_and_removed(cloud, new_operator):
    start = inventory(cloud)
    new_operator(cloud, "before").up()
    bucket = cloud.buckets[cloud.bucket_name("sg")] = cloud.buckets.pop(cloud.bucket_name("before"))
    bucket.tags["scaleout-cluster"] = "sg"
    cloud.set_object(
        "sg", "state.json", cloud.objects("sg")["state.json"].replace(b'"before"', b'"sg"')
    )
    operator = new_operator(cloud, "sg")
    assert operator.clusters()["sg"]["machines"] == 2
    operator.down()
    new_operator(cloud, "before").down()
    assert inventory(cloud) == start


def test_addresses_of_load_balancers_take_no_quota(cloud, operator):
    cloud.balancer_addresses, cloud.quotas["addresses"] = 9, Quota(5, used_by_others=4)
    assert "2 needed, 4 used, limit 5" in operator.up(status=1).stderr
    cloud.quotas["addresses"].used_by_others = 3
    operator.up()


def test_a_key_of_the_accounts_own_gets_a_warning_if_it_can_be_read(cloud, operator):
    assert KMS_HINT not in operator.up().stderr
    cloud.ebs_key = OWN_KEY
    said = operator.edit({f"{POOL}.count": 2}).up().stderr
    assert f"warning: volumes will be encrypted with {OWN_KEY}" in said and KMS_HINT in said
    cloud.forbidden.add("GetEbsDefaultKmsKeyId")
    assert KMS_HINT not in operator.edit({f"{POOL}.count": 3}).up().stderr


@pytest.mark.parametrize(
    ("victim", "options", "expected"),
    [
        ("node", [], "InvalidKMSKey"),
        ("master", [], "was terminated: Client.InvalidKMSKey"),
        ("volume fails", [], "failed while"),
        ("volume vanishes", [], "vanished while"),
        ("volume is never listed", ["--timeout", 2], "vanished while"),
    ],
)
def test_a_key_that_cannot_be_used_ends_the_run_soon(cloud, operator, victim, options, expected):
    cloud.ebs_key_fails = victim
    said = operator.up(*options, status=1, timeout=20).stderr
    assert expected in said and KMS_HINT in said
    cloud.ebs_key_fails = None
    cloud.settle()
    operator.up()
    assert operator.pending() == {}


def test_down_outlasts_iam_and_removes_the_policies_of_others(cloud, operator):
    start = inventory(cloud)
    operator.up()
    role = cloud.roles["perf-node"]
    role["_attached"] += ["arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore"]
    role["_attached"] += [f"arn:aws:iam::{ACCOUNT}:policy/audit"]
    role["_policies"]["theirs"] = role["_policies"]["bucket"]
    cloud.page_size = 1
    operator.down()
    assert inventory(cloud) == start

    operator.up()
    cloud.lag, cloud.forbidden = 0.5, {"ListRolePolicies", "ListAttachedRolePolicies"}
    mark = len(cloud.log)
    operator.down()
    assert inventory(cloud) == start and 409 in [call.status for call in cloud.log[mark:]]


def test_a_profile_from_aws_login_is_accepted(cloud, operator):
    session = f"arn:aws:iam::{ACCOUNT}:user/tester"
    key = Key(token="session/token+=")
    cloud.keys[key.id] = key
    token = {"accessKeyId": key.id, "secretAccessKey": key.secret, "sessionToken": key.token}
    expiry = datetime.fromtimestamp(time.time() + 900, UTC).strftime("%FT%TZ")
    cached = {"accessToken": token | {"accountId": ACCOUNT, "expiresAt": expiry}}
    cached |= {"clientId": "client", "refreshToken": "unused", "dpopKey": "unused"}
    cache = operator.folder / ".aws/login/cache"
    cache.mkdir(parents=True)
    (cache / f"{hashlib.sha256(session.encode()).hexdigest()}.json").write_text(json.dumps(cached))
    (operator.folder / "config").write_text(f"[default]\nlogin_session = {session}\n")
    del operator.env["AWS_ACCESS_KEY_ID"], operator.env["AWS_SECRET_ACCESS_KEY"]
    operator.env["AWS_CONFIG_FILE"] = str(operator.folder / "config")
    operator.plan()
    assert {authorization(call.request)["key"] for call in cloud.log} == {key.id}


def test_nodes_reach_s3_without_the_nat_gateway(cloud, operator):
    def is_direct():
        return all(cloud.has_s3_endpoint(i["_interface"]) for i in cloud.all("i") if i["_group"])

    start = inventory(cloud)
    cloud.inject("create vpc-endpoint", Mishap.LOST)
    operator.up()
    assert is_direct() and names(cloud, "vpc-endpoint") == ["perf-s3"]

    [endpoint] = cloud.all("vpce")
    detach = {"RemoveRouteTableIds": list(endpoint["RouteTableIds"])}
    cloud.ec2_modify_vpc_endpoint({"VpcEndpointId": endpoint["_id"]} | detach)
    assert operator.pending() == {ENDPOINT: "update"}
    operator.up()
    assert is_direct()

    # As in a cluster from before there were endpoints.
    cloud.ec2_delete_vpc_endpoints({"VpcEndpointIds": [endpoint["_id"]]})
    without = inventory(cloud)
    assert operator.pending() == {ENDPOINT: "create"}
    operator.up()
    assert is_direct() and set(without) < set(inventory(cloud))

    operator.down()
    assert inventory(cloud) == start


@pytest.mark.parametrize("slow", ["nat-gateway", "instance", "group reacts", "volume"])
def test_waits_follow_the_users_timeout(cloud, operator, slow):
    cloud.LATENCIES, cloud.scale = {slow: 600}, 1
    assert "gave up after 1 s" in operator.up("--timeout", 1, status=1, timeout=20).stderr


def test_a_machine_sees_a_larger_disk_only_some_seconds_later(cloud, operator):
    def seen():
        return [vm.disk.size_gb for vm in cloud.vms() if vm.disk]

    operator.edit({"tenantPartitions.master.dataDisk": "20GB"}).up()
    sizes = []
    cloud.inject("update disk", action=lambda: (cloud.catch_up(), sizes.extend(seen())))
    operator.edit({"tenantPartitions.master.dataDisk": "30GB"}).up()
    cloud.advance(10)
    assert sizes + seen() == [20, 30]


def test_the_console_of_a_silent_machine_is_shown(cloud, operator):
    operator.up()
    cloud.consoles |= {vm.id: "GRUB\r\nS3 GET manifest: HTTP 403 Déni\r\n" for vm in cloud.vms()}
    said = operator.with_profile("up", "--yes", "--timeout", 1, status=1).stderr
    assert "S3 GET manifest: HTTP 403 Déni" in said


def test_verbose_shows_each_request_and_no_secret(cloud, operator):
    cloud.key.token = operator.env["AWS_SESSION_TOKEN"] = "session/token+="
    cloud.inject("create network", Mishap.THROTTLED)
    cloud.inject("create subnet", Mishap.LOST)
    said = operator.up("--verbose").stderr
    for line in ("CreateVpc: 503 RequestLimitExceeded", "CreateVpc: 200", "CreateSubnet: no reply"):
        assert f"ec2 {line} in " in said
    calls = [call for call in cloud.log if authorization(call.request)["service"] == "iam"]
    assert said.count(" iam ") == len(calls)
    assert [
        each for each in (cloud.key.id, cloud.key.secret, cloud.key.token) if each in said
    ] == []
