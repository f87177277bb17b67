"""What `up` shows of a run on GCE: its requests, and the console of a machine that never reports."""

import re

import pytest

pytestmark = pytest.mark.parametrize("cloud", ["gce"], indirect=True)


def test_a_silent_machine_shows_the_end_of_its_console(cloud, operator):
    operator.up()
    for vm in cloud.vms():
        cloud.consoles[vm.id] = "first words\n" + "noise\n" * 9000 + f"{vm.name} says HTTP 403\n"
    said = operator.with_profile("up", "--yes", "--timeout", 2, status=1).stderr
    silent = re.search(r"machine (\S+): not up", said)[1]
    assert f"{silent} says HTTP 403" in said and "first words" not in said
    asked = [call.request for call in cloud.log if call.request.path.endswith("/serialPort")]
    assert asked and all(int(request.query["start"]) < 0 for request in asked)


def test_verbose_shows_every_request_and_no_token(cloud, operator):
    cloud.accounts.lag = 1
    said = operator.up("--verbose").stderr
    lines = re.findall(r"GCE (?!operation )(.*) in \d+ ms", said)
    apis = ("/compute/v1/", "/storage/v1/", "/v1/projects/")
    assert len(lines) == sum(call.request.path.startswith(apis) for call in cloud.log)
    assert "instances.Insert perf-tp-1-master: ok" in lines
    assert any(re.fullmatch(r"PUT \S+/iam: 400 invalid", line) for line in lines)
    secrets = [*cloud.tokens.issued, cloud.tokens.refresh_token, "#!/bin/bash"]
    assert not any(secret in said for secret in secrets)
