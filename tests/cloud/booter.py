"""Keeps a real machine running for each VM of a stand-in, on the network that was asked for.

A machine gets its boot script, its address and the stand-in's `guest_env()`, and nothing else.
Stopping or deleting a VM cuts its power. Needs root.
"""

import itertools
import shutil
import threading
import traceback

from .machine import REBOOT, DataDisk, Machine
from .router import Router


class Booter:
    def __init__(self, cloud, outside, image, folder):
        """`outside` is the namespace from which public addresses are to be reachable."""
        self._cloud, self._image, self._folder = cloud, image, folder
        self._machines, self._disks, self._numbers = {}, {}, itertools.count()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self.router = Router(outside, cloud.MTU)

    def __enter__(self):
        self._folder.mkdir()
        self._cloud.serve_guests(self.router.guest_listener())
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._thread.join()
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
                "journalctl --no-pager --lines=15 --unit=cloud-boot;"
                "journalctl --no-pager --lines=40 | cut -c -400"
            )
            parts += [f"== {name} {machine.vm.address}", shown.stdout, shown.stderr]
        return "\n".join(parts)

    def _run(self):
        # Machines are started from this thread only, because they get a signal when it ends.
        try:
            while not self._closing.wait(0.1):
                with self._cloud.lock:
                    self._cloud.catch_up()
                    wanted = self._cloud.vms(), self._cloud.rules(), self._cloud.disks()
                self._converge(*wanted)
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
                environment = self._cloud.guest_env()
                self._machines[vm.id] = Machine(vm, self._new_path(), self._image, environment)
            machine = self._machines[vm.id]
            machine.vm = vm
            if vm.running and not machine.running:
                starting.append((machine, self.router.plug(vm)))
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

    def _is_alive(self, machine):
        status = machine.exit_status()
        assert status in (None, REBOOT), f"{machine.vm.name} ended: {machine.nspawn_log()}"
        return status is None

    def _new_path(self):
        return self._folder / str(next(self._numbers))
