"""Fixtures for tests against the stand-ins. Each test runs once per cloud unless it pins one."""

import importlib
import itertools
import os

import pytest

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
def new_operator(tmp_path, release):
    numbers = itertools.count(1)

    def make(cloud, name="perf"):
        return Operator(cloud, tmp_path / f"operator-{next(numbers)}", release, name)

    return make


@pytest.fixture
def operator(cloud, new_operator):
    return new_operator(cloud)
