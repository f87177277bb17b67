"""Memory while a release is downloaded, unpacked, hashed and uploaded, at two sizes."""

import contextlib
import io
import os
import socket
import tarfile

from ..cloud.conftest import PROGRAMS
from ..cloud.wire import Reply, Server
from .measure import Findings, median
from .workshop import CLOUDS, UP, stand_in

# As many large binaries as are uploaded at once, each of several parts even in the small release.
LARGE = ("kube-apiserver", "kube-controller-manager", "kubelet")
MEBIBYTES_EACH = (48, 192)
# How many parts are in flight at the peak is a matter of timing. Holding even one file would
# add a third of what the release grew by.
TOLERATED_SHARE = 0.1


def tarball(mebibytes):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=0) as archive:
        for program in PROGRAMS:
            content = os.urandom(mebibytes << 20 if program in LARGE else 100)
            entry = tarfile.TarInfo(f"kubernetes/server/bin/{program}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


@contextlib.contextmanager
def served(content):
    listener = socket.create_server(("127.0.0.1", 0))
    with contextlib.closing(Server(listener, lambda _: Reply(200, content))):
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/release.tar.gz"


def stage_twice(workshop, name, content):
    """The first `up`, and the bytes that the store received in it and in a second one."""
    with stand_in(name) as cloud, served(content) as url:
        operator = workshop.operator(cloud, {"release.source": url})
        runs, sent = [], []
        for _ in range(2):
            cloud.log.clear()
            runs.append(operator.time(*UP))
            uploads = [call.request for call in cloud.log if "shared" in call.request.target]
            sent.append(sum(len(request.body) for request in uploads))
        return runs[0], *sent


def staging(workshop):
    columns = ["Cloud", "Release MB", "Wall s", "CPU s", "Peak MB", "Sent MB", "Sent again, bytes"]
    found, sizes, peaks = Findings(columns), [], {name: [] for name in CLOUDS}
    for mebibytes in MEBIBYTES_EACH:
        content = tarball(mebibytes)
        sizes.append(len(content) / 1e6)
        for name in CLOUDS:
            trials = [stage_twice(workshop, name, content) for _ in workshop.repeats]
            runs, sent, again = zip(*trials, strict=True)
            run = median(runs)
            peaks[name].append(run.megabytes)
            figures = [f"{run.seconds:.1f}", f"{run.cpu_seconds:.1f}", f"{run.megabytes:.0f}"]
            row = [name, f"{sizes[-1]:.0f}", *figures, f"{min(sent) / 1e6:.0f}", max(again)]
            found.details.append(row)
            found.require(min(sent) >= len(LARGE) * mebibytes << 20, f"{name} got too little")
            found.require(max(again) == 0, f"{name} was sent {max(again)} bytes again")
    for name, (small, large) in peaks.items():
        is_flat = large - small <= TOLERATED_SHARE * (sizes[1] - sizes[0])
        found.require(is_flat, f"memory grows by {large - small:.0f} MB on {name}")
    said = ", ".join(f"{name} {a:.0f} and {b:.0f} MB" for name, (a, b) in peaks.items())
    again = sum(row[-1] for row in found.details)
    found.summary = f"{said} for {sizes[0]:.0f} and {sizes[1]:.0f} MB; {again} bytes sent again"
    return found
