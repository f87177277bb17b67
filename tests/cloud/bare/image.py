"""Builds the bare disk images and downloads the packages, once. Both need Debian's archive."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

_HERE = Path(__file__).parent
_PACK_DISK = _HERE.parents[2] / "templates/local/pack-disk.sh"


def packages():
    """The folder that an `AptSource` serves."""
    script, root = _HERE / "download-packages.sh", _root()
    return _cached("packages", [script, root.name], lambda path: _run(script, path, root))


def disk(provider):
    """A bootable image with the files under `guest/common` and `guest/<provider>`."""
    root, layers = _root(), [_HERE / "guest/common", _HERE / "guest" / provider]
    files = sorted(path for layer in layers for path in layer.rglob("*") if path.is_file())
    script = _HERE / "configure-root.sh"

    def build(path):
        _pack(path, root, script, provider, *layers)

    names = [str(path.relative_to(_HERE)) for path in files]
    return _cached(provider, [root.name, Path(__file__), script, _PACK_DISK, *files, *names], build)


def host_disk():
    """A bootable Debian 12 that has what the local provider needs."""
    root, script = _root(), _HERE / "configure-host.sh"
    return _cached("host", [root.name, script, _PACK_DISK], lambda path: _pack(path, root, script))


def _pack(path, root, script, *arguments):
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        copy = Path(scratch, "root")
        _run("cp", "--archive", root, copy)
        _run(script, copy, *arguments)
        # QEMU translates a library again for each address that it is loaded at.
        _run("bash", _PACK_DISK, copy, path, "norandmaps")


def _root():
    script = _HERE / "build-root.sh"
    return _cached("root", [script], lambda path: _run(script, path))


def _cached(kind, recipe, build):
    """What `build` makes, kept for as long as the texts and files of `recipe` stay the same."""
    digest = hashlib.sha256()
    for part in recipe:
        digest.update(part.read_bytes() if isinstance(part, Path) else part.encode())
    folder = Path(os.environ["SCALEOUT_CACHE"], "bare")
    folder.mkdir(parents=True, exist_ok=True)
    path, unfinished = folder / f"{kind}-{digest.hexdigest()[:12]}", folder / f"{kind}.next"
    with open(folder / f"{kind}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            if unfinished.is_dir():
                shutil.rmtree(unfinished)
            unfinished.unlink(missing_ok=True)
            build(unfinished)
            unfinished.rename(path)
    return path


def _run(*command):
    subprocess.run(command, check=True)
