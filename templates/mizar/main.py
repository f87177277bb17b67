"""Watches Mizar for damage and repairs it, by itself or when `scaleout up` asks.

It talks to scaleout through the ConfigMap `mizar-repair` of the first tenant partition. It writes
the key `status`, which also is its only memory, and scaleout writes the key `request`.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import sys
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

from damage import Damage, machines_to_repair
from kube import CORE, ApiError
from loops import Route
from repair import Repair, Stuck
from survey import Cluster, Survey, assess, bare_pods, take_survey

KUBECONFIGS = Path("/etc/scaleout/kubeconfig")
MAILBOX = f"{CORE}/configmaps/mizar-repair"
INTERVAL = 10
# After a power cut machines come back one by one, and one repair should cover all of them.
WAIT_FOR_MACHINES = 300
REPAIRS_PER_HOUR = 4
NAMED_PODS = 200


@dataclass
class Status:
    """`cluster/mizar.rs` reads this."""

    checked_at: int = 0
    # Why it cannot judge or repair yet.
    waiting: str = ""
    damage: list[str] = field(default_factory=list)
    needs_rebuild: bool = False
    bare_pods: list[str] = field(default_factory=list)
    bare_pod_count: int = 0
    # Whether it will repair this damage unasked.
    will_repair: bool = False
    # The step of the repair under way.
    step: str = ""
    # What that step waits for, which shows its progress.
    awaited: str = ""
    # A repair has begun and not succeeded, which leaves no other trace.
    unfinished: bool = False
    error: str = ""
    # How many have begun, and when those of the last hour did that nobody had asked for.
    repairs: int = 0
    unasked: list[int] = field(default_factory=list)
    answered: str = ""


class Watcher:
    def __init__(self, is_automatic: bool) -> None:
        self.is_automatic = is_automatic
        self.cluster = Cluster.open(KUBECONFIGS)
        self.status = Status()
        self.is_loaded = False
        # The last survey that showed no damage. Mizar's objects are read only when it changes.
        self.sound: Survey | None = None
        # When each of Mizar's programs was first seen not to run.
        self.down_since: dict[str, float] = {}
        self.routes: dict[str, Route] = {}
        self.greet_at: dict[str, float] = {}

    def read_request(self) -> str:
        home = self.cluster.tps[0]
        found = home.send("GET", MAILBOX)
        if found is None:
            home.send("POST", f"{CORE}/configmaps", {"metadata": {"name": "mizar-repair"}})
        data = (found or {}).get("data", {})
        if not self.is_loaded:
            with contextlib.suppress(ValueError, KeyError, TypeError):
                old = json.loads(data["status"])
                kept = ["unfinished", "error", "repairs", "unasked", "answered"]
                self.status = Status(**{key: old[key] for key in kept})
            self.is_loaded = True
        request: str = data.get("request", "")
        return "" if request == self.status.answered else request

    def publish(self) -> None:
        self.status.checked_at = int(time.time())
        patch = {"data": {"status": json.dumps(asdict(self.status))}}
        self.cluster.tps[0].send("PATCH", MAILBOX, patch)

    def tell(self, step: str = "", awaited: str = "") -> None:
        """Without a step, it only shows that the repair is alive."""
        self.status.awaited = awaited
        if step:
            print(step, flush=True)
            self.status.step = step
        if step or time.time() > self.status.checked_at + INTERVAL:
            with contextlib.suppress(ApiError):
                self.publish()

    def look(self) -> tuple[Survey, list[Damage]]:
        status = self.status
        survey = take_survey(self.cluster)
        damage = [] if survey == self.sound else assess(self.cluster, survey)
        self.sound = None if damage else survey
        if status.unfinished:
            damage.append(Damage("the last repair did not finish"))
        down = [f"Mizar's daemon on {machine}" for machine in survey.down()]
        down += [
            f"the operator of {tp}"
            for tp, started in survey.operators.items()
            if started is None and not status.unfinished
        ]
        now = time.monotonic()
        self.down_since = {each: self.down_since.get(each, now) for each in down}
        awaited = [each for each in down if now < self.down_since[each] + WAIT_FOR_MACHINES]
        machines = machines_to_repair(damage)
        bare = bare_pods(self.cluster, machines) if damage else []
        status.waiting = f"{awaited[0]} does not run" if awaited else ""
        status.damage = list(dict.fromkeys(each.what for each in damage))[:NAMED_PODS]
        status.needs_rebuild = machines is None
        status.bare_pods, status.bare_pod_count = bare[:NAMED_PODS], len(bare)
        status.unasked = [at for at in status.unasked if at > time.time() - 3600]
        status.will_repair = self.is_automatic and len(status.unasked) < REPAIRS_PER_HOUR
        return survey, damage

    def repair(self, survey: Survey, damage: list[Damage]) -> None:
        status = self.status
        print(*status.damage, sep="\n", flush=True)
        for pod in status.bare_pods:
            print(f"this pod has no controller and will be lost: {pod}", flush=True)
        status.repairs += 1
        status.unfinished, status.error, status.step = True, "", "starting"
        self.publish()
        repair = Repair(self.cluster, survey.machines, self.tell)
        machines = machines_to_repair(damage)
        try:
            if machines is None:
                repair.rebuild()
            else:
                repair.mend_machines(machines)
            status.unfinished = False
            print("repaired", flush=True)
        except (Stuck, ApiError) as error:
            # The next round finds it unfinished, names the pods at stake, and rebuilds.
            status.error = f"while {status.step}: {error}"
            print(f"failed {status.error}", flush=True)
        finally:
            status.step, self.sound = "", None

    def close_loops(self, survey: Survey) -> None:
        """This costs no pod, so nobody has to ask for it."""
        repair = Repair(self.cluster, survey.machines, self.tell)
        try:
            repair.close_loops(self.routes, self.greet_at)
        except Stuck as error:
            print(f"failed to greet the dividers: {error}", flush=True)

    def round(self) -> None:
        request = self.read_request()
        status = self.status
        if not request and time.time() < status.checked_at + INTERVAL:
            return
        try:
            survey, damage = self.look()
            is_asked = request.startswith("repair ")
            # `up` asks for an assessment in order to name pods before they are lost.
            is_due = is_asked or (status.will_repair and not request)
            if damage and not status.waiting and is_due:
                status.unasked += [] if is_asked else [int(time.time())]
                self.repair(survey, damage)
                survey, damage = self.look()
            if not damage and not status.waiting:
                self.close_loops(survey)
        except ApiError as error:
            status.waiting, status.step = str(error), ""
            self.down_since = {}
        status.answered = request or status.answered
        self.publish()


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    watcher = Watcher(os.environ["SELF_REPAIR"] == "true")
    while True:
        try:
            # Partitions come and go under a running pod.
            watcher.cluster = Cluster.open(KUBECONFIGS)
            watcher.round()
        except ApiError as error:
            print(error, flush=True)
        time.sleep(2)


if __name__ == "__main__":
    main()
