"""The stdio face of FakeMcp: it passes each line to the test's process, and does as that says."""

import json
import os
import sys
import threading
from http.client import HTTPConnection, HTTPResponse


def post(path: str, body: bytes) -> HTTPResponse:
    connection = HTTPConnection("127.0.0.1", int(sys.argv[1]))
    connection.request("POST", path, body, {"Content-Type": "application/json"})
    return connection.getresponse()


def relay(line: bytes, printing: threading.Lock) -> None:
    for event in post("/stdio", line):
        if not event.startswith(b"data: "):
            continue
        message = json.loads(event[6:])
        if "exit" in message:
            os._exit(message["exit"])
        with printing:
            if "stderr" in message:
                print(message["stderr"] * message["times"], end="", file=sys.stderr, flush=True)
            else:
                print(json.dumps(message), flush=True)


def main() -> None:
    start = {"pid": os.getpid(), "environment": dict(os.environ), "folder": os.getcwd()}
    post("/started", json.dumps(start).encode())
    printing = threading.Lock()
    for line in sys.stdin.buffer:
        threading.Thread(target=relay, args=[line, printing], daemon=True).start()
    if "IGNORE_END_OF_INPUT" in os.environ:
        threading.Event().wait()
    os._exit(0)


if __name__ == "__main__":
    main()
