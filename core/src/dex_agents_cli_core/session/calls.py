"""Takes a tool call from the model's reply to its result, with its effect at most once."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice, takewhile

from msgspec.structs import replace

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.masking import mask
from dex_agents_cli_core.messages import ToolResult
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.conversation import Call, Conversation, parse_arguments
from dex_agents_cli_core.session.failure import TurnFailure
from dex_agents_cli_core.session.journal.base import AlreadyRecorded, JournalError
from dex_agents_cli_core.session.policy import Policy, Verdict
from dex_agents_cli_core.session.project import new_instructions
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.session.stopping import abandoned
from dex_agents_cli_core.session.undo.checkpoints import Checkpoints
from dex_agents_cli_core.tasks import all_of
from dex_agents_cli_core.text import clip
from dex_agents_cli_core.tools import hooks
from dex_agents_cli_core.tools.base import Arguments, CallContext, Proposal, Tool, ToolError

MOST_CONCURRENT_READS = 10
LONGEST_RESULT = 120_000

log = logging.getLogger(__name__)


class MalformedCall(ToolError):
    pass


@dataclass
class CallRunner:
    session: Session
    config: Config
    policy: Callable[[], Policy]
    """Asked afresh each time, since the mode and the grants can change while a call waits."""
    checkpoints: Checkpoints

    async def run_next(self, conversation: Conversation, tools: Mapping[str, Tool]) -> None:
        """Finish the first open call and, if it only reads, the reads that follow it."""

        def only_reads(call: Call) -> bool:
            tool = tools.get(call.request.name)
            # The browser's reads share one page, so their order matters.
            return tool is not None and tool.spec.effect == "read" and tool.spec.group != "browser"

        calls = [call for call in conversation.calls if not call.finished]
        batch = list(islice(takewhile(only_reads, calls), MOST_CONCURRENT_READS)) or calls[:1]
        await all_of(*(self._finish(call, tools) for call in batch))

    async def _finish(self, call: Call, tools: Mapping[str, Tool]) -> None:
        tool = tools.get(call.request.name)
        if call.started and not (tool and _is_repeatable(call, tool)):
            await self._conclude(
                call, abandoned(call, "The agent was interrupted during this call.")
            )
            return
        try:
            tool, arguments = _understand(call, tool, tools)
        except MalformedCall as error:
            result = ToolResult(str(error), "failed", summary="not run")
            await self._conclude(call, e.ToolFinished(call.ref, result, malformed=True))
            return
        result = await self._result(call, tool, arguments)
        result = replace(
            result, text=clip(mask(result.text), LONGEST_RESULT), summary=mask(result.summary)
        )
        conversation = self.session.state.conversation(call.thread)
        found = new_instructions(self.config, tool.spec, arguments, conversation.instructions)
        await self._conclude(call, e.ToolFinished(call.ref, result), *found)
        if call.started and self.config.hooks:
            name = tool.spec.name
            if said := await hooks.after_tool(
                self.config, self.session.id, tool.spec, arguments, result
            ):
                await self._record(
                    call, e.Reminder(f"A hook on {name} says:\n{mask(said)}", "hook")
                )
        # Another subagent's wait could not close them while this call ran.
        await self.checkpoints.close(files_only=not self.session.state.waiting)

    async def _result(self, call: Call, tool: Tool, arguments: Arguments) -> ToolResult:
        try:
            proposed, context = await self._clear(call, tool, arguments)
            async with self.checkpoints.around(tool.spec, arguments):
                await self._commit_start(call, tool, proposed)
                return await tool.run(arguments, context)
        except ToolError as error:
            return ToolResult(str(error), error.status)
        except (JournalError, AlreadyRecorded, TurnFailure):
            raise
        except Exception as error:
            log.exception("%s failed", tool.spec.name)
            cause = f"The tool failed: {type(error).__name__}: {error}."
            return replace(abandoned(call, cause).result, summary="")

    async def _clear(
        self, call: Call, tool: Tool, arguments: Arguments
    ) -> tuple[e.CallProposed, CallContext]:
        """Get past the hooks, the policy and the user, or raise ToolError."""
        _honour_rejection(call)
        proposed = call.proposed or await self._propose(call, tool, arguments)

        def verdict() -> Verdict:
            return self.policy().judge(tool.spec, proposed.command, proposed.proposal)

        action, reason = verdict()
        if action == "ask" and not call.started and not call.decision:
            if not call.proposed:
                await self.checkpoints.close()
                await self._record(call, replace(proposed, asks=True, reason=reason))
            await self.session.hold(call, lambda: call.decision or verdict().action != "ask")
            _honour_rejection(call)
            action, reason = verdict()
        if action == "refuse" or (action == "ask" and not call.decision):
            result = abandoned(call, reason or "It now needs an approval that it never got.").result
            raise ToolError(result.text, result.status if call.started else "rejected")
        # No await since the verdict, so the call runs under the mode that let it through.
        return proposed, self._context(call, proposed)

    async def _commit_start(self, call: Call, tool: Tool, proposed: e.CallProposed) -> None:
        if call.started:
            return
        started = e.ToolStarted(call.ref, tool.spec.effect)
        is_known = call.proposed or tool.spec.effect == "read"
        await self._record(call, *([started] if is_known else [proposed, started]))
        # That append also brought in any rejection or stop that came just before it.
        _honour_rejection(call)
        if self.session.state.stop_requested:
            raise ToolError("The user stopped the turn. It was not run.")

    def _context(self, call: Call, proposed: e.CallProposed) -> CallContext:
        mode = self.policy().mode
        cleared = mode == "bypass" or bool(call.decision and proposed.proposal.caution)
        return CallContext(
            self.session.id,
            call.ref,
            self.config,
            lambda text: self.session.publish(e.Live("output", text, call.thread, call.ref)),
            proposed.proposal.guard,
            cleared,
            sandboxed=(mode == "full-auto" or proposed.sandboxed) and not cleared,
            repeated=call.started is not None,
        )

    async def _propose(self, call: Call, tool: Tool, arguments: Arguments) -> e.CallProposed:
        context = self._context(call, e.CallProposed(call.ref, Proposal()))
        proposal = await tool.propose(arguments, context)
        if self.config.hooks and not call.started:
            config, session_id = self.config, self.session.id
            if reason := await hooks.before_tool(config, session_id, tool.spec, arguments):
                raise ToolError(f"A hook blocked this call: {reason}", "rejected")
        subject = arguments.get(tool.spec.subject or "")
        return e.CallProposed(
            call.ref,
            replace(proposal, detail=mask(proposal.detail)),
            command=subject if tool.spec.group == "shell" and isinstance(subject, str) else None,
            sandboxed=context.sandboxed,
        )

    async def _conclude(self, call: Call, *events: e.Event) -> None:
        """A subagent's open calls end with the call that started it."""
        child = self.session.state.subagents.get(call.ref)
        left = [each for each in child.calls if not each.finished] if child else []
        await self._record(call, *(abandoned(c, "The subagent ended.") for c in left), *events)

    async def _record(self, call: Call, *events: e.Event) -> None:
        await self.session.record(*events, thread=call.thread)


