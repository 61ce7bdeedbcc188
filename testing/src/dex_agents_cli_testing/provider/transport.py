"""HTTP for the provider: keep-alive, whole responses, and streams that pause or break."""

import json
import selectors
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

from dex_agents_cli_testing.provider.recording import Json
from dex_agents_cli_testing.provider.script import Hold, Position, Reply
from dex_agents_cli_testing.provider.wire import Stream


class Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 512

    def __init__(self, serve: Callable[["Exchange"], None]) -> None:
        super().__init__(("127.0.0.1", 0), Exchange)
        self.serve = serve
        self.connections: set[socket.socket] = set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Listener

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        # Tests kill clients at any moment.
        with suppress(OSError):
            super().handle()
        self.server.connections.discard(self.connection)

    def log_message(self, format: str, *args: object) -> None:
        return None

    def do_POST(self) -> None:
        self.arrived = time.monotonic()
        self.body = self._read_body()
        self.server.serve(self)

    do_GET = do_HEAD = do_POST

    def _read_body(self) -> bytes:
        if self.headers.get("transfer-encoding") != "chunked":
            return self._read(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline().strip() or b"0", 16):
            chunks.append(self._read(size + 2)[:-2])
        self._read(2)
        return b"".join(chunks)

    def _read(self, size: int) -> bytes:
        data = self.rfile.read(size)
        if len(data) < size:
            raise ConnectionResetError
        return data

    def _head(self, status: int, headers: Mapping[str, object]) -> bytes:
        phrase = self.responses.get(status, ("Error",))[0]
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"HTTP/1.1 {status} {phrase}\r\n{lines}\r\n".encode()

    def send_json(self, status: int, data: Json, headers: Mapping[str, str] | None = None) -> None:
        body = json.dumps(data).encode()
        fixed = {"content-type": "application/json", "content-length": len(body)}
        head = self._head(status, {**fixed, **(headers or {})})
        self.wfile.write(head if self.command == "HEAD" else head + body)

    def send_stream(self, stream: Stream, reply: Reply, error_event: bytes) -> None:
        def index(position: Position) -> int:
            count = len(stream.content)
            return 1 + {"start": 0, "middle": (count + 1) // 2, "end": count}[position]

        events = [*stream.content, *stream.ending]
        if reply.cut:
            del events[index(reply.cut_at) - 1 :]
            events += [error_event] if reply.cut == "error" else []
        headers = {"content-type": "text/event-stream"}
        if self.request_version == "HTTP/1.1":
            headers["transfer-encoding"] = "chunked"
            events = [b"%x\r\n%b\r\n" % (len(event), event) for event in events]
            events += [] if reply.cut == "drop" else [b"0\r\n\r\n"]
        self.close_connection |= reply.cut == "drop"
        writes = [self._head(200, headers), *events]
        if hold := reply.hold:
            before = 0 if hold.at == "start" else index(hold.at)
            self._write(writes[:before], reply.delay)
            self.wait_for(hold)
            del writes[:before]
        self._write(writes, reply.delay)

    def _write(self, writes: list[bytes], delay: float) -> None:
        if not delay:
            self.wfile.write(b"".join(writes))
            return
        for data in writes:
            self.wfile.write(data)
            time.sleep(delay)

    def wait_for(self, hold: Hold) -> None:
        hold.reached.set()
        with selectors.DefaultSelector() as selector:
            selector.register(self.connection, selectors.EVENT_READ)
            while not hold.released.wait(0.02):
                # A client that waits for a response sends nothing but the end of its connection.
                if selector.select(0):
                    hold.abandoned.set()
                    raise ConnectionResetError
