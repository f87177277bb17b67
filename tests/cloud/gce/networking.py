"""Networks, subnets, firewalls, routers with NAT, and reserved addresses."""

import re
from ipaddress import ip_address, ip_network

from ..model import PUBLIC_RANGE, Rule
from .catalog import GLOBAL, REGIONAL, name_of, path_of
from .compute import Collection, check_fingerprint
from .errors import Failed, Refused, not_ready, require

PROTOCOLS = "tcp|udp|icmp|esp|ah|ipip|sctp|all|[0-9]{1,3}"
NAME = "[a-z]([-a-z0-9]{0,61}[a-z0-9])?"
ALL_RANGES = "ALL_SUBNETWORKS_ALL_IP_RANGES"


def cidr(text):
    try:
        return ip_network(text)
    except ValueError:
        return require(False, f"Invalid IP CIDR range: {text}")


def ranges_of(subnet):
    secondary = [entry["ipCidrRange"] for entry in subnet.get("secondaryIpRanges", [])]
    return [cidr(text) for text in [subnet["ipCidrRange"], *secondary]]


class Networks(Collection):
    name, kind, scope = "networks", "network", GLOBAL

    def vet(self, item):
        require("autoCreateSubnetworks" in item, "Legacy networks can no longer be created.")
        require(1300 <= item.setdefault("mtu", 1460) <= 8896, "Invalid value for field 'mtu'.")


class InNetwork(Collection):
    def vet(self, item):
        item["network"] = self.sibling("networks").ready(item["network"])["selfLink"]

    def references(self, item):
        return [item["network"]]

    def beside(self, item):
        """The other items of this collection in the same network."""
        others = (other for other in self.items.values() if other["name"] != item["name"])
        return [other for other in others if other["network"] == item["network"]]


class Subnets(InNetwork):
    name, kind, scope = "subnetworks", "subnet", REGIONAL
    one_at_a_time = False  # Google sometimes refuses a subnet while a sibling is being made

    def vet(self, item):
        super().vet(item)
        if self.one_at_a_time:
            self.require_calm(item)
        require(8 <= ranges_of(item)[0].prefixlen <= 29, "The primary range must be /8 to /29.")
        taken = [known for other in self.beside(item) for known in ranges_of(other)]
        for new in ranges_of(item):
            clash = next((known for known in taken if known.overlaps(new)), None)
            require(not clash, f"Invalid IPCidrRange: {new} conflicts with {clash}.")
            taken.append(new)
        for entry in item.get("secondaryIpRanges", []):
            require(re.fullmatch(NAME, entry["rangeName"]), "Invalid name of a secondary range.")
        item["fingerprint"] = self.compute.fingerprint()

    def require_calm(self, item):
        if any(path_of(other["selfLink"]) in self.compute.busy for other in self.beside(item)):
            raise not_ready(path_of(item["network"]))

    def on_patch(self, item, request):
        check_fingerprint(request.get("fingerprint"), item["fingerprint"])
        old = item.get("secondaryIpRanges", [])
        ranges = request.get("secondaryIpRanges", old)
        removed = [ip_network(entry["ipCidrRange"]) for entry in old if entry not in ranges]
        require(not removed or all(entry in old for entry in ranges), "Add or remove, not both.")
        for vm in self.sibling("instances").items.values():
            for alias in vm["networkInterfaces"][0].get("aliasIpRanges", []):
                if any(gone.overlaps(cidr(alias["ipCidrRange"])) for gone in removed):
                    message = f"The range is already being used by '{path_of(vm['selfLink'])}'"
                    raise Refused(400, "resourceInUseByAnotherResource", message)
        new = item | {"secondaryIpRanges": ranges}
        self.vet(new)
        return self.change(item, "patch", lambda: item.update(new))