def _is_repeatable(call: Call, tool: Tool) -> bool:
    if call.started is None or call.started.effect != tool.spec.effect:
        return False
    # A write is safe to repeat only against the target that its proposal recorded.
    return tool.spec.effect == "read" or (
        tool.spec.effect == "idempotent_write" and call.proposed is not None
    )


def _understand(call: Call, tool: Tool | None, tools: Mapping[str, Tool]) -> tuple[Tool, Arguments]:
    if tool is None:
        offered = clip(", ".join(tools), 2000) or "none"
        name = clip(call.request.name, 200)
        raise MalformedCall(f"There is no tool {name!r} here, so it was not run. Tools: {offered}.")
    if call.cut_off:
        raise MalformedCall(
            "Your reply reached the output limit during this call, so it was not run. "
            "Make it again with smaller arguments."
        )
    try:
        return tool, parse_arguments(call.request.arguments)
    except ValueError as error:
        raise MalformedCall(
            f"The arguments are not a valid JSON object ({error}), so the call was not run. "
            f"You sent: {clip(call.request.arguments, 400)}"
        ) from error


def _honour_rejection(call: Call) -> None:
    if call.decision and not call.decision.approved:
        said = f" They said: {call.decision.reason}" if call.decision.reason else ""
        raise ToolError(f"The user rejected this call, so it was not run.{said}", "rejected")
