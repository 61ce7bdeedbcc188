import asyncio
import dataclasses
import os
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address

import pytest

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.tools import web_addresses
from dex_agents_cli_core.tools.base import CallContext
from dex_agents_cli_core.tools.browser import BrowserTools
from dex_agents_cli_core.tools.browser_launch import installed_chromium
from dex_agents_cli_core.tools.web_fetch import FetchWebPage
from dex_agents_cli_testing.waiting import wait_until

STAND_IN = ip_address("127.0.0.1")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append(self)
        page = self.server.pages.get(self.path.partition("?")[0], (404, {}, b"Nothing here."))
        with suppress(OSError):
            if callable(page):
                page(self)
                return
            status, headers, body = page
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_CONNECT = do_GET

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    def __init__(self, host, tls):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.pages, self.requests, self.connections = {}, [], 0
        self.place = f"{host}:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.place}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def verify_request(self, *_):
        self.connections += 1
        return True

    def page(self, path, body, kind="text/html", status=200, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        body = body if isinstance(body, bytes) else body.encode()
        self.pages[path] = (status, {"Content-Type": kind, **headers}, body)
        return self.url + path

    def redirect(self, path, location):
        return self.page(path, "", status=302, Location=location)


@pytest.fixture
def new_site():
    sites = []

    def start(host="127.0.0.1", tls=None):
        sites.append(Site(host, tls))
        return sites[-1]

    yield start
    for site in sites:
        site.shutdown()
        site.server_close()


@pytest.fixture
def site(new_site):
    return new_site()


class Resolver:
    """Knows only its own names, all on loopback. The answer "public" passes for a public one."""

    def __init__(self):
        self.answers, self.asked = {"public.test": ["public"]}, []
        self._real = web_addresses.resolve

    async def resolve(self, host):
        if web_addresses.literal_address(host) or host.rstrip(".").endswith("localhost"):
            return await self._real(host)
        self.asked.append(host)
        answers = self.answers.get(host, [""])
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        return [STAND_IN if word == "public" else ip_address(word) for word in answer.split()]


@pytest.fixture
def resolver(monkeypatch):
    resolver, is_public = Resolver(), web_addresses.is_public
    monkeypatch.setattr(web_addresses, "resolve", resolver.resolve)
    monkeypatch.setattr(web_addresses, "is_public", lambda a: a is STAND_IN or is_public(a))
    return resolver


class Caller:
    """Calls tools as the turn runner does, for a person who accepts every caution."""

    def __init__(self, folder):
        config = Config(path=folder / "agents.yaml", model="m", workspace=folder)
        self.context = CallContext("session", "call", config, lambda text: None)

    async def call(self, tool, proposal=None, **arguments):
        proposal = proposal or await tool.propose(arguments, self.context)
        cleared = bool(proposal.caution)
        context = dataclasses.replace(self.context, guard=proposal.guard, cleared=cleared)
        return await tool.run(arguments, context)

    def fetch(self, url):
        return asyncio.run(self.call(FetchWebPage(), url=url))


@pytest.fixture
def caller(tmp_path, monkeypatch, resolver):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return Caller(tmp_path)


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def chromium():
    if not installed_chromium(""):
        pytest.skip("no system Chrome or Chromium is installed")


class Browsing:
    def __init__(self, caller, runner):
        self.caller, self.run, self.source = caller, runner.run, BrowserTools()
        tools = self.run(self.source.tools(caller.context.config))
        self.tools = {tool.spec.name.removeprefix("browser_"): tool for tool in tools}

    def propose(self, name, **arguments):
        return self.run(self.tools[name].propose(arguments, self.caller.context))

    def call(self, name, proposal=None, **arguments):
        return self.run(self.caller.call(self.tools[name], proposal, **arguments)).text

    def go(self, url):
        return self.call("navigate", url=url)

    def wait_for(self, text):
        return wait_until(lambda: text in (seen := self.call("snapshot")) and seen, text)


@pytest.fixture
def browser(chromium, caller):
    with asyncio.Runner() as runner:
        browsing = Browsing(caller, runner)
        yield browsing
        runner.run(browsing.source.aclose())
