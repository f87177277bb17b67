"""Fixtures for tests against the stand-ins. Each test runs once per cloud unless it pins one."""

import importlib
import itertools
import json
import os
import subprocess

import pytest
import yaml

from ..support.cli import BINARY
from .driver import Operator
from .namespace import Namespace

PROVIDERS = ["gce", "aws"]
PROGRAMS = [
    *("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet"),
    *("arktos-network-controller", "kubemark", "kubectl", "etcd", "coredns"),
]


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """Enough of a release for machines that never boot."""
    folder = tmp_path_factory.mktemp("release")
    for program in PROGRAMS:
        (folder / program).write_text(f"#!/bin/sh\necho {program}\n")
        (folder / program).chmod(0o755)
    return folder


@pytest.fixture(scope="session")
def trust_store(tmp_path_factory):
    """One throwaway authority: reading the system's would be most of a short command's time."""
    path = tmp_path_factory.mktemp("trust") / "authority.pem"
    new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    request = ["openssl", "req", "-x509", "-subj", "/CN=nobody", "-out", path]
    subprocess.run([*request, *new_key, "-keyout", path.with_suffix(".key")], check=True)
    return path


@pytest.fixture
def outside():
    """Moves the test into a network of its own, where no public address leads off this computer."""
    if os.geteuid() != 0:
        pytest.skip("needs root, to make a network namespace")
    namespace = Namespace()
    with namespace.entered():
        yield namespace
    namespace.close()


@pytest.fixture
def new_cloud(outside):
    made = []

    def make(provider, scale=0.0):
        package = importlib.import_module(f".{provider}", __package__)
        made.append(getattr(package, provider.capitalize())(scale))
        return made[-1]

    yield make
    for cloud in made:
        cloud.close()
    assert [violation for cloud in made for violation in cloud.violations] == []


@pytest.fixture(params=PROVIDERS)
def cloud(request, new_cloud):
    return new_cloud(request.param)


@pytest.fixture
def new_operator(tmp_path, release, trust_store):
    numbers = itertools.count(1)

    def make(cloud, name="perf"):
        operator = Operator(cloud, tmp_path / f"operator-{next(numbers)}", release, name)
        operator.env["SSL_CERT_FILE"] = str(trust_store)
        return operator

    return make


@pytest.fixture
def operator(cloud, new_operator):
    return new_operator(cloud)


def prepare(folder, distribution, *arguments):
    """Let the binary fetch a release and build its machine image; return both folders."""
    profile = {"apiVersion": "scaleout/v1", "name": "prepared", "provider": {"local": {}}}
    profile["release"] = {"distribution": distribution}
    (folder / "profile.yaml").write_text(yaml.safe_dump(profile))
    command = [BINARY, "prepare", "-f", folder / "profile.yaml", "-o", "json", *arguments]
    command += ["--restore"] if os.environ.get("SCALEOUT_TEST_SLOW") else []
    prepared = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    for name, path in prepared["files"].items():
        (folder / name).symlink_to(path)
    return prepared["image"], folder


# These two need the network, and being of wider scope they run before `outside` cuts it off.


@pytest.fixture(scope="session")
def prepared_kubernetes(tmp_path_factory):
    return prepare(tmp_path_factory.mktemp("kubernetes"), "kubernetes")


@pytest.fixture(scope="session")
def prepared_arktos(tmp_path_factory):
    source = os.path.abspath(os.environ["SCALEOUT_TEST_ARKTOS"])
    return prepare(tmp_path_factory.mktemp("arktos"), "arktos", "--release", source)
