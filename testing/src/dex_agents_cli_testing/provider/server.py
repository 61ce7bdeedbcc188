"""The provider: routes a request, checks it, records it and answers from the script."""

import re
import secrets
import threading
import traceback
from collections import deque
from dataclasses import replace
from typing import Self
from urllib.parse import parse_qs, urlsplit

import msgspec

from dex_agents_cli_testing.provider.anthropic import AnthropicWire
from dex_agents_cli_testing.provider.chat import ChatWire
from dex_agents_cli_testing.provider.gemini import GeminiWire
from dex_agents_cli_testing.provider.recording import Request
from dex_agents_cli_testing.provider.responses import ResponsesWire
from dex_agents_cli_testing.provider.rules import (
    ImageLimits,
    Refusal,
    check_images,
    check_pairs,
    require,
)
from dex_agents_cli_testing.provider.script import Failure, Reply, Step, resolve
from dex_agents_cli_testing.provider.transport import Exchange, Listener
from dex_agents_cli_testing.provider.wire import Answer, Wire
from dex_agents_cli_testing.waiting import wait_until

KEYS = {
    "OPENAI_API_KEY": "sk-dummy-openai-0123456789abcdef",
    "ANTHROPIC_API_KEY": "sk-ant-dummy-0123456789abcdef",
    "GOOGLE_API_KEY": "dummy-google-0123456789abcdef",
}

_ROUTES: list[tuple[re.Pattern[str], Wire, str]] = [
    (re.compile("/chat/completions$"), ChatWire(), "OPENAI_API_KEY"),
    (re.compile("/responses$"), ResponsesWire(), "OPENAI_API_KEY"),
    (re.compile("/v1/messages(/count_tokens)?$"), AnthropicWire(), "ANTHROPIC_API_KEY"),
    (
        re.compile("/models/(?P<model>[^:]+):(generate|streamGenerate)Content$"),
        GeminiWire(),
        "GOOGLE_API_KEY",
    ),
]


class _Head(msgspec.Struct):
    """The fields that every answer needs. The rest of the body is skipped, not built."""

    model: str = ""
    stream: bool | None = None
    max_tokens: int | None = None


