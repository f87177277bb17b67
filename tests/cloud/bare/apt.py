"""An apt source on the test network: one flat repository, and 404 for everything else."""

import hashlib
from email.utils import formatdate
from urllib.parse import unquote

from ..wire import Reply, Server

PORT = 8080  # as in the image's sources.list


class AptSource:
    def __init__(self, folder, suites):
        """Offers the packages of all `suites`, of which apt takes the newest version."""
        self.requests = []  # (path, status)
        self._folder = folder
        index = b"".join((folder / f"Packages.{suite}").read_bytes() for suite in suites)
        release = (
            f"Date: {formatdate(0, usegmt=True)}\n"
            f"SHA256:\n {hashlib.sha256(index).hexdigest()} {len(index)} Packages\n"
        )
        self._indexes = {"Packages": index, "Release": release}

    def serve(self, listener):
        return Server(listener, self._answer)

    def _answer(self, request):
        name = unquote(request.path).removeprefix("/debian/").removeprefix("./")
        reply = Reply(404)
        if name in self._indexes:
            reply = Reply(200, self._indexes[name])
        elif "/" not in name and (self._folder / name).is_file():
            reply = Reply(200, (self._folder / name).read_bytes())
        self.requests.append((request.path, reply.status))
        return reply
