"""Longest paths through a plan's JSON."""

from collections import defaultdict
from graphlib import TopologicalSorter


def longest(plan, weight, backwards=False):
    """The weight of the heaviest chain of resources, and the kinds on it, in order."""
    kinds = {resource["id"]: resource["kind"] for resource in plan["resources"]}
    waits_for = defaultdict(list, {id: [] for id in kinds})
    for resource in plan["resources"]:
        for needed in resource["dependsOn"]:
            later, earlier = (needed, resource["id"]) if backwards else (resource["id"], needed)
            waits_for[later].append(earlier)
    best = {}
    for id in TopologicalSorter(waits_for).static_order():
        total, chain = max((best[earlier] for earlier in waits_for[id]), default=(0, []))
        best[id] = total + weight(kinds[id]), [*chain, kinds[id]]
    return max(best.values())


def critical_path(plan, cloud, command):
    """In the stand-in's unscaled seconds. `down` takes the plan's edges in reverse."""
    if command == "up":
        return longest(plan, lambda kind: cloud.LATENCIES.get(kind, 0))
    return longest(plan, lambda kind: deletion_latency(cloud, kind), backwards=True)


def deletion_latency(cloud, kind):
    if cloud.name == "aws":
        return cloud.LATENCIES.get(f"delete {kind}", 0)
    # Compute's operations take as long either way. IAM's latency is that of a new account.
    return 0 if kind == "service-account" else cloud.LATENCIES.get(kind, 0)
