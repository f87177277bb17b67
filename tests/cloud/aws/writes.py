"""Names for write requests, by which tests aim their faults."""

import re

from .records import KINDS
from .s3 import locate

_CREATES = {
    "CreateVpc": "network",
    "CreateSubnet": "subnet",
    "CreateInternetGateway": "gateway",
    "CreateRouteTable": "route-table",
    "CreateNatGateway": "nat-gateway",
    "CreateVpcEndpoint": "vpc-endpoint",
    "AllocateAddress": "address",
    "CreateSecurityGroup": "firewall",
    "CreateNetworkInterface": "interface",
    "CreateVolume": "disk",
    "RunInstances": "instance",
    "CreateLaunchTemplate": "launch-template",
    "CreateAutoScalingGroup": "group",
    "CreateRole": "role",
    "CreateInstanceProfile": "instance-profile",
}
_DELETES = {action.replace("Create", "Delete") for action in _CREATES}
_DELETES |= {"ReleaseAddress", "TerminateInstances", "DeleteVpcEndpoints"}
_NAMED_BY = {
    "AutoScalingGroupName": "group",
    "Tags.member.1.ResourceId": "group",
    "InstanceProfileName": "instance-profile",
    "RoleName": "role",
}


def write_name(cloud, service, request):
    if service == "s3":
        return _s3_write(request)
    form = request.form if service != "servicequotas" else {}
    action = form.get("Action", "Get")
    if action.startswith(("Describe", "Get", "List")):
        return None
    verb = "create" if action in _CREATES else "delete" if action in _DELETES else "update"
    for key, kind in _NAMED_BY.items():
        if key in form:
            return f"{verb} {kind} {form[key]}"
    if verb == "create":
        keys = [key for key, value in form.items() if value == "Name" and key.startswith("TagSpec")]
        return f"create {_CREATES[action]} {form[keys[0].replace('.Key', '.Value')]}"
    for id in form.values():
        if (match := re.fullmatch(r"([a-z]+)-[0-9a-f]{17}", id)) and match[1] in KINDS:
            record = cloud.records[match[1]].get(id)
            return f"{verb} {KINDS[match[1]].name} {cloud.name_of(record) if record else id}"
    return f"{verb} association {action}"


def _s3_write(request):
    bucket, key = locate(request)
    if request.method in ("GET", "HEAD"):
        return None
    if "delete" in request.query:
        return "delete object " + re.search("<Key>(.*?)</Key>", request.body.decode())[1]
    if "tagging" in request.query:
        return f"update bucket {bucket}"
    verb = "delete" if request.method == "DELETE" else "create"
    return f"{verb} object {key}" if key else f"{verb} bucket {bucket}"
