"""OpenTelemetry spans for turns, model calls and tools, made from the journal's entries."""

import hashlib
from collections.abc import Mapping
from typing import Any

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator

from dex_agents_cli_core.encoding import encode_json
from dex_agents_cli_core.masking import mask
from dex_agents_cli_core.messages import Assistant, Usage
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.session import Listener, Session
from dex_agents_cli_core.session.state import Turn
from dex_agents_cli_core.text import clip

EXPORT_SECONDS = 3
LONGEST_CONTENT = 16_000

_PROVIDER_NAMES = {"google": "gcp.gemini", "openai-chat": "openai"}


class _ChosenIds(IdGenerator):
    """Ids come from the journal, so a turn is one trace however many processes run it."""

    trace_id = span_id = 0

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id


class Telemetry:
    def __init__(self, harness: str, endpoint: str, *, with_content: bool) -> None:
        self._agent_name, self._with_content = f"dex-agents-{harness}", with_content
        self._ids = _ChosenIds()
        resource = Resource.create()
        if str(resource.attributes["service.name"]).startswith("unknown_service"):
            resource = resource.merge(Resource({"service.name": self._agent_name}))
        self._provider = TracerProvider(resource=resource, id_generator=self._ids)
        url = endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
        exporter = OTLPSpanExporter(url, timeout=EXPORT_SECONDS)
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("dex_agents_cli_core")

    def tracer(self, session: Session) -> Listener:
        def listen(update: e.Entry | e.Live) -> None:
            turn = session.state.turn
            if session.ownership and turn and isinstance(update, e.Entry):
                match event := update.event:
                    case e.Reply():
                        self._model_call(session, turn, update, event)
                    case e.ToolFinished() if event.call in session.state.calls:
                        self._tool_call(session, turn, update, event)
                    case e.TurnEnded():
                        self._turn(session, turn, update, event)

        return listen

    def close(self) -> None:
        """Send what is left."""
        self._provider.shutdown()

    def _turn(self, session: Session, turn: Turn, entry: e.Entry, ended: e.TurnEnded) -> None:
        attributes = {
            "gen_ai.agent.name": self._agent_name,
            "gen_ai.provider.name": _provider_name(session.state.main.reply),
            **_tokens(turn.spending.usage),
            "dex.turn.status": ended.status,
            "dex.cost_usd": turn.spending.cost_usd,
            "error.type": "failed" if ended.status == "failed" else None,
        }
        if self._with_content:
            asked = {"role": "user", "parts": [_text_part(turn.message.text)]}
            attributes["gen_ai.input.messages"] = encode_json([asked]).decode()
            attributes["dex.turn.error"] = ended.error
        name = f"invoke_agent {self._agent_name}"
        self._emit(session, turn, entry, "", name, turn.started_at, attributes)

    def _model_call(self, session: Session, turn: Turn, entry: e.Entry, event: e.Reply) -> None:
        reply = event.message
        attributes = {
            "gen_ai.provider.name": _provider_name(reply),
            "gen_ai.request.model": reply.model,
            "gen_ai.response.finish_reasons": [reply.finish],
            **_tokens(reply.usage),
            "dex.cost_usd": reply.cost_usd,
        }
        if self._with_content:
            parts = [_text_part(reply.text)] if reply.text else []
            parts += (
                {"type": "tool_call", "id": c.id, "name": c.name, "arguments": _shown(c.arguments)}
                for c in reply.calls
            )
            said = {"role": "assistant", "parts": parts, "finish_reason": reply.finish}
            attributes["gen_ai.output.messages"] = encode_json([said]).decode()
        began = entry.at - event.duration_ms / 1000
        self._emit(session, turn, entry, str(entry.seq), f"chat {reply.model}", began, attributes)

    def _tool_call(
        self, session: Session, turn: Turn, entry: e.Entry, finished: e.ToolFinished
    ) -> None:
        call, result = session.state.calls[finished.call], finished.result
        # A name that is no tool's is just text from the model.
        tool = "unknown" if finished.malformed else call.request.name
        attributes = {
            "gen_ai.tool.name": tool,
            "gen_ai.tool.call.id": call.request.id,
            "error.type": None if result.status == "succeeded" else result.status,
        }
        if self._with_content:
            attributes["gen_ai.tool.call.arguments"] = _shown(call.request.arguments)
            attributes["gen_ai.tool.call.result"] = _shown(result.text)
        began = call.started_at or entry.at
        self._emit(session, turn, entry, call.ref, f"execute_tool {tool}", began, attributes)

    def _emit(
        self,
        session: Session,
        turn: Turn,
        entry: e.Entry,
        part: str,
        name: str,
        began: float,
        attributes: Mapping[str, Any],
    ) -> None:
        """`part` is empty for the turn itself. A subagent's spans are under its call's."""
        ids, whole = self._ids, f"{session.id}/{turn.started_at}/{turn.seq}"
        ids.trace_id, ids.span_id = _id(whole, 16), _id(f"{whole}/{part}", 8)
        parent = trace.SpanContext(
            ids.trace_id, _id(f"{whole}/{entry.thread}", 8), False, trace.TraceFlags(1)
        )
        operation = name.partition(" ")[0]
        common = {"gen_ai.operation.name": operation, "gen_ai.conversation.id": session.id}
        span = self._tracer.start_span(
            name,
            trace.set_span_in_context(
                trace.NonRecordingSpan(parent) if part else trace.INVALID_SPAN
            ),
            trace.SpanKind.CLIENT if operation == "chat" else trace.SpanKind.INTERNAL,
            common | {key: value for key, value in attributes.items() if value is not None},
            start_time=_nanoseconds(began),
        )
        if attributes.get("error.type"):
            span.set_status(trace.StatusCode.ERROR)
        span.end(_nanoseconds(max(began, entry.at)))


def _tokens(usage: Usage) -> dict[str, Any]:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
    }


def _provider_name(reply: Assistant | None) -> str | None:
    return _PROVIDER_NAMES.get(reply.provider, reply.provider) if reply else None


def _text_part(text: str) -> dict[str, str]:
    return {"type": "text", "content": _shown(text)}


def _shown(text: str) -> str:
    return clip(mask(text), LONGEST_CONTENT)


def _id(name: str, size: int) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:size])


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1000) * 1_000_000
