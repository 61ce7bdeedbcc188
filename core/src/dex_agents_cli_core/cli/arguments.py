"""The command line."""

import argparse
import math
import re
from collections.abc import Sequence
from functools import partial
from typing import NoReturn

from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.models.seam import HarnessSpec

COMMANDS = """\
commands:
  run                          chat with the agent, or run one turn with -p (the default)
  "SOME WORDS"                 chat, starting with this message
  init                         create or change the configuration file
  sessions                     list this environment's sessions
  sessions show ID             print a session
  sessions approve|reject ID   decide the call that a session waits on
  sessions answer ID [TEXT]    answer its question, or decline it
  sessions stop|delete ID      stop its turn, or delete it
  sessions export ID           write it as Markdown, or with --format json
  sessions search TEXT         list the sessions that mention TEXT
  sessions copy [ID...]        copy sessions from this machine to the shared journal
  connectors                   list the Connector and MCP tools, and the connections
  server start|status|stop     control the server for the session page and Connectors
  server token [add|remove NAME]  manage the named tokens of a shared server
  worker                       run this environment's sessions that have work and no owner
  acp                          serve an editor over the Agent Client Protocol
  doctor                       check the set-up, and name each fix"""

EXIT_CODES = """\
exit codes: 0 done, 1 failed, 2 usage or configuration error, 3 waiting for a person,
130 interrupted"""

_OTHER_AGENTS_WORDS = {
    "--output-format": "--output",
    "--json": "--output json",
    "--print": "-p TEXT",
    "exec": "-p TEXT",
    "resume": "--resume",
    "help": "--help",
    "--permission-mode": "--permissions",
    "--full-auto": "--permissions full-auto",
    "--dangerously-skip-permissions": "--permissions bypass",
    "--allowedTools": "--allow-tool",
    "--disallowedTools": "--deny-tool",
    "--cd": "-w DIR",
}


def instead_of(*words: str) -> str:
    ours = next(filter(None, map(_OTHER_AGENTS_WORDS.get, words)), None)
    return f"Use {ours}." if ours else ""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        advice = instead_of(*re.findall(r"--[\w-]+", message)) or f"See {self.prog} --help."
        if message.startswith("argument -c/--config"):
            advice = "For the latest session, use --continue."
        raise UsageError(f"{message[0].upper()}{message[1:]}. {advice}")


def parse_arguments(spec: HarnessSpec, words: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog=f"dex-agents-{spec.name}",
        usage="%(prog)s [COMMAND] [options]",
        description=f"A terminal agent whose sessions survive any crash.\n\n{COMMANDS}",
        epilog=EXIT_CODES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    parser.set_defaults(first_message="")
    add = parser.add_argument
    add("--version", action="store_true", help="print the version")
    add("-c", "--config", metavar="FILE", help=f"default: ~/.dex/agents/{spec.name}.yaml")
    add("-y", "--yes", action="store_true", help="write and use the default configuration")
    add("-w", "--workspace", metavar="DIR", help="work here; `-w .` for the current project")
    add("-m", "--model", metavar="ID", type=_text, help=f"default: {spec.default_model}")
    add("--effort", metavar="LEVEL", help=f"reasoning effort: {', '.join(spec.efforts) or 'none'}")
    add(
        "--permissions",
        metavar="MODE",
        default="ask",
        choices=("ask", "read-only", "edits", "full-auto", "bypass"),
        help="ask (default), read-only, edits, full-auto (in a sandbox) or bypass",
    )

    sessions = parser.add_argument_group("which session")
    add = sessions.add_mutually_exclusive_group().add_argument
    add("-r", "--resume", metavar="ID", nargs="?", const="", help="continue one; without ID, pick")
    add("--continue", dest="latest", action="store_true", help="continue the latest one")
    add = sessions.add_argument
    add("--adopt", action="store_true", help="move it here from another harness or environment")
    add("--fork", action="store_true", help="continue in a copy")
    add("--session-id", metavar="ID", type=session_id, help="name the new session")
    add("--no-persist", action="store_true", help="keep the new session in memory only")

    add = parser.add_argument_group("one turn, with no chat").add_argument
    add("-p", "--prompt", metavar="TEXT", help="the message; `-` reads it from standard input")
    add("--image", metavar="FILE", action="append", default=[], help="attach an image (repeats)")
    add(
        "--file",
        metavar="FILE",
        action="append",
        default=[],
        help="attach a file or `-` (repeats)",
    )
    add("--output", choices=("text", "json", "events"), default="text", help="also for sessions")
    add("--output-schema", metavar="FILE", help="a JSON Schema that the answer must match")
    add("--detach", action="store_true", help="leave the turn to a worker; print the session id")

    add = parser.add_argument_group("what a turn may do").add_argument
    repeated = partial(add, action="append", default=[])
    add("--system-prompt", metavar="TEXT", help="replace the instructions")
    add("--system-prompt-file", metavar="FILE", help="the same, from a file")
    add("--append-system-prompt", metavar="TEXT", help="add to the instructions")
    add("--append-system-prompt-file", metavar="FILE", help="the same, from a file")
    add("--tools", metavar="A,B", help="offer only these tools")
    repeated("--allow-tool", metavar="NAME", help="run it unasked; NAME* too")
    repeated("--allow-command", metavar="TEXT", type=_command, help="run it unasked; START:* too")
    repeated("--deny-tool", metavar="NAME", help="never offer it; NAME* too")
    repeated("--add-dir", metavar="DIR", help="let tools use this folder")
    repeated("--plugin-dir", metavar="DIR", help="offer the skills in DIR/skills")
    add("--mcp-config", metavar="FILE", help="more MCP servers, written as in mcp_servers")
    add("--max-turns", metavar="N", type=_count, help="the most model calls in a turn")
    add("--max-cost", metavar="USD", type=_dollars, help="make no model call past this cost")

    add = parser.add_argument_group("for other commands").add_argument
    add("--call", metavar="REF", help="sessions approve, reject, answer: which call")
    add("--reason", metavar="TEXT", default="", help="sessions reject: what to tell the model")
    add("--format", choices=("markdown", "json"), default="markdown", help="sessions export")
    add("--all", action="store_true", help="sessions: those of every harness and environment")
    add("--listen", metavar="HOST:PORT", help="server start: the address of a shared server")
    add("--public-url", metavar="URL", help="server start: its address behind a TLS proxy")
    add("--foreground", action="store_true", help="server start: stay attached")
    add("--read-only", action="store_true", help="server token add: a token that only reads")
    add("--concurrency", metavar="N", type=_count, help="worker: the most sessions at once")
    return parser.parse_intermixed_args(words)


def session_id(text: str) -> str:
    """An id also names files, so it holds nothing that means something in a path."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}", text):
        raise argparse.ArgumentTypeError("use up to 128 letters, digits, dots, dashes and _")
    return text


def _text(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("it is empty")
    return text.strip()


def _command(text: str) -> str:
    if text.rstrip().endswith(" *"):
        raise argparse.ArgumentTypeError("for any arguments, end it with :* and no space")
    start = text.strip().removesuffix(":*")
    return _text(start) + text.strip().removeprefix(start)


def _count(text: str) -> int:
    if not re.fullmatch("[0-9]{1,9}", text) or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _dollars(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not an amount above 0, such as 0.50")
