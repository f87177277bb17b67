"""A warm `up` on this host, against the time that its machines need until DNS answers."""

import contextlib
import os
import statistics
import subprocess
import sys
import time

import yaml

from ..live.host import Host
from ..support.cli import BINARY, PROFILES, REPOSITORY, Scaleout
from .measure import Findings, Skipped, require_root, timed

NEAR_ENOUGH = 1.25


def up_and_down(workshop, profile):
    """Seconds until the first machine starts, from then until all DNS answers, and to the end."""
    user = Scaleout(workshop.folder())
    user.write(yaml.safe_dump(profile))
    user.run("prepare", timeout=1800)
    partitions = user.json("plan", "--offline")["partitions"]
    ranges = [each["serviceCidr"] for each in partitions if "serviceCidr" in each]
    with contextlib.closing(Host()) as host:
        user.prefix = host.prefix_in(user.folder)
        command = [*host.prefix_in(REPOSITORY), sys.executable, "-m", f"{__package__}.dns_watch"]
        watch = subprocess.Popen([*command, *ranges], stdout=subprocess.PIPE, text=True)
        watch.stdout.readline()
        try:
            began = time.time()
            run = timed([BINARY, "up", "--yes"], user.folder, user.env, user.prefix)
        finally:
            user.run("down", "--yes")
    events = [line.split() for line in watch.communicate()[0].splitlines()]
    started, answered = (
        [float(at) - began for what, at in events if what == wanted]
        for wanted in ("started", "answered")
    )
    if len(answered) != len(ranges):
        raise RuntimeError(f"`up` passed, but {len(answered)} of {len(ranges)} DNS were heard")
    return min(started), max(answered) - min(started), run.seconds - max(answered)


def local(workshop):
    require_root("boot machines")
    if sys.platform != "linux":
        raise Skipped("needs Linux")
    columns = ["Profile", "Before the first boot s", "Floor s", "After DNS s", "`up` s", "Ratio"]
    found, said = Findings(columns), []
    for file in ("local.yaml", "local-arktos.yaml"):
        profile = yaml.safe_load((PROFILES / file).read_text())
        if profile["release"]["distribution"] == "arktos":
            if not os.environ.get("SCALEOUT_TEST_ARKTOS"):
                said.append(f"{file} skipped: SCALEOUT_TEST_ARKTOS is not set")
                continue
            profile["release"]["source"] = os.path.abspath(os.environ["SCALEOUT_TEST_ARKTOS"])
        trials = [up_and_down(workshop, profile) for _ in workshop.repeats]
        before, floor, after = map(statistics.median, zip(*trials, strict=True))
        total = statistics.median(map(sum, trials))
        ratio = statistics.median(sum(trial) / trial[1] for trial in trials)
        figures = [f"{x:.1f}" for x in (before, floor, after, total)]
        found.details.append([file, *figures, f"{ratio:.2f}"])
        said.append(f"{file} {ratio:.2f} x ({total:.0f} s)")
        spent = f"{file} spends {before:.1f} s before the first boot and {after:.1f} s after DNS"
        found.require(ratio <= NEAR_ENOUGH, spent)
    found.summary = ", ".join(said)
    return found
