"""The tools that act on the session itself: asking the user, and starting a subagent."""

from collections.abc import Awaitable, Callable

import msgspec

from dex_agents_cli_core.messages import Assistant, ToolResult, ToolSpec
from dex_agents_cli_core.session.events import QuestionAsked
from dex_agents_cli_core.session.failure import SHORTFALLS
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.session.undo.checkpoints import Checkpoints
from dex_agents_cli_core.tools.base import Arguments, CallContext, Proposal, Tool, ToolError


class AskUser(Tool):
    spec = ToolSpec(
        "ask_user",
        "Ask the user one question and wait for the answer. Use it only when you cannot go on "
        "without their choice. They may decline.",
        {
            "type": "object",
            "properties": {
                "question": {"type": "string"},
                "choices": {"type": "array", "items": {"type": "string"}},
                "allows_free_text": {
                    "type": "boolean",
                    "description": "Whether an answer outside the choices is fine. Default true.",
                },
            },
            "required": ["question"],
        },
        effect="read",
        subject="question",
    )

    def __init__(self, session: Session, checkpoints: Checkpoints) -> None:
        self._session, self._checkpoints = session, checkpoints

    async def propose(self, arguments: Arguments, context: CallContext) -> Proposal:
        return Proposal(_question(arguments, context.call).question)

    async def run(self, arguments: Arguments, context: CallContext) -> ToolResult:
        call = self._session.state.calls[context.call]
        if not call.question:
            await self._checkpoints.close()
            await self._session.record(_question(arguments, call.ref), thread=call.thread)
        await self._session.hold(call, lambda: call.answer)
        if call.answer is None or call.answer.text is None:
            return ToolResult("The user declined to answer.", "rejected", summary="declined")
        return ToolResult(call.answer.text, summary="answered")


def _question(arguments: Arguments, call: str) -> QuestionAsked:
    try:
        question = QuestionAsked(
            call,
            msgspec.convert(arguments.get("question"), str),
            msgspec.convert(arguments.get("choices") or (), tuple[str, ...]),
            arguments.get("allows_free_text") is not False,
        )
    except msgspec.ValidationError as error:
        raise ToolError(f"question must be text, and choices a list of texts: {error}") from error
    if not question.question.strip():
        raise ToolError("The question is empty.")
    return question


class Subagent(Tool):
    """It counts as a read because each of the child's calls faces the policy on its own."""

    spec = ToolSpec(
        "task",
        "Hand a self-contained task to a subagent, which has your tools but none of this "
        "conversation, and get back its final report. Use it for broad searches or independent "
        "work whose details you do not need. Several task calls in one reply run at once.",
        {
            "type": "object",
            "properties": {
                "description": {
                    "type": "string",
                    "description": "The whole task: all that it must know, and what to report.",
                }
            },
            "required": ["description"],
        },
        effect="read",
        subject="description",
    )

    def __init__(self, run_subagent: Callable[[str, str], Awaitable[Assistant]]) -> None:
        self._run_subagent = run_subagent

    async def propose(self, arguments: Arguments, context: CallContext) -> Proposal:
        description = arguments.get("description")
        if not isinstance(description, str) or not description.strip():
            raise ToolError("description must be the text of the task.")
        return Proposal(description)

    async def run(self, arguments: Arguments, context: CallContext) -> ToolResult:
        report = await self._run_subagent(context.call, arguments["description"])
        if problem := SHORTFALLS.get(report.finish):
            return ToolResult(f"{report.text}\n[{problem}]".lstrip(), "failed")
        return ToolResult(report.text)