class Firewalls(InNetwork):
    name, kind, scope = "firewalls", "firewall", GLOBAL

    def vet(self, item):
        super().vet(item)
        require(item.get("allowed"), "Exactly one of allowed and denied must be given.")
        for allowed in item["allowed"]:
            protocol = allowed.get("IPProtocol", "")
            require(re.fullmatch(PROTOCOLS, protocol), f"Invalid protocol '{protocol}'.")
            for port in allowed.get("ports", []):
                require(protocol in ("tcp", "udp", "sctp"), f"{protocol} has no ports.")
                require(re.fullmatch(r"\d+(-\d+)?", port), f"Invalid port '{port}'.")
        for source in item.get("sourceRanges", []):
            cidr(source)
        # The trap of a rule with no source: it opens the ports to everybody.
        if not item.get("sourceRanges") and not item.get("sourceTags"):
            item["sourceRanges"] = ["0.0.0.0/0"]
        for field, default in {"direction": "INGRESS", "priority": 1000, "disabled": False}.items():
            item.setdefault(field, default)

    def on_update(self, item, request):
        new = {key: value for key, value in request.items() if key[0] != "$" and key != "requestId"}
        self.vet(new)
        require(new["network"] == item["network"], "A firewall cannot move to another network.")
        new |= {"id": item["id"], "selfLink": item["selfLink"]}
        return self.change(item, "update", lambda: self.items.update({item["name"]: new}))

    def rules(self):
        for firewall in self.items.values():
            if firewall["disabled"]:
                continue
            sources = [nic["networkIP"] for _, nic in self._tagged(firewall, "sourceTags", False)]
            sources = tuple(sources + firewall.get("sourceRanges", []))
            targets = tuple(vm["id"] for vm, _ in self._tagged(firewall, "targetTags", True))
            for allowed in firewall["allowed"]:
                yield Rule(allowed["IPProtocol"], tuple(allowed.get("ports", [])), sources, targets)

    def _tagged(self, firewall, field, default):
        for vm in self.sibling("instances").items.values():
            nic, tags = vm["networkInterfaces"][0], vm.get("tags", {}).get("items", [])
            matches = set(firewall[field]) & set(tags) if firewall.get(field) else default
            if matches and nic["network"] == firewall["network"]:
                yield vm, nic


class Routers(InNetwork):
    name, kind, scope = "routers", "router", REGIONAL

    def vet(self, item):
        super().vet(item)
        self.sibling("subnetworks").require_calm(item | {"name": None})
        nats = [nat for router in [item, *self.beside(item)] for nat in router.get("nats", [])]
        covers_all = any(nat["sourceSubnetworkIpRangesToNat"] == ALL_RANGES for nat in nats)
        require(len(nats) < 2 or not covers_all, f"A NAT for {ALL_RANGES} must be the only one.")
        for nat in item.get("nats", []):
            require(nat.get("natIpAllocateOption") == "AUTO_ONLY", "natIps must be given.")
            listed = nat["sourceSubnetworkIpRangesToNat"] == "LIST_OF_SUBNETWORKS"
            require(listed == bool(nat.get("subnetworks")), "List subnets only with that option.")
            mapping = nat.get("enableEndpointIndependentMapping")
            require(not (mapping and nat.get("enableDynamicPortAllocation")), "Choose one mode.")
            for entry in nat.get("subnetworks", []):
                entry["name"] = self.sibling("subnetworks").ready(entry["name"])["selfLink"]

    def references(self, item):
        listed = [entry for nat in item.get("nats", []) for entry in nat.get("subnetworks", [])]
        return [item["network"], *(entry["name"] for entry in listed)]

    def translates(self, subnet):
        """Whether machines of this subnet reach the internet without an address of their own."""
        return any(
            nat["sourceSubnetworkIpRangesToNat"] == ALL_RANGES
            or subnet["name"] in [name_of(entry["name"]) for entry in nat["subnetworks"]]
            for router in self.beside(subnet | {"name": None})
            for nat in router.get("nats", [])
        )


class Addresses(Collection):
    name, kind, scope = "addresses", "address", REGIONAL

    def vet(self, item):
        item.pop("labels", None)  # they can be set only afterwards
        if item.setdefault("addressType", "EXTERNAL") == "INTERNAL":
            subnet = self.sibling("subnetworks").ready(item["subnetwork"])
            item["subnetwork"] = subnet["selfLink"]
            inside = ip_address(item["address"]) in ranges_of(subnet)[0]
            require(inside, "The requested address is outside the subnet.")

    def admit(self, item):
        if item["addressType"] == "EXTERNAL":
            self.compute.charge(addresses=1)
            item["address"] = self.free_address()
        elif self.holding(item["address"]) or self.sibling("instances").has(item):
            message = f"IP '{item['address']}' is already being used by another resource."
            raise Failed(400, "IP_IN_USE_BY_ANOTHER_RESOURCE", message)
        item["status"] = "RESERVED"

    def references(self, item):
        return [item["subnetwork"]] if "subnetwork" in item else []

    def free_address(self):
        taken = {item["address"] for item in self.items.values()}
        for vm in self.sibling("instances").items.values():
            taken |= {c.get("natIP") for c in vm["networkInterfaces"][0].get("accessConfigs", [])}
        for address in map(str, ip_network(PUBLIC_RANGE).hosts()):
            if address not in taken:
                return address
        raise Failed(503, "IP_SPACE_EXHAUSTED", "No public address is left.")

    def holding(self, address):
        return next((item for item in self.items.values() if item["address"] == address), None)
