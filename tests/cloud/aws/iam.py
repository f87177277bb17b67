"""Roles, their inline policies and instance profiles; the caller's identity."""

import json
import secrets
from fnmatch import fnmatchcase
from urllib.parse import quote

from .protocol import Breach, Refused
from .records import ACCOUNT


def _listed(value):
    return value if isinstance(value, list) else [value]


def _find(table, name):
    if name not in table:
        raise Refused("NoSuchEntity", f"The entity with name {name} cannot be found.", 404)
    return table[name]


def _statements(document):
    policy = json.loads(document)
    if policy["Version"] != "2012-10-17":
        raise Refused("MalformedPolicyDocument", "The policy failed legacy parsing")
    for statement in policy["Statement"]:
        if statement["Effect"] != "Allow" or set(statement) - _UNDERSTOOD:
            raise Breach(f"the stand-in cannot evaluate {statement}")
    return policy["Statement"]


_UNDERSTOOD = {"Effect", "Action", "Resource", "Principal"}


class Iam:
    def init_iam(self):
        self.roles, self.profiles = {}, {}

    def sts_get_caller_identity(self, params):
        return {"Account": ACCOUNT, "Arn": f"arn:aws:iam::{ACCOUNT}:user/tester", "UserId": "AIDA"}

    def _add(self, table, kind, name, params):
        if name in table:
            raise Refused("EntityAlreadyExists", f"{kind} with name {name} already exists.", 409)
        path = params.get("Path", "/")
        table[name] = {
            "_id": name,
            "_uuid": secrets.token_hex(8),
            "Path": path,
            "Arn": f"arn:aws:iam::{ACCOUNT}:{kind}{path}{name}",
        }
        return table[name]

    def iam_create_role(self, params):
        trust = _statements(params["AssumeRolePolicyDocument"])
        role = self._add(self.roles, "role", params["RoleName"], params)
        role.update(RoleName=params["RoleName"], _trust=trust, _policies={}, _attached=[], _freed=0)
        return {"Role": role}

    def iam_get_role(self, params):
        return {"Role": _find(self.roles, params["RoleName"])}

    def iam_delete_role(self, params):
        role = _find(self.roles, params["RoleName"])
        is_held = any(role in each["Roles"] for each in self.profiles.values())
        is_held |= self.now() < role["_freed"] + self.lag
        if role["_policies"] or role["_attached"] or is_held:
            raise Refused("DeleteConflict", "Remove policies and instance profiles first.", 409)
        del self.roles[role["_id"]]

    def iam_put_role_policy(self, params):
        _statements(params["PolicyDocument"])
        policies = _find(self.roles, params["RoleName"])["_policies"]
        policies[params["PolicyName"]] = params["PolicyDocument"]

    def iam_get_role_policy(self, params):
        policies = _find(self.roles, params["RoleName"])["_policies"]
        return params | {"PolicyDocument": quote(_find(policies, params["PolicyName"]), "")}

    def iam_delete_role_policy(self, params):
        self.iam_get_role_policy(params)
        del self.roles[params["RoleName"]]["_policies"][params["PolicyName"]]

    def iam_list_role_policies(self, params):
        names = list(_find(self.roles, params["RoleName"])["_policies"])
        return {"PolicyNames": names[: self.page_size], "IsTruncated": len(names) > self.page_size}

    def iam_list_attached_role_policies(self, params):
        arns = _find(self.roles, params["RoleName"])["_attached"]
        served = [{"PolicyArn": arn} for arn in arns[: self.page_size]]
        return {"AttachedPolicies": served, "IsTruncated": len(arns) > len(served)}

    def iam_detach_role_policy(self, params):
        arns = _find(self.roles, params["RoleName"])["_attached"]
        _find(dict.fromkeys(arns), params["PolicyArn"])
        arns.remove(params["PolicyArn"])

    def iam_create_instance_profile(self, params):
        name = params["InstanceProfileName"]
        profile = self._add(self.profiles, "instance-profile", name, params)
        profile.update(InstanceProfileName=name, Roles=[], _usable=float("inf"))
        return {"InstanceProfile": profile}

    def iam_get_instance_profile(self, params):
        return {"InstanceProfile": _find(self.profiles, params["InstanceProfileName"])}

    def iam_add_role_to_instance_profile(self, params):
        profile = _find(self.profiles, params["InstanceProfileName"])
        role = _find(self.roles, params["RoleName"])
        if profile["Roles"]:
            raise Refused("LimitExceeded", "Cannot exceed InstanceSessionsPerInstanceProfile", 409)
        usable = self.now() + max(self.lag, self.latency("instance-profile"))
        profile.update(Roles=[role], _usable=usable)

    def iam_remove_role_from_instance_profile(self, params):
        profile = _find(self.profiles, params["InstanceProfileName"])
        role = _find({role["_id"]: role for role in profile["Roles"]}, params["RoleName"])
        role["_freed"] = self.now()
        profile.update(Roles=[], _usable=float("inf"))

    def iam_delete_instance_profile(self, params):
        profile = _find(self.profiles, params["InstanceProfileName"])
        if profile["Roles"]:
            raise Refused("DeleteConflict", "Remove roles from the instance profile first.", 409)
        del self.profiles[profile["_id"]]

    def usable_profile(self, name):
        """EC2 hears of a new profile late, and until then answers as it does to a typo."""
        profile = self.profiles.get(name)
        if profile is None or profile["_usable"] > self.now():
            message = f"Value ({name}) for parameter iamInstanceProfile.name is invalid."
            raise Refused("InvalidParameterValue", f"{message} Invalid IAM Instance Profile name")
        return profile

    def trusts_ec2(self, role):
        trust = self.roles.get(role, {}).get("_trust", [])
        return any(each["Principal"] == {"Service": "ec2.amazonaws.com"} for each in trust)

    def allows(self, role, action, arn):
        documents = self.roles.get(role, {}).get("_policies", {}).values()
        return any(
            any(fnmatchcase(action, pattern) for pattern in _listed(statement["Action"]))
            and any(fnmatchcase(arn, pattern) for pattern in _listed(statement["Resource"]))
            for document in documents
            for statement in _statements(document)
        )
