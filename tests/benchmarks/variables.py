"""Reads a cluster that scaleout made in moto, as the variable `cluster` of cluster.tf."""

import base64
import json

from ..cloud.test_moto import DEBIAN, MARKED


def read(moto, plan):
    name, ec2, s3 = plan["name"], moto.client("ec2"), moto.client("s3")
    [bucket] = [each["Name"] for each in s3.list_buckets()["Buckets"]]
    [vpc] = ec2.describe_vpcs(Filters=[MARKED])["Vpcs"]
    subnets = ec2.describe_subnets(Filters=[MARKED])["Subnets"]
    groups = ec2.describe_security_groups(Filters=[MARKED])["SecurityGroups"]
    contents = {k: s3.get_object(Bucket=bucket, Key=k)["Body"].read() for k in moto.objects(name)}
    instances = {name_of(each): each["InstanceId"] for each in moto.instances()}
    machines, pools = {}, {}
    for group in plan["machines"]:
        shape = {"role": f"{name}-{group['role']}", "type": group["machineType"]}
        shape["boot_disk"] = gigabytes(group["bootDisk"])
        if group["role"] == "node":
            found = ec2.describe_launch_template_versions(LaunchTemplateName=group["name"])
            script = found["LaunchTemplateVersions"][0]["LaunchTemplateData"]["UserData"]
            own = {"count": group["count"], "subnet": group["partition"], "user_data": script}
            pools[group["name"]] = shape | own
        else:
            wanted = {"InstanceId": instances[group["name"]], "Attribute": "userData"}
            script = ec2.describe_instance_attribute(**wanted)["UserData"]["Value"]
            disk = group["dataDisk"] and gigabytes(group["dataDisk"])
            own = {"address": group["address"], "data_disk": disk, "user_data": script}
            machines[group["name"]] = shape | own
    return {
        "name": name,
        "bucket": bucket,
        "image": DEBIAN["ami_id"],
        "range": vpc["CidrBlock"],
        "objects": {key: base64.b64encode(content).decode() for key, content in contents.items()},
        "subnets": {name_of(each).removeprefix(f"{name}-"): each["CidrBlock"] for each in subnets},
        "roles": {each["GroupName"]: role(moto.client("iam"), each) for each in groups},
        "machines": machines,
        "pools": pools,
    }


def gigabytes(size):
    return int(size.removesuffix("GB"))


def name_of(resource):
    return next((tag["Value"] for tag in resource["Tags"] if tag["Key"] == "Name"), None)


def role(iam, security_group):
    name = security_group["GroupName"]
    ingress = [
        {
            "protocol": rule["IpProtocol"],
            "first": max(rule.get("FromPort", 0), 0),
            "last": max(rule.get("ToPort", 0), 0),
            "sources": [each["CidrIp"] for each in rule["IpRanges"]],
        }
        for rule in security_group["IpPermissions"]
    ]
    trust = iam.get_role(RoleName=name)["Role"]["AssumeRolePolicyDocument"]
    policy = iam.get_role_policy(RoleName=name, PolicyName="bucket")["PolicyDocument"]
    return {"ingress": ingress, "trust": json.dumps(trust), "policy": json.dumps(policy)}
