"""Plans a call, runs it and normalizes what came back."""

import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from itertools import groupby
from typing import TYPE_CHECKING, Any

import msgspec

from agent_call.parsing import ParsedOutput
from agent_call.plan import TMP_TOKEN, Adapter, PlannedCall, plan_call
from agent_call.process import OnOutput, RawOutput, run_agent
from agent_call.result import AgentResult, CallError
from agent_call.spec import CallSpec, SpecError, checked
from agent_call.temp_files import temp_folder
from dex_agents_cli_core.conversation_format import Conversation, ConversationMessage, TextPart
from dex_agents_cli_core.errors import UsageError

if TYPE_CHECKING:
    from dex_agents_cli_core.output_schema import OutputSchema

DETAIL_CHARACTERS = 2000


async def call_agent(
    adapter: Adapter,
    spec: CallSpec | Mapping[str, Any],
    *,
    on_output: OnOutput | None = None,
    capture_conversation: bool = False,
    stop: threading.Event | None = None,
) -> AgentResult:
    """`call_agent_sync` for asyncio. `on_output` is called in the event loop's thread.

    Cancelling stops the agent and cleans up before the cancellation is raised.
    """
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    loop = asyncio.get_running_loop()
    cancelled = threading.Event()

    async def deliver(*chunk: Any) -> None:
        if on_output:
            on_output(*chunk)

    def relay(*chunk: Any) -> None:
        asyncio.run_coroutine_threadsafe(deliver(*chunk), loop).result()

    def run() -> AgentResult:
        return _call(
            adapter,
            spec,
            relay if on_output else None,
            capture_conversation,
            lambda: cancelled.is_set() or bool(stop and stop.is_set()),
        )

    # A thread of its own: the loop's pool is small, and a call holds its thread for minutes.
    with ThreadPoolExecutor(1) as executor:
        running = loop.run_in_executor(executor, run)
        try:
            return await asyncio.shield(running)
        finally:
            cancelled.set()
            while not running.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([running])


def call_agent_sync(
    adapter: Adapter,
    spec: CallSpec | Mapping[str, Any],
    *,
    on_output: OnOutput | None = None,
    capture_conversation: bool = False,
    stop: threading.Event | None = None,
) -> AgentResult:
    """Run one call. An agent's failure is a result with `ok` false, not an exception.

    Raises SpecError before anything runs, and passes on what an adapter's own rule raises.
    Setting `stop` ends the agent, and the result's reason is `aborted`.
    """
    should_stop = (stop or threading.Event()).is_set
    return _call(adapter, spec, on_output, capture_conversation, should_stop)


def _call(
    adapter: Adapter,
    spec: CallSpec | Mapping[str, Any],
    on_output: OnOutput | None,
    capture_conversation: bool,
    should_stop: Callable[[], bool],
) -> AgentResult:
    spec = checked(spec)
    planned = plan_call(adapter, spec)
    schema = output_schema(spec)
    started = time.monotonic()
    raw, error = _run(planned, spec, on_output, should_stop, adapter.needs_interrupt)
    duration_ms = round((time.monotonic() - started) * 1000)
    parsed = _parse(adapter, planned, raw)
    error = error or _failure(spec, raw, parsed)
    if schema and not error:
        try:
            parsed.structured = schema.check(_structured(parsed))
        except (ValueError, UsageError) as problem:
            error = CallError("invalid-output", f"the answer does not fit the schema: {problem}")
    return AgentResult(
        ok=error is None,
        text=parsed.text or "",
        structured=None if error else parsed.structured,
        session_id=parsed.session_id,
        usage=parsed.usage,
        cost_usd=parsed.cost_usd,
        model=parsed.model or _given_model(planned, spec),
        error=error,
        exit_code=raw.exit_code,
        duration_ms=duration_ms,
        agent=adapter.name,
        notes=planned.notes,
        conversation=(
            _conversation(adapter.name, spec, parsed, duration_ms) if capture_conversation else None
        ),
        planned=planned,
        raw=raw,
        events=parsed.events,
    )


def output_schema(spec: CallSpec) -> "OutputSchema | None":
    """Raises SpecError if the spec's schema is not one."""
    if spec.output.schema is None:
        return None
    from dex_agents_cli_core.output_schema import OutputSchema

    try:
        return OutputSchema(spec.output.schema)
    except UsageError as error:
        raise SpecError(f"output.schema: {error}") from None


