"""When Mizar's repairer sees damage, and when it acts on it. The live tests run its repairs."""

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
