"""The quick start on a default Debian 12, which is a VM here, with no network device."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from ..cloud.bare import image
from ..support.cli import BINARY

pytestmark = [pytest.mark.live, pytest.mark.slow]
HERE = Path(__file__).parent


def test_the_quick_start_verifies_and_cleans_up_on_cgroup_v2(scaleout, tmp_path):
    scaleout("init")
    prepared = scaleout.json("prepare", timeout=1200)
    container_image, cache = Path(prepared["image"]), Path(scaleout.env["SCALEOUT_CACHE"])
    work = tmp_path / "work"
    (work / "cache").mkdir(parents=True)
    shutil.copy(BINARY, work / "scaleout")
    shutil.copy(HERE / "quick-start.sh", work / "run")
    wanted = {container_image, *(Path(file).parent for file in prepared["files"].values())}
    copy = [
        "cp",
        "--archive",
        "--parents",
        *(path.relative_to(cache) for path in wanted),
        work / "cache",
    ]
    subprocess.run(copy, cwd=cache, check=True)
    make = [
        "mke2fs",
        "-q",
        "-t",
        "ext4",
        "-E",
        "assume_storage_prezeroed=1",
        "-d",
        work,
        "work.raw",
        "20G",
    ]
    subprocess.run(make, cwd=tmp_path, check=True)
    shutil.rmtree(work)

    command = [
        *(
            "setpriv",
            "--pdeathsig",
            "KILL",
            "qemu-system-x86_64",
            "-nodefaults",
            "-display",
            "none",
        ),
        *("-accel", "tcg,thread=multi,tb-size=1024", "-cpu", "Westmere", "-smp", "2", "-m", "6144"),
        *("-drive", f"file={image.host_disk()},if=virtio,snapshot=on"),
        *("-drive", "file=work.raw,format=raw,if=virtio,cache=unsafe"),
        *("-device", "virtio-rng-pci", "-serial", "file:console", "-no-reboot"),
    ]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=3600)

    def result(name):
        read = ["debugfs", "-R", f"cat /{name}", tmp_path / "work.raw"]
        return subprocess.run(read, capture_output=True, text=True, check=True).stdout

    console = (tmp_path / "console").read_text(errors="replace")
    print(console[-6000:])
    assert result("cgroups") == "cgroup2fs\n"
    assert result("statuses") == "init 0\nup 0\ndown 0\n"
    verdict = json.loads(result("verdict"))
    assert verdict["ok"]
    assert {check["status"] for check in verdict["checks"] if check["id"] == "probe-dns"} == {
        "pass"
    }
    assert result("before") and result("after") == result("before")
    # A service of the boot has a network namespace of its own, and ends once it is idle.
    before, after = (set(result(f"namespaces-{when}").split()) for when in ("before", "after"))
    assert after and after <= before