class Provider:
    def __init__(self, *, validate: bool = True, keep_bodies: bool = True) -> None:
        self.validate = validate
        self.keep_bodies = keep_bodies
        """False forgets each body once it is answered, so a long run stays small."""
        self._lock = threading.Lock()
        self.reset()
        self._listener = Listener(self._serve)
        self.url = f"http://127.0.0.1:{self._listener.server_address[1]}"

    def reset(self) -> None:
        """Forget the script and the requests, and keep the address."""
        self.context_window: int | None = None
        self.image_limits: ImageLimits | None = None
        """In place of each provider's real limits."""
        self.summary: Step | None = "Summary of the conversation so far."
        """The answer to compaction requests. None leaves them to the script."""
        self.requests: list[Request] = []
        self.probes: list[str] = []
        """Method and path of each request that did not ask for a model's reply."""
        self.refusals: list[str] = []
        """Why requests were refused, a script that ran out or raised included."""
        self._steps: deque[Step] = deque()
        self._standing: Step | None = None

    def script(self, *steps: Step) -> None:
        """Queue answers. Each is used once, in order."""
        self._steps.extend(steps)

    def always(self, step: Step) -> None:
        """Answer with this, often a function of the request, whenever nothing is queued."""
        self._standing = step

    def rounds(self, *steps: Step) -> None:
        """Answer a history of N replies with step N. A repeated request gets the same answer."""
        self.always(lambda request: steps[request.round])

    def wait_for_requests(self, count: int = 1) -> Request:
        """Return request number `count` once it has arrived."""
        wait_until(lambda: len(self.requests) >= count, f"request {count}")
        return self.requests[count - 1]

    def take_refusals(self) -> list[str]:
        """Claim the refusals that a test expects, so that the fixture does not fail it."""
        taken, self.refusals = self.refusals, []
        return taken

    def assert_no_refusals(self) -> None:
        assert not self.refusals, "The provider refused:\n" + "\n".join(self.refusals)

    @property
    def environment(self) -> dict[str, str]:
        return KEYS | {
            "GEMINI_API_KEY": KEYS["GOOGLE_API_KEY"],
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_BASE_URL": self.url,
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "GEMINI_API_BASE": f"{self.url}/v1beta",
        }

    def close(self) -> None:
        self._listener.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _serve(self, exchange: Exchange) -> None:
        path = urlsplit(exchange.path).path
        for pattern, wire, key_variable in _ROUTES:
            if exchange.command == "POST" and (found := pattern.search(path)):
                headers = {name.lower(): value for name, value in exchange.headers.items()}
                request = Request(
                    wire=wire.name,
                    model=found.groupdict().get("model", ""),
                    stream=":stream" in path,
                    path=exchange.path,
                    headers=headers,
                    raw=exchange.body,
                    arrived=exchange.arrived,
                    parse=wire.parse,
                )
                self._answer(exchange, wire, request, KEYS[key_variable])
                if not self.keep_bodies:
                    request.forget_body()
                return
        self.probes.append(f"{exchange.command} {path}")
        if path in ("/", "/api/hello") or path.endswith("/models"):
            exchange.send_json(200, {"object": "list", "data": [], "models": [], "has_more": False})
        else:
            error = {"type": "not_found_error", "message": f"Not found: {path}"}
            exchange.send_json(404, {"type": "error", "error": error})

    def _answer(self, exchange: Exchange, wire: Wire, request: Request, key: str) -> None:
        try:
            head = msgspec.json.decode(request.raw, type=_Head)
        except (msgspec.DecodeError, UnicodeError):
            head = _Head()
        request.model = request.model or head.model
        request.stream = request.stream or bool(head.stream)
        outcome: Reply | Failure
        if "/count_tokens" in request.path:
            self.probes.append("POST /v1/messages/count_tokens")
            return exchange.send_json(200, {"input_tokens": self._input_tokens(request)})
        if wire.name == "anthropic" and head.max_tokens == 1:
            # Claude Code checks a key or a model with a request for one token.
            self.probes.append("POST /v1/messages")
            outcome = Reply("ok", finish="length")
        else:
            outcome = self._decide(wire, request, key)
        if isinstance(outcome, Failure):
            return self._fail(exchange, wire, request, outcome)
        answer = self._fill_in(wire, request, outcome)
        if request.stream:
            return exchange.send_stream(wire.stream(answer), outcome, wire.error_event())
        if outcome.hold:
            exchange.wait_for(outcome.hold)
        if outcome.cut == "error":
            return self._fail(exchange, wire, request, Failure(500))
        if outcome.cut:
            raise ConnectionResetError
        return exchange.send_json(200, wire.whole(answer))

    def _decide(self, wire: Wire, request: Request, key: str) -> Reply | Failure:
        failure = self._check(wire, request, key) if self.validate else None
        with self._lock:
            step = failure or self._next_step(request)
            self.requests.append(request)
        if step is None:
            return self._refuse(request, "The script has no answer left.")
        try:
            return resolve(step, request)
        except Exception:
            return self._refuse(request, f"The script raised:\n{traceback.format_exc()}")

    def _next_step(self, request: Request) -> Step | None:
        if self.summary is not None and request.is_compaction:
            return self.summary
        return self._steps.popleft() if self._steps else self._standing

    def _check(self, wire: Wire, request: Request, key: str) -> Failure | None:
        if key not in _offered_keys(request):
            return Failure.wrong_key()
        try:
            # Unlike the standard library's decoder, this one refuses a lone surrogate.
            request.body = msgspec.json.decode(request.raw)
            require(request.model, "model: Field required")
            require(request.messages, "messages: at least one message is required")
            wire.check(request)
            check_pairs(request.conversation)
            check_images(request.images, self.image_limits or wire.image_limits)
        except Refusal as refusal:
            return self._refuse(request, str(refusal))
        except (msgspec.DecodeError, UnicodeError) as error:
            return self._refuse(request, f"The request body is not valid JSON: {error}")
        except (LookupError, TypeError, AttributeError) as error:
            return self._refuse(request, f"A field is missing or has the wrong type: {error!r}")
        if self.context_window and request.input_tokens > self.context_window:
            reason = f"{request.input_tokens} tokens pass the window of {self.context_window}"
            self._refuse(request, reason)
            return Failure.context()
        return None

    def _refuse(self, request: Request, reason: str) -> Failure:
        request.refusal = reason
        self.refusals.append(f"{request.wire}: {reason}")
        return Failure(400, reason)

    def _fail(self, exchange: Exchange, wire: Wire, request: Request, failure: Failure) -> None:
        tokens = self._input_tokens(request) if failure.kind == "context" else 0
        status, body = wire.error(failure, tokens, self.context_window or tokens - 1)
        headers = dict(failure.headers)
        if failure.retry_after is not None and wire.name != "gemini":
            headers["retry-after"] = f"{failure.retry_after:.12g}"
        exchange.send_json(status, body, headers)

    def _input_tokens(self, request: Request) -> int:
        return request.input_tokens if self.validate else len(request.raw) // 4

    def _fill_in(self, wire: Wire, request: Request, reply: Reply) -> Answer:
        # Random, because a session may outlive one provider and meet its ids again in the next.
        serial = secrets.token_hex(6)
        calls = [
            replace(call, id=f"{wire.call_prefix}{serial}{index}") if call.id is None else call
            for index, call in enumerate(reply.calls)
        ]
        written = len(reply.text) + len(reply.reasoning) + sum(len(call.text) for call in calls)
        usage = reply.usage
        return Answer(
            request,
            replace(reply, calls=calls),
            serial,
            self._input_tokens(request) if usage.input is None else usage.input,
            written // 4 + 1 if usage.output is None else usage.output,
        )


def _offered_keys(request: Request) -> list[str | None]:
    headers = request.headers
    return [
        headers.get("authorization", "").removeprefix("Bearer "),
        headers.get("x-api-key"),
        headers.get("x-goog-api-key"),
        *parse_qs(urlsplit(request.path).query).get("key", ()),
    ]
