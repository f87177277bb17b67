"""Routes requests to the services, and shows their state to tests and the booter."""

import json
import tempfile
from pathlib import Path
from urllib.parse import unquote

import certifi

from ..model import GUEST_URL, Quota
from ..standin import Mishap, StandIn
from ..wire import Reply
from .buckets import Buckets
from .catalog import GLOBAL, PROJECT, ZONE, Catalog, name_of
from .compute import Compute
from .discovery import Violation, document
from .errors import Refused
from .groups import Groups
from .identity import Accounts, Tokens, answer_metadata, principal_of
from .instances import Disks, Instances, Templates
from .networking import ALL_RANGES, Addresses, Firewalls, Networks, Routers, Subnets
from .objects import answer_object, bucket_and_key, store

APIS = {"/compute/v1/": "compute", "/storage/v1/": "storage", "/v1/projects/": "iam"}
ACTIONS = {"insert": "create", "create": "create", "delete": "delete"}
END_OF_CERTIFICATE = "-----END CERTIFICATE-----\n"
POSTED_READS = ("wait", "listManagedInstances")
LATENCIES = {
    "network": 15,
    "subnet": 15,
    "firewall": 11,
    "router": 15,
    "address": 3,
    "disk": 3,
    "template": 2,
    "instance": 17,
    "group": 23,  # to create one is "group-operation" and then "instance"
    "group-operation": 6,
    "service-account": 5,
    "change": 3,
    "pod-range": 3,
}


def api_of(request):
    return next((api for start, api in APIS.items() if request.path.startswith(start)), None)


