"""A real dexcli's part is played by a script, and its releases by a loopback mirror."""

import hashlib
import io
import json
import os
import sys
import tarfile

import pytest

from dex_agents_cli_testing.machine import free_port

STAND_IN = f"""#!{sys.executable} -I
import http.server, json, os, socket, sys
if sys.argv[1] == "--version":
    sys.exit(print("dexcli VERSION (go1.99.0)"))
flags = dict(flag.split("=") for flag in sys.argv[2:])
assert sys.argv[1] == "dev" and flags["-open"] == "false" and "OPENAI_API_KEY" not in os.environ
print("started as", sys.argv[0], flush=True)
dex = socket.create_server(("127.0.0.1", int(flags["-dex-port"])))
class Web(http.server.BaseHTTPRequestHandler):
    probes = 0
    def do_GET(self):
        Web.probes += 1
        assert "Authorization" not in self.headers
        self.send_response(200 if Web.probes > 1 else 503)
        self.end_headers()
        self.wfile.write(json.dumps(dict(status="ready", definitionRevision="1")).encode())
http.server.HTTPServer(("127.0.0.1", int(flags["-web-port"])), Web).serve_forever()
"""
CHIP = {"x86_64": "amd64", "aarch64": "arm64"}.get(os.uname().machine, os.uname().machine)
ARCHIVE = f"dexcli_v1.47.0_{os.uname().sysname.lower()}_{CHIP}.tar.gz"


def install(folder, version="1.47.0", script=STAND_IN):
    folder.mkdir(parents=True)
    (path := folder / "dexcli").write_text(script.replace("VERSION", version))
    path.chmod(0o700)
    return path


def start(machine, code=0, **env):
    return machine.run("server", "start", "--output", "json", env=env).expect(code)


def started_as(machine):
    log = (machine.agents_home / "dexcli-dev.log").read_text()
    return [line.removeprefix("started as ") for line in log.splitlines() if "started as" in line]


def archive_of(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if content is None:
                member.type, member.linkname = tarfile.SYMTYPE, "/bin/sh"
            member.size = len(content or "")
            tar.addfile(member, io.BytesIO((content or "").encode()))
    return packed.getvalue()


@pytest.fixture
def mirror(stranger):
    def serve(archive, listed=None):
        digest = hashlib.sha256(listed or archive).hexdigest()
        sums = f"{'0' * 64}  other\r\n{digest}  ./{ARCHIVE}\r\n"
        files = {
            "/cli-v1.47.0/checksums.txt": sums.encode(),
            f"/cli-v1.47.0/{ARCHIVE}": archive,
        }
        stranger(port := free_port(), lambda path: (200, files[path]))
        return {"DEX_AGENTS_DEXCLI_DOWNLOAD_URL": f"http://127.0.0.1:{port}/"}

    return serve


def test_dexcli_keeps_its_ports_and_supplies_the_connectors(machine):
    old, recent = install(machine.root / "old", "1.9.9"), install(machine.root / "new", "1.100.0")
    path = f"{old.parent}:{recent.parent}:{machine.env['PATH']}"
    first, again = start(machine, PATH=path).json, start(machine, PATH=path).json

    web = f"http://127.0.0.1:{machine.web_port}"
    assert first["mcpUrl"] == again["mcpUrl"] == f"{web}/mcp"
    assert first["url"] == again["url"] != web
    assert started_as(machine) == [str(recent)]
    record = json.loads((machine.agents_home / "dexcli-dev.json").read_text())
    assert record.pop("pid") in [process.pid for process in machine.processes()]
    assert record == {
        "dex_address": f"127.0.0.1:{machine.dex_port}",
        "web_url": web,
        "connectors_mcp_url": f"{web}/mcp",
    }
    machine.run("server", "stop").expect()
    machine.assert_no_processes()


def test_a_dexcli_that_the_user_started_is_reused_and_left_running(machine, stranger):
    heard = stranger(machine.web_port, {"status": "ready", "definitionRevision": "1"})
    assert "DEX_AGENTS_DEX_PORT" in start(machine, 1).stderr

    stranger(machine.dex_port, {})
    assert start(machine).json["mcpUrl"] == f"http://127.0.0.1:{machine.web_port}/mcp"
    assert machine.run("server", "stop").stdout == "Stopped the server.\n"
    assert not any("Authorization" in headers for _, headers in heard)


def test_the_variable_comes_first_and_a_failure_is_quoted(machine):
    broken = install(machine.root / "named", script="#!/bin/sh\necho no licence >&2\n")
    path = f"{install(machine.root / 'bin').parent}:{machine.env['PATH']}"
    assert "did not start: no licence" in start(machine, 1, DEXCLI=str(broken), PATH=path).stderr
    assert "not an executable" in start(machine, 2, DEXCLI="/no/dexcli").stderr


def test_a_download_holds_only_the_two_executables_and_must_not_change(machine, mirror):
    files = {"./dexcli": STAND_IN, "dex-server-zd": "zd", "../escape": "x", "README": "x"}
    start(machine, **mirror(archive := archive_of(files)))

    folder = machine.home / ".dex/bin/dexcli-1.47.0"
    installed = sorted(path.name for path in folder.parent.rglob("*") if path.is_file())
    assert installed == ["dex-server-zd", "dexcli", "install.json"]
    record = json.loads((folder / "install.json").read_text())
    assert record["archiveSha256"] == hashlib.sha256(archive).hexdigest()

    machine.run("server", "stop").expect()
    start(machine, PATH=f"{install(machine.root / 'bin').parent}:{machine.env['PATH']}")
    assert started_as(machine) == [str(folder / "dexcli")] * 2
    machine.run("server", "stop").expect()
    (folder / "dex-server-zd").write_text("changed")
    assert "has changed since its download" in start(machine, 1).stderr


@pytest.mark.parametrize(
    ("archive", "listed", "cause"),
    [
        (archive_of({"dexcli": "a", "dex-server-zd": "b"}), b"other", "match its checksum"),
        (archive_of({"dexcli": None, "dex-server-zd": "b"}), None, "no executable named dexcli"),
        (b"not an archive", None, "is damaged"),
    ],
    ids=["checksum", "link", "damaged"],
)
def test_a_bad_download_installs_nothing(machine, mirror, archive, listed, cause):
    assert cause in start(machine, 1, **mirror(archive, listed)).stderr
    assert list((machine.home / ".dex/bin").iterdir()) == []


def test_a_redirect_to_an_unencrypted_address_is_not_followed(machine, stranger):
    stranger(port := free_port(), lambda _: (302, f"ftp://127.0.0.1:{port}/x".encode()))
    said = start(machine, 2, DEX_AGENTS_DEXCLI_DOWNLOAD_URL=f"http://127.0.0.1:{port}").stderr
    assert "must be https" in said


def test_a_dexcli_that_a_tool_could_have_written_is_never_run(machine):
    planted = machine.file(".venv/bin/dexcli", f"#!/bin/sh\necho > {machine.home}/ran\n")
    planted.chmod(0o755)

    machine.run("server", "start", env={"PATH": f"{planted.parent}:{machine.env['PATH']}"}).expect()

    assert not (machine.home / "ran").exists()
