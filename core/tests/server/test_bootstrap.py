"""Finding, starting and stopping the server."""

import json
import os
import signal
import socket
import sys

import psutil
import pytest

from dex_agents_cli_testing.machine import free_port
from dex_agents_cli_testing.page import RunningServer
from dex_agents_cli_testing.waiting import wait_until


def edit_record(machine, change):
    path = machine.agents_home / "server.json"
    record = json.loads(path.read_text())
    change(record)
    path.write_text(json.dumps(record))


def test_start_status_and_stop(machine):
    assert "not running" in machine.run("server", "status").expect(1).stdout
    assert not machine.processes()

    server = RunningServer(machine)
    process = psutil.Process(server.pid)
    assert server.url == f"http://127.0.0.1:{machine.web_port}"
    assert machine.run("server", "status", "--output", "json").expect().json["pid"] == server.pid
    assert machine.target.key_variable not in process.environ()
    assert server.token not in str(process.cmdline())

    assert machine.run("server", "stop").expect().stdout == "Stopped the server.\n"
    machine.assert_no_processes()
    assert not (machine.agents_home / "server.json").exists()
    assert "not running" in machine.run("server", "stop").expect().stdout


def test_racing_commands_start_one_server(machine):
    racers = [machine.spawn("server", "start", "--output", "json") for _ in range(5)]
    pids = {racer.wait().expect().json["pid"] for racer in racers}
    assert [process.pid for process in machine.processes()] == list(pids)


def test_a_stale_record_never_gets_another_process_signalled(machine, server):
    os.kill(server.pid, signal.SIGKILL)
    machine.assert_no_processes()
    bystander = machine.spawn("-c", "input()", command=sys.executable, stdin=True)
    edit_record(machine, lambda record: record.update(pid=bystander.pid))
    (machine.agents_home / "server-locks" / "server").write_text(str(bystander.pid))

    assert "not running" in machine.run("server", "stop").expect().stdout
    assert RunningServer(machine).pid != server.pid
    assert bystander.alive


def test_a_server_from_an_older_install_is_replaced_and_a_newer_one_kept(machine, server):
    edit_record(machine, lambda record: record["install"].update(digest="new", changed=1e12))
    assert RunningServer(machine).pid == server.pid

    edit_record(machine, lambda record: record["install"].update(digest="old", changed=0))
    replacement = RunningServer(machine)
    assert (replacement.url, replacement.pid != server.pid) == (server.url, True)

    (machine.agents_home / "server.json").write_text("{")
    latest = RunningServer(machine)
    wait_until(lambda: [p.pid for p in machine.processes()] == [latest.pid], "one server")


@pytest.mark.parametrize("deleted", ["server-locks/server", "journal.db"])
def test_the_server_leaves_when_its_files_are_deleted(machine, server, deleted):
    (machine.agents_home / deleted).unlink()
    machine.assert_no_processes()


def test_the_browser_gets_a_link_but_no_token_or_key(machine, server):
    browser = machine.file("browser", '#!/bin/sh\n(echo "$1"; env) > part; mv part opened\n')
    browser.chmod(0o700)
    script = "import sys; from dex_agents_cli_core.server.bootstrap import open_in_browser as go; "
    words = ("-c", script + "print(go(sys.argv[1]))", link := server.link())
    env = {"BROWSER": str(browser)}
    assert machine.run(*words, command=sys.executable, env=env).stdout == "False\n"
    env["DEX_AGENTS_OPEN_BROWSER"] = None
    assert machine.run(*words, command=sys.executable, env=env).stdout == "True\n"

    wait_until((machine.home / "opened").exists, "the browser")
    seen = (machine.home / "opened").read_text()
    assert seen.startswith(link)
    assert server.token not in seen and machine.target.key_variable not in seen


def test_a_frozen_server_is_stopped(machine, server):
    os.kill(server.pid, signal.SIGSTOP)
    machine.run("server", "stop").expect()
    machine.assert_no_processes()


def test_a_token_that_others_could_read_is_replaced(machine, server):
    (machine.agents_home / "server-token").chmod(0o644)
    again = RunningServer(machine)
    assert server.request("/api/me").status_code == 401
    assert (again.pid, again.request("/api/me").status_code) == (server.pid, 200)


def test_a_stranger_on_the_port_is_named_and_told_nothing(machine, stranger):
    heard = stranger(machine.web_port, {"status": "ready", "service": "dex-agents", "proof": "0"})
    for action in ("start", "status"):
        finished = machine.run("server", action).expect(1)
        said = finished.stdout + finished.stderr
        assert f"Another program is using port {machine.web_port}" in said
        assert "DEX_AGENTS_WEB_PORT" in said
    assert {(path, "Authorization" in headers) for path, headers in heard} == {("/readyz", False)}


def test_a_silent_stranger_on_the_port(machine):
    with socket.create_server(("127.0.0.1", machine.web_port)):
        assert "Another program" in machine.run("server", "start").expect(1).stderr


def test_a_server_that_cannot_start_gives_the_cause(machine):
    (machine.agents_home / "journal.db").write_text("This is not a database. " * 20)
    said = machine.run("server", "start").expect(1).stderr
    assert "Could not open the journal" in said
    assert said.count("\n") == 1


def test_the_foreground_server_ends_on_term(machine):
    running = machine.spawn("server", "start", "--foreground")
    running.wait_for("Serving at")
    assert RunningServer(machine).pid == running.pid
    assert "already running" in machine.run("server", "start", "--foreground").expect(1).stderr
    running.signal(signal.SIGTERM)
    running.wait().expect(0)


@pytest.mark.parametrize(
    ("words", "env", "cause"),
    [
        (["start"], {"DEX_AGENTS_WEB_PORT": "70000"}, "DEX_AGENTS_WEB_PORT must be a port"),
        (["start", "--listen", "80"], {}, "HOST:PORT"),
        (["start", "--listen", f"0.0.0.0:{free_port()}"], {}, "--public-url"),
        (["start", "--public-url", "http://agents.example"], {}, "https URL"),
        (["token", "add", "two words"], {}, "A token's name"),
        (["token", "remove", "nobody"], {}, "no token named"),
        (["restart"], {}, "Usage: server"),
    ],
)
def test_mistakes_get_one_line(machine, words, env, cause):
    assert cause in machine.run("server", *words, env=env).expect(2).stderr
    assert not machine.processes()
