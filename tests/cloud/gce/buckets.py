"""Cloud Storage's JSON API: buckets and the access rules on their objects."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime

from .catalog import PROJECT
from .compute import check_labels
from .errors import Refused, require
from .identity import OPERATOR

PERMISSIONS = {
    "roles/storage.objectViewer": {"get", "list"},
    "roles/storage.objectCreator": {"create"},
    "roles/storage.objectUser": {"get", "list", "create", "delete"},
    "roles/storage.legacyBucketOwner": {"list", "create", "delete"},
    "roles/storage.legacyObjectReader": {"get"},
}
# What a new bucket with uniform access grants by itself, to everybody with a basic project role.
DEFAULT_BINDINGS = [
    {"role": "roles/storage.legacyBucketOwner", "members": [f"projectOwner:{PROJECT}"]},
    {"role": "roles/storage.legacyObjectReader", "members": [f"projectViewer:{PROJECT}"]},
]


@dataclass
class Bucket:
    resource: dict
    policy: dict
    objects: dict = field(default_factory=dict)
    uploads: dict = field(default_factory=dict)
    granted_from: dict = field(default_factory=dict)  # by member: when its first grant takes effect

    def allows(self, principal, permission, key):
        name = f"projects/_/buckets/{self.resource['name']}" + (f"/objects/{key}" if key else "")
        return principal == OPERATOR or any(
            principal in binding["members"]
            and permission in PERMISSIONS[binding["role"]]
            and name.startswith(prefixes(binding))
            for binding in self.policy["bindings"]
        )


def prefixes(binding):
    """The one form of condition that the stand-in can evaluate."""
    if "condition" not in binding:
        return ("",)
    terms = binding["condition"]["expression"].split(" || ")
    matches = [re.fullmatch(r'resource\.name\.startsWith\("([^"\\]+)"\)', term) for term in terms]
    require(all(matches) and binding["condition"].get("title"), "Invalid condition.")
    return tuple(match[1] for match in matches)


class Buckets:
    def __init__(self, cloud):
        self.cloud = cloud
        self.items = {}
        self.access_delay = 0  # seconds until a new member of a policy gets in

    def get(self, name):
        if name not in self.items:
            raise Refused(404, "notFound", "The specified bucket does not exist.")
        return self.items[name]

    def of_cluster(self, cluster):
        for bucket in self.items.values():
            if bucket.resource.get("labels", {}).get("scaleout-cluster") == cluster:
                return bucket
        return None

    def call(self, method, query, body):
        verb = method.id.removeprefix("storage.buckets.")
        if query.get("project", PROJECT) != PROJECT:
            raise Refused(403, "forbidden", "The caller has no access to that project.")
        if verb == "insert":
            return self.insert(body)
        if verb == "list":
            found = [
                b.resource for n, b in self.items.items() if n.startswith(query.get("prefix", ""))
            ]
            return self.cloud.compute.page(found, query, "items")
        bucket = self.get(method.path["bucket"])
        if verb == "get":
            return bucket.resource
        if verb == "getIamPolicy":
            conditional = any("condition" in binding for binding in bucket.policy["bindings"])
            version = query.get("optionsRequestedPolicyVersion")
            require(version == "3" or not conditional, "The policy needs version 3.")
            return bucket.policy
        if verb == "setIamPolicy":
            return self.set_policy(bucket, body)
        assert verb == "delete", f"the stand-in does not know {method.id}"
        if bucket.objects:
            raise Refused(409, "conflict", "The bucket you tried to delete is not empty.")
        del self.items[bucket.resource["name"]]
        return None

    def insert(self, resource):
        name = resource["name"]
        valid = re.fullmatch("[a-z0-9][-_a-z0-9]{1,61}[a-z0-9]", name)
        require(valid and "google" not in name and name[:4] != "goog", "Invalid bucket name.")
        check_labels(resource.get("labels", {}))
        if name in self.items:
            raise Refused(409, "conflict", "The requested bucket name is not available.")
        created = datetime.fromtimestamp(self.cloud.now(), UTC).isoformat()
        resource |= {"id": name, "generation": self.cloud.compute.next_id(), "timeCreated": created}
        resource["location"] = resource.get("location", "US").upper()
        policy = {"version": 1, "bindings": DEFAULT_BINDINGS}
        self.items[name] = Bucket(resource, policy | {"etag": self.cloud.compute.fingerprint()})
        return resource

    def set_policy(self, bucket, policy):
        if policy.get("etag", bucket.policy["etag"]) != bucket.policy["etag"]:
            raise Refused(412, "conditionNotMet", "The policy was changed in the meantime.")
        uniform = bucket.resource.get("iamConfiguration", {}).get("uniformBucketLevelAccess", {})
        for binding in policy["bindings"]:
            require(binding["role"] in PERMISSIONS, f"Role {binding['role']} is not supported.")
            if prefixes(binding) != ("",):
                require(policy.get("version") == 3, "Conditions need policy version 3.")
                require(uniform.get("enabled"), "Conditions need uniform bucket-level access.")
            for member in binding["members"]:
                kind, _, email = member.partition(":")
                known = kind != "serviceAccount" or self.cloud.accounts.is_known(email)
                require(known, f"Service account {email} does not exist.")
        for member in (member for binding in policy["bindings"] for member in binding["members"]):
            bucket.granted_from.setdefault(member, self.cloud.now() + self.access_delay)
        bucket.policy = policy | {"etag": self.cloud.compute.fingerprint()}
        return bucket.policy

    def forget_account(self, email):
        """Bindings of a deleted account stay, but never apply to a new one of the same name."""
        member = f"serviceAccount:{email}"
        for bucket in self.items.values():
            bucket.policy["bindings"] = [
                binding
                | {
                    "members": [
                        f"deleted:{m}?uid=1" if m == member else m for m in binding["members"]
                    ]
                }
                for binding in bucket.policy["bindings"]
            ]
