"""One stand-in VM as a systemd-nspawn machine, and the data disks that can be attached to it.

The root file system is the image of `scaleout prepare`, which holds what a container needs to
pass for a machine.
"""

import contextlib
import fcntl
import os
import shlex
import signal
import stat
import subprocess
import time
import uuid
from pathlib import Path

from .model import GUEST_HOST

# How nspawn exits when the machine asked to be restarted.
REBOOT = 133

_LOOP_SET_CAPACITY = 0x4C07

# Overlay on overlay fails, and runtimes and the kubelet mount things in these.
_REAL_FOLDERS = ["/var/lib/containerd", "/var/lib/docker", "/var/lib/kubelet"]

_SCRIPT = "var/lib/cloud/boot-script"
_UNIT = f"""[Unit]
ConditionPathExists=/{_SCRIPT}
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/{_SCRIPT}
"""

# In a container there is no udev, and systemd passes over the devices in fstab.
_MOUNT_SCRIPT = """grep -qs ^UUID= /etc/fstab || exit 0
until device=$(find /dev -type b | grep .); do sleep 0.1; done
mkdir -p /dev/disk/by-uuid
ln -s "$device" "/dev/disk/by-uuid/$(blkid --probe -s UUID -o value "$device")"
mount --all
"""
_MOUNT_UNIT = """[Unit]
DefaultDependencies=no
Before=local-fs.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh /var/lib/cloud/mount-disks
"""


class DataDisk:
    """A sparse file behind a loop device, blank until a boot script formats it."""

    def __init__(self, path, size_gb):
        self.path, self.size_gb = path, size_gb
        with open(path, "wb") as file:
            file.truncate(size_gb << 30)
        device = _output("losetup", "--find", "--show", path).strip()
        self._descriptor = os.open(device, os.O_RDONLY)
        self.number = os.fstat(self._descriptor).st_rdev
        # Detaching a device in use takes effect at its last close, so even a crash frees it.
        _output("losetup", "--detach", device)

    def grow(self, size_gb):
        if size_gb > self.size_gb:
            os.truncate(self.path, size_gb << 30)
            fcntl.ioctl(self._descriptor, _LOOP_SET_CAPACITY)
            self.size_gb = size_gb

    def destroy(self):
        os.close(self._descriptor)
        self.path.unlink()


