"""Editing the profile touches only what must change, and does what the plan promised."""

import functools
import hashlib
import json
import random
import shutil

import pytest

from .driver import ALLOW_DATA_LOSS, TWO_BY_TWO, census, inventory, names


def apply(operator, changes, *arguments):
    """Apply an edit; return the (kind, name) of what came and went, and what the plan said."""
    before = set(inventory(operator.cloud))
    promised = operator.edit(changes).pending()
    operator.up(*arguments)
    assert operator.pending() == {}
    after = set(inventory(operator.cloud))
    came, went = (sorted(entry[:2] for entry in some) for some in (after - before, before - after))
    return came, went, promised


def addresses(cloud):
    return {vm.id: (vm.address, vm.public_address, vm.pod_block) for vm in cloud.vms()}


def test_a_pool_grows_and_shrinks_by_machines_alone(cloud, operator):
    operator.up()
    came, went, _ = apply(operator, {"resourcePartitions.pools.default.count": 3})
    assert ([kind for kind, _ in came], went) == (["instance"] * 2, [])
    came, went, _ = apply(operator, {"resourcePartitions.pools.default.count": 2})
    assert (came, [kind for kind, _ in went]) == ([], ["instance"])


@pytest.mark.parametrize("partition", ["tp-2", "rp-2"])
def test_a_partition_comes_and_goes_and_nothing_else_moves(cloud, operator, partition):
    count = {"tp-2": "tenantPartitions.count", "rp-2": "resourcePartitions.count"}[partition]
    operator.edit({"release.distribution": "arktos"}).up()
    small, fixed = inventory(cloud), addresses(cloud)

    came, went, _ = apply(operator, {count: 2})
    assert ("instance", f"perf-{partition}-master") in came
    assert all(partition in name for _, name in came) and went == []
    assert fixed.items() <= addresses(cloud).items()

    mark = len(cloud.log)
    assert ALLOW_DATA_LOSS in operator.edit({count: 1}).up(status=None).stderr
    assert [write for write in cloud.writes(mark) if "lock.json" not in write] == []

    apply(operator, {}, ALLOW_DATA_LOSS)
    assert (inventory(cloud), addresses(cloud)) == (small, fixed)


def test_the_first_tenant_partition_goes_without_renumbering_the_second(cloud, operator):
    operator.edit(TWO_BY_TWO).up()
    before = addresses(cloud)
    only_second = {"tenantPartitions.count": None, "tenantPartitions.ids": [2]}
    came, went, _ = apply(operator, only_second, ALLOW_DATA_LOSS)
    assert came == [] and went and all("tp-1" in name for _, name in went)
    assert addresses(cloud).items() < before.items()
    assert operator.plan()["partitions"][0]["serviceCidr"] == "10.1.0.0/16"


@pytest.mark.parametrize("change", ["flag", "binary"])
def test_one_partitions_scheduler_changes_one_bundle(cloud, operator, release, change):
    operator.edit(TWO_BY_TWO).up()
    build = shutil.copy(release / "kube-scheduler", operator.folder / "my-scheduler")
    with open(build, "ab") as file:
        file.write(b"patched")
    setting = {"flag": {"flags": {"kube-api-qps": "300"}}, "binary": {"binary": "my-scheduler"}}
    before, mark = cloud.objects("perf"), len(cloud.log)

    edit = {"tenantPartitions.overrides.tp-2.components.scheduler": setting[change]}
    came, went, promised = apply(operator, edit)

    assert came == went == []
    assert [write for write in cloud.writes(mark) if " object " not in write] == []
    assert [id for id in promised if "bundle" in id] == ["bundle/perf-tp-2-master"]
    changed = {key: new for key, new in cloud.objects("perf").items() if before.get(key) != new}
    assert {key.split("/")[1] for key in changed if key.startswith("roles/")} == {"tp-master"}
    binaries = [new for key, new in changed.items() if key.startswith("shared/")]
    assert len(binaries) == (change == "binary")