def _structured(parsed: ParsedOutput) -> Any:
    from dex_agents_cli_core.output_schema import json_in

    return json_in(parsed.text or "") if parsed.structured is None else parsed.structured


def _run(
    planned: PlannedCall,
    spec: CallSpec,
    on_output: OnOutput | None,
    should_stop: Callable[[], bool],
    needs_interrupt: bool,
) -> tuple[RawOutput, CallError | None]:
    if should_stop():
        return RawOutput(aborted=True), None
    argv, env, raw = list(planned.argv), planned.env, None
    try:
        with ExitStack() as cleanup:
            if planned.temp_files:
                folder = cleanup.enter_context(temp_folder(planned.temp_files))
                argv = [argument.replace(TMP_TOKEN, folder) for argument in argv]
                env = {name: value.replace(TMP_TOKEN, folder) for name, value in env.items()}
            for rules in planned.project_files:
                from agent_call.project_files import applied

                cleanup.enter_context(applied(rules, planned.cwd or "."))
            # Some agents trust PWD over the directory that they were started in.
            place = {"PWD": os.path.abspath(planned.cwd or ".")}
            raw = run_agent(
                argv,
                {**os.environ, **place, **env},
                stdin=planned.stdin,
                cwd=planned.cwd,
                timeout=spec.timeout_ms and spec.timeout_ms / 1000,
                max_output_bytes=spec.max_output_bytes,
                on_output=on_output,
                should_stop=should_stop,
                needs_interrupt=needs_interrupt,
            )
    except OSError as error:
        if raw:
            return raw, CallError("cleanup-failed", f"a project file was not restored: {error}")
        return RawOutput(), CallError("spawn-failed", str(error))
    return raw, None


def _parse(adapter: Adapter, planned: PlannedCall, raw: RawOutput) -> ParsedOutput:
    if raw.output_limit:
        return ParsedOutput()
    if raw.binary:
        return ParsedOutput(error="its output is not UTF-8 text")
    parse = adapter.parse_text if planned.format == "text" else adapter.parse
    try:
        parsed = parse(raw.stdout)
        events, parsed.events = parsed.events, []
        # An agent can put any type of value anywhere, and only the promised types may get out.
        parsed = msgspec.json.decode(msgspec.json.encode(parsed), type=ParsedOutput)
        parsed.events = events
    except Exception as error:
        return ParsedOutput(error=f"its output cannot be read ({type(error).__name__}: {error})")
    return parsed


def _failure(spec: CallSpec, raw: RawOutput, parsed: ParsedOutput) -> CallError | None:
    if raw.aborted:
        return CallError("aborted", "the call was stopped")
    if raw.timed_out:
        return CallError("timeout", f"no answer within {spec.timeout_ms:,.0f} ms")
    if raw.output_limit:
        limit = f"{spec.max_output_bytes:,.0f}"
        return CallError("output-limit", f"{raw.output_limit} passed maxOutputBytes ({limit})")
    stderr = raw.stderr.strip()[-DETAIL_CHARACTERS:]
    reported = (parsed.error or "")[:DETAIL_CHARACTERS]
    if code := raw.exit_code:
        ending = f"exit code {code}" if code > 0 else f"signal {-code}"
        causes = [reported] if reported and parsed.events else [stderr, reported]
        cause = next(filter(None, causes), raw.stdout.strip()[-DETAIL_CHARACTERS:])
        return CallError("nonzero-exit", f"{ending}: {cause}" if cause else ending)
    if parsed.error is not None or parsed.text is None:
        cause = reported or f"its output ended without an answer. {stderr}".strip()
        return CallError("agent-error", cause)
    return None


def _given_model(planned: PlannedCall, spec: CallSpec) -> str | None:
    dropped = any(note.field == "model" and note.support == "dropped" for note in planned.notes)
    return None if dropped else spec.model


def _conversation(
    agent: str, spec: CallSpec, parsed: ParsedOutput, duration_ms: int
) -> Conversation:
    parts = parsed.parts or ([("assistant", TextPart(parsed.text))] if parsed.text else [])
    if not parts or parts[0][0] != "user":
        parts = [("user", TextPart(spec.prompt)), *parts]
    return Conversation(
        agent,
        tuple(
            ConversationMessage(role, tuple(part for _, part in group))
            for role, group in groupby(parts, key=lambda each: each[0])
        ),
        parsed.session_id,
        parsed.model,
        parsed.usage,
        parsed.cost_usd,
        duration_ms,
        parsed.stop_reason,
    )