class Gce(StandIn):
    name = "gce"
    LATENCIES = LATENCIES
    RERUNS_BOOT_SCRIPT = True
    MTU = 1460
    FOREIGN_KIND = "firewall"

    def __init__(self, scale=0.0):
        super().__init__(scale)
        self.quotas = {"cpus": Quota(100_000), "disk_gb": Quota(10**7), "addresses": Quota(250)}
        self.page_size = 500
        self.constraints = []  # the organization policies in force, such as "compute.requireShieldedVm"
        self.catalog, self.compute = Catalog(self), Compute(self)
        self.tokens, self.accounts, self.buckets = Tokens(self), Accounts(self), Buckets(self)
        self.networks, self.subnets = Networks(self.compute), Subnets(self.compute)
        self.firewalls, self.routers = Firewalls(self.compute), Routers(self.compute)
        self.addresses, self.all_disks = Addresses(self.compute), Disks(self.compute)
        self.instances, self.templates = Instances(self.compute), Templates(self.compute)
        self.groups = Groups(self.compute)
        self.networks.add({"name": "default", "autoCreateSubnetworks": True})
        self._folder = tempfile.TemporaryDirectory()
        self._login = Path(self._folder.name, "login.json")
        self._login.write_text(json.dumps(self.tokens.login_file()))
        # Nothing here uses TLS, yet each of Google's clients parses every trusted certificate.
        self._roots = Path(self._folder.name, "roots.pem")
        self._roots.write_text("".join(certifi.contents().partition(END_OF_CERTIFICATE)[:2]))

    def close(self):
        super().close()
        self._folder.cleanup()

    def handle(self, request):
        if request.path == "/token":
            return self.tokens.exchange(request)
        try:
            principal = self.tokens.principal(request)
            if not api_of(request):
                return answer_object(self, principal, request)
            return self._call(api_of(request), request)
        except Refused as refused:
            return self._spell(request, refused)
        except Violation as violation:
            self.violations.append(str(violation))
            return self._spell(request, Refused(400, "invalid", str(violation)))

    def _call(self, api, request):
        path, query, body = unquote(request.path), request.query, request.json()
        method = document(api).find(request.method, path)
        method.check_request(query, body)
        project = path.partition("/projects/")[2].split("/")[0]
        if project not in ("", PROJECT) and "/images/" not in path:
            raise Refused(404, "notFound", f"The resource 'projects/{project}' was not found")
        if (payer := request.headers.get("x-goog-user-project", PROJECT)) != PROJECT:
            message = f"Grant the caller the serviceusage.services.use permission on {payer}."
            raise Refused(403, "forbidden", message)
        if api == "compute":
            reply = self.compute.call(method, path.removeprefix("/compute/v1/"), query, body)
        else:
            reply = (self.buckets if api == "storage" else self.accounts).call(method, query, body)
        method.check_reply(reply)
        return Reply(204) if reply is None else Reply.json(reply)

    def _spell(self, request, refused):
        spellings = {None: refused.xml_reply, "iam": refused.status_reply}
        return spellings.get(api_of(request), refused.reply)()

    def handle_guest(self, vm, request):
        if request.path.startswith("/computeMetadata/"):
            return answer_metadata(self, vm, request)
        subnet = self.subnets.get(
            self.instances.items[vm.name]["networkInterfaces"][0]["subnetwork"]
        )
        if not (
            vm.public_address
            or subnet.get("privateIpGoogleAccess")
            or self.routers.translates(subnet)
        ):
            return None
        try:
            return answer_object(self, self.tokens.principal(request), request)
        except Refused as refused:
            return refused.xml_reply()

    def write_name(self, request):
        if request.method in ("GET", "HEAD") or request.path == "/token":
            return None
        if not api_of(request):
            action = "delete" if request.method == "DELETE" else "create"
            return f"{action} object {bucket_and_key(request)[1]}"
        method = document(api_of(request)).find(request.method, unquote(request.path))
        *_, collection, verb = method.id.split(".")
        if verb in POSTED_READS:
            return None
        kinds = {name: known.kind for name, known in self.compute.collections.items()}
        kinds |= {"buckets": "bucket", "serviceAccounts": "service-account"}
        action = ACTIONS.get(verb, "update")
        name = name_of([*method.path.values()][-1]).partition("@")[0] if method.path else ""
        if action == "create":
            name = request.json().get("name") or request.json().get("accountId")
        return f"{action} {kinds[collection]} {name}"

    def refusal(self, request, mishap):
        limited = 403 if api_of(request) == "compute" else 429
        refused = {
            Mishap.DENIED: Refused(403, "forbidden", "A required permission is denied."),
            Mishap.UNAVAILABLE: Refused(503, "backendError", "The service is unavailable."),
            Mishap.THROTTLED: Refused(limited, "rateLimitExceeded", "Rate Limit Exceeded"),
        }[mishap]
        return self._spell(request, refused)

    def is_metered(self, request):
        return api_of(request) == "compute"

    def env(self):
        return {
            "SCALEOUT_GCE_ENDPOINT": self.url,
            "GOOGLE_APPLICATION_CREDENTIALS": str(self._login),
            "SSL_CERT_FILE": str(self._roots),
        }

    def guest_env(self):
        return {"SCALEOUT_GCE_METADATA": GUEST_URL, "SCALEOUT_GCE_STORAGE": GUEST_URL}

    def provider_block(self):
        return {"gce": {"project": PROJECT, "zone": ZONE}}

    def location_flags(self):
        return ["--provider", "gce", "--project", PROJECT, "--zone", ZONE]

    def machine_type(self, cpus):
        return f"n1-standard-{cpus}"

    def inventory(self):
        found = [
            ("bucket", name, b.resource["generation"]) for name, b in self.buckets.items.items()
        ]
        for email, account in self.accounts.items.items():
            found.append(("service-account", email.partition("@")[0], account["uniqueId"]))
        for subnet in self.subnets.items.values():
            for entry in subnet.get("secondaryIpRanges", []):
                if not subnet.get("description"):  # others go with their subnet
                    name = entry["rangeName"].partition("-id-")[0]
                    found.append(("pod-range", name, entry["rangeName"]))
        for collection in self.compute.collections.values():
            for name, item in collection.items.items():
                if "sourceImage" in item and collection.users[name]:
                    continue  # a boot disk counts only once it has outlived its machine
                group = collection is self.instances and self.groups.group_of(item)
                found.append(
                    (collection.kind, f"{group['name']}/{name}" if group else name, item["id"])
                )
        return sorted(found)

    def vms(self):
        return [self.instances.as_vm(item) for item in self.instances.items.values()]

    def rules(self):
        return list(self.firewalls.rules())

    def objects(self, cluster):
        bucket = self.buckets.of_cluster(cluster)
        return {key: item.content for key, item in bucket.objects.items()} if bucket else {}

    def may(self, vm, action, cluster, key):
        bucket, principal = self.buckets.of_cluster(cluster), principal_of(self, vm)
        needed = {"read": ["get"], "write": ["create", "delete"]}[action]
        return all(bucket.allows(principal, permission, key) for permission in needed)

    def usage(self, metric):
        if metric == "cpus":
            return self.instances.cpus
        if metric == "disk_gb":
            return sum(int(disk["sizeGb"]) for disk in self.all_disks.items.values())
        nics = [item["networkInterfaces"][0] for item in self.instances.items.values()]
        attached = {config.get("natIP") for nic in nics for config in nic.get("accessConfigs", [])}
        reserved = {a["address"] for a in self.addresses.items.values() if "subnetwork" not in a}
        return len((attached | reserved) - {None})

    def set_object(self, cluster, key, content):
        bucket = self.buckets.of_cluster(cluster)
        if content is None:
            bucket.objects.pop(key, None)
        else:
            store(self, bucket, key, content)

    def add_network(self, cidr):
        network = self.networks.add({"name": "theirs", "autoCreateSubnetworks": False, "mtu": 1460})
        subnet = {"name": "theirs", "network": network["selfLink"], "ipCidrRange": cidr}
        self.subnets.vet(subnet)
        self.subnets.add(subnet)
        nats = [{"name": "theirs", "sourceSubnetworkIpRangesToNat": ALL_RANGES}]
        self.routers.add({"name": "theirs", "network": network["selfLink"], "nats": nats})
        return {"gce": self.provider_block()["gce"] | {"network": "theirs", "subnet": "theirs"}}

    def add_foreign(self, kind, name, network="default", description=""):
        if kind == "service-account":
            self.accounts.create(name, {})
        elif kind == "bucket":
            self.buckets.insert({"name": name})
        else:
            collection = next(c for c in self.compute.collections.values() if c.kind == kind)
            item = {"name": name, "description": description} | {
                "firewall": {
                    "network": f"{GLOBAL}/networks/{network}",
                    "allowed": [{"IPProtocol": "icmp"}],
                    "sourceRanges": ["192.0.2.0/30"],
                },
                "network": {"autoCreateSubnetworks": False},
                "disk": {"sizeGb": "10", "type": f"zones/{ZONE}/diskTypes/pd-standard"},
                "address": {},
            }[kind]
            collection.vet(item)
            collection.add(item)

    def add_blocker(self, cluster):
        name = f"k8s-fw-{cluster}"
        self.add_foreign("firewall", name, cluster, json.dumps({"kubernetes.io/cluster": cluster}))
        return name

    def remove(self, kind, name):
        if kind == "bucket":
            del self.buckets.items[name]
            return
        collection = next(c for c in self.compute.collections.values() if c.kind == kind)
        collection.drop(collection.items[name_of(name)])
