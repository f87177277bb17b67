"""Forgotten clusters are found and removed by a scheduled job that has no profile."""

import json

from .driver import inventory


def test_only_clusters_past_their_time_are_removed(cloud, new_operator):
    new_operator(cloud, "lasting").up()
    new_operator(cloud, "young").edit({"ttl": "8h"}).up()
    start = inventory(cloud)
    new_operator(cloud, "forgotten").edit({"ttl": "8h"}).up()
    state = json.loads(cloud.objects("forgotten")["state.json"])
    state["createdAt"] = "2020-01-01T00:00:00Z"
    cloud.set_object("forgotten", "state.json", json.dumps(state).encode())
    job = new_operator(cloud)

    expires = {name: bool(cluster["expiresAt"]) for name, cluster in job.clusters().items()}
    assert expires == {"lasting": False, "young": True, "forgotten": True}
    job.run("down", "--expired", "--yes", *cloud.location_flags())

    assert inventory(cloud) == start
    assert sorted(job.clusters()) == ["lasting", "young"]


def test_a_cluster_whose_state_cannot_be_read_fails_the_job(cloud, operator):
    operator.edit({"ttl": "8h"}).up()
    cloud.set_object("perf", "state.json", b'{"formatVersion": 99}')
    said = operator.run("down", "--expired", "--yes", *cloud.location_flags(), status=1).stderr
    assert "perf: cannot tell whether it has expired" in said
