"""What a repair needs to know from Mizar's objects. It only reads."""

from __future__ import annotations

from collections.abc import Iterable

from damage import Machine, host_endpoints
from kube import Object, Partition, name
from survey import has_controller, networked_pods

PLURALS = ["endpoints", "bouncers", "dividers", "subnets", "vpcs", "droplets"]


def first(obstacles: Iterable[str | None]) -> str | None:
    return next(filter(None, obstacles), None)


def half_connected(tp: Partition, connected: set[str]) -> list[Object]:
    """A pod that is being connected while its bouncer moves goes on sending to the old place."""
    late = {
        e["spec"].get("pod") for e in tp.mizar("endpoints") if e["metadata"]["uid"] not in connected
    }
    return [pod for pod in networked_pods(tp, None) if name(pod) in late and has_controller(pod)]


def droplet_of(item: Object) -> str:
    return str(item["spec"].get("droplet"))


def unprovisioned(tp: Partition, machines: list[Machine]) -> str | None:
    """The first thing that this partition still lacks, on its own or on these machines."""
    objects = {plural: tp.mizar(plural) for plural in PLURALS}
    hosts = host_endpoints(objects.pop("endpoints"))
    for plural, items in objects.items():
        for item in items:
            if item["spec"].get("status") != "Provisioned":
                return f"{name(item)} among the {plural} of {tp.name}"
    networks = tp.each("/apis/arktos.futurewei.com/v1/tenants/all/networks")
    vpcs = {"vpc0"} | {
        network["spec"]["vpcID"]
        for network in networks
        if network["spec"].get("type") == "mizar" and "deletionTimestamp" not in network["metadata"]
    }
    ready = {
        (droplet_of(e), e["spec"]["vpc"]) for e in hosts if e["spec"]["status"] == "Provisioned"
    }
    return first(
        f"the host endpoint of {vpc} of {tp.name} on {machine.name}"
        for machine in machines
        for vpc in sorted(vpcs)
        if machine.serves(tp.name) and (machine.name, vpc) not in ready
    )
