"""Network namespaces that have no name, so that they vanish with the test process."""

import contextlib
import ctypes
import os
import subprocess

_CLONE_NEWNET = 0x40000000
_THIS_THREAD = "/proc/thread-self/ns/net"
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextlib.contextmanager
def _returning():
    with open(_THIS_THREAD) as home:
        try:
            yield
        finally:
            _check(_libc.setns(home.fileno(), _CLONE_NEWNET))


@contextlib.contextmanager
def joined(path):
    """Enters the namespace of another process, given as its `ns/net` file."""
    with _returning(), open(path) as other:
        _check(_libc.setns(other.fileno(), _CLONE_NEWNET))
        yield


class Namespace:
    def __init__(self):
        with _returning():
            _check(_libc.unshare(_CLONE_NEWNET))
            self._descriptor = os.open(_THIS_THREAD, os.O_RDONLY)
        self.path = f"/proc/{os.getpid()}/fd/{self._descriptor}"
        self.ip("link set lo up")

    @contextlib.contextmanager
    def entered(self):
        """Sockets, threads and processes that this thread makes meanwhile belong to it for good."""
        with _returning():
            _check(_libc.setns(self._descriptor, _CLONE_NEWNET))
            yield self

    def run(self, *command, text=None):
        with self.entered():
            done = subprocess.run(command, input=text, text=True, capture_output=True, check=False)
        assert done.returncode == 0, f"{command} failed: {done.stderr}\n{text or ''}"
        return done.stdout

    def ip(self, *commands):
        self.run("ip", "-batch", "-", text="\n".join(commands) + "\n")

    def close(self):
        os.close(self._descriptor)
