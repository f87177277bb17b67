import pytest

from ..support.cli import Scaleout
from .machine import Machine


@pytest.fixture(scope="session")
def rendered(tmp_path_factory):
    scaleout = Scaleout(tmp_path_factory.mktemp("rendered"))
    scaleout.write({})
    scaleout("render", "--out", "out")
    return scaleout.folder / "out"


@pytest.fixture
def node(rendered, tmp_path):
    return Machine(rendered, "demo-rp-1-default", "node", tmp_path)


@pytest.fixture
def master(rendered, tmp_path):
    return Machine(rendered, "demo-tp-1-master", "tp-master", tmp_path)