@pytest.mark.parametrize("archive", ["in force", "pinned", "gone", "damaged"])
def test_an_unfinished_change_packs_no_bundle_again_that_machines_follow(cloud, operator, archive):
    """Each packing has other keys, so every machine would install once more, and unwatched."""
    folder = "roles/node/perf-rp-1-default/"

    def stored():
        objects = cloud.objects("perf")
        return {key.removeprefix(folder): objects[key] for key in objects if key.startswith(folder)}

    operator.up()
    before = stored()
    fingerprint = before["manifest"].split()[1].decode()
    followed = f"{fingerprint}.tar.gz"
    pinned = {
        "manifest": f"bundle 0123 0\npin {fingerprint} perf-rp-1-default-1\n".encode(),
        f"{fingerprint}.manifest": before["manifest"],
    }
    left = {"pinned": pinned, "gone": {followed: None}, "damaged": {followed: b"cut short"}}
    for key, content in {"0123.tar.gz": b"", "4567.tar.gz": b"", **left.get(archive, {})}.items():
        cloud.set_object("perf", folder + key, content)

    apply(operator, {})

    after = stored()
    assert after.keys() == before.keys()
    assert after["manifest"].split()[2].decode() == hashlib.sha256(after[followed]).hexdigest()
    assert (after == before) == (archive in ("in force", "pinned"))


def test_a_bigger_master_keeps_its_data_and_addresses(cloud, operator):
    operator.up()
    before = next(vm for vm in cloud.vms() if vm.disk)
    _, went, _ = apply(operator, {"tenantPartitions.master.machineType": cloud.machine_type(8)})
    after = next(vm for vm in cloud.vms() if vm.disk)
    assert {kind for kind, _ in went} <= {"instance"}
    assert (after.disk.id, after.address) == (before.disk.id, before.address)
    assert after.public_address == before.public_address and after.running


def lose_data_disk(cloud, operator):
    operator.up()
    [disk] = names(cloud, "disk")
    cloud.remove("instance", "perf-tp-1-master")
    cloud.settle()
    cloud.remove("disk", disk)
    return step_for(cloud, "disk", disk)


def test_a_lost_data_disk_shows_in_the_plan(cloud, operator):
    step = lose_data_disk(cloud, operator)
    assert operator.pending()[step] == "create"


def test_a_lost_data_disk_counts_as_a_loss_of_data(cloud, operator):
    lose_data_disk(cloud, operator)
    assert ALLOW_DATA_LOSS in operator.up(status=1).stderr
    assert names(cloud, "disk") == []
    operator.up(ALLOW_DATA_LOSS)
    assert operator.pending() == {}


def test_a_bigger_data_disk_grows_under_its_master(cloud, operator):
    operator.up()
    before = next(vm for vm in cloud.vms() if vm.disk)
    came, went, _ = apply(operator, {"tenantPartitions.master.dataDisk": "80GB"})
    after = next(vm for vm in cloud.vms() if vm.disk)
    assert came == went == []
    assert (after.id, after.disk.id) == (before.id, before.disk.id)
    assert (before.disk.size_gb, after.disk.size_gb) == (50, 80)
    manifest = cloud.objects("perf")["roles/tp-master/perf-tp-1-master/manifest"]
    assert b"disk 80GB /var/lib/etcd" in manifest


@pytest.mark.parametrize(
    ("field", "value", "way_forward"),
    [
        ("tenantPartitions.master.dataDisk", "20GB", "make a new partition"),
        ("tenantPartitions.master.replicas", 3, "leave --machines-only out"),
        ("network.nodeCidr", "10.60.0.0/16", "in a new partition or cluster"),
        ("release.distribution", "arktos", "another name"),
    ],
)
def test_what_cannot_change_in_place_is_refused(cloud, operator, field, value, way_forward):
    operator.up()
    built = inventory(cloud)
    done = operator.edit({field: value}).up(ALLOW_DATA_LOSS, status=None)
    assert done.returncode in (1, 2) and way_forward in done.stderr
    assert inventory(cloud) == built


