import json
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from dex_agents_cli_testing.page import RunningServer, chromium
from dex_agents_cli_testing.waiting import PATIENCE


@pytest.fixture
def server(machine):
    return RunningServer(machine)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect

    expect.set_options(timeout=PATIENCE * 1000)
    with chromium() as found:
        yield found or pytest.skip("no Chromium is installed")


@pytest.fixture
def page(browser):
    """A script error, a breach of the content policy or a request elsewhere fails the test."""
    faults = []
    with browser.new_context(viewport={"width": 1200, "height": 800}) as context:
        context.set_default_timeout(PATIENCE * 1000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
        yield page
    assert not faults


@pytest.fixture
def stranger():
    """Starts a loopback server that answers from a function of the path, or with one object."""
    with ExitStack() as servers:

        def start(port, answer):
            heard = []

            class Handler(BaseHTTPRequestHandler):
                def do_GET(self):
                    heard.append((self.path, self.headers))
                    is_fixed = isinstance(answer, dict)
                    status, body = (
                        (200, json.dumps(answer).encode()) if is_fixed else answer(self.path)
                    )
                    self.send_response(status)
                    if status == 302:
                        self.send_header("Location", body.decode())
                    self.end_headers()
                    self.wfile.write(body)

                def log_message(self, *_):
                    pass

            server = servers.enter_context(ThreadingHTTPServer(("127.0.0.1", port), Handler))
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            servers.callback(server.shutdown)
            return heard

        yield start
