"""What all EC2 resources share: ids, tags, filters, paging and eventual consistency."""

import secrets
from fnmatch import fnmatchcase
from typing import NamedTuple

from .protocol import Breach, Refused

ACCOUNT = "123456789012"
REGION = "us-west-2"
ZONE = "us-west-2a"

_ENDED = ("terminated", "deleted", "failed")


class Kind(NamedTuple):
    name: str  # in the inventory
    tagged_as: str
    id_key: str
    not_found: str


# By the prefix of the id.
KINDS = {
    "vpc": Kind("network", "vpc", "VpcId", "InvalidVpcID.NotFound"),
    "subnet": Kind("subnet", "subnet", "SubnetId", "InvalidSubnetID.NotFound"),
    "igw": Kind(
        "gateway", "internet-gateway", "InternetGatewayId", "InvalidInternetGatewayID.NotFound"
    ),
    "rtb": Kind("route-table", "route-table", "RouteTableId", "InvalidRouteTableID.NotFound"),
    "nat": Kind("nat-gateway", "natgateway", "NatGatewayId", "InvalidNatGatewayID.NotFound"),
    "vpce": Kind("vpc-endpoint", "vpc-endpoint", "VpcEndpointId", "InvalidVpcEndpointId.NotFound"),
    "eipalloc": Kind("address", "elastic-ip", "AllocationId", "InvalidAllocationID.NotFound"),
    "sg": Kind("firewall", "security-group", "GroupId", "InvalidGroup.NotFound"),
    "eni": Kind(
        "interface", "network-interface", "NetworkInterfaceId", "InvalidNetworkInterfaceID.NotFound"
    ),
    "vol": Kind("disk", "volume", "VolumeId", "InvalidVolume.NotFound"),
    "i": Kind("instance", "instance", "InstanceId", "InvalidInstanceID.NotFound"),
    "lt": Kind(
        "launch-template", "launch-template", "LaunchTemplateId", "InvalidLaunchTemplateId.NotFound"
    ),
}


def new_id(prefix):
    return f"{prefix}-0{secrets.token_hex(8)}"


def tags(record):
    return {tag["Key"]: tag.get("Value", "") for tag in record["_tags"]}


def tags_for(params, resource_type):
    specifications = params.get("TagSpecifications", [])
    found = [t for s in specifications if s["ResourceType"] == resource_type for t in s["Tags"]]
    return checked_tags(found)


def checked_tags(found):
    keys = [tag["Key"] for tag in found]
    if len(set(keys)) < len(keys) or len(keys) > 50 or any(k.startswith("aws:") for k in keys):
        raise Refused("InvalidParameterValue", f"Invalid tag keys: {keys}")
    return [dict(tag) for tag in found]


def is_gone(record):
    """Instances, NAT gateways and endpoints stay listed after their end."""
    state = record.get("State")
    return (state["Name"] if isinstance(state, dict) else state) in _ENDED


def in_use(what):
    return Refused("DependencyViolation", f"{what} has dependencies and cannot be deleted.")


class Records:
    def init_records(self):
        self.records = {prefix: {} for prefix in KINDS}
        self.lag = 0.0  # seconds for which a new id is unknown to every call
        self.page_size = 20

    def add(self, prefix, params, **record):
        kind, id = KINDS[prefix], new_id(prefix)
        found = tags_for(params, kind.tagged_as)
        record |= {kind.id_key: id, "_id": id, "_tags": found, "_born": self.now()}
        record["TagSet" if prefix == "eni" else "Tags"] = found
        self.records[prefix][id] = record
        return record

    def drop(self, record):
        self.records[record["_id"].split("-")[0]].pop(record["_id"], None)

    def all(self, prefix, **wanted):
        """What really exists, with these values."""
        live = (each for each in self.records[prefix].values() if not is_gone(each))
        return [each for each in live if all(each.get(k) == v for k, v in wanted.items())]

    def is_visible(self, record):
        return record["_born"] + self.lag <= self.now()

    def get(self, prefix, id):
        if not id.startswith(prefix + "-"):
            raise Breach(f"{id!r} is not an id of the form {prefix}-...")
        record = self.records[prefix].get(id)
        if record is None or not self.is_visible(record):
            raise Refused(KINDS[prefix].not_found, f"The ID '{id}' does not exist")
        return record

    def describe(self, prefix, params, key, filters=None):
        """A page of visible records; `filters` maps a filter's name to a record's value."""
        if KINDS[prefix].id_key + "s" in params:
            raise Breach("the stand-in lists by filter only")
        visible = [each for each in self.records[prefix].values() if self.is_visible(each)]
        return self.page(self.filtered(visible, params, filters), params, key)

    def filtered(self, records, params, filters=None):
        for each in params.get("Filters", params.get("Filter", [])):
            name, patterns = each["Name"], each["Values"]
            if name.startswith("tag:"):
                values = [tags(record).get(name[4:]) for record in records]
            else:
                values = [filters[name](record) for record in records]
            records = [
                record
                for record, value in zip(records, values, strict=True)
                if value is not None and any(fnmatchcase(value, p) for p in patterns)
            ]
        return records

    def page(self, records, params, key, token="NextToken"):
        """Tokens name the last record served, so deletions between pages skip nothing."""
        records = sorted(records, key=lambda record: record["_id"])
        after = params.get(token, "").removeprefix("page+/=")
        rest = [record for record in records if record["_id"] > after]
        served = rest[: self.page_size]
        more = f"page+/={served[-1]['_id']}" if len(rest) > len(served) else None
        return {key: served, token: more}

    def tagged(self, params):
        return [self.get(id.split("-")[0], id) for id in params["Resources"]]

    def ec2_create_tags(self, params):
        for record in self.tagged(params):
            retag(record, checked_tags(params["Tags"]), [])

    def ec2_delete_tags(self, params):
        for record in self.tagged(params):
            retag(record, [], params["Tags"])


def retag(record, added, removed):
    keys = {tag["Key"] for tag in added + removed}
    record["_tags"][:] = [tag for tag in record["_tags"] if tag["Key"] not in keys] + added
