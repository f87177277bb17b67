"""The two repairs: of single machines, and of the whole network. Every step can be repeated."""

from __future__ import annotations

import math
import os
import time
import uuid
from collections.abc import Callable, Iterable

from damage import Machine, host_endpoints, is_set_up
from kube import APPS, CORE, MIZAR, ApiError, Object, Partition, name
from loops import Route, greeting, settle_routes
from objects import PLURALS, droplet_of, first, half_connected, unprovisioned
from survey import DAEMONS, OPERATORS, Cluster, networked_pods, take_survey

# For each thing waited for. The operator tries what has failed again every 15 seconds.
PATIENCE = 300
# Of a machine's first try to rejoin. A second costs little, since its pods are lost anyway.
FIRST_PATIENCE = 60
# Between tries. It is long because a greeting that is stuck holds up every repair meanwhile.
GREETING_PAUSE = 3 * PATIENCE
LONGEST_GRACE = 30
CALL_API = (
    "curl --silent --insecure --max-time 5 --retry 9 --retry-delay 1 --retry-all-errors"
    " https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT/version"
)
RESTART_CONTROLLERS = "nsenter -t 1 -m systemctl restart kube-controller-manager"


class Stuck(Exception):
    """A step did not end in time."""


class Repair:
    def __init__(self, cluster: Cluster, machines: list[Machine], tell: Callable[..., None]):
        self.cluster, self.tell = cluster, tell
        self.known = {machine.name for machine in machines}
        self.up = [machine for machine in machines if machine.daemon_started is not None]

    def mend_machines(self, names: set[str]) -> None:
        """Has restarted machines join as new ones, and forgets those that are gone."""
        back = [machine for machine in self.up if machine.name in names]
        connected = {
            e["metadata"]["uid"]
            for tp in self.cluster.tps
            for e in tp.mizar("endpoints")
            if is_set_up(e)
        }
        try:
            self.rejoin(names, back, FIRST_PATIENCE)
        except Stuck:
            # After some errors the operator never tries again. Only a new daemon drops half-made links.
            self.restart_daemons(back)
            self.rejoin(names, back, PATIENCE)
        self.replace_pods(names)
        self.tell("moving bouncers and dividers")
        moved = [tp for tp in self.cluster.tps if self.move_routing(tp, names)]
        self.remove_pods([(tp, pod) for tp in moved for pod in half_connected(tp, connected)])
        self.resend_services(moved)
        self.prove(back or self.up[-1:])

    def rejoin(self, names: set[str], back: list[Machine], patience: float) -> None:
        self.tell("replacing droplets and host endpoints")
        for tp in self.cluster.tps:
            hosts = host_endpoints(tp.mizar("endpoints"))
            self.delete(tp, "endpoints", [e for e in hosts if e["spec"]["droplet"] in names])
            # Only this makes the operator forget that the host endpoints were there.
            self.delete(tp, "droplets", [d for d in tp.mizar("droplets") if name(d) in names])
        for machine in back:
            # Any change of a Node makes its droplet anew.
            touch = {"metadata": {"annotations": {"scaleout.io/mizar-repair": str(time.time())}}}
            self.cluster.holder_of(machine).send("PATCH", f"/api/v1/nodes/{machine.name}", touch)
        self.await_provisioning(back, patience)

    def move_routing(self, tp: Partition, names: set[str]) -> bool:
        """Returns whether a bouncer has moved. None is deleted, because the operator fails at that."""
        # One endpoint on a machine that is gone would stop a bouncer from being filled.
        dead = names - self.known
        self.delete(tp, "endpoints", [e for e in tp.mizar("endpoints") if droplet_of(e) in dead])
        bouncers = [each for each in tp.mizar("bouncers") if droplet_of(each) in names]
        vpcs = {bouncer["spec"]["vpc"] for bouncer in bouncers}
        dividers = [
            each
            for each in tp.mizar("dividers")
            if droplet_of(each) in names or each["spec"]["vpc"] in vpcs
        ]
        # Together, since each needs the other to be on a machine that answers.
        for plural, items in [("bouncers", bouncers), ("dividers", dividers)]:
            for item in items:
                tp.send("PATCH", f"{MIZAR}/{plural}/{name(item)}", {"spec": {"status": "Init"}})
        self.wait(lambda: unprovisioned(tp, []))
        return bool(bouncers)

    def rebuild(self) -> None:
        """Starts Mizar anew on every partition, since all of them share the nodes' daemons."""
        tps = self.cluster.tps
        self.tell("stopping the operators")
        self.scale_operators(0)
        self.wait(lambda: first(name(p) for tp in tps for p in pods(tp, OPERATORS)))
        # With the ConfigMap gone, they start without Mizar's controllers, and not with two sets.
        for tp in tps:
            tp.send("DELETE", f"{CORE}/configmaps/mizar-grpc-service")
        self.restart_controller_managers(tps)
        self.tell("deleting Mizar's objects")
        for tp in tps:
            for plural in PLURALS:
                items = tp.mizar(plural)
                for item in items:
                    patch = {"metadata": {"finalizers": None}}
                    tp.send("PATCH", f"{MIZAR}/{plural}/{name(item)}", patch)
                self.delete(tp, plural, items)
        self.restart_daemons(None)
        self.tell("starting the operators")
        self.scale_operators(1)
        self.await_provisioning(self.up)
        self.resend_services(tps)
        # Last, because a pod that is connected while Mizar starts can be left without a network.
        self.replace_pods(None)
        self.prove(self.up[-1:])

    def wait(self, obstacle: Callable[[], str | None], patience: float = PATIENCE) -> None:
        """The patience starts anew with each new obstacle, since a large cluster has many."""
        seen: set[str] = set()
        while True:
            try:
                found = obstacle()
            except ApiError as error:
                found = str(error)
            if found is None:
                return
            if found not in seen:
                seen.add(found)
                deadline = time.monotonic() + patience
            elif time.monotonic() > deadline:
                raise Stuck(f"gave up after {patience:.0f} s waiting for {found}")
            self.tell(awaited=found)
            time.sleep(2)

    def delete(self, tp: Partition, plural: str, items: list[Object]) -> None:
        for item in items:
            tp.send("DELETE", f"{MIZAR}/{plural}/{name(item)}")
            self.tell()
        uids = {item["metadata"]["uid"] for item in items}

        def obstacle() -> str | None:
            left = (item for item in tp.mizar(plural) if item["metadata"]["uid"] in uids)
            return first(f"{name(item)} of {tp.name} to go" for item in left)

        if items:
            self.wait(obstacle)

    def restart_daemons(self, machines: list[Machine] | None) -> None:
        """On these machines, or on all."""
        self.tell("restarting the daemons")
        needed = {machine.name for machine in (self.up if machines is None else machines)}
        self.remove_pods(
            [
                (tp, pod)
                for tp in self.cluster.tps
                for pod in pods(tp, DAEMONS)
                if machines is None or pod["spec"].get("nodeName") in needed
            ]
        )
        self.wait(lambda: first(needed.intersection(take_survey(self.cluster).down())))

    def scale_operators(self, replicas: int) -> None:
        for tp in self.cluster.tps:
            tp.send("PATCH", f"{APPS}/deployments/mizar-operator", {"spec": {"replicas": replicas}})

    def replace_pods(self, machines: set[str] | None) -> None:
        """Mizar gives a network only to a new pod."""
        self.tell("replacing pods")
        tps = self.cluster.tps
        self.remove_pods([(tp, pod) for tp in tps for pod in networked_pods(tp, machines)])

    def remove_pods(self, doomed: list[tuple[Partition, Object]]) -> None:
        for tp, pod in doomed:
            tp.delete_pod(pod, min(pod.get("grace", 5), LONGEST_GRACE))
            self.tell()
        try:
            self.wait(lambda: first(name(p) for tp, p in doomed if tp.has(p)), LONGEST_GRACE * 1.5)
        except Stuck:
            # A kubelet that is down, or cannot undo a pod's network, confirms nothing.
            for tp, pod in doomed:
                tp.delete_pod(pod, 0)

    def await_provisioning(self, machines: list[Machine], patience: float = PATIENCE) -> None:
        self.tell("waiting for Mizar to provision its objects")
        self.wait(lambda: first(unprovisioned(tp, machines) for tp in self.cluster.tps), patience)

    def resend_services(self, tps: list[Partition]) -> None:
        """The operator forgets a service's backends, and Arktos sends all only when it starts."""
        if tps:
            self.restart_controller_managers(tps)

    def restart_controller_managers(self, tps: list[Partition]) -> None:
        self.tell("restarting the controller managers")
        self.run_on_masters({tp: RESTART_CONTROLLERS.split() for tp in tps})

    def close_loops(self, settled: dict[str, Route], greet_at: dict[str, float]) -> None:
        """`greet_at` holds the partitions whose dividers are still to be greeted, and when."""
        now = time.monotonic()
        for tp in self.cluster.tps:
            if settle_routes(tp, self.up, settled, self.tell):
                greet_at[tp.name] = now
        due = [tp for tp in self.cluster.tps if greet_at.get(tp.name, math.inf) <= now]
        greet_at.update({tp.name: now + GREETING_PAUSE for tp in due})
        self.run_on_masters({tp: greeting(tp) for tp in due})
        for tp in due:
            del greet_at[tp.name]

    def run_on_masters(self, commands: dict[Partition, list[str]]) -> None:
        container = {"image": os.environ["DAEMON_IMAGE"], "securityContext": {"privileged": True}}
        self.run_pods(
            [
                (tp, machine, {**container, "command": command})
                for tp, command in commands.items()
                for machine in self.up
                if machine.partition == tp.name
            ],
            {"hostPID": True, "hostNetwork": True},
        )

    def prove(self, machines: list[Machine]) -> None:
        """Objects turn Provisioned even where no packet passes, so a pod must call its API server."""
        self.tell("trying the network with pods")
        probe = {"image": os.environ["PROBE_IMAGE"], "args": [CALL_API]}
        probes = [(tp, m, probe) for tp in self.cluster.tps for m in machines if m.serves(tp.name)]
        self.run_pods(probes, {"dnsPolicy": "Default"})

    def run_pods(
        self, containers: list[tuple[Partition, Machine, Object]], settings: Object
    ) -> None:
        """Runs each container in a pod on its machine, until it has succeeded."""
        made = []
        try:
            for tp, machine, container in containers:
                # Mizar tells pods apart by name alone.
                metadata = {"name": f"mizar-repair-{uuid.uuid4().hex[:12]}"}
                spec = {
                    "nodeName": machine.name,
                    "restartPolicy": "OnFailure",
                    "activeDeadlineSeconds": 2 * PATIENCE,
                    "tolerations": [{"operator": "Exists"}],
                    "containers": [
                        {"name": "main", "imagePullPolicy": "IfNotPresent", **container}
                    ],
                }
                pod = {
                    "metadata": {**metadata, "labels": {"scaleout.io/probe": "mizar-repair"}},
                    "spec": {**spec, **settings},
                }
                tp.send("POST", f"{CORE}/pods", pod)
                made.append((tp, machine, f"{CORE}/pods/{metadata['name']}"))
            self.wait(
                lambda: first(
                    f"a pod of {tp.name} on {machine.name} to succeed"
                    for tp, machine, path in made
                    if (tp.send("GET", path) or {}).get("status", {}).get("phase") != "Succeeded"
                ),
            )
        finally:
            for tp, _, path in made:
                tp.send("DELETE", f"{path}?gracePeriodSeconds=0")


def pods(tp: Partition, selector: str) -> Iterable[Object]:
    return tp.each(f"{CORE}/pods", labelSelector=selector)
