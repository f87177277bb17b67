"""The same AWS resources by scaleout and by OpenTofu, in turn, against one moto server."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import urllib.request
from collections import defaultdict
from pathlib import Path

from ..cloud.test_moto import DEBIAN, Moto
from ..support.cli import REPOSITORY
from . import variables
from .measure import Findings, Skipped, median, span, timed
from .workshop import DOWN, NO_CHANGE_PLAN, UP, layout, only_loopback

PACKAGES = ["opentofu", "terraform-provider-aws=6.46.0"]
DELAY = 0.1
DEFAULT, RAISED = 10, 100
STEPS = {
    "create": (UP, ["apply", "-auto-approve"]),
    "plan": (NO_CHANGE_PLAN, ["plan"]),
    "destroy": (DOWN, ["destroy", "-auto-approve"]),
}


def install():
    prefix = Path(os.environ["SCALEOUT_CACHE"], "opentofu")
    if not (prefix / "bin/tofu").exists():
        if not shutil.which("micromamba"):
            raise Skipped("needs micromamba, to install OpenTofu from conda-forge")
        command = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *PACKAGES]
        subprocess.run(command, check=True, stdout=sys.stderr)
    return prefix


@contextlib.contextmanager
def moto_server(folder):
    """The server as reached at once, and as reached with a delay."""
    (folder / "amis.json").write_text(json.dumps([DEBIAN]))
    command = [sys.executable, "-m", f"{__package__}.moto_server", str(DELAY)]
    env = {"PATH": os.environ["PATH"], "MOTO_AMIS_PATH": str(folder / "amis.json")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=REPOSITORY, env=env, **pipes) as server:
        yield [Moto(f"http://127.0.0.1:{port}") for port in server.stdout.readline().split()]


def reset(moto):
    """Moto keeps what was deleted, and would grow slower. Returns what an empty account holds."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    direct.open(f"{moto.url}/moto-api/reset", data=b"").close()
    return moto.inventory()


class Tofu:
    def __init__(self, prefix, folder, moto, cluster):
        self.program, self.folder = prefix / "bin/tofu", folder
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), **moto.env()}
        self.env["HTTP_PROXY"] = moto.url  # for S3 Control; see cluster.tf
        shutil.copy(Path(__file__).with_name("cluster.tf"), folder)
        values = {"endpoint": moto.url, "cluster": cluster}
        (folder / "terraform.tfvars.json").write_text(json.dumps(values))
        self.time("init", f"-plugin-dir={prefix / 'plugins'}")

    def time(self, *arguments):
        return timed([self.program, *arguments, "-no-color"], self.folder, self.env)


def life_cycle(moto, run, built):
    """Each step's run. Whichever tool it is must make what `built` counts, and remove it all."""
    empty, runs = reset(moto), {}
    for step, expected in zip(STEPS, (built, built, empty), strict=True):
        runs[step] = done = run(step)
        figures = f"{done.seconds:.1f} s, {done.cpu_seconds:.1f} s of CPU, {done.megabytes:.0f} MB"
        print(f"    {step}: {figures}", file=sys.stderr)
        if (found := moto.inventory()) != expected:
            raise RuntimeError(f"after {step}, moto holds {found} and not {expected}")
    return runs


def measure(workshop, prefix):
    """Runs by delay, step and tool. OpenTofu goes by its parallelism, and scaleout by None."""
    runs = defaultdict(list)
    with only_loopback(), moto_server(workshop.folder()) as (moto, delayed):
        # This first cluster also has moto load its services.
        sample = workshop.operator(moto, layout(2))
        sample.time(*UP)
        built, cluster = moto.inventory(), variables.read(moto, sample.plan())
        for delay, reached in ((0, moto), (DELAY, delayed)):
            operator = workshop.operator(reached, layout(2))
            tofu = Tofu(prefix, workshop.folder(), reached, cluster)
            tools = {None: lambda step, user=operator: user.time(*STEPS[step][0])}
            for n in (DEFAULT, RAISED):
                tools[n] = lambda step, n=n, t=tofu: t.time(*STEPS[step][1], f"-parallelism={n}")
            for _ in workshop.repeats:
                for tool, run_step in tools.items():
                    name = f"OpenTofu at parallelism {tool}" if tool else "scaleout"
                    print(f"  {name}, {delay} s of delay", file=sys.stderr)
                    for step, run in life_cycle(moto, run_step, built).items():
                        runs[delay, step, tool].append(run)
    return {key: median(each) for key, each in runs.items()}


def compare(workshop):
    runs = measure(workshop, install())
    columns = ["Delay ms", "Step", "scaleout s (CPU)", "OpenTofu s (CPU)"]
    found = Findings([*columns, f"At parallelism {RAISED}", "scaleout MB", "OpenTofu MB"])
    ratios = defaultdict(list)
    for delay in (0, DELAY):
        for step in STEPS:
            ours, theirs, raised = each = [runs[delay, step, n] for n in (None, DEFAULT, RAISED)]
            times = [f"{run.seconds:.1f} ({run.cpu_seconds:.1f})" for run in each]
            memory = [f"{run.megabytes:.0f}" for run in (ours, theirs)]
            found.details.append([f"{delay * 1000:.0f}", step, *times, *memory])
            for what, ratio, wanted in [
                ("speed", theirs.seconds / ours.seconds, 2),
                ("speed against raised parallelism", raised.seconds / ours.seconds, 1),
                ("memory", theirs.megabytes / ours.megabytes, 10),
            ]:
                ratios[what].append(ratio)
                found.require(ratio >= wanted, f"{what} of {step} at {delay} s is {ratio:.1f} x")
    faster, than_raised, smaller = (span(each, 1) for each in ratios.values())
    found.summary = f"{faster} x faster, {than_raised} x against raised; {smaller} x less memory"
    return found
