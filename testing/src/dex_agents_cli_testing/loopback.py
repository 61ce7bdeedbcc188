"""A small HTTP server on a free loopback port, for fakes to build on."""

import json
import socket
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

from dex_agents_cli_testing.machine import free_port


class Exchange(BaseHTTPRequestHandler):
    """One request. With no answer, its connection just closes."""

    disable_nagle_algorithm = True
    server: Any

    @cached_property
    def body(self) -> bytes:
        return self.rfile.read(int(self.headers.get("content-length", 0)))

    @property
    def route(self) -> str:
        return urlsplit(self.path).path

    @property
    def fields(self) -> dict[str, Any]:
        """The query, with the JSON or form body."""
        is_json = self.body and "json" in self.headers.get("content-type", "")
        posted = json.loads(self.body) if is_json else dict(parse_qsl(self.body.decode()))
        return dict(parse_qsl(urlsplit(self.path).query)) | posted

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def answer(self, value: Any, status: int = 200, **headers: str) -> None:
        content = json.dumps(value).encode()
        usual = {"Content-Type": "application/json", "Content-Length": str(len(content))}
        self.begin(status, usual | {name.replace("_", "-"): v for name, v in headers.items()})
        self.wfile.write(content)

    def do_GET(self) -> None:
        _ = self.body  # Closing with unread data would reset the connection.
        with suppress(ConnectionError):
            self.server.fake.handle(self)

    do_POST = do_DELETE = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = socket.SOMAXCONN
    fake: "LoopbackServer"


class LoopbackServer(ABC):
    def __init__(self) -> None:
        self.port = free_port()
        self.origin = f"http://127.0.0.1:{self.port}"
        self._server: _Server | None = None

    @abstractmethod
    def handle(self, exchange: Exchange) -> None: ...

    def start(self) -> None:
        """After `stop`, this starts again on the same port."""
        self._server = _Server(("127.0.0.1", self.port), Exchange)
        self._server.fake = self
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
