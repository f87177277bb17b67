"""The base of both cloud stand-ins: serving, faults, time, quotas, and what shared tests may ask.

`cloud.gce.Gce` and `cloud.aws.Aws` extend `StandIn`, take no arguments of their own and fill in
the abstract methods. Requests are handled one at a time under `self.lock`, so handlers need no
locks. Tests call the other methods through `with cloud.lock` or while no client runs.
"""

import heapq
import itertools
import socket
import threading
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

from .model import Quota, Rule, Vm
from .wire import Reply, Request, Server


class Mishap(Enum):
    DENIED = "denied"  # not applied; an error that no retry cures
    UNAVAILABLE = "unavailable"  # not applied; a 5xx that passes
    THROTTLED = "throttled"  # not applied; the cloud's rate-limit error
    LOST = "lost"  # applied, but the connection closes without a reply
    KILLED = "killed"  # applied, then the fault's action kills the client


@dataclass
class Fault:
    at: int | str | Callable[[str], bool]
    mishap: Mishap | None
    times: float
    action: Callable[[], None] | None
    hit: str | None = None  # the write that it last struck


@dataclass
class Call:
    time: float
    request: Request
    write: str | None
    status: int | None  # None if no reply was sent


class StandIn(ABC):
    name: str  # the provider's key in a profile
    LATENCIES: dict[str, float]  # real seconds by kind; what is not listed takes no time
    RERUNS_BOOT_SCRIPT: bool  # on every boot, rather than on a machine's first
    MTU = 1500

    def __init__(self, scale=0.0):
        self.scale = scale  # multiplies every latency
        self.lock = threading.Condition()
        self.log: list[Call] = []
        self.violations: list[str] = []  # broken contracts and crashes; any of them fails the test
        self.quotas: dict[str, Quota] = {}  # at least "cpus", "disk_gb" and "addresses"
        self.consoles: dict[str, str] = {}  # serial output by `Vm.id`, set by booters and tests
        self.throttled = 0  # requests that `throttle` refused
        self._faults, self._events, self._order = [], [], itertools.count()
        self._skipped, self._write_count, self._throttle = 0.0, 0, None
        listener = socket.socket()
        listener.bind(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._servers = [Server(listener, self._answer)]

    def close(self):
        for server in self._servers:
            server.close()

    # What each cloud implements: the protocol.

    @abstractmethod
    def handle(self, request: Request) -> Reply:
        """Answer the operator's client: every API, storage and tokens, all at `self.url`."""

    @abstractmethod
    def handle_guest(self, vm: Vm, request: Request) -> Reply:
        """Answer a machine at `GUEST_URL`: its metadata, and storage as its identity permits."""

    @abstractmethod
    def write_name(self, request: Request) -> str | None:
        """None for reads, polls and logins; else "<create|update|delete> <kind> <name>".

        Kinds are those of `inventory`. Uploads count: "create object state.json".
        """

    @abstractmethod
    def refusal(self, request: Request, mishap: Mishap) -> Reply:
        """The error of this request's API for DENIED, UNAVAILABLE or THROTTLED."""

    # What each cloud implements: pointing the binary and machines at it.

    @abstractmethod
    def env(self) -> dict[str, str]:
        """Variables that give the binary every endpoint and its credentials explicitly."""

    @abstractmethod
    def guest_env(self) -> dict[str, str]:
        """Variables for a machine's boot script and units that point them at `GUEST_URL`."""

    @abstractmethod
    def provider_block(self) -> dict:
        """The value of `provider` in a profile."""

    @abstractmethod
    def location_flags(self) -> list[str]:
        """`--provider ...` and the rest, for commands without a profile."""

    @abstractmethod
    def machine_type(self, cpus: int) -> str:
        """A machine type with 2, 4 or 8 vCPUs."""

    # What each cloud implements: looking inside.

    @abstractmethod
    def inventory(self) -> list[tuple[str, str, str]]:
        """Sorted (kind, name, id) of all that exists and that `down` could leak, but not objects.

        Names are the same for the same profile (a Name tag rather than a random id), and two
        entries share kind and name only if one is a duplicate. Ids are never reused. Machines are
        of kind "instance", data disks "disk", reserved addresses "address", and there are
        "network", "firewall" and "bucket". A group's machines are named "<group>/<anything>".
        """

    @abstractmethod
    def vms(self) -> list[Vm]:
        """Every machine that exists, stopped ones and those of groups too."""

    @abstractmethod
    def rules(self) -> list[Rule]:
        """The ingress rules in force."""

    @abstractmethod
    def objects(self, cluster: str) -> dict[str, bytes]:
        """The content of the cluster's bucket by key; empty if there is no bucket."""

    @abstractmethod
    def may(self, vm: Vm, action: str, cluster: str, key: str) -> bool:
        """Whether the access rules let this machine "read" or "write" that object."""

    @abstractmethod
    def usage(self, metric: str) -> float:
        """How much of a quota the resources in this stand-in take."""

    def disks(self) -> set[str]:
        return {id for kind, _, id in self.inventory() if kind == "disk"}

    # What each cloud implements: acting behind the binary's back.

    @abstractmethod
    def set_object(self, cluster: str, key: str, content: bytes | None):
        """Overwrite an object, or delete it with None."""

    @abstractmethod
    def add_network(self, cidr: str) -> dict:
        """Make somebody's network with one subnet; return the `provider` value that uses it."""

    @abstractmethod
    def add_foreign(self, kind: str, name: str):
        """Make an unmarked resource whose name must be unique; at least of `self.FOREIGN_KIND`."""

    FOREIGN_KIND: str

    @abstractmethod
    def add_blocker(self, cluster: str) -> str:
        """Put in the cluster's network what a cloud controller would: a firewall or security
        group that names the cluster but lacks its id. Return its name in `inventory`."""

    @abstractmethod
    def remove(self, kind: str, name: str):
        """Delete as a person at the console would: an "instance" (its data disk stays, and a
        group makes a new one), a "firewall", or the "bucket" with all in it."""

    # Time. Nothing runs in the background: what is due happens before the next request.

    def now(self):
        return time.time() + self._skipped

    def latency(self, kind):
        return self.LATENCIES.get(kind, 0) * self.scale

    def after(self, kind, action):
        """Run `action` when the latency of `kind` has passed, and never within this request."""
        heapq.heappush(self._events, (self.now() + self.latency(kind), next(self._order), action))

    def catch_up(self):
        with self.lock:
            while self._events and self._events[0][0] <= self.now():
                heapq.heappop(self._events)[2]()

    def wait_until(self, done, seconds):
        """For long polls: block this request, but no other, until `done()` or the time is up."""
        deadline = self.now() + seconds
        self.catch_up()
        while not done() and self.now() < deadline:
            due = self._events[0][0] if self._events else deadline
            self.lock.wait(min(max(min(due, deadline) - self.now(), 0), 0.05))
            self.catch_up()

    def settle(self):
        """Finish everything that is under way, at once."""
        with self.lock:
            while self._events:
                heapq.heappop(self._events)[2]()

    def advance(self, seconds):
        """Move the cloud's clock on, so that tokens which were checked against `now` expire."""
        self._skipped += seconds
        self.catch_up()

    # Quotas, throttling and faults.

    def used(self, metric):
        return self.usage(metric) + self.quotas[metric].used_by_others

    def fits(self, metric, amount):
        return self.used(metric) + amount <= self.quotas[metric].limit

    def throttle(self, burst, per_second):
        """Refuse requests beyond a token bucket, among those for which `is_metered` holds."""
        self._throttle = (burst, per_second, burst, self.now())

    def is_metered(self, request):
        """Override to spare storage and logins, whose limits are far higher."""
        return True

    def inject(self, at, mishap=None, times=1, action=None):
        """Strike the next writes that match `at`, and run `action` at that moment.

        `at` is a number (1 is the next write), the start of a write's name, or a test of the name.
        """
        fault = Fault(self._write_count + at if isinstance(at, int) else at, mishap, times, action)
        self._faults.append(fault)
        return fault

    def heal(self):
        self._faults, self._throttle = [], None

    def writes(self, since=0):
        """The names of the writes from position `since` of the log on."""
        return [call.write for call in self.log[since:] if call.write]

    def serve_guests(self, listener):
        """Answer machines on a bound socket, telling them apart by their address."""
        self._servers.append(Server(listener, self._answer_guest))

    def _answer(self, request):
        with self.lock:
            write, reply = None, Reply(500, "the stand-in crashed")
            try:
                self.catch_up()
                write = self.write_name(request)
                reply = self._apply(request, write)
            except Exception:  # noqa: BLE001 (it fails the test, from another thread)
                self.violations.append(
                    f"{request.method} {request.target}\n{traceback.format_exc()}"
                )
            self.log.append(Call(self.now(), request, write, reply and reply.status))
            return reply

    def _apply(self, request, write):
        if self._throttle and self.is_metered(request) and not self._take_token():
            self.throttled += 1
            return self.refusal(request, Mishap.THROTTLED)
        fault = write and self._fault_for(write)
        if not fault:
            return self.handle(request)
        refused = fault.mishap in (Mishap.DENIED, Mishap.UNAVAILABLE, Mishap.THROTTLED)
        reply = self.refusal(request, fault.mishap) if refused else self.handle(request)
        if not refused and reply.status >= 400:
            fault.times += 1  # nothing was applied, so it waits for the client's next attempt
            return reply
        fault.hit = write
        if fault.action:
            fault.action()
        return None if fault.mishap in (Mishap.LOST, Mishap.KILLED) else reply

    def _fault_for(self, write):
        self._write_count += 1
        for fault in self._faults:
            if isinstance(fault.at, int):
                matches = self._write_count >= fault.at
            else:
                matches = fault.at(write) if callable(fault.at) else write.startswith(fault.at)
            if matches and fault.times > 0:
                fault.times -= 1
                return fault
        return None

    def _take_token(self):
        burst, per_second, tokens, then = self._throttle
        tokens = min(burst, tokens + (self.now() - then) * per_second)
        self._throttle = (burst, per_second, tokens - 1 if tokens >= 1 else tokens, self.now())
        return tokens >= 1

    def _answer_guest(self, request):
        with self.lock:
            try:
                self.catch_up()
                vm = next((vm for vm in self.vms() if vm.address == request.peer), None)
                return vm and self.handle_guest(vm, request)
            except Exception:  # noqa: BLE001 (it fails the test, from another thread)
                self.violations.append(f"guest {request.target}\n{traceback.format_exc()}")
                return Reply(500, "the stand-in crashed")
