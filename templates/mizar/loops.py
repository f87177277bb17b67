"""Keeps packets for absent pods from circling between a subnet's bouncer and its divider.

From such a packet the divider's machine learns a wrong host for the sender, or for the service that
it answers for, and its pods then cannot reach that address. An API server sends them to every pod
that has gone without closing its connection. The machine learns only while it has a route to the
subnet, which nothing else uses unless the VPC has other subnets.
"""

from __future__ import annotations

import json
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, replace

from damage import Machine, host_endpoints
from kube import Object, Partition, name

TRANSIT = "/trn_bin/transit"
# Any packet from a master corrects what a divider's machine has wrongly learnt about it.
GREET = """
import contextlib, json, socket, sys
for link, address in json.loads(sys.argv[1]):
    with socket.socket(type=socket.SOCK_DGRAM) as sender, contextlib.suppress(OSError):
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, link.encode())
        sender.sendto(b"", (address, 9))
"""


@dataclass(frozen=True)
class Route:
    """From a divider to a subnet. It compares unequal once the operator may have set it anew."""

    machine: Machine
    # Of the subnet, as Mizar's tool takes it.
    description: str
    is_needed: bool
    generations: tuple[int, ...]


def routes(tp: Partition, machines: list[Machine]) -> dict[str, Route]:
    """Those of the dividers on these machines, by partition, divider and subnet."""
    by_name = {machine.name: machine for machine in machines}
    vpcs: dict[str, dict[str, list[Object]]] = {}
    for bouncer in placed(tp, "bouncers", ["vpc", "net", "ip", "nip", "prefix", "vni"]):
        spec = bouncer["spec"]
        vpcs.setdefault(spec["vpc"], {}).setdefault(spec["net"], []).append(bouncer)
    found = {}
    for divider in placed(tp, "dividers", ["vpc", "droplet"]):
        machine = by_name.get(divider["spec"]["droplet"])
        if not machine:
            continue
        subnets = vpcs.get(divider["spec"]["vpc"], {})
        for subnet, bouncers in subnets.items():
            generations = tuple(each["metadata"]["generation"] for each in [divider, *bouncers])
            route = Route(machine, describe(bouncers), len(subnets) > 1, generations)
            found[f"{tp.name}/{name(divider)}/{subnet}"] = route
    return found


def placed(tp: Partition, plural: str, fields: list[str]) -> list[Object]:
    return [
        item
        for item in tp.mizar(plural)
        if item["spec"].get("status") == "Provisioned" and all(map(item["spec"].get, fields))
    ]


def describe(bouncers: list[Object]) -> str:
    spec = bouncers[0]["spec"]
    switches = sorted({bouncer["spec"]["ip"] for bouncer in bouncers})
    subnet = {"tunnel_id": str(spec["vni"]), "nip": spec["nip"], "prefixlen": str(spec["prefix"])}
    return json.dumps({**subnet, "switches_ips": switches})


def settle_routes(
    tp: Partition, machines: list[Machine], settled: dict[str, Route], tell: Callable[[], None]
) -> bool:
    """Brings `settled` up to date, and returns whether that changed a route."""
    due = {key: each for key, each in routes(tp, machines).items() if settled.get(key) != each}
    if not due:
        return False
    interfaces = {name(droplet): droplet["spec"]["itf"] for droplet in tp.mizar("droplets")}
    has_changed = False
    for key, route in due.items():
        changes = [route]
        former = settled.get(key, route).machine
        if former != route.machine and former in machines:
            # The operator may have set it there once more, while bouncer and divider moved together.
            changes.append(replace(route, machine=former, is_needed=False))
        if all(settle(each, interfaces.get(each.machine.name, "")) for each in changes):
            settled[key], has_changed = route, True
        tell()
    return has_changed


def settle(route: Route, interface: str) -> bool:
    """Sets it even if it is to go, because the removal of an absent route fails."""
    try:
        for verb in ["update-net"] if route.is_needed else ["update-net", "delete-net"]:
            command = [TRANSIT, "-s", route.machine.address, verb, "-i", interface]
            subprocess.run(
                [*command, "-j", route.description], check=True, capture_output=True, timeout=10
            )
    except (OSError, subprocess.SubprocessError) as error:
        print(f"cannot change a route on {route.machine.name}: {error}", flush=True)
        return False
    return True


def greeting(tp: Partition) -> list[str]:
    """The command for a master. The link into a VPC has the same name on every machine."""
    links = {e["spec"]["vpc"]: e["spec"]["itf"] for e in host_endpoints(tp.mizar("endpoints"))}
    dividers = (divider["spec"] for divider in tp.mizar("dividers"))
    targets = [(links[d["vpc"]], d["ip"]) for d in dividers if d["vpc"] in links and d.get("ip")]
    return ["python3", "-c", GREET, json.dumps(targets)]