def random_settings(chance, cloud, is_arktos):
    """Every field that may differ between two profiles of one cluster."""

    def some(items, least=1):
        return sorted(chance.sample(items, chance.randint(least, 2)))

    def pool():
        return {
            "count": chance.randint(1, 3),
            "machineType": cloud.machine_type(chance.choice([2, 4])),
            "spot": chance.random() < 0.3,
        }

    tps = some([1, 2, 3])
    return {
        "tenantPartitions.ids": tps,
        "tenantPartitions.master.machineType": cloud.machine_type(chance.choice([4, 4, 8])),
        "resourcePartitions.ids": some([1, 2, 3]) if is_arktos else tps,
        "resourcePartitions.pools": {name: pool() for name in some(["default", "batch"])},
        "network.allowedCidrs": some(["203.0.113.0/26", "203.0.113.128/26"]),
        "ssh.publicKeys": chance.choice([None, ["ssh-ed25519 " + "A" * 68]]),
        "labels": chance.choice([None, {"team": "perf"}, {"team": "scale", "cost": "lab"}]),
        "monitoring.prometheus": chance.random() < 0.3,
        "logLevel": chance.randint(1, 2),
    }


# The kinds of step that make and remove each kind of the cloud's records, where the names differ.
PLANNED_AS = {
    "gce": {},
    "aws": {"disk": "volume", "firewall": "security-group", "group": "auto-scaling-group"},
}


def step_for(cloud, kind, name):
    """The ID of the step that must account for a record. A pool's machines go with their group."""
    if "/" in name:
        kind, name = "group", name.partition("/")[0]
    return f"{PLANNED_AS[cloud.name].get(kind, kind)}/{name}"


def assert_nodes_are_drained_first(cloud, full_plan, removed):
    steps = {step["id"]: step for step in full_plan["resources"]}

    @functools.cache
    def earlier(id):
        return set(steps[id]["dependsOn"]).union(*map(earlier, steps[id]["dependsOn"]))

    for kind, name, _ in removed:
        group, is_member, _ = name.partition("/")
        if is_member:
            assert f"drain/{group}" in earlier(step_for(cloud, kind, name))


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 40))]
)
def test_any_profile_leads_to_any_other_as_planned(cloud, operator, new_cloud, new_operator, seed):
    chance, start = random.Random(seed), inventory(cloud)
    is_arktos = seed % 2 == 0
    operator.edit({"release.distribution": "arktos" if is_arktos else "kubernetes"})
    operator.edit(random_settings(chance, cloud, is_arktos)).up()
    old = (operator.folder / "profile.yaml").rename(operator.folder / "old.yaml")
    plan = operator.edit(random_settings(chance, cloud, is_arktos)).plan()
    actions = {resource["id"]: resource["action"] for resource in plan["resources"]}
    # These machines never boot, so only the plan can show the steps that wait for them.
    # Arktos' live plan first asks an API server which tenants would be stranded, and none answers.
    against = ["--against", old] if is_arktos else []
    full_plan = json.loads(operator.with_profile("plan", "-o", "json", *against).stdout)
    before = set(inventory(cloud))

    operator.up(ALLOW_DATA_LOSS)

    after = {resource["id"]: resource["action"] for resource in operator.plan()["resources"]}
    assert after == {id: "keep" for id, action in actions.items() if action != "delete"}

    # The cloud's own records must tell the same story as the plan.
    now = set(inventory(cloud))
    for entries, allowed in [(now - before, "create"), (before - now, "delete")]:
        for kind, name, _ in entries:
            said = actions.get(step_for(cloud, kind, name))
            resized = {"update"} if "/" in name else set()
            assert said in {allowed, "replace", *resized}, f"{kind} {name}: planned {said}"
    assert_nodes_are_drained_first(cloud, full_plan, before - now)
    direct = new_operator(new_cloud(cloud.name))
    direct.profile = operator.profile
    direct.up()
    assert census(cloud) == census(direct.cloud)

    operator.down()
    assert inventory(cloud) == start


def test_binaries_of_another_version_than_the_profiles_are_refused(operator, release):
    operator.edit({"release.version": "1.34.3"}).up()
    older = shutil.copytree(release, operator.folder / "older")
    (older / "kube-apiserver").write_text("#!/bin/sh\necho Kubernetes v1.33.4\n")
    said = operator.edit({"release.source": "older"}).up(status=2).stderr
    assert "is 1.34.3, but the binaries say that they are 1.33.4" in said
