"""The instance metadata service, version 2."""

import json
import re
import secrets

from ..wire import Reply
from .protocol import timestamp
from .records import ACCOUNT, REGION, ZONE
from .signing import Key

_CREDENTIALS = "meta-data/iam/security-credentials/"
_KEY_LIFE = 6 * 3600
_VERSION = re.compile("/(latest|2021-03-23)/")


def is_metadata(request):
    return _VERSION.match(request.path) is not None


class Metadata:
    credentials_withheld = 0  # how many times each instance asks in vain, as a new one may

    def metadata(self, vm, request):
        instance = self.records["i"][vm.id]
        sessions = instance.setdefault("_sessions", {})
        if (request.method, request.path) == ("PUT", "/latest/api/token"):
            seconds = int(request.headers.get("X-aws-ec2-metadata-token-ttl-seconds", 0))
            if not 1 <= seconds <= 21600:
                return Reply(400)
            token = secrets.token_urlsafe(24) + "=="
            sessions[token] = self.now() + seconds
            limit = instance["MetadataOptions"].get("HttpPutResponseHopLimit", 1)
            return Reply(200, token, hop_limit=limit)
        if sessions.get(request.headers.get("X-aws-ec2-metadata-token"), 0) <= self.now():
            return Reply(401)
        path, values = _VERSION.sub("", request.path, 1), _facts(vm, instance)
        if path.startswith(_CREDENTIALS):
            instance["_asked"] = instance.get("_asked", 0) + 1
        if self.trusts_ec2(vm.identity) and instance.get("_asked", 0) > self.credentials_withheld:
            values[_CREDENTIALS + vm.identity] = self._credentials(instance)
        value = values.get(path) or _listing(values, path)
        return Reply(200, value) if value else Reply(404)

    def _credentials(self, instance):
        key = instance.get("_key")
        if key is None or key.expires - self.now() < 300:
            key = Key(instance["_role"], self.now() + _KEY_LIFE, secrets.token_hex(40) + "/+==")
            instance["_key"] = self.keys[key.id] = key
        fields = {
            "Code": "Success",
            "Type": "AWS-HMAC",
            "AccessKeyId": key.id,
            "SecretAccessKey": key.secret,
            "Token": key.token,
            "Expiration": timestamp(key.expires),
        }
        return json.dumps(fields, indent=2, separators=(",", " : "))


def _facts(vm, instance):
    identity = {
        "accountId": ACCOUNT,
        "availabilityZone": ZONE,
        "instanceId": vm.id,
        "instanceType": instance["InstanceType"],
        "privateIp": vm.address,
        "region": REGION,
    }
    interface = f"meta-data/network/interfaces/macs/{vm.mac}/"
    return {
        "dynamic/instance-identity/document": json.dumps(identity),
        "meta-data/instance-id": vm.id,
        "meta-data/local-hostname": f"{vm.hostname}.{REGION}.compute.internal",
        "meta-data/local-ipv4": vm.address,
        "meta-data/mac": vm.mac,
        "meta-data/placement/availability-zone": ZONE,
        interface + "device-number": "0",
        interface + "local-ipv4s": vm.address,
        interface + "mac": vm.mac,
        interface + "subnet-ipv4-cidr-block": vm.subnet,
        interface + "vpc-id": instance["VpcId"],
        "user-data": vm.boot_script,
    }


def _listing(values, folder):
    """A folder's entries, one on each line, with a slash after those that are folders."""
    folder = folder.removesuffix("/") + "/"
    below = [path.removeprefix(folder) for path in values if path.startswith(folder)]
    return "\n".join(sorted({"".join(path.partition("/")[:2]) for path in below}))
