"""`sessions export`: a session as Markdown or as `agent-conversation/1`."""

import re
from collections.abc import Iterator

from dex_agents_cli_core import conversation_format as formats
from dex_agents_cli_core.cli.invocation import Invocation
from dex_agents_cli_core.cli.printing import print_json, print_text
from dex_agents_cli_core.encoding import encode_json
from dex_agents_cli_core.session.journal.base import Journal, UnknownSession


async def export(invocation: Invocation, journal: Journal, session_id: str) -> None:
    entries, summary = await journal.read(session_id), await journal.summary(session_id)
    if summary is None:
        raise UnknownSession(session_id)
    conversation = formats.conversation_from_entries(entries, f"dex-{summary.harness}", session_id)
    if "json" in (invocation.arguments.format, invocation.arguments.output):
        print_json(conversation)
    else:
        print_text("\n\n".join([f"# {session_id}", *_sections(conversation)]))


def _sections(conversation: formats.Conversation) -> Iterator[str]:
    names = {call.id: call.name for call in formats.tool_calls(conversation)}
    heading = None
    for message in conversation.messages:
        if heading != (heading := "## You" if message.role == "user" else "## Agent"):
            yield heading
        for part in message.parts:
            match part:
                case formats.TextPart() if part.text.strip():
                    yield part.text.strip()
                case formats.ToolCallPart():
                    yield _fenced(f"{part.name} {encode_json(part.input).decode()}")
                case formats.ToolResultPart():
                    outcome = "failed" if part.is_error else "returned"
                    yield _fenced(f"{names.get(part.id, '')} {outcome}:\n{part.output}")


def _fenced(text: str) -> str:
    """A fence longer than any in the text, so that a tool's output stays text."""
    fence = "`" * (1 + max(map(len, re.findall("``+", text)), default=2))
    return f"{fence}\n{text.rstrip()}\n{fence}"
