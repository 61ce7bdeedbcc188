"""Watches the system calls of a command and of all that it starts."""

import re
import shutil
from urllib.parse import urlsplit

import pytest

from dex_agents_cli_testing.conformance import on_each_harness_then_wire
from dex_agents_cli_testing.provider import Reply

TRACED = "trace=connect,sendto,sendmsg,sendmmsg,getsockname"


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
@on_each_harness_then_wire
def test_a_default_run_reaches_only_the_provider_and_prints_no_noise(new_machine, provider, target):
    machine = new_machine()
    machine.config_file.unlink()
    notes, trace = machine.file("notes.txt", "milk"), machine.root / "trace"
    provider.script(Reply(calls=[target.read(notes)], reasoning="Look."), "You need milk.")
    watching = ("-f", "--seccomp-bpf", "-qq", "-s0", "-e", TRACED, "-o", trace, target.command)
    # strace ends with the last process, so the warm one must not stay.
    env = {"DEX_AGENTS_WARM": None, "DEX_AGENTS_WARM_SECONDS": "0"}

    run = machine.run(*watching, "-y", "-m", target.model, "-p", "Hi", command="strace", env=env)

    assert run.expect().stdout == "You need milk.\n"
    ours = re.compile(rf"[<>] {target.tools.read}\b|Wrote .*{machine.config_file.name}")
    assert [line for line in run.stderr.splitlines() if not ours.match(line)] == []
    calls = trace.read_text().splitlines()
    own = addresses(call for call in calls if "getsockname" in call)
    reached = addresses(call for call in calls if "getsockname" not in call)
    # Claude Code talks to the provider through a port of the command itself.
    assert reached - own == {(str(urlsplit(provider.url).port), "127.0.0.1")}
    assert [call for call in calls if re.search("sun_path=.*(resolve|avahi)", call)] == []


def addresses(calls):
    return {*re.findall(r'sin6?_port=htons\((\d+)\).*?"(.*?)"', "\n".join(calls))}
