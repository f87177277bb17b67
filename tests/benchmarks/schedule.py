"""`up` and `down` on the stand-ins, against the plan's critical path and a model of kube-up."""

from collections import defaultdict

from ..cloud.gce import Gce
from .measure import Findings, median, span
from .paths import critical_path
from .workshop import CLOUDS, DOWN, UP, layout, stand_in

SIZES = (2, 10)
NEAR_ENOUGH = 1.15
SPEED_UP = {2: 5, 10: 20}
PROXY_SLEEP = 150  # seconds that kube-up sleeps, without a check, after it makes the proxy


def life_cycles(workshop, name, size):
    """For `up` and for `down`: the median run, and the critical path in unscaled seconds."""
    if (name, size) not in workshop.measured:
        runs = defaultdict(list)
        for _ in workshop.repeats:
            with stand_in(name, workshop.options.scale) as cloud:
                operator = workshop.operator(cloud, layout(size))
                plan = operator.offline_plan("--machines-only")
                for command in (UP, DOWN):
                    runs[command[0]].append(operator.time(*command))
        workshop.measured[name, size] = {
            command: (median(each), critical_path(plan, cloud, command)[0])
            for command, each in runs.items()
        }
    return workshop.measured[name, size]


def against_critical_path(workshop):
    found = Findings(["Cloud", "Size", "Command", "Critical path s", "Wall s", "CPU s", "Ratio"])
    ratios = []
    for name in CLOUDS:
        for size in SIZES:
            for command, (run, path) in life_cycles(workshop, name, size).items():
                path *= workshop.options.scale
                ratios.append(run.seconds / path)
                figures = [f"{x:.2f}" for x in (path, run.seconds, run.cpu_seconds, ratios[-1])]
                found.details.append([name, f"{size} x {size}", command, *figures])
                found.require(
                    ratios[-1] <= NEAR_ENOUGH,
                    f"{name} `{command}` at {size} x {size} is {run.seconds - path:.1f} s over, "
                    f"with {run.cpu_seconds:.1f} s of CPU",
                )
    found.summary = f"{span(ratios)} x, with latencies scaled by {workshop.options.scale}"
    return found


def kube_up_writes(tps, rps):
    """The 7 + 6T + 10R calls that kube-up.sh blocks on, in order. Adding NAT changes the router."""
    reserve = ["disk", "address", "address"]
    master = ["instance", "firewall", "firewall"]
    nodes = ["firewall", "template", "template", "group"]
    network, proxy = ["network", "subnet", "router", "change"], ["address", "address", "instance"]
    return network + reserve * (tps + rps) + master * tps + (master + nodes) * rps + proxy


def kube_down_writes(tps, rps):
    """The 9 + 4T + 7R deletions of kube-down.sh. A parallel batch counts once."""
    machine, nodes = ["instance", "address", "address", "firewall"], ["group", *["template"] * 2]
    network = ["firewall", "router", "firewall", "subnet", "network"]
    return machine + nodes * rps + machine * (tps + rps) + network


def against_kube_up(workshop):
    """Neither side counts boots. Nor does the model count kube-up's reads, polls or SSH calls."""
    columns = ["Size", "Command", "Serial writes", "Model s", "scaleout s", "Faster", "At best"]
    found, said = Findings(columns), defaultdict(list)
    models = {"up": (kube_up_writes, PROXY_SLEEP), "down": (kube_down_writes, 0)}
    scale = workshop.options.scale
    for size in SIZES:
        for command, (run, path) in life_cycles(workshop, Gce.name, size).items():
            schedule, sleep = models[command]
            writes = schedule(size, size)
            model = (sum(Gce.LATENCIES[kind] for kind in writes) + sleep) * scale
            faster, at_best = model / run.seconds, model / (path * scale)
            figures = [f"{x:.1f}" for x in (model, run.seconds, faster, at_best)]
            found.details.append([f"{size} x {size}", command, len(writes), *figures])
            said[command].append(f"{faster:.1f} x")
            found.require(
                faster >= SPEED_UP[size],
                f"`{command}` at {size} x {size}, where the critical path allows {at_best:.1f} x",
            )
    found.summary = "; ".join(f"`{command}` {' and '.join(each)}" for command, each in said.items())
    return found
