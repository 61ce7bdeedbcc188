"""Puts the calls that wait for a person to the editor. Someone elsewhere may answer first."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, NamedTuple

from acp import RequestError
from acp.schema import AcceptElicitationResponse, AllowedOutcome, RequestPermissionResponse
from pydantic import ValidationError

from dex_agents_cli_core.acp.channel import Json
from dex_agents_cli_core.acp.content import plain, text_block
from dex_agents_cli_core.acp.editor import Editor, message
from dex_agents_cli_core.acp.tool_calls import content
from dex_agents_cli_core.acp.transcript import Transcript
from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.conversation import Call
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.tasks import cancel, first_of
from dex_agents_cli_core.text import one_line, printable

REQUEST_CANCELLED = -32800
_ANSWERED_ELSEWHERE = object()


class _Choice(NamedTuple):
    kind: str
    name: str
    always: Literal["command", "tool"] | None = None


class Asking:
    def __init__(self, session: Session, editor: Editor, transcript: Transcript, user: str) -> None:
        self._session, self._editor, self._transcript = session, editor, transcript
        self._user = user
        self._asked: dict[tuple[str, int, bool], asyncio.Task[None]] = {}
        self._in_chat: Call | None = None
        self._chat = asyncio.Lock()

    @property
    def question_in_chat(self) -> Call | None:
        """The question that the user's next prompt answers."""
        call = self._in_chat
        return call if call and call.awaits_answer else None

    async def run(self) -> None:
        def finished() -> list[tuple[str, int, bool]]:
            return [key for key, task in self._asked.items() if task.done()]

        try:
            while True:
                await self._session.until(lambda: self._unasked() or finished())
                for key in finished():
                    self._asked.pop(key).result()
                for call in self._unasked():
                    task = self._asked[_key(call)] = asyncio.create_task(self._ask(call))
                    task.add_done_callback(lambda _: self._session.wake())
        finally:
            await cancel(self._asked.values())
            self._asked.clear()

    def _unasked(self) -> list[Call]:
        session = self._session
        # An owner may find that its own mode lets a call run, and never hold it.
        return [
            call
            for call in session.state.waiting
            if _key(call) not in self._asked and (not session.ownership or call.ref in session.held)
        ]

    async def _ask(self, call: Call) -> None:
        key = _key(call)

        def is_over() -> bool:
            return key not in map(_key, self._session.state.waiting)

        # An editor that has gone has decided nothing: the call waits for the next one.
        with suppress(ConnectionError):
            if call.awaits_decision:
                await self._get_decision(call, is_over)
            elif not (self._editor.has_forms and await self._ask_in_form(call, is_over)):
                await self._ask_in_chat(call, is_over)
        await self._session.until(is_over)

    async def _request(self, method: str, params: Json, is_over: Callable[[], bool]) -> object:
        """The library tells the editor to drop a request that we stop waiting for."""

        async def elsewhere() -> object:
            await self._session.until(is_over)
            return _ANSWERED_ELSEWHERE

        return await first_of(elsewhere(), self._editor.request(method, params))

    async def _get_decision(self, call: Call, is_over: Callable[[], bool]) -> None:
        session, proposed = self._session, call.proposed
        assert proposed is not None
        choices = _choices(call.request.name, proposed)
        shown = self._transcript.calls[call.ref].in_full(proposed.proposal)
        if proposed.reason:
            shown["content"] = [content(text_block(plain(proposed.reason))), *shown["content"]]
        params = {
            "toolCall": {"toolCallId": call.ref} | shown,
            "options": [
                {"optionId": k, "kind": c.kind, "name": c.name} for k, c in choices.items()
            ],
        }
        try:
            response = await self._request("session/request_permission", params, is_over)
            if response is _ANSWERED_ELSEWHERE:
                return
            outcome = RequestPermissionResponse.model_validate(response).outcome
            choice = choices[outcome.option_id] if isinstance(outcome, AllowedOutcome) else None
        except (RequestError, ValidationError, KeyError) as error:
            if not (isinstance(error, RequestError) and error.code == REQUEST_CANCELLED):
                reason = "The editor gave no valid answer to the request for permission."
                await session.decide(call, False, reason=reason, by=self._user)
                return
            choice = None
        if choice is None:
            await session.stop(by=self._user)
        else:
            approved = choice.kind != "reject_once"
            if not await session.decide(call, approved, always=choice.always, by=self._user):
                self._editor.warn("That was already answered elsewhere.")

    async def _ask_in_form(self, call: Call, is_over: Callable[[], bool]) -> bool:
        """False if the editor gave no answer that can be used."""
        assert call.question is not None
        params = {
            "mode": "form",
            "toolCallId": call.ref,
            "message": printable(call.question.question),
            "requestedSchema": {"type": "object", "properties": _fields(call.question)},
        }
        with suppress(RequestError, ValidationError, UsageError):
            response = await self._request("elicitation/create", params, is_over)
            if response is _ANSWERED_ELSEWHERE:
                return True
            answer = None
            if not isinstance(response, dict) or response.get("action") == "accept":
                given = AcceptElicitationResponse.model_validate(response).content or {}
                answer = str(given.get("answer", "")).strip() or str(given.get("choice", ""))
            await self._session.answer(call, answer or None, by=self._user)
            return True
        return False

    async def _ask_in_chat(self, call: Call, is_over: Callable[[], bool]) -> None:
        """Not as a request for permission, whose first option an editor may pick by itself."""
        assert call.question is not None
        async with self._chat:
            if is_over():
                return
            choices = (f"{n}. {plain(c)}" for n, c in enumerate(call.question.choices, 1))
            lines = (printable(call.question.question), "", *choices)
            self._editor.update(message("\n".join(lines).strip()))
            self._in_chat = call
            self._session.wake()
            await self._session.until(is_over)


def _key(call: Call) -> tuple[str, int, bool]:
    return call.ref, call.proposed_seq, call.awaits_decision


def _choices(tool: str, proposed: e.CallProposed) -> dict[str, _Choice]:
    choices = {"allow": _Choice("allow_once", "Allow")}
    if not proposed.reason and proposed.command is None:
        name = f"Allow {one_line(tool, 40)} for this session"
        choices["always"] = _Choice("allow_always", name, "tool")
    elif not proposed.reason:
        name = "Allow this exact command for this session"
        choices["always"] = _Choice("allow_always", name, "command")
    return choices | {"reject": _Choice("reject_once", "Reject")}


def _fields(question: e.QuestionAsked) -> Json:
    fields: Json = {}
    if question.choices:
        fields["choice"] = {"type": "string", "title": "Choose", "enum": list(question.choices)}
    if question.allows_free_text or not question.choices:
        title = "Or answer in your own words" if question.choices else "Answer"
        fields["answer"] = {"type": "string", "title": title}
    return fields
