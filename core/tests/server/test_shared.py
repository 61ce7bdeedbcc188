"""A shared server: PostgreSQL, named tokens, and a TLS proxy in front."""

import select
import shutil
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import suppress

import httpx
import pytest

from dex_agents_cli_testing.machine import free_port
from dex_agents_cli_testing.page import RunningServer


@pytest.fixture
def tls_proxy(tmp_path):
    """Yields its URL, the port that it passes requests on to, and its certificate."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    certificate, key, backend = tmp_path / "cert.pem", tmp_path / "key.pem", free_port()
    words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=proxy"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(["openssl", *words.split(), *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    def relay(request, *_):
        with (
            suppress(OSError),
            context.wrap_socket(request, server_side=True) as outer,
            socket.create_connection(("127.0.0.1", backend)) as inner,
        ):
            while data := (source := select.select([outer, inner], [], [])[0][0]).recv(65536):
                (inner if source is outer else outer).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), relay) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield f"https://127.0.0.1:{proxy.server_address[1]}", backend, str(certificate)
        proxy.shutdown()


def test_two_machines_share_sessions_through_a_server_behind_tls(
    new_machine, provider, target, postgres_address, tls_proxy
):
    url, backend, certificate = tls_proxy
    host, laptop = new_machine(), new_machine()
    host.configure(dex={"server": postgres_address})
    flags = ("--listen", f"127.0.0.1:{backend}", "--public-url", url)
    server = RunningServer(host, *flags)
    token = host.run("server", "token", "add", "on-call").expect().stdout.strip()
    laptop.configure(dex={"server": url})
    laptop.env["DEX_AGENTS_TOKEN"] = token
    assert "certificate" in laptop.run("sessions").expect(1).stderr
    laptop.env["SSL_CERT_FILE"] = certificate

    provider.script(target.shell("echo ran >> count"), "Counted.")
    laptop.ask("Count", "--session-id", "s", code=3)
    link = laptop.run("server", "status", "--output", "json").expect().json["link"]
    assert link.startswith(f"{url}/#code=")
    assert not laptop.processes()
    assert not (laptop.agents_home / "journal.db").exists()

    trusting = ssl.create_default_context(cafile=certificate)
    with httpx.Client(base_url=url, verify=trusting, trust_env=False, timeout=60) as browser:
        browser.headers["Origin"] = url
        key = browser.post("/api/sign-in", json={"code": link.partition("=")[2]}).json()["key"]
        browser.headers["Authorization"] = f"Bearer {key}"
        assert browser.get("/api/sessions?q=count").json()["waiting"] == 1
        assert browser.get("/api/sessions/%00/items").status_code == 404
        with browser.stream("GET", "/api/events?session=s") as stream:
            lines = stream.iter_lines()
            assert '"status":"waiting"' in next(lines)
            laptop.run("sessions", "approve", "s").expect()
            assert any("Approved by" in line for line in lines)
        browser.post("/api/sessions/s/messages", json={"text": "And?", "steer": True})
    assert "Counted." in laptop.run("--resume", "s").expect().stdout
    assert (laptop.workspace / "count").read_text() == "ran\n"
    assert host.events("s", "message")[-1]["by"] == "on-call"

    host.run("server", "stop").expect()
    server = RunningServer(host, *flags)
    assert server.json("/api/me", token=key)["name"] == "on-call"
    assert server.request("/mcp", {}).status_code == 404
    host.run("server", "token", "remove", "on-call").expect()
    assert server.request("/api/me", token=key).status_code == 401
    assert "DEX_AGENTS_TOKEN" in laptop.run("sessions").expect(1).stderr


def test_what_cannot_prove_itself_never_gets_the_token(machine, server, new_machine, stranger):
    def pass_on(path):
        return 200, server.request(path, token="").content

    heard = stranger(port := free_port(), pass_on)
    client = new_machine()
    client.configure(dex={"server": f"http://127.0.0.1:{port}"})
    assert "Set DEX_AGENTS_TOKEN" in client.run("sessions").expect(2).stderr

    client.env["DEX_AGENTS_TOKEN"] = server.token
    assert "did not prove" in client.run("sessions").expect(1).stderr
    [(path, headers)] = heard
    assert server.token not in path and "Authorization" not in headers

    stranger(port := free_port(), lambda _: (200, b"<html>"))
    client.configure(dex={"server": f"http://127.0.0.1:{port}"})
    assert "not a dex-agents server" in client.run("sessions").expect(1).stderr
    client.configure(dex={"server": server.url})
    assert "Its journal is a local file" in client.run("sessions").expect(1).stderr
