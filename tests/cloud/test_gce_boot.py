"""GCE's part of the boot script, with real curl against the stand-in and stubs for the system."""

import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from .wire import Reply, Server

pytestmark = pytest.mark.parametrize("cloud", ["gce"], indirect=True)

FRAGMENT = Path(__file__).parents[2] / "templates/boot/gce.sh"
CONTENT = bytes(range(256)) * 5000


class Guest:
    """A node whose PATH holds only programs that note each start."""

    def __init__(self, cloud, folder):
        self.cloud, self.folder = cloud, folder
        self.vm = next(vm for vm in cloud.vms() if vm.pod_block)
        self.bucket = cloud.buckets.of_cluster("perf").resource["name"]
        self.answer = lambda request: cloud.handle_guest(self.vm, request)
        listener = socket.create_server(("127.0.0.1", 0))
        self.env = dict.fromkeys(cloud.guest_env(), f"http://127.0.0.1:{listener.getsockname()[1]}")
        self.env["PATH"] = str(folder / "bin")
        self.server = Server(listener, lambda request: self.answer(request))
        (folder / "bin").mkdir(parents=True)
        for name in ("curl", "mv", "rm", "sed"):
            self.stub(name, f'exec {shutil.which(name)} "$@"')
        for name in ("systemctl", "ip", "sleep"):
            self.stub(name)

    def stub(self, name, body=""):
        path = self.folder / "bin" / name
        path.write_text(f'#!/bin/sh\nprintf "%s\\n" "{name} $*" >>started\n{body}\n')
        path.chmod(0o755)

    def call(self, command):
        (self.folder / "started").write_text("")
        fragment = FRAGMENT.read_text().replace("<< bucket | shell >>", self.bucket)
        paths = "GCE_LOGIN=./login GCE_AGENT_SETTINGS=./agent.cfg"
        script = f"set -euo pipefail\n{fragment}\n{paths}\n{command}"
        options = {"cwd": self.folder, "env": self.env, "text": True, "capture_output": True}
        return subprocess.run(["/bin/bash", "-c", script], check=False, **options)

    def started(self, *programs):
        """The command lines of the last call, of these programs or of all."""
        lines = (self.folder / "started").read_text().splitlines()
        return [line for line in lines if not programs or line.split()[0] in programs]

    def file(self, name):
        return (self.folder / name).read_bytes()


@pytest.fixture
def new_guest(cloud, operator, tmp_path):
    made = []

    def make():
        operator.up()
        cloud.set_object("perf", "shared/a", CONTENT)
        made.append(Guest(cloud, tmp_path / "guest"))
        return made[-1]

    yield make
    for each in made:
        each.server.close()


@pytest.fixture
def guest(new_guest):
    return new_guest()


def test_a_transfer_starts_one_process_once_the_token_is_cached(cloud, guest):
    assert guest.call("store_get shared/a copy").returncode == 0 and guest.file("copy") == CONTENT
    token = next(reversed(cloud.tokens.issued))
    assert token not in "".join(guest.started())
    assert (guest.folder / "login").stat().st_mode & 0o777 == 0o600

    done = guest.call("store_put reports/node/n copy")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert len(guest.started()) == 1 and cloud.objects("perf")["reports/node/n"] == CONTENT


def test_a_token_is_replaced_when_rejected_and_shortly_before_it_expires(cloud, guest):
    guest.call("store_get shared/a copy")
    cloud.advance(2 * cloud.tokens.life)
    cloud.tokens.life = 60
    done = guest.call("store_get shared/a again")
    assert (done.returncode, done.stderr) == (0, "") and guest.file("again") == CONTENT

    assert guest.call("store_get shared/a copy").returncode == 0
    assert ["/token" in line for line in guest.started("curl")] == [True, False]


