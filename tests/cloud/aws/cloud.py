"""The AWS stand-in as a whole: routing of requests, and the view that shared tests have of it."""

import copy
import os

from botocore import xform_name

from ..model import GUEST_URL, Quota
from ..standin import Mishap, StandIn
from . import protocol, signing
from .catalog import CPUS, Catalog
from .compute import Compute, cpu_metric, state
from .endpoints import Endpoints
from .iam import Iam
from .interfaces import Interfaces
from .metadata import Metadata, is_metadata
from .network import Network
from .protocol import Breach, Refused
from .records import ACCOUNT, KINDS, REGION, ZONE, Records, tags
from .s3 import S3, Bucket, Object
from .scaling import Scaling
from .writes import write_name

_SERVICES = (Records, Catalog, Network, Endpoints, Interfaces, Compute, Scaling, Iam, S3, Metadata)

# By the plan's kinds. The first three are from published logs; the rest are estimates.
_LATENCIES = {
    "vpc": 6,
    "nat-gateway": 100,
    "instance-profile": 8,
    "volume": 5,
    "instance": 15,
    "group reacts": 5,
    "auto-scaling-group": 5 + 15,
    "stop instance": 30,
    "delete instance": 40,
    "delete auto-scaling-group": 5 + 40,
    "delete nat-gateway": 50,
    "interface lingers": 2,
}
# Seconds at any scale, because a client that did not wait for these would otherwise pass.
_DELAYS = {"disk grows": 5, "group retries": 1, "key is checked": 0.5}

# For EC2, for S3, and for the other services.
_REFUSALS = {
    Mishap.DENIED: [("UnauthorizedOperation", 403), ("AccessDenied", 403), ("AccessDenied", 403)],
    Mishap.UNAVAILABLE: [("Unavailable", 503), ("InternalError", 500), ("ServiceUnavailable", 503)],
    Mishap.THROTTLED: [("RequestLimitExceeded", 503), ("SlowDown", 503), ("Throttling", 400)],
}


def _service(request):
    return signing.authorization(request)["service"]


