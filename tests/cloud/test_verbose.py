"""A run against a cloud can be followed, and its trace can be shared."""

import json
import re

import pytest

from .standin import Mishap


def test_every_request_retry_and_step_is_shown_without_secrets(cloud, operator):
    cloud.inject("create network", Mishap.UNAVAILABLE)
    said = operator.up("--verbose").stderr
    lines = [line for line in said.splitlines() if " DEBUG " in line]
    assert len(lines) >= len(cloud.writes())
    assert any("trying again" in line and "step{id=" in line for line in lines)
    assert any("state.json" in line for line in lines)
    assert any("bundle/perf-tp-1-master: done" in line for line in lines)
    sent = [call.request.headers.get("authorization", "") for call in cloud.log]
    secrets = {
        word for header in sent for word in re.findall(r"(?:Bearer |Signature=)(\S+)", header)
    }
    assert secrets
    secrets.add(json.loads(cloud.objects("perf")["state.json"])["secrets"]["adminToken"])
    assert [secret for secret in (*secrets, "PRIVATE KEY") if secret in said] == []
    assert " DEBUG " not in operator.up().stderr


@pytest.mark.slow
def test_a_retry_that_lasts_says_what_it_waits_for(cloud, operator):
    cloud.inject("create network", Mishap.UNAVAILABLE, times=float("inf"))
    operator.env["SCALEOUT_RETRY_SECONDS"] = "18"
    said = operator.up(status=1).stderr
    assert re.search(r"step\{id=\S+\}: still trying after 1\d s of at most 18: \S", said)
