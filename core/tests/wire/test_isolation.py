"""A framework reaches only the provider, reads no .env file and prints nothing."""

import sys

import pytest

from dex_agents_cli_testing.provider import Reply
from dex_agents_cli_testing.targets import find_target

# Python reports every look-up, connection and opened file to an audit hook.
WATCHED_COMMAND = """
import pkgutil, sys

def watch(event, arguments):
    host = arguments[0] if event == "socket.getaddrinfo" else None
    if event == "socket.connect":
        host = arguments[1][0]
    if host not in (None, "127.0.0.1", b"127.0.0.1"):
        print("reached", host, file=sys.stderr)
        raise OSError("only the provider may be reached")
    if event == "open" and str(arguments[0]).endswith(".env"):
        print("opened", arguments[0], file=sys.stderr)

sys.addaudithook(watch)
pkgutil.resolve_name(sys.argv.pop(1))()
"""
LANGSMITH_ON = {
    "LANGSMITH_TRACING": "true",
    "LANGSMITH_API_KEY": "dummy-langsmith-key",
    "LANGSMITH_GATEWAY": "true",
    "LANGCHAIN_TRACING": "true",
}


@pytest.mark.parametrize(
    "target",
    [
        find_target("builtin"),
        find_target("builtin", "gemini"),
        find_target("openai-sdk"),
        find_target("pydantic-ai", "gemini"),
        find_target("google-adk"),
        find_target("deepagents"),
    ],
    ids=str,
)
def test_a_turn_reaches_only_the_provider_and_prints_only_its_answer(machine, provider, target):
    (machine.home / ".env").write_text("EXAMPLE=1\n")
    provider.script(Reply("Hello.", reasoning="Think."))
    entry = f"dex_agents_{target.harness.replace('-', '_')}_cli:run"
    arguments = ("-c", WATCHED_COMMAND, entry, "-p", "Hi")
    run = machine.run(*arguments, command=sys.executable, env=LANGSMITH_ON).expect()
    assert (run.stdout, run.stderr) == ("Hello.\n", "")
    assert not provider.probes
