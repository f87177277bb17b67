"""The largest cluster against stand-ins that refuse requests beyond a rate."""

import json
import re

from .measure import Findings
from .workshop import CLOUDS, DOWN, NO_CHANGE_PLAN, UP, layout, stand_in

# EC2's documented bucket for one API's reads. Here all APIs but storage share a single one.
BURST, PER_SECOND = 100, 20
SMALL, LARGEST = 2, 64
PAGE_TOKEN = re.compile(rb"\b(NextToken|pageToken|continuation-token)=")


def is_further_page(call):
    asked = call.request.target.encode() + b" " + call.request.body
    return call.status == 200 and PAGE_TOKEN.search(asked) is not None


def life_cycle(workshop, name, size, found):
    """Returns the resources of the no-change plan, its requests less further pages, and refusals."""
    with stand_in(name) as cloud:
        start = cloud.inventory()
        cloud.throttle(BURST, PER_SECOND)
        operator = workshop.operator(cloud, layout(size))
        for command in (UP, NO_CHANGE_PLAN, DOWN):
            logged, throttled = len(cloud.log), cloud.throttled
            run = operator.time(*command)
            refused = cloud.throttled - throttled
            answered = len(cloud.log) - logged - refused
            pages = sum(map(is_further_page, cloud.log[logged:]))
            figures = [f"{run.seconds:.1f}", answered, pages, refused]
            found.details.append([name, f"{size} x {size}", command[0], *figures])
            if command == NO_CHANGE_PLAN:
                resources, reads = len(json.loads(run.output)["resources"]), answered - pages
        cloud.settle()
        found.require(cloud.inventory() == start, f"`down` left resources on {name}")
        return resources, reads, cloud.throttled


def throttled(workshop):
    """Run once: its figures are counts."""
    columns = ["Cloud", "Size", "Command", "Wall s", "Answered", "Further pages", "Throttled"]
    found = Findings(columns)
    said = []
    for name in CLOUDS:
        few, few_reads, _ = life_cycle(workshop, name, SMALL, found)
        many, reads, refused = life_cycle(workshop, name, LARGEST, found)
        found.require(refused > 0, f"{name} never throttled, so the run shows nothing")
        # The stand-ins' pages are tiny on purpose, so further ones do not count.
        grew = f"{name} reads {reads - few_reads} times more for {many - few} more resources"
        found.require(reads - few_reads < (LARGEST - SMALL) / 10, grew)
        said.append(f"{name} plans {many} resources in {reads} reads ({few} in {few_reads})")
    found.summary = f"finishes; {', '.join(said)}"
    return found
