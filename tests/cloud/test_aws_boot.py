"""The AWS part of the boot script, run by bash against the stand-in."""

import re
import shutil
import socket
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from .aws.protocol import Refused, error
from .aws.records import REGION
from .wire import Reply, Server

pytestmark = pytest.mark.parametrize("cloud", ["aws"], indirect=True)

FRAGMENT = Path(__file__).parents[2] / "templates/boot/aws.sh"
MISSING = 44


class Node:
    """Has only the programs that the fragment may use, and each records how it was started."""

    def __init__(self, cloud, folder, url):
        self.cloud, self.folder = cloud, folder
        self.vm = next(vm for vm in cloud.vms() if not vm.disk)
        self.requests = []
        self.tamper = lambda request: None  # may change a request, or answer it
        self.login = folder / "login"
        (folder / "bin").mkdir(parents=True)
        for name in ("curl", "sha256sum", "mv", "rm"):
            record = f'{{ echo "started {name} $*"; export -p; }} >>{folder}/programs'
            (folder / "bin" / name).write_text(
                f'#!/bin/sh\n{record}\nexec {shutil.which(name)} "$@"\n'
            )
            (folder / "bin" / name).chmod(0o755)
        self.env = dict.fromkeys(cloud.guest_env(), url) | {"PATH": str(folder / "bin")}
        self.env |= {"role": "node", "group": "perf-rp-1-default", "TZ": "EAST-14"}

    def answer(self, request):
        self.requests.append(request)
        return self.tamper(request) or self.cloud.handle_guest(self.vm, request)

    def run(self, command, status=0):
        values = {"bucket": self.cloud.bucket_name("perf"), "region": REGION, "data_volume": "vol0"}
        functions = re.sub(r"<< (\w+) \| shell >>", lambda m: values[m[1]], FRAGMENT.read_text())
        script = f"set -euo pipefail\n{functions}\nAWS_LOGIN_FILE={self.login}\n{command}"
        options = {"cwd": self.folder, "env": self.env, "text": True, "capture_output": True}
        self.requests.clear()
        (self.folder / "programs").write_text("")
        done = subprocess.run([shutil.which("bash"), "-c", script], check=False, **options)
        assert done.returncode == status, done.stderr
        assert len(done.stderr.splitlines()) == (status != 0), done.stderr
        seen = done.stdout + done.stderr + (self.folder / "programs").read_text()
        assert [secret for secret in self.secrets() if secret in seen] == []
        return done

    def key(self):
        return self.cloud.records["i"][self.vm.id].get("_key")

    def secrets(self):
        found = list(self.cloud.records["i"][self.vm.id].get("_sessions", []))
        found += [self.key().secret, self.key().token] if self.key() else []
        return found + (self.login.read_text().split()[3:] if self.login.exists() else [])

    def logged_in(self):
        return any(request.path.startswith("/latest/") for request in self.requests)


@pytest.fixture
def node(cloud, operator, tmp_path):
    operator.up()
    cloud.set_object("perf", "shared/a", b"content")
    listener = socket.create_server(("127.0.0.1", 0))
    node = Node(cloud, tmp_path / "node", f"http://127.0.0.1:{listener.getsockname()[1]}")
    with closing(Server(listener, node.answer)):
        yield node


def test_files_travel_with_the_machines_role_and_without_curls_signing(cloud, node):
    assert node.run("machine_facts").stdout == f"NAME={node.vm.name}\nADDRESS={node.vm.address}\n"
    for content in (bytes(range(256)) * 5000, b""):
        cloud.set_object("perf", "shared/a", content)
        node.run("store_get shared/a copy; store_put reports/node/n.tar.gz copy")
        assert cloud.objects("perf")["reports/node/n.tar.gz"] == content
        assert "--aws-sigv4" not in (node.folder / "programs").read_text()
        stated = time.strptime(node.requests[-1].headers["X-Amz-Date"], "%Y%m%dT%H%M%SZ")
        assert time.gmtime(time.time() - 60) < stated < time.gmtime(time.time() + 60)


def test_credentials_are_kept_until_they_are_old_or_refused(cloud, node):
    node.run("store_get shared/a copy")
    assert node.login.stat().st_mode & 0o777 == 0o600
    node.run("store_get shared/a copy")
    assert len(node.requests) == 1
    assert (node.folder / "programs").read_text().count("started ") == 5

    day, expiry, *rest = node.login.read_text().split()
    nearly_over = time.strftime("%FT%TZ", time.gmtime(time.time() + 100))
    for kept in (["20000101", expiry, *rest], [day, nearly_over, *rest], [day]):
        node.login.write_text(" ".join(kept) + "\n")
        node.run("store_get shared/a copy")
        assert node.logged_in() and len(node.requests) == 4

    node.key().expires = 0
    node.run("store_put reports/node/n copy")
    assert node.logged_in() and cloud.objects("perf")["reports/node/n"] == b"content"

    node.login = node.folder / "no-such-folder/login"
    node.run("store_get shared/a copy")


def test_a_missing_object_differs_from_every_other_failure(cloud, node):
    cloud.set_object("perf", "roles/tp-master/secret", b"theirs")
    node.run("store_get shared/a copy")
    assert "no such object" in node.run("store_get shared/b copy", MISSING).stderr
    for denied in ("store_get roles/tp-master/secret copy", "store_put shared/a copy"):
        assert "HTTP 403 AccessDenied" in node.run(denied, 1).stderr
        assert not node.logged_in()

    def answer(reply):
        node.tamper = lambda request: None if request.path.startswith("/latest/") else reply

    answer(error("s3", Refused("NoSuchKey", "The specified key does not exist.", 404)))
    node.run("store_get shared/b copy", MISSING)
    quoting = f"<Error><Code>InvalidToken</Code><Token-0>{node.key().token}</Token-0></Error>"
    for reply, said in [
        (error("s3", Refused("NoSuchBucket", "It is gone", 404)), "404 NoSuchBucket: It is gone"),
        (Reply(502, "<html>\nBad gateway\n</html>"), "HTTP 502"),
        (Reply(200, "cut off", {"Content-Length": 99, "Connection": "close"}), "(18)"),
        (Reply(400, quoting), "HTTP 400 InvalidToken"),
    ]:
        answer(reply)
        assert said in node.run("store_get shared/a copy", 1).stderr
    assert not node.login.exists()
    assert [file.read_bytes() for file in node.folder.glob("copy*")] == [b"content"]

    node.tamper = lambda request: Reply(404) if "credentials" in request.path else None
    said = node.run("store_get shared/a copy", 1).stderr
    assert "instance metadata" in said and "404" in said


def test_s3_refuses_a_token_that_is_not_signed(node):
    def as_old_curl_signs(request):
        if signed := request.headers.get("Authorization"):
            unsigned = signed.replace(";x-amz-security-token", "")
            request.headers.replace_header("Authorization", unsigned)

    node.tamper = as_old_curl_signs
    assert "which were not signed" in node.run("store_get shared/a copy", 1).stderr
