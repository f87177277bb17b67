"""The instance metadata service, version 2."""

import json
import secrets

from ..wire import Reply
from .protocol import timestamp
from .signing import Key

_CREDENTIALS = "meta-data/iam/security-credentials/"
_KEY_LIFE = 6 * 3600


class Metadata:
    def metadata(self, vm, request):
        instance = self.records["i"][vm.id]
        sessions = instance.setdefault("_sessions", {})
        if (request.method, request.path) == ("PUT", "/latest/api/token"):
            seconds = int(request.headers.get("X-aws-ec2-metadata-token-ttl-seconds", 0))
            if not 1 <= seconds <= 21600:
                return Reply(400)
            token = secrets.token_urlsafe(24) + "=="
            sessions[token] = self.now() + seconds
            return Reply(200, token)
        if sessions.get(request.headers.get("X-aws-ec2-metadata-token"), 0) <= self.now():
            return Reply(401)
        values = {
            "meta-data/instance-id": vm.id,
            "meta-data/local-ipv4": vm.address,
            "user-data": vm.boot_script,
        }
        if self.trusts_ec2(vm.identity):
            values[_CREDENTIALS] = vm.identity
            values[_CREDENTIALS + vm.identity] = self._credentials(instance)
        value = values.get(request.path.removeprefix("/latest/"))
        return Reply(404) if value is None else Reply(200, value)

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
