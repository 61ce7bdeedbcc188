"""The `agent-call` command."""

import argparse
import gc
import json
import os
import shlex
import signal
import sys
import threading
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

import msgspec

from agent_call.agents import adapter_for
from agent_call.call import call_agent_sync, output_schema
from agent_call.detect import detect_agents
from agent_call.plan import Adapter, PlannedCall, plan_call
from agent_call.result import AgentResult
from agent_call.spec import CallSpec, SpecError
from dex_agents_cli_core.errors import CommandError, UsageError
from dex_agents_cli_core.text import printable

INTERRUPTED = 130


class StrictRefusal(CommandError):
    exit_code = 3


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See {self.prog} --help.")


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"agent-call {version('dex-agent-call')}")
        parser.exit()


class _Call(NamedTuple):
    adapter: Adapter
    spec: CallSpec
    planned: PlannedCall


def run() -> NoReturn:
    """The command. Collecting garbage and unloading modules would take a sixth of its time."""
    gc.set_threshold(100_000, 1, 1)
    os._exit(main())


def main(argv: Sequence[str] | None = None) -> int:
    try:
        options = _parser().parse_args(argv)
        code: int = options.handler(options)
        sys.stdout.flush()
        return code
    except CommandError as error:
        _tell(f"agent-call: {error}")
        return error.exit_code
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        return 1


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="agent-call", description="Run one call spec on any agent CLI.")
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="print the version")
    commands = parser.add_subparsers(required=True, metavar="run | agents")
    run = commands.add_parser("run", help="run the call in a spec file")
    run.set_defaults(handler=_run)
    run.add_argument("spec", help="a YAML or JSON spec file")
    run.add_argument(
        "--agent",
        metavar="NAME[=MODEL],...",
        help="in place of the spec's agent; several are compared side by side",
    )
    run.add_argument("--root", default=".", metavar="DIR", help="where the spec's files must be")
    run.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="NAME=VALUE|NAME=@FILE",
        help="a value for {{NAME}} and for input parts",
    )
    run.add_argument("--explain", action="store_true", help="print the plan to stderr, then run")
    run.add_argument("--dry-run", action="store_true", help="print the plan, and run nothing")
    run.add_argument(
        "--output",
        choices=["json", "table"],
        help="by default, json for one agent and table for several",
    )
    run.add_argument("--conversation", action="store_true", help="add the transcript to the JSON")
    agents = commands.add_parser("agents", help="list the agents, and which are installed")
    agents.set_defaults(handler=_list_agents)
    agents.add_argument("--output", choices=["json", "table"], default="table")
    return parser


def _list_agents(options: argparse.Namespace) -> int:
    found = detect_agents()
    if options.output == "json":
        _print_json(msgspec.to_builtins(found))
    else:
        from agent_call.tables import print_agents

        print_agents(found)
    return 0


def _run(options: argparse.Namespace) -> int:
    calls = _prepare(options)
    if options.dry_run:
        return 0
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, lambda *_: stop.set())

    def run_one(call: _Call) -> AgentResult:
        result = call_agent_sync(
            call.adapter, call.spec, capture_conversation=options.conversation, stop=stop
        )
        return msgspec.structs.replace(result, notes=call.planned.notes)

    # Agents that may write would change the directory under one another.
    if len(calls) > 1 and all(map(_only_reads, calls)):
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(len(calls)) as executor:
            results = list(executor.map(run_one, calls))
    else:
        results = list(map(run_one, calls))
    if (options.output or ("table" if len(results) > 1 else "json")) == "table":
        from agent_call.tables import print_results

        print_results(results)
    else:
        summaries = [result.summary() for result in results]
        _print_json(summaries if len(summaries) > 1 else summaries[0])
    return INTERRUPTED if stop.is_set() else int(not all(result.ok for result in results))


def _prepare(options: argparse.Namespace) -> list[_Call]:
    """Plan every agent's call, so that none runs unless all can."""
    from agent_call.spec_file import load_spec

    loaded = load_spec(options.spec, options.root, _inputs(options.input))
    agents = loaded.agent if options.agent is None else options.agent
    if not agents:
        raise SpecError(f"{options.spec}: run.agent is missing. Add it, or pass --agent.")
    calls = []
    for choice in agents.split(","):
        name, _, model = (part.strip() for part in choice.partition("="))
        spec = msgspec.structs.replace(loaded.spec, model=model or loaded.spec.model)
        try:
            adapter = adapter_for(name.lower())
        except SpecError as error:
            place = "--agent" if options.agent else f"{options.spec}: run.agent"
            raise SpecError(f"{place}: {error}") from None
        try:
            planned = plan_call(adapter, spec)
            output_schema(spec)
        except SpecError as error:
            raise SpecError(f"{options.spec}: run.{error}") from None
        planned = msgspec.structs.replace(planned, notes=(*loaded.notes, *planned.notes))
        calls.append(_Call(adapter, spec, planned))
    explains = options.explain or options.dry_run
    for call in calls if explains else ():
        _explain(call.planned)
    _report_losses([call.planned for call in calls], loaded.strict, explains)
    return calls


def _inputs(arguments: Sequence[str]) -> dict[str, str]:
    inputs: dict[str, str] = {}
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if not (name and equals):
            raise UsageError("--input takes NAME=VALUE or NAME=@FILE.")
        if name in inputs:
            raise UsageError(f"--input {name} is given twice.")
        inputs[name] = value
    return inputs


def _report_losses(plans: Sequence[PlannedCall], strict: bool, explained: bool) -> None:
    losses = [
        (note.support, f"{plan.agent}: {note.field} is {note.support} ({note.detail})")
        for plan in plans
        for note in plan.notes
        if note.support in ("approximated", "dropped")
    ]
    if strict and losses:
        raise StrictRefusal(f"strict mode refuses the call. {'; '.join(t for _, t in losses)}")
    for support, text in losses:
        if support == "dropped" and not explained:
            _tell(f"agent-call: {text}")


def _only_reads(call: _Call) -> bool:
    permissions = call.spec.permissions
    may_write = {*permissions.allow_tools} - {"Read", "Grep", "Glob", "LS"}
    return permissions.mode == "read-only" and not may_write and not call.planned.project_files


def _explain(planned: PlannedCall) -> None:
    _tell(f"agent: {planned.agent}")
    _tell(f"argv: {shlex.join(planned.argv)}")
    _tell(f"stdin: {'closed' if planned.stdin is None else 'the prompt'}")
    _tell(f"env: {', '.join(planned.env) or 'nothing added'}")
    for note in planned.notes:
        _tell(f"{note.support}: {note.field}: {note.detail}")


def _tell(line: str) -> None:
    """One line on stderr, whatever the spec or an input put in it."""
    print(printable(line).replace("\n", "\\n"), file=sys.stderr)


def _print_json(value: object) -> None:
    # ASCII only, so that no agent's text can act on a terminal.
    print(json.dumps(value, indent=2))
