"""A folder that passes for a machine, and a store to which bundles can be published."""

import contextlib
import hashlib
import io
import os
import signal
import subprocess
import tarfile
import time
import uuid

# Each records its arguments, then runs `<name>.stub` if a test has written one.
PROGRAMS = """systemctl journalctl systemd-detect-virt update-grub apt-get dpkg dpkg-query useradd ip curl
mount mountpoint mkfs.ext4 blkid blockdev resize2fs df sync""".split()
STUB = """#!/bin/bash
echo "${0##*/} $*" >>"$SCALEOUT_ROOT/calls"
[[ ! -e $0.stub ]] || source "$0.stub"
"""
FOLDERS = "etc/systemd/system dev run proc/sys/kernel/random proc/sys/net/ipv4 sys/fs/cgroup stubs"


def sha256(content):
    return hashlib.sha256(content).hexdigest()


class Machine:
    def __init__(self, rendered, group, role, root):
        """`rendered` is the output of `scaleout render`. The bundle starts as the group's own."""
        self.root, self.name = root, f"{group}-1"
        self.home, self.store = root / "var/lib/scaleout-agent", root / "srv/scaleout/store"
        self.bundles, self.reports = (
            self.store / "roles" / role / group,
            self.store / "reports" / role,
        )
        for folder in (self.home, self.bundles, self.reports, self.store / "shared"):
            folder.mkdir(parents=True)
        for folder in FOLDERS.split():
            (root / folder).mkdir(parents=True, exist_ok=True)
        for program in PROGRAMS:
            self.write(f"/stubs/{program}", STUB).chmod(0o755)
        self.stub("dpkg-query", 'printf "installed %s\\n" "${@:3}"')
        self.stub(
            "systemctl",
            '[[ $1 != show ]] || printf "%s\\n" Id=idle.service Job= ActiveState=active SubState=running NRestarts=0 ActiveEnterTimestampMonotonic=1',
        )
        self.write("/calls", "")
        self.write(
            "/srv/scaleout/facts", f"NAME={self.name}\nADDRESS=10.40.4.4\nPOD_BLOCK=10.64.0.0/24\n"
        )
        self.write("/proc/sys/kernel/random/boot_id", "first\n")
        self.env = {"PATH": f"{root}/stubs:{os.environ['PATH']}", "SCALEOUT_ROOT": str(root)}

        source = rendered / "machines" / group
        self.boot_script = self.write("/opt/scaleout/agent", (source / "boot.sh").read_text())
        self.boot_script.chmod(0o700)
        lines = [line.split() for line in (source / "manifest").read_text().splitlines()]
        self.files = {w[2]: (source / w[2][1:]).read_text() for w in lines if w[0] == "file"}
        self.binaries = {w[3]: b"first " + w[3].encode() for w in lines if w[0] == "artifact"}
        self.lines = [" ".join(w) for w in lines if w[0] not in ("file", "artifact")]

    def path(self, path):
        return self.root / path.lstrip("/")

    def write(self, path, text):
        self.path(path).parent.mkdir(parents=True, exist_ok=True)
        self.path(path).write_text(text)
        return self.path(path)

    def stub(self, program, script):
        self.write(f"/stubs/{program}.stub", script)

    def calls(self, start=""):
        return [
            line for line in self.path("/calls").read_text().splitlines() if line.startswith(start)
        ]

    def restarted(self):
        start = "systemctl --no-block reload-or-restart "
        return {unit for call in self.calls(start) for unit in call.removeprefix(start).split()}

    def publish(self):
        """As `up` does, with other bytes in each certificate every time. Returns the fingerprint."""
        lines, packed = list(self.lines), io.BytesIO()
        for path, content in self.binaries.items():
            (self.store / "shared" / sha256(content)).write_bytes(content)
            lines.append(f"artifact {sha256(content)} shared/{sha256(content)} {path}")
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            for path, text in self.files.items():
                lines.append(f"file {sha256(text.encode())[:16]} {path}")
                content = (text + (uuid.uuid4().hex if "/pki/" in path else "")).encode()
                entry = tarfile.TarInfo(path[1:])
                entry.size, entry.mode = len(content), 0o755 if "/libexec/" in path else 0o600
                archive.addfile(entry, io.BytesIO(content))
        listing = "\n".join(lines) + "\n"
        fingerprint = sha256(listing.encode())[:16]
        (self.bundles / f"{fingerprint}.tar.gz").write_bytes(packed.getvalue())
        (self.bundles / "next").write_text(
            f"bundle {fingerprint} {sha256(packed.getvalue())}\n{listing}"
        )
        (self.bundles / "next").rename(self.bundles / "manifest")
        return fingerprint

    def install_command(self, *arguments):
        manifest, unpacked = self.bundles / "manifest", self.root / f"bundle-{uuid.uuid4().hex}"
        with tarfile.open(self.bundles / f"{manifest.read_text().split()[1]}.tar.gz") as archive:
            archive.extractall(unpacked, filter="tar")
        self.write("/calls", "")
        return [unpacked / "opt/scaleout/libexec/install", unpacked, manifest, *arguments]

    def install(self, *arguments, status=0):
        """Runs the published bundle's install script, without an agent."""
        env = {**self.env, "SCALEOUT_AGENT": "1"}
        command = self.install_command(*arguments)
        done = subprocess.run(
            command, env=env, text=True, capture_output=True, timeout=30, check=False
        )
        assert done.returncode == status, done.stderr
        return done

    def condition(self):
        """What the report script says now."""
        command = [self.path("/opt/scaleout/libexec/report")]
        env = {**self.env, "POD_BLOCK": "10.64.0.0/24"}
        return subprocess.check_output(command, env=env, text=True).splitlines()

    @contextlib.contextmanager
    def running(self, *command):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
        process = subprocess.Popen(command, env=self.env, start_new_session=True, **pipes)
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.communicate()

    def booted(self):
        self.path("/etc/scaleout").mkdir(exist_ok=True)
        return self.running(self.boot_script, "follow")

    def report(self):
        path = self.reports / self.name
        return path.read_text() if path.exists() else ""

    def await_report(self, text):
        wait_for(lambda: text in self.report(), lambda: f"no {text!r} in:\n{self.report()}")


def wait_for(condition, complaint=lambda: "it never happened"):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, complaint()
        time.sleep(0.05)
