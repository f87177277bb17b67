"""One stand-in VM as a QEMU machine, always emulated. The booter drives it like a `Machine`."""

import base64
import contextlib
import json
import os
import socket
import subprocess
import time
import uuid

# Under emulation a newer CPU is slower, because its vector instructions are emulated too.
_EMULATION = ["-accel", "tcg,thread=multi,tb-size=1024", "-cpu", "Westmere"]
# On a busy host, a second processor mostly spins while it waits for the first.
_SIZE = ["-smp", "1", "-m", "3072"]
_PATIENCE = 300  # seconds, for a command inside


class VirtualMachine:
    def __init__(self, vm, folder, image, provider):
        self.vm = vm
        self.boots = 0
        self._folder, self._provider = folder, provider
        self._qemu, self._uuid, self._disk_gb = None, str(uuid.uuid4()), None
        folder.mkdir()
        self.console = folder / "console.log"
        self.console.touch()
        overlay = ["qemu-img", "create", "-q", "-f", "qcow2", "-F", "qcow2", "-b", image]
        subprocess.run([*overlay, folder / "boot.qcow2"], check=True)

    @property
    def running(self):
        return self._qemu is not None

    def exit_status(self):
        return self._qemu.poll()

    def start(self, tap, _boot_script):
        """The machine fetches its boot script itself, and reboots without leaving QEMU."""
        with open(self._folder / "qemu.log", "ab") as log:
            self._qemu = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *self._command(tap)],
                cwd=self._folder,
                pass_fds=[tap.descriptor],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._tap, self._disk_gb = tap, None
        self.boots += 1

    def cut_power(self):
        self._qemu.kill()
        self._qemu.wait()
        self._qemu = None
        self._tap.close()
        (self._folder / "monitor").unlink(missing_ok=True)

    def show_disk(self, path, disk):
        """Plug the disk in, on a new machine only once Linux is up, and tell it of any growth."""
        if self._disk_gb is None:
            is_early = self.boots == 1 and b"login:" not in self.console.read_bytes()
            if is_early or not (self._folder / "monitor").exists():
                return
            file = {"driver": "file", "filename": str(disk.path), "cache": {"no-flush": True}}
            self._monitor("blockdev-add", {"driver": "raw", "node-name": "data", "file": file})
            self._monitor("device_add", {"drive": "data", **self._disk_device(path)})
        elif self._disk_gb != disk.size_gb:
            self._monitor("block_resize", {"node-name": "data", "size": disk.size_gb << 30})
        self._disk_gb = disk.size_gb

    def run(self, script):
        """Run shell inside, as root, through QEMU's guest agent: it needs no network."""
        try:
            with self._connected("agent") as agent:
                _synchronize(agent)
                command = {"path": "/bin/bash", "arg": ["-c", script], "capture-output": True}
                process = _ask(agent, "guest-exec", command)
                deadline = time.monotonic() + _PATIENCE
                while not (done := _ask(agent, "guest-exec-status", process))["exited"]:
                    assert time.monotonic() < deadline, f"{script} hung on {self.vm.name}"
                    time.sleep(0.5)
        except OSError:
            return subprocess.CompletedProcess(script, 255, "", "the machine is not up")
        out, err = (base64.b64decode(done.get(key, "")) for key in ("out-data", "err-data"))
        texts = out.decode(errors="replace"), err.decode(errors="replace")
        return subprocess.CompletedProcess(script, done.get("exitcode", 255), *texts)

    def log(self):
        return (self._folder / "qemu.log").read_text()

    def _command(self, tap):
        command = [
            *("qemu-system-x86_64", "-nodefaults", "-display", "none", *_EMULATION, *_SIZE),
            *("-drive", "file=boot.qcow2,if=none,id=boot,cache=unsafe"),
            *("-device", "virtio-blk-pci,drive=boot,bootindex=0"),
            *("-netdev", f"tap,id=net,fd={tap.descriptor}"),
            *("-device", f"virtio-net-pci,netdev=net,mac={self.vm.mac},addr=4,romfile="),  # ens4
            *("-device", "virtio-rng-pci", "-device", "virtio-serial-pci"),
            *("-chardev", "socket,id=agent,path=agent,server=on,wait=off"),
            *("-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0"),
            *("-chardev", f"file,id=console,path={self.console.name},append=on"),
            *("-serial", "chardev:console", "-qmp", "unix:monitor,server=on,wait=off"),
        ]
        if self._provider == "aws":
            # This is how cloud-init knows EC2. The vendor stays QEMU, or kubelets would know it too.
            mark = "ec2" + self._uuid[3:]
            return [*command, "-smbios", f"type=1,uuid={mark},serial={mark}"]
        return [*command, "-device", "virtio-scsi-pci"]

    def _disk_device(self, path):
        """A device from whose names the image's udev rules arrive at `path`."""
        if self._provider == "aws":
            return {"driver": "virtio-blk-pci", "serial": path.rpartition("_")[2]}
        names = {"vendor": "Google", "product": "PersistentDisk"}
        return {"driver": "scsi-hd", "serial": path.partition("/google-")[2], **names}

    def _monitor(self, command, arguments):
        with self._connected("monitor") as monitor:
            _ask(monitor, "qmp_capabilities", {})
            _ask(monitor, command, arguments)

    @contextlib.contextmanager
    def _connected(self, name):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(30)
            # The whole path may be too long for a socket's address.
            folder = os.open(self._folder, os.O_PATH)
            try:
                connection.connect(f"/proc/self/fd/{folder}/{name}")
            finally:
                os.close(folder)
            with connection.makefile("rw") as stream:
                yield stream


def _ask(stream, command, arguments):
    print(json.dumps({"execute": command, "arguments": arguments}), file=stream, flush=True)
    return _answer(stream)


def _answer(stream):
    for line in stream:
        message = json.loads(line)
        assert "error" not in message, message
        if "return" in message:
            return message["return"]
    raise ConnectionResetError


def _synchronize(agent):
    """Pass over answers to questions that were asked before the agent ran."""
    mark = time.monotonic_ns() // 1000
    answer = _ask(agent, "guest-sync", {"id": mark})
    while answer != mark:
        answer = _answer(agent)
