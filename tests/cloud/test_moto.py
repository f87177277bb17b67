"""The AWS life cycle against moto's server, a judge of requests and replies that we did not write."""

import json
import os
import socket
import subprocess
import sys
import threading
import time

import boto3
import pytest

from .driver import ALLOW_DATA_LOSS, TWO_BY_TWO

REGION = "us-west-2"
MARKED = {"Name": "tag:scaleout-cluster", "Values": ["perf"]}
DEBIAN = {
    "ami_id": "ami-0d000000000000002",
    "name": "debian-12-amd64-20261201-2",
    "description": "Debian 12",
    "owner_id": "136693071363",
    "public": True,
    "state": "available",
    "architecture": "x86_64",
    "virtualization_type": "hvm",
    "image_type": "machine",
    "root_device_name": "/dev/xvda",
    "root_device_type": "ebs",
}


class Moto:
    """As much of a stand-in as `Operator` needs."""

    def __init__(self, url):
        self.url, self.lock, self.violations = url, threading.Lock(), []

    def env(self):
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }

    def provider_block(self):
        return {"aws": {"zone": f"{REGION}a"}}

    def location_flags(self):
        return ["--provider", "aws", "--zone", f"{REGION}a"]

    def client(self, service):
        keys = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing"}
        config = boto3.session.Config(proxies={})
        return boto3.client(service, REGION, endpoint_url=self.url, config=config, **keys)

    def objects(self, cluster):
        listing = self.client("s3").list_objects_v2(Bucket=f"scaleout-123456789012-{cluster}")
        return [each["Key"] for each in listing.get("Contents", [])]

    def instances(self):
        reservations = self.client("ec2").describe_instances()["Reservations"]
        found = [each for reservation in reservations for each in reservation["Instances"]]
        return [each for each in found if each["State"]["Name"] != "terminated"]

    def inventory(self):
        """Read with boto3, so that the provider does not vouch for itself."""
        ec2, iam = self.client("ec2"), self.client("iam")
        listings = {
            "Vpcs": ec2.describe_vpcs,
            "Subnets": ec2.describe_subnets,
            "InternetGateways": ec2.describe_internet_gateways,
            "RouteTables": ec2.describe_route_tables,
            "NatGateways": ec2.describe_nat_gateways,
            "VpcEndpoints": ec2.describe_vpc_endpoints,
            "Addresses": ec2.describe_addresses,
            "SecurityGroups": ec2.describe_security_groups,
            # moto never frees the interfaces that it makes for nodes and NAT gateways.
            "NetworkInterfaces": lambda: ec2.describe_network_interfaces(Filters=[MARKED]),
            "Volumes": ec2.describe_volumes,
            "LaunchTemplates": ec2.describe_launch_templates,
            "AutoScalingGroups": self.client("autoscaling").describe_auto_scaling_groups,
            "Roles": iam.list_roles,
            "InstanceProfiles": iam.list_instance_profiles,
            "Buckets": self.client("s3").list_buckets,
        }
        found = {
            key: [e for e in read()[key] if e.get("State") != "deleted"]
            for key, read in listings.items()
        }
        return {key: len(entries) for key, entries in found.items()} | {
            "Instances": len(self.instances())
        }


@pytest.fixture
def moto(outside, tmp_path):
    (tmp_path / "amis.json").write_text(json.dumps([DEBIAN]))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    env = {"PATH": os.environ["PATH"], "MOTO_AMIS_PATH": str(tmp_path / "amis.json")}
    with open(tmp_path / "moto.log", "w") as log:
        server = subprocess.Popen(command, env=env, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 60
        while not is_listening(port):
            assert server.poll() is None and time.monotonic() < deadline, "moto did not start"
            time.sleep(0.05)
        yield Moto(f"http://127.0.0.1:{port}")
    finally:
        server.kill()
        server.wait()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_life_cycle(moto, new_operator):
    start = moto.inventory()
    operator = new_operator(moto).edit(TWO_BY_TWO | {"labels": {"team": "perf"}})
    operator.up()
    built = moto.inventory()
    added = {key: built[key] - start[key] for key in built}
    expected = {"Instances": 7, "Vpcs": 1, "Subnets": 3, "Addresses": 6, "Roles": 4, "Buckets": 1}
    assert expected.items() <= added.items() and added["NetworkInterfaces"] == 5
    assert added["VpcEndpoints"] == 1
    assert "10.40.0.20" in {each["PrivateIpAddress"] for each in moto.instances()}
    assert operator.pending() == {}
    assert list(operator.clusters()) == ["perf"]

    changes = {
        "tenantPartitions.count": 1,
        "resourcePartitions.pools.default.count": 2,
        "network.allowedCidrs": ["203.0.113.0/25"],
    }
    operator.edit(changes).up(ALLOW_DATA_LOSS)
    assert len(moto.instances()) == 8
    assert operator.pending() == {}

    # Last, because moto neither launches from a template's later versions nor lists its new tags.
    operator.edit({"labels": {"cost": "lab"}}).up()
    for instance in moto.instances():
        assert {"cost", "team"} & {tag["Key"] for tag in instance["Tags"]} == {"cost"}

    new_operator(moto).by_name("down", "--yes")
    assert moto.inventory() == start