class Machine:
    def __init__(self, vm, folder, image, environment):
        self.vm = vm
        self.boots = 0
        self._folder, self._image = folder, image
        self._id, self._nspawn = uuid.uuid4().hex, None
        self.console = self._write("console.log", "")
        self._write("upper/etc/hostname", vm.hostname + "\n")
        self._write("upper/etc/hosts", f"127.0.0.1 localhost\n{vm.address} {vm.hostname}\n")
        self._write("upper/etc/resolv.conf", f"nameserver {GUEST_HOST}\n")
        self._write("upper/etc/machine-id", self._id + "\n")
        self._write("upper/etc/systemd/system/cloud-boot.service", _UNIT)
        self._write("upper/etc/systemd/system/cloud-disks.service", _MOUNT_UNIT)
        self._write("upper/var/lib/cloud/mount-disks", _MOUNT_SCRIPT)
        self._write(
            "upper/etc/systemd/system/multi-user.target.d/cloud-boot.conf",
            "[Unit]\nWants=cloud-boot.service cloud-disks.service\n",
        )
        self._write(
            "upper/etc/systemd/system.conf.d/cloud.conf",
            "[Manager]\n"
            + "".join(f'DefaultEnvironment="{k}={v}"\n' for k, v in environment.items()),
        )

    @property
    def running(self):
        return self._nspawn is not None

    def exit_status(self):
        return self._nspawn.poll()

    def start(self, network, boot_script):
        """Boot with `network` as the machine's own, running `boot_script` unless it is None."""
        script = self._folder / "upper" / _SCRIPT
        script.unlink(missing_ok=True)
        if boot_script is not None:
            self._write(script, boot_script).chmod(0o700)
        for name in ("work", "root"):
            (self._folder / name).mkdir(exist_ok=True)
        steps = []
        for cgroup in self._cgroups():
            _make_cgroup(cgroup)
            steps.append(f"echo $$ >{shlex.quote(str(cgroup))}/cgroup.procs")
        layers = f"lowerdir={self._image},upperdir=upper,workdir=work"
        steps.append(shlex.join(["mount", "-t", "overlay", "overlay", "-o", layers, "root"]))
        steps.append("mount -t tmpfs tmpfs /run")  # where nspawn leaves locks and folders behind
        steps.append("exec " + shlex.join(self._nspawn_command(network)))
        with open(self._folder / "nspawn.log", "ab") as log, open(self.console, "ab") as console:
            self._nspawn = subprocess.Popen(
                ["setpriv", "--pdeathsig", "TERM", "unshare", "--mount"]
                + ["sh", "-ec", "\n".join(steps)],
                cwd=self._folder,
                env={
                    "PATH": os.environ["PATH"],
                    "SYSTEMD_SECCOMP": "0",
                    "SYSTEMD_NSPAWN_API_VFS_WRITABLE": "network",
                },
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=log,
                start_new_session=True,
            )
        self._network = network
        self.boots += 1

    def cut_power(self):
        while self._nspawn.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                if init := self._init():
                    os.kill(init, signal.SIGKILL)
            time.sleep(0.02)
        self._nspawn = None
        self._network.close()
        for cgroup in self._cgroups():
            _remove_cgroup(cgroup)

    def show_disk(self, path, disk):
        """Make the device appear, as udev would. Does nothing until the machine has its /dev."""
        if init := self._init():
            device = Path(f"/proc/{init}/root{path}")
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if not device.exists():
                    device.parent.mkdir(parents=True, exist_ok=True)
                    os.mknod(device, stat.S_IFBLK | 0o600, disk.number)

    def run(self, script):
        """Run shell inside, as root."""
        init = self._init()
        if not init:
            return subprocess.CompletedProcess(script, 255, "", "the machine is not up")
        command = ["nsenter", "--all", f"--target={init}", "/bin/bash", "-c", script]
        path = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"}
        return subprocess.run(
            command, env=path, text=True, capture_output=True, timeout=60, check=False
        )

    def log(self):
        return (self._folder / "nspawn.log").read_text()

    def _init(self):
        with contextlib.suppress(AttributeError, FileNotFoundError, ProcessLookupError):
            pid = self._nspawn.pid
            for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
                if Path(f"/proc/{child}/comm").read_text() == "systemd\n":
                    return int(child)
        return None

    def _nspawn_command(self, network):
        binds = []
        for path in _REAL_FOLDERS:
            source = self._folder / Path(path).name
            source.mkdir(exist_ok=True)
            binds.append(f"--bind={source}:{path}")
        return [
            *("systemd-nspawn", "--quiet", "--boot", f"--directory={self._folder}/root"),
            *("--register=no", "--keep-unit", "--console=read-only", "--capability=all"),
            *("--resolv-conf=off", "--timezone=off", "--link-journal=no", "--settings=no"),
            f"--machine=vm-{self._id}",
            f"--hostname={self.vm.hostname}",
            f"--network-namespace-path={network.path}",
            *binds,
        ]

    def _cgroups(self):
        """The machine's cgroup in every hierarchy, below the one that this process is in."""
        own = {}
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own[controllers.split(",")[0]] = path.lstrip("/")
        for line in Path("/proc/self/mounts").read_text().splitlines():
            _, mount, kind, options = line.split()[:4]
            keys = {"cgroup": options.split(","), "cgroup2": [""]}.get(kind, [])
            for key in own.keys() & keys:
                yield Path(mount, own[key], f"standin-{self._id}")

    def _write(self, name, text):
        path = self._folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path


def _output(*command):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout


def _make_cgroup(path):
    path.mkdir()
    # A version 1 cpuset takes no process until it has been given CPUs and memory nodes.
    if (path / "tasks").exists() and (path / "cpuset.cpus").exists():
        for name in ("cpuset.cpus", "cpuset.mems"):
            (path / name).write_text((path.parent / name).read_text())


def _remove_cgroup(path):
    deadline = time.monotonic() + 10
    while path.exists():
        try:
            for folder, _, _ in os.walk(path, topdown=False):
                os.rmdir(folder)
        except OSError:  # busy until the last killed process has been reaped
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)
