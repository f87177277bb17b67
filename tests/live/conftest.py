"""Each module has one host; its tests share their cluster and run in order."""

import pytest

from ..support.cli import BINARY
from .cluster import Cluster, release_of
from .host import Host


@pytest.fixture(scope="module")
def host():
    made = Host()
    yield made
    made.close()


@pytest.fixture(scope="module")
def new_cluster(host, tmp_path_factory):
    made = []

    def make(distribution, profile, binary=BINARY):
        folder = tmp_path_factory.mktemp("cluster")
        made.append(Cluster(folder, host, {"release": release_of(distribution), **profile}, binary))
        return made[-1]

    yield make
    for cluster in made:
        cluster.run("down", "--yes")


@pytest.fixture(
    scope="module", params=["kubernetes", pytest.param("arktos", marks=pytest.mark.arktos)]
)
def distribution(request):
    return request.param