def test_each_failure_is_one_line_and_only_a_missing_object_is_44(cloud, guest):
    def fails(command, status, reason):
        (guest.folder / "out").write_text("")
        done = guest.call(command)
        assert done.returncode == status and reason in done.stderr, done.stderr
        assert done.stderr.count("\n") == 1 and done.stdout == "" and guest.file("out") == b""
        assert not any(token in done.stderr for token in cloud.tokens.issued)

    guest.answer, stand_in = lambda _: Reply(404, "not found"), guest.answer
    fails("store_get shared/a out", 1, "the metadata server gave no token: curl: (22)")
    guest.answer = lambda _: Reply(200, "<html>")
    fails("store_get shared/a out", 1, "holds no token")
    guest.answer = stand_in
    fails("store_get shared/none out", 44, "/shared/none: HTTP 404: NoSuchKey")
    fails("store_get roles/tp-master/x out", 1, "HTTP 403: AccessDenied: serviceAccount:")
    fails("store_put shared/a out", 1, "lacks storage.objects.create")
    fails("store_put reports/node/n absent", 1, "absent")
    guest.bucket = "gone"
    fails("store_get shared/a out", 1, "HTTP 404: NoSuchBucket")
    guest.answer = lambda _: Reply(502, b"<html>\n\0\x1b[2J" * 999)
    fails("store_get shared/a out", 1, "HTTP 502")
    guest.answer = lambda _: None
    fails("store_get shared/a out", 1, "curl: (52)")


def test_access_that_comes_late_needs_no_new_token(cloud, new_guest):
    cloud.buckets.access_delay = 420
    guest = new_guest()
    early = guest.call("store_get shared/a copy")
    assert early.returncode == 1 and "HTTP 403" in early.stderr
    cloud.advance(420)
    assert guest.call("store_get shared/a copy").returncode == 0 and len(guest.started()) == 1


def test_the_core_plugin_is_restarted_before_the_route_is_deleted(guest):
    vm = guest.vm
    (guest.folder / "agent.cfg").write_text("[IpForwarding]\nip_aliases = true\n")
    # As in newer images: no old service, and a plugin that is still starting at first.
    guest.stub("systemctl", "exit 1")
    guest.stub("ggactl_plugin", "[ -e ready ] || { : >ready; exit 1; }; echo Restarting")
    facts = f"POD_BLOCK={vm.pod_block}\nNAME={vm.name}\nADDRESS={vm.address}\n"
    assert guest.call("machine_facts").stdout == facts
    restart = "ggactl_plugin coreplugin restart"
    deletion = f"ip route del local {vm.pod_block} table local"
    assert guest.started("ggactl_plugin", "ip") == [restart, restart, deletion]
    assert guest.file("agent.cfg").endswith(b"\n[IpForwarding]\nip_aliases = false\n")
    assert b"true" not in guest.file("agent.cfg")

    assert guest.call("machine_facts").stdout == facts
    assert guest.started("ggactl_plugin", "systemctl", "ip") == [deletion]


def test_an_older_agent_is_restarted_and_an_image_without_one_is_left_alone(guest):
    guest.stub("systemctl", "exit 1")
    assert guest.call("machine_facts").returncode == 0
    assert not (guest.folder / "agent.cfg").exists()

    guest.stub("systemctl")
    assert guest.call("machine_facts").returncode == 0
    assert "systemctl try-restart google-guest-agent.service" in guest.started()
    assert guest.started()[-1].startswith("ip route del")


def test_a_master_learns_its_facts_in_one_request_or_not_at_all(cloud, guest):
    guest.vm = vm = next(vm for vm in cloud.vms() if vm.disk)
    assert guest.call("machine_facts").stdout == f"NAME={vm.name}\nADDRESS={vm.address}\n"
    assert len(guest.started()) == 1

    stand_in = guest.answer
    guest.answer = lambda request: Reply(503) if request.path.endswith("/ip") else stand_in(request)
    done = guest.call("machine_facts")
    assert done.returncode == 1 and done.stdout == ""
