"""What the first release made on a cloud is taken over with nothing replaced."""

import json
from collections import Counter

import pytest

from ..support.cli import BINARY, RELEASED
from .driver import LAYOUTS, inventory

pytestmark = pytest.mark.released


@pytest.mark.parametrize("layout", LAYOUTS)
def test_nothing_is_replaced_and_the_next_plan_is_empty(cloud, operator, layout):
    start = inventory(cloud)
    operator.binary = RELEASED
    operator.edit(LAYOUTS[layout]).up()
    made, old = inventory(cloud), json.loads(cloud.objects("perf")["state.json"])
    assert old["formatVersion"] == 1

    operator.binary = BINARY
    status = json.loads(operator.by_name("status", "-o", "json").stdout)
    assert {machine["name"] for machine in status["machines"]} == {vm.name for vm in cloud.vms()}
    pending = operator.pending()
    # GCE's instance templates cannot be edited, so a newer boot script takes a new one for each pool.
    templates = Counter(pending.pop(id) for id in list(pending) if id.startswith("template/"))
    assert templates["delete"] == templates["create"] and not templates["replace"]
    assert not {"replace", "delete"} & set(pending.values()), pending
    operator.up()
    assert operator.pending() == {}
    gone = set(made) - set(inventory(cloud))
    assert [kind for kind, _, _ in gone] == ["template"] * templates["delete"]
    new = json.loads(cloud.objects("perf")["state.json"])
    assert (new["formatVersion"], new["secrets"]) == (2, old["secrets"])

    operator.down()
    assert inventory(cloud) == start
