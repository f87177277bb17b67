"""Runs the real binary in a throwaway folder, with a home of its own."""

import json
import os
import subprocess
from pathlib import Path

import yaml

REPOSITORY = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("SCALEOUT_BIN", REPOSITORY / "target/debug/scaleout")).resolve()
RELEASED = Path(os.environ.get("SCALEOUT_TEST_RELEASED", "")).resolve()
PROFILES = REPOSITORY / "profiles"


class Scaleout:
    def __init__(self, folder, binary=BINARY):
        self.folder, self.binary = Path(folder), binary
        self.home = self.folder / "home"
        self.env = {**os.environ, "SCALEOUT_HOME": str(self.home)}
        # Words before the binary's path, such as a command that enters a namespace.
        self.prefix = []

    def run(self, *arguments, status=0, stdin="", timeout=600):
        """`status=None` accepts any exit code but a panic's."""
        result = subprocess.run(
            [*self.prefix, self.binary, *map(str, arguments)],
            cwd=self.folder,
            env=self.env,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=timeout,
            check=False,
        )
        said = f"exit {result.returncode}\n{result.stdout}\n{result.stderr}"
        assert "panicked" not in result.stderr, said
        assert status in (None, result.returncode), said
        return result

    __call__ = run

    def start(self, *arguments):
        command = [*self.prefix, self.binary, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        return subprocess.Popen(command, cwd=self.folder, env=self.env, text=True, **pipes)

    def json(self, command, *arguments, **options):
        return json.loads(self.run(command, "-o", "json", *arguments, **options).stdout)

    def write(self, profile, file="scaleout.yaml"):
        """Writes a profile, given as text or as the fields beyond the required ones."""
        if isinstance(profile, dict):
            required = {"apiVersion": "scaleout/v1", "name": "demo", "provider": {"local": {}}}
            profile = yaml.safe_dump({**required, **profile}, sort_keys=False)
        path = self.folder / file
        path.write_bytes(profile if isinstance(profile, bytes) else profile.encode())
        return path
