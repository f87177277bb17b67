"""What the local provider makes of the host that it finds. Nothing here starts a machine."""

import os
import shutil

import pytest

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to show other cgroups")
PROGRAMS = "kube-apiserver kube-controller-manager kube-scheduler kube-proxy kubelet"
PROGRAMS += " arktos-network-controller coredns etcd"
ARKTOS, NEW_KUBERNETES = {"distribution": "arktos"}, {"version": "1.35.0"}


@pytest.fixture
def on_host(scaleout):
    """Shows the binary a host with this cgroup version, in namespaces of its own."""

    def prepare(version, release, local=None, hide="true", **fields):
        (scaleout.folder / "release").mkdir(exist_ok=True)
        for program in PROGRAMS.split():
            (scaleout.folder / "release" / program).write_text(program)
        release = {**release, "source": "release"}
        scaleout.write({"provider": {"local": local or {}}, "release": release, **fields})
        marker = "cgroup.controllers" if version == 2 else "memory"
        script = (
            f'mount -t tmpfs none /sys/fs/cgroup; touch /sys/fs/cgroup/{marker}; {hide}; exec "$@"'
        )
        scaleout.prefix = ["unshare", "--mount", "--net", "sh", "-ec", script, "sh"]
        scaleout.env["SCALEOUT_CACHE"] = str(scaleout.folder / "cache")
        return scaleout

    return prepare


def images(scaleout):
    return {r["id"] for r in scaleout.json("plan")["resources"] if r["id"].startswith("image/")}


@pytest.mark.parametrize(
    ("version", "release", "has_vms"),
    [
        (1, ARKTOS, False),
        (2, ARKTOS, True),
        (1, {}, False),
        (2, {}, False),
        (1, NEW_KUBERNETES, True),
        (2, NEW_KUBERNETES, False),
    ],
)
def test_nodes_are_vms_where_the_hosts_cgroups_cannot_run_the_kubelet(
    on_host, version, release, has_vms
):
    assert images(on_host(version, release)) == {
        "image/debian-12",
        *["image/debian-12-vm"] * has_vms,
    }


def test_containers_that_cannot_work_are_refused_with_the_remedy(on_host):
    said = on_host(2, ARKTOS, {"nodes": "container"})("up", "--yes", status=1).stderr
    assert "cannot run on cgroup v2" in said and "provider.local.nodes: vm" in said


@pytest.mark.skipif(not shutil.which("qemu-system-x86_64"), reason="QEMU is not installed")
def test_too_little_memory_is_said_before_anything_starts(on_host):
    hide = "echo 'MemAvailable: 2097152 kB' >meminfo; mount --bind meminfo /proc/meminfo"
    scaleout = on_host(1, {}, {"nodes": "vm"}, hide)
    said = scaleout("up", "--yes", status=1).stderr
    assert "need about 2648 MiB of memory and 2048 MiB is available" in said
    assert "software emulation" in said
    assert not (scaleout.home / "clusters").exists()


def test_a_missing_program_and_a_wrong_accelerator_are_said_together(on_host):
    hide = "for qemu in $(which -a qemu-system-x86_64); do [ ! -f $qemu ] || mount --bind /dev/null $qemu; done"
    scaleout = on_host(1, {}, {"nodes": "vm"}, hide)
    scaleout.env["SCALEOUT_VM_ACCELERATOR"] = "fast"
    said = scaleout("up", "--yes", status=1).stderr
    assert "apt-get install qemu-system-x86" in said and "set it to tcg or kvm" in said


def test_down_does_not_tell_another_user_that_there_is_nothing(scaleout):
    scaleout.prefix = ["unshare", "--user"]
    assert "sudo" in scaleout("down", "--yes", "--name", "demo", status=1).stderr
