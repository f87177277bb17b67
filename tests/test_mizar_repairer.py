"""When Mizar's repairer sees damage, and when it acts on it. The live tests run its repairs."""

import contextlib
import importlib
import json

import pytest

from .support.cli import REPOSITORY

BOOT, LATER = "2026-01-01T00:00:00Z", "2026-01-01T00:10:00Z"


@pytest.fixture
def load(monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.syspath_prepend(REPOSITORY / "templates/mizar")
    return importlib.import_module


def made(name, **spec):
    return {"metadata": {"name": name, "creationTimestamp": "2026-01-01T00:00:09Z"}, "spec": spec}


@pytest.mark.parametrize(
    ("operator", "daemons", "repaired"),
    [
        (BOOT, {"a": BOOT, "b": BOOT}, set()),
        # Within the skew of two clocks.
        (BOOT, {"a": "2026-01-01T00:00:11Z", "b": BOOT}, set()),
        # A machine that is down may come back with its daemon intact.
        (BOOT, {"a": None, "b": BOOT}, set()),
        (BOOT, {"a": LATER, "b": BOOT}, {"a"}),
        # Its droplet went with its Node, and its successor has the same name.
        (BOOT, {"a": BOOT, "b": LATER}, {"b"}),
        (BOOT, {"a": BOOT}, {"b"}),
        (LATER, {"a": LATER, "b": BOOT}, None),
    ],
)
def test_times_tell_which_repair_is_needed(load, operator, daemons, repaired):
    damage = load("damage")
    objects = {
        "vpcs": [made("vpc0")],
        "droplets": [made("a")],
        "endpoints": [made("b-host", type="host", droplet="b"), made("service", droplet="")],
        "bouncers": [made("bouncer", droplet="a"), made("unplaced", droplet="")],
        "dividers": [made("divider", droplet="a")],
    }
    machines = [
        damage.Machine(name, "rp-1", "", since and damage.seconds(since))
        for name, since in daemons.items()
    ]
    found = damage.find_damage("tp-1", damage.seconds(operator), machines, objects)
    assert damage.machines_to_repair(found) == repaired


class Mailbox:
    def __init__(self):
        self.data = {}

    def send(self, method, path, body=None):
        self.data |= (body or {}).get("data", {})
        return {"data": self.data}

    def status(self):
        return json.loads(self.data["status"])


@pytest.fixture
def watch(load, monkeypatch):
    """Runs one round of a fresh watcher, on a cluster whose damage always comes back."""
    main, survey, mailbox = load("main"), load("survey"), Mailbox()
    monkeypatch.setattr(main, "assess", lambda *_: [main.Damage("broken", "a")])
    monkeypatch.setattr(main, "bare_pods", lambda *_: [])
    monkeypatch.setattr(main.Repair, "mend_machines", lambda *_: None)

    def run(is_automatic=True, request=None, daemon_started=1.0):
        found = survey.Survey([survey.Machine("a", "rp-1", "", daemon_started)], {"tp-1": 1.0})
        monkeypatch.setattr(main, "take_survey", lambda _: found)
        mailbox.data |= {"request": request} if request else {}
        watcher = main.Watcher(is_automatic)
        watcher.cluster = survey.Cluster([mailbox], [])
        watcher.round()
        return mailbox.status()

    return run


def test_unasked_repairs_are_limited_even_across_restarts_and_asked_ones_are_not(watch):
    assert [watch()["repairs"] for _ in range(6)] == [1, 2, 3, 4, 4, 4]
    assert not watch()["will_repair"]
    assert watch(request="repair 1")["repairs"] == 5
    assert watch()["repairs"] == 5


def test_nothing_is_repaired_when_switched_off_or_assessing_or_while_a_machine_boots(watch):
    assert watch(is_automatic=False)["damage"] == ["broken"]
    assert watch(request="assess 1")["answered"] == "assess 1"
    status = watch(daemon_started=None)
    assert (status["repairs"], status["waiting"]) == (0, "Mizar's daemon on a does not run")


def test_only_pods_that_were_being_connected_and_have_a_controller_are_replaced(load):
    def endpoint(pod, handled):
        note = json.dumps({"spec": {"status": handled}})
        notes = {"kopf.zalando.org/last-handled-configuration": note} if handled else None
        spec = {"pod": pod, "status": "Provisioned"}
        return {"metadata": {"uid": pod, "annotations": notes}, "spec": spec}

    class Partition:
        def mizar(self, _):
            states = {"done": "Provisioned", "retried": "Init", "new": None, "bare": "Init"}
            return [endpoint(*each) for each in states.items()]

        def each(self, *_, **__):
            for name in ("done", "retried", "new", "bare"):
                owners = [] if name == "bare" else [{"controller": True}]
                yield {"metadata": {"name": name, "ownerReferences": owners}, "spec": {}}

    tp = Partition()
    connected = {e["metadata"]["uid"] for e in tp.mizar("") if load("damage").is_set_up(e)}
    doomed = load("objects").half_connected(tp, connected)
    assert [pod["metadata"]["name"] for pod in doomed] == ["retried", "new"]


def placed(name, **spec):
    item = made(name, status="Provisioned", vpc="v", vni="7", **spec)
    item["metadata"]["generation"] = 2
    return item


def test_a_divider_keeps_its_routes_only_while_its_vpc_has_several_subnets(load, monkeypatch):
    repair, loops = load("repair"), load("loops")
    subnet = {"net": "n", "nip": "11.0.0.0", "prefix": "18"}
    objects = {
        "bouncers": [placed("one", **subnet, ip="10.0.0.1"), placed("unplaced", **subnet, ip="")],
        "dividers": [placed("divider", droplet="a", ip="a")],
        "droplets": [made("a", itf="ens5"), made("b", itf="ens5")],
        "endpoints": [made("host", type="host", vpc="v", itf="ehost-7")],
    }
    tp, settled = type("Partition", (), {"name": "tp-1", "mizar": objects.get})(), {}

    def close_loops(daemon_started=1.0, refuses=False):
        changes, greetings = [], {}

        def transit(command, **_):
            _, _, address, verb, _, interface, _, description = command
            if refuses or interface != "ens5":
                raise loops.subprocess.CalledProcessError(1, command)
            changes.append((address, verb, *json.loads(description)["switches_ips"]))

        monkeypatch.setattr(loops.subprocess, "run", transit)
        machines = [loops.Machine(name, "rp-1", name, daemon_started) for name in "ab"]
        work = repair.Repair(repair.Cluster([tp], []), machines, lambda: None)
        work.run_on_masters = greetings.update
        work.close_loops(settled, {})
        greeted = [json.loads(command[-1]) for command in greetings.values()]
        assert greeted == ([[["ehost-7", divider["spec"]["ip"]]]] if changes else [])
        return changes

    def removal(address):
        return [(address, "update-net", "10.0.0.1"), (address, "delete-net", "10.0.0.1")]

    (divider,) = objects["dividers"]
    assert close_loops(refuses=True) == []
    assert close_loops(daemon_started=None) == []
    assert close_loops() == removal("a")
    assert close_loops() == []
    divider["metadata"]["generation"] += 2
    assert close_loops() == removal("a")
    divider["spec"] |= {"droplet": "b", "ip": "b"}
    assert close_loops() == removal("b") + removal("a")
    objects["bouncers"].append(placed("two", net="m", nip="11.0.64.0", prefix="18", ip="10.0.0.2"))
    assert close_loops() == [("b", "update-net", "10.0.0.1"), ("b", "update-net", "10.0.0.2")]


@pytest.mark.parametrize("failure", ["Stuck", "ApiError"])
def test_a_failed_greeting_is_tried_again_after_a_pause(load, monkeypatch, failure):
    main, repair = load("main"), load("repair")
    tp = type("Partition", (), {"name": "tp-1", "mizar": lambda *_: []})()
    changed, tries = [True], []

    def run_on_masters(_, commands):
        tries.extend(main.time.monotonic() for _ in commands)
        if commands and len(tries) == 1:
            raise getattr(repair, failure)("no pod ran")

    monkeypatch.setattr(main.Cluster, "open", lambda _: main.Cluster([tp], []))
    monkeypatch.setattr(repair, "settle_routes", lambda *_: changed and changed.pop())
    monkeypatch.setattr(repair.Repair, "run_on_masters", run_on_masters)
    watcher, survey = main.Watcher(True), type("Survey", (), {"machines": []})
    with monkeypatch.context() as clock:
        for now in range(0, 3600, 10):
            clock.setattr(main.time, "monotonic", lambda now=now: now)
            with contextlib.suppress(main.ApiError):
                watcher.close_loops(survey)
    assert tries == [0, 900]


def test_a_machine_that_does_not_rejoin_gets_a_new_daemon_and_a_longer_second_try(load):
    repair, steps = load("repair"), []
    machines = [repair.Machine(name, "rp-1", "", 1.0) for name in ("restarted", "spared")]
    work = repair.Repair(repair.Cluster([], []), machines, lambda _: None)

    def rejoin(names, _, patience):
        steps.append((names, patience))
        raise repair.Stuck

    work.rejoin, work.restart_daemons = rejoin, steps.append
    with pytest.raises(repair.Stuck):
        work.mend_machines({"restarted"})
    assert steps == [({"restarted"}, 60), machines[:1], ({"restarted"}, 300)]
