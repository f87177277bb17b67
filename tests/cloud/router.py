"""A cloud's network in one namespace: routing, source checks, firewall and public addresses.

Machines share no link, so every packet between two of them passes the rules. There is no default
route: whatever is not a machine, the operator or the guest address is unreachable.
"""

import ipaddress
import itertools
import re
import socket
from pathlib import Path

from .bare.tap import Tap
from .model import GUEST_HOST, OPERATOR_RANGE, PUBLIC_RANGE
from .namespace import Namespace

OPERATOR = str(ipaddress.ip_network(OPERATOR_RANGE)[1])
STRANGER = "198.18.0.1"  # a second address of the operator's computer, outside allowedCidrs
LINK_LOCAL = "169.254.0.0/16"  # where real clouds have their metadata; no machine may ask there


class Router:
    def __init__(self, outside, mtu):
        self._namespace, self._mtu = Namespace(), mtu
        self._links, self._numbers, self._ruleset = {}, itertools.count(), None
        self._outside, self._has_vpn = outside, False
        with self._namespace.entered(), open("/proc/sys/net/ipv4/ip_forward", "w") as forwarding:
            forwarding.write("1")
        self._namespace.ip(
            f"link add uplink type veth peer name cloud netns {outside.path}",
            f"address add {GUEST_HOST}/32 dev uplink",
            "link set uplink up",
            f"route add {OPERATOR} dev uplink",
            f"route add {STRANGER} dev uplink",
        )
        outside.ip(
            f"address add {OPERATOR}/32 dev cloud",
            f"address add {STRANGER}/32 dev cloud",
            "link set cloud up",
            f"route add {PUBLIC_RANGE} via {GUEST_HOST} dev cloud onlink src {OPERATOR}",
        )
        self.enforce([], [])

    def open_vpn(self, cidr):
        """Give the operator's computer a route to internal addresses. The rules still apply."""
        self._outside.ip(f"route add {cidr} via {GUEST_HOST} dev cloud onlink src {OPERATOR}")
        self._has_vpn = True

    def close(self):
        self._namespace.ip("link delete uplink")
        self._namespace.close()

    def guest_listener(self, port=80):
        with self._namespace.entered():
            listener = socket.socket()
        listener.bind((GUEST_HOST, port))
        return listener

    def plug(self, vm):
        """A new namespace with the machine's interface in it, set up as DHCP would leave it."""
        inside, link = Namespace(), f"vm{next(self._numbers)}"
        gateway = ipaddress.ip_network(vm.subnet)[1]
        self._namespace.ip(
            f"link add {link} mtu {self._mtu} type veth"
            f" peer name ens4 mtu {self._mtu} netns {inside.path}"
        )
        self._route(vm, link)
        inside.ip(
            f"address add {vm.address}/32 dev ens4",
            "link set ens4 up",
            f"route add {gateway} dev ens4",
            f"route add default via {gateway} dev ens4",
        )
        return inside

    def plug_tap(self, vm, sees_subnet):
        """A tap device with DHCP. With `sees_subnet` the lease has the subnet's mask, not /32."""
        link = f"vm{next(self._numbers)}"
        with self._namespace.entered():
            tap = Tap(link, vm, self._mtu, sees_subnet)
            Path(f"/proc/sys/net/ipv4/conf/{link}/proxy_arp").write_text("1")
            Path(f"/proc/sys/net/ipv4/neigh/{link}/proxy_delay").write_text("0")
        self._route(vm, link)
        return tap

    def _route(self, vm, link):
        routes = [f"route add {vm.address} dev {link}"]
        if vm.pod_block:
            routes.append(f"route add {vm.pod_block} via {vm.address} dev {link} onlink")
        self._namespace.ip(
            f"address add {ipaddress.ip_network(vm.subnet)[1]}/32 dev {link}",
            f"link set {link} mtu {self._mtu} up",
            *routes,
        )
        self._links[vm.id] = link

    def unplug(self, vm):
        self._namespace.ip(f"link delete {self._links.pop(vm.id)}")

    def enforce(self, vms, rules):
        plugged = {vm.id: vm for vm in vms if vm.id in self._links}
        ruleset = _ruleset(plugged, self._links, rules, self._has_vpn)
        if ruleset != self._ruleset:
            self._namespace.run("nft", "-f", "-", text=ruleset)
            self._ruleset = ruleset

    def dropped(self):
        """Each flow that a rule or source check stopped, as "source . destination . port"."""
        return self._flows("dropped")

    def link_local_flows(self):
        """The same for packets to `LINK_LOCAL`, which end here."""
        return self._flows("link_local")

    def _flows(self, name):
        listed = self._namespace.run("nft", "list", "set", "ip", "cloud", name)
        return re.findall(r"[\d.]+ \. [\d.]+ \. \d+", listed)


def _ruleset(vms, links, rules, has_vpn):
    drop, flow = "jump refuse", "{ ip saddr . ip daddr . th dport }"
    source_checks = [
        f'iifname "{links[vm.id]}" ip saddr != {_set(_addresses(vm))} {drop}'
        for vm in vms.values()
        if vm.checks_source
    ]
    public = [
        f'iifname "uplink" ip daddr {vm.public_address} dnat to {vm.address}'
        for vm in vms.values()
        if vm.public_address
    ]
    admitted = [
        "" if has_vpn else f'iifname "uplink" ct status ! dnat {drop}',
        "ct state established,related accept",
        *filter(None, (_admit(rule, vms) for rule in rules)),
        drop,
    ]
    chains = {
        "refuse": [f"add @dropped {flow}", "drop"],
        "sources": [
            "type filter hook prerouting priority raw",
            f"ip daddr {LINK_LOCAL} add @link_local {flow} drop",
            "ip saddr 0.0.0.0 udp dport 67 accept",  # DHCP
            *source_checks,
        ],
        "public": ["type nat hook prerouting priority dstnat", *public],
        "replies": ["type nat hook postrouting priority srcnat"],
        "firewall": ["type filter hook forward priority filter", *admitted],
    }
    # Flushing a table keeps its sets, and so what was dropped before.
    lines = ["add table ip cloud", "flush table ip cloud", "table ip cloud {"]
    for name in ("dropped", "link_local"):
        lines.append(f"set {name} {{ type ipv4_addr . ipv4_addr . inet_service; flags dynamic; }}")
    for name, statements in chains.items():
        lines += [f"chain {name} {{", *statements, "}"]
    return "\n".join([*lines, "}", ""])


def _admit(rule, vms):
    targets = [address for id in rule.targets if id in vms for address in _addresses(vms[id])]
    if not targets or not rule.sources:
        return None
    protocol = "" if rule.protocol == "all" else f"meta l4proto {rule.protocol}"
    ports = f"th dport {{ {', '.join(rule.ports)} }}" if rule.ports else ""
    return f"ip saddr {_set(rule.sources)} ip daddr {_set(targets)} {protocol} {ports} accept"


def _addresses(vm):
    return [vm.address, vm.pod_block] if vm.pod_block else [vm.address]


def _set(ranges):
    merged = ipaddress.collapse_addresses(map(ipaddress.ip_network, ranges))
    return f"{{ {', '.join(map(str, merged))} }}"