class Aws(*_SERVICES, StandIn):
    name = "aws"
    MTU = 9001
    RERUNS_BOOT_SCRIPT = False
    FOREIGN_KIND = "launch-template"
    LATENCIES = _LATENCIES

    def __init__(self, scale=0.0):
        super().__init__(scale)
        self.init_records()
        self.init_catalog()
        self.init_scaling()
        self.init_iam()
        self.init_s3()
        limits = {"cpus": 100_000, "spot_cpus": 100_000, "addresses": 250, "networks": 10}
        self.quotas = {name: Quota(limit) for name, limit in (limits | {"disk_gb": 2**23}).items()}
        self.key = signing.Key()
        self.keys = {self.key.id: self.key}
        self.sold_out = set()  # instance types
        self.forbidden = set()  # actions that the operator may not call
        self._tokens = {}

    def latency(self, kind):
        return _DELAYS.get(kind) or super().latency(kind)

    def handle(self, request):
        signed = signing.authorization(request)
        service = signed["service"]
        try:
            key = signing.authenticate(request, self.keys, self.now())
            if signed["region"] != ("us-east-1" if service == "iam" else REGION):
                raise Refused("SignatureDoesNotMatch", "Credential is for another region.", 403)
            if service == "s3":
                return self.s3(request, key.role)
            action = "GetServiceQuota" if service == "servicequotas" else request.form.get("Action")
            if key.role or action in self.forbidden:
                return self.refusal(request, Mishap.DENIED)
            if service == "servicequotas":
                return self.service_quota(request)
            return self._call(service, *protocol.parse(service, request.form))
        except Refused as refused:
            return protocol.error(service, refused)

    def _call(self, service, operation, params):
        handler = getattr(self, f"{service}_{xform_name(operation.name)}", None)
        if handler is None:
            raise Breach(f"the stand-in lacks {service} {operation.name}")
        if service == "ec2" and (filters := params.get("Filters", params.get("Filter"))):
            protocol.check_filters(operation, filters)
        token = params.get("ClientToken")
        if token is None:
            return protocol.reply(operation, handler(params))
        if len(token) > 64:
            raise Breach(f"the client token {token} is too long")
        # Tokens outlive what they made: a repeat returns the old resource, in whatever state.
        if (operation.name, token) not in self._tokens:
            self._tokens[operation.name, token] = copy.deepcopy(params), handler(params)
        first, result = self._tokens[operation.name, token]
        if first != params:
            raise Refused("IdempotentParameterMismatch", "The token was used with other arguments")
        return protocol.reply(operation, result)

    def handle_guest(self, vm, request):
        if is_metadata(request):
            return self.metadata(vm, request)
        return self.handle(request)

    def write_name(self, request):
        return write_name(self, _service(request), request)

    def refusal(self, request, mishap):
        service = _service(request)
        code, status = _REFUSALS[mishap][{"ec2": 0, "s3": 1}.get(service, 2)]
        if (service, mishap) == ("servicequotas", Mishap.THROTTLED):
            code = "TooManyRequestsException"
        return protocol.error(service, Refused(code, f"The request was {mishap.value}.", status))

    def is_metered(self, request):
        return _service(request) != "s3"

    def env(self):
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": self.key.id,
            "AWS_SECRET_ACCESS_KEY": self.key.secret,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }

    def guest_env(self):
        return {"AWS_EC2_METADATA_SERVICE_ENDPOINT": GUEST_URL, "AWS_ENDPOINT_URL_S3": GUEST_URL}

    def provider_block(self):
        return {"aws": {"zone": ZONE}}

    def location_flags(self):
        return ["--provider", "aws", "--zone", ZONE]

    def machine_type(self, cpus):
        return {2: "m6i.large", 4: "m6i.xlarge", 8: "m6i.2xlarge"}[cpus]

    def name_of(self, record):
        if record.get("_group"):
            return f"{record['_group']}/{record['_id']}"
        named = record.get("GroupName") or record.get("LaunchTemplateName")
        return named or tags(record).get("Name", record["_id"])

    def inventory(self):
        """Without boot volumes and interfaces that go when their holder does."""
        found = [
            (kind.name, self.name_of(record), record["_id"])
            for prefix, kind in KINDS.items()
            for record in self.all(prefix)
            if not record.get("_root") and (prefix != "eni" or record.get("_reserved"))
        ]
        tables = {"group": self.groups, "role": self.roles, "instance-profile": self.profiles}
        found += [(kind, name, t[name]["_uuid"]) for kind, t in tables.items() for name in t]
        return sorted(found + [("bucket", name, each.id) for name, each in self.buckets.items()])

    def find(self, kind, name):
        """The record of an EC2 resource, by its kind and name in the inventory."""
        prefix = next(prefix for prefix, each in KINDS.items() if each.name == kind)
        [record] = [r for r in self.all(prefix) if self.name_of(r) == name and not r.get("_root")]
        return record

    def bucket_name(self, cluster):
        return f"scaleout-{ACCOUNT}-{cluster}"

    def objects(self, cluster):
        bucket = self.buckets.get(self.bucket_name(cluster))
        return {key: each.content for key, each in bucket.objects.items()} if bucket else {}

    def may(self, vm, action, cluster, key):
        action = {"read": "s3:GetObject", "write": "s3:PutObject"}[action]
        return self.allows(vm.identity, action, f"arn:aws:s3:::{self.bucket_name(cluster)}/{key}")

    def usage(self, metric):
        if metric == "disk_gb":
            return sum(volume["Size"] for volume in self.all("vol"))
        if metric in ("addresses", "networks"):
            return len(self.all("eipalloc" if metric == "addresses" else "vpc"))
        running = [each for each in self.all("i") if state(each) in ("pending", "running")]
        counted = [each for each in running if cpu_metric(each["InstanceLifecycle"]) == metric]
        return sum(CPUS[each["InstanceType"]] for each in counted)

    def set_object(self, cluster, key, content):
        objects = self.buckets[self.bucket_name(cluster)].objects
        if content is None:
            objects.pop(key, None)
        else:
            objects[key] = Object(content, self.now())

    def add_network(self, cidr):
        vpc = self.ec2_create_vpc({"CidrBlock": cidr})["Vpc"]["_id"]
        subnet = {"VpcId": vpc, "CidrBlock": cidr, "AvailabilityZone": ZONE}
        subnet = self.ec2_create_subnet(subnet)["Subnet"]["_id"]
        gateway = self.ec2_create_internet_gateway({})["InternetGateway"]["_id"]
        self.ec2_attach_internet_gateway({"InternetGatewayId": gateway, "VpcId": vpc})
        table = {"RouteTableId": self.ec2_create_route_table({"VpcId": vpc})["RouteTable"]["_id"]}
        self.ec2_create_route(table | {"DestinationCidrBlock": "0.0.0.0/0", "GatewayId": gateway})
        self.ec2_associate_route_table(table | {"SubnetId": subnet})
        return {"aws": {"zone": ZONE, "vpc": vpc, "subnet": subnet, "publicNodes": True}}

    def add_foreign(self, kind, name):
        if kind == "launch-template":
            self.ec2_create_launch_template({"LaunchTemplateName": name, "LaunchTemplateData": {}})
        elif kind == "bucket":
            self.buckets[name] = Bucket({}, self.now(), objects={"theirs": Object(b"data", 0)})
        elif kind == "role":
            trust = '{"Version": "2012-10-17", "Statement": []}'
            self.iam_create_role({"RoleName": name, "AssumeRolePolicyDocument": trust})
        else:
            raise NotImplementedError(kind)

    def add_blocker(self, cluster):
        [vpc] = [each for each in self.all("vpc") if tags(each).get("scaleout-cluster") == cluster]
        marks = [{"Key": f"kubernetes.io/cluster/{cluster}", "Value": "owned"}]
        group = {"VpcId": vpc["_id"], "GroupName": "k8s-elb-a1b2c3", "Description": "balancer"}
        specification = {"ResourceType": "security-group", "Tags": marks}
        self.ec2_create_security_group(group | {"TagSpecifications": [specification]})
        return group["GroupName"]

    def remove(self, kind, name):
        if kind == "bucket":
            del self.buckets[name]
        elif kind == "instance":
            self.terminate(self.find(kind, name))
        else:
            # A person has to take a security group off its interfaces and other groups first.
            group = self.find(kind, name)
            for interface in self.all("eni"):
                interface["Groups"] = [
                    g for g in interface["Groups"] if g["GroupId"] != group["_id"]
                ]
            for other in self.all("sg"):
                other["_rules"] = [rule for rule in other["_rules"] if rule[3] != group["_id"]]
            self.drop(group)
        self.settle()
