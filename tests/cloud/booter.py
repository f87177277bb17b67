"""Keeps a real machine running for each VM of a stand-in, on the network that was asked for.

A machine gets its boot script, its address and the stand-in's `guest_env()`, and nothing else.
It is a container with every package installed, unless the test wants it as a bare VM.
Stopping or deleting a VM cuts its power. Needs root.
"""

import itertools
import shutil
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .bare import apt
from .bare.qemu import VirtualMachine
from .machine import REBOOT, DataDisk, Machine
from .model import Vm
from .router import Router

_CONSOLE_BYTES = 64 << 10  # about what both clouds return


@dataclass
class Bare:
    """Which machines start as VMs, from which disk image, and where they find packages."""

    chooses: Callable[[Vm], bool]
    disk: Path
    source: apt.AptSource


class Booter:
    def __init__(self, cloud, outside, image, folder, bare=None):
        """`outside` is the namespace from which public addresses are to be reachable."""
        self._cloud, self._image, self._folder, self._bare = cloud, image, folder, bare
        self._machines, self._disks, self._numbers = {}, {}, itertools.count()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self.router = Router(outside, cloud.MTU)

    def __enter__(self):
        self._folder.mkdir()
        self._cloud.serve_guests(self.router.guest_listener())
        if self._bare:
            self._apt = self._bare.source.serve(self.router.guest_listener(apt.PORT))
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._thread.join()
        if self._bare:
            self._apt.close()
        for flow in self.router.link_local_flows():
            self._cloud.violations.append(f"a machine asked a link-local address: {flow}")
        self.router.close()
        shutil.rmtree(self._folder)

    def machines(self):
        """The machines that have power, by name."""
        return {m.vm.name: m for m in list(self._machines.values()) if m.running}

    def post_mortem(self):
        """What a person needs to see why a cluster did not come up."""
        parts = ["Dropped by the network:", *self.router.dropped()]
        for name, machine in self.machines().items():
            shown = machine.run(
                "systemctl list-units --type=service --state=failed,activating --no-legend;"
                "journalctl --no-pager --lines=15 --unit=cloud-boot --unit=scaleout-agent;"
                "journalctl --no-pager --lines=40 | cut -c -400"
            )
            parts += [f"== {name} {machine.vm.address}", shown.stdout, shown.stderr]
            parts += ["Its console ends with:", _tail(machine.console)[-2000:]]
        return "\n".join(parts)

    def _run(self):
        # Machines are started from this thread only, because they get a signal when it ends.
        try:
            while not self._closing.wait(0.1):
                with self._cloud.lock:
                    self._cloud.catch_up()
                    wanted = self._cloud.vms(), self._cloud.rules(), self._cloud.disks()
                self._converge(*wanted)
                consoles = {id: _tail(machine.console) for id, machine in self._machines.items()}
                with self._cloud.lock:
                    self._cloud.consoles.update(consoles)
        except Exception:  # noqa: BLE001 (it fails the test, from another thread)
            self._cloud.violations.append(f"the booter failed\n{traceback.format_exc()}")
        finally:
            self._converge([], [], set())

    def _converge(self, vms, rules, disks):
        by_id = {vm.id: vm for vm in vms}
        for id, machine in list(self._machines.items()):
            vm = by_id.get(id)
            if machine.running and not (vm and vm.running and self._is_alive(machine)):
                self.router.unplug(machine.vm)
                machine.cut_power()
            if not vm:
                del self._machines[id]
        for id in self._disks.keys() - disks:
            self._disks.pop(id).destroy()

        starting = []
        for vm in vms:
            if vm.id not in self._machines:
                self._machines[vm.id] = self._new_machine(vm)
            machine = self._machines[vm.id]
            machine.vm = vm
            if vm.running and not machine.running:
                starting.append((machine, self._plug(machine)))
        self.router.enforce(vms, rules)
        for machine, network in starting:
            runs_script = self._cloud.RERUNS_BOOT_SCRIPT or machine.boots == 0
            machine.start(network, machine.vm.boot_script if runs_script else None)

        for vm in vms:
            if vm.running and vm.disk:
                if vm.disk.id not in self._disks:
                    self._disks[vm.disk.id] = DataDisk(self._new_path(), vm.disk.size_gb)
                self._disks[vm.disk.id].grow(vm.disk.size_gb)
                self._machines[vm.id].show_disk(vm.disk.device, self._disks[vm.disk.id])

    def _new_machine(self, vm):
        if self._bare and self._bare.chooses(vm):
            return VirtualMachine(vm, self._new_path(), self._bare.disk, self._cloud.name)
        return Machine(vm, self._new_path(), self._image, self._cloud.guest_env())

    def _plug(self, machine):
        if isinstance(machine, VirtualMachine):
            return self.router.plug_tap(machine.vm, sees_subnet=self._cloud.name == "aws")
        return self.router.plug(machine.vm)

    def _is_alive(self, machine):
        status = machine.exit_status()
        assert status in (None, REBOOT), f"{machine.vm.name} ended: {machine.log()}"
        return status is None

    def _new_path(self):
        return self._folder / str(next(self._numbers))


def _tail(path):
    with open(path, "rb") as file:
        file.seek(max(path.stat().st_size - _CONSOLE_BYTES, 0))
        return file.read().decode(errors="replace")
