"""What the rows share: options, scratch folders, stand-ins, and an operator with a stopwatch."""

import contextlib
import functools
import json
import tempfile
from pathlib import Path

import certifi
import yaml

from ..cloud.aws import Aws
from ..cloud.conftest import PROGRAMS
from ..cloud.driver import Operator
from ..cloud.gce import Gce
from ..cloud.namespace import Namespace
from ..support.cli import BINARY
from .measure import require_root, timed

CLOUDS = {"gce": Gce, "aws": Aws}
UP = ("up", "--yes", "--machines-only")
DOWN = ("down", "--yes")
# With --check, a plan that would change anything fails.
NO_CHANGE_PLAN = ("plan", "--machines-only", "--check", "-o", "json")


def layout(size, nodes=2):
    """Arktos with `size` partitions of each kind, and `nodes` in each resource partition."""
    return {
        "release.distribution": "arktos",
        "tenantPartitions.count": size,
        "resourcePartitions.count": size,
        "resourcePartitions.pools.default.count": nodes,
    }


class TimedOperator(Operator):
    def time(self, command, *arguments):
        (self.folder / "profile.yaml").write_text(yaml.safe_dump(self.profile))
        run = timed([BINARY, command, "-f", "profile.yaml", *arguments], self.folder, self.env)
        if self.cloud.violations:
            raise RuntimeError("\n".join(self.cloud.violations))
        return run

    def offline_plan(self, *arguments):
        return json.loads(self.time("plan", "--offline", "-o", "json", *arguments).output)


class Workshop:
    def __init__(self, options, root):
        self.options, self.root = options, root
        self.repeats = range(options.repeats)
        self.measured = {}  # by rows, for a later row that reads the same runs

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self.root))

    @functools.cached_property
    def release(self):
        """Enough of a release for machines that never boot."""
        folder = self.folder()
        for program in PROGRAMS:
            (folder / program).write_text(f"#!/bin/sh\necho {program}\n")
        return folder

    @functools.cached_property
    def trust_store(self):
        """One authority, as in the tests: nothing here uses TLS."""
        path, end = self.folder() / "roots.pem", "-----END CERTIFICATE-----\n"
        path.write_text("".join(certifi.contents().partition(end)[:2]))
        return path

    def operator(self, cloud, changes):
        operator = TimedOperator(cloud, self.folder(), self.release).edit(changes)
        del operator.env["SCALEOUT_RETRY_SECONDS"]  # the tests' impatience
        operator.env["SSL_CERT_FILE"] = str(self.trust_store)
        return operator


@contextlib.contextmanager
def only_loopback():
    require_root("make a network namespace")
    with contextlib.closing(Namespace()) as namespace, namespace.entered():
        yield


@contextlib.contextmanager
def stand_in(name, scale=0.0):
    with only_loopback(), contextlib.closing(CLOUDS[name](scale)) as cloud:
        yield cloud
