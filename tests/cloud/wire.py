"""HTTP plumbing for the stand-ins: a request, a reply and a threaded HTTP/1.1 server."""

import contextlib
import json
import socket
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    target: str  # path and query exactly as sent, for checking signatures
    headers: Message  # looked up without regard to case
    body: bytes = b""
    peer: str = "127.0.0.1"

    @property
    def path(self):
        """Still percent-encoded, because object names may hold an encoded slash."""
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query, keep_blank_values=True))

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode(), keep_blank_values=True))

    def json(self):
        return json.loads(self.body) if self.body else {}


@dataclass
class Reply:
    status: int = 200
    body: bytes | str = b""
    headers: dict = field(default_factory=dict)
    hop_limit: int | None = None  # of its packets; the connection is then closed

    @classmethod
    def json(cls, value, status=200):
        return cls(status, json.dumps(value), {"Content-Type": "application/json"})


class Server:
    """Answers on a bound socket with `answer(Request)`; an answer of None drops the connection."""

    def __init__(self, listener, answer):
        self.answer = answer
        self._listener = listener
        self._connections = set()
        # The client opens a connection for every step that is ready, all at once.
        listener.listen(1024)
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        for open_socket in [self._listener, *self._connections]:
            with contextlib.suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                accepted = self._listener.accept()
                threading.Thread(target=self._converse, args=accepted, daemon=True).start()

    def _converse(self, connection, peer):
        self._connections.add(connection)
        # Clients get killed and machines get switched off in mid-request.
        with connection, contextlib.suppress(OSError):
            _Handler(connection, peer, self)
        self._connections.discard(connection)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        body = self.read_body()
        reply = None
        if body is not None:
            request = Request(self.command, self.path, self.headers, body, self.client_address[0])
            reply = self.server.answer(request)
        if reply is None:
            self.close_connection = True
            return
        content = reply.body.encode() if isinstance(reply.body, str) else reply.body
        self.send_response(reply.status)
        if reply.hop_limit:
            self.connection.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, reply.hop_limit)
            self.send_header("Connection", "close")
        for name, value in {"Content-Length": len(content), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    def read_body(self):
        """The whole body, or None if the client went away before it had sent it."""
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            length = int(self.headers.get("Content-Length", 0))
            body = self.rfile.read(length)
            return body if len(body) == length else None
        chunks = []
        while line := self.rfile.readline():
            size = int(line.split(b";")[0], 16)
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
            if size == 0:
                return b"".join(chunks)
        return None

    def log_message(self, *_):
        """The stand-in keeps a log of its own."""
