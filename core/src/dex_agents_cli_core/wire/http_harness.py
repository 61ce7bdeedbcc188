"""The base of a harness whose framework takes an HTTP client from us."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Generic, TypeVar

from dex_agents_cli_core.messages import Assistant, Message, ToolSpec
from dex_agents_cli_core.models.seam import Emit, Harness, StepSettings
from dex_agents_cli_core.wire.exchange import Exchange, current_exchange
from dex_agents_cli_core.wire.memo import Encoded, ShortRequest

Agent = TypeVar("Agent")


class HttpHarness(Harness, Generic[Agent]):
    """A harness whose framework sends its request through `provider_client`.

    It gains rounds of flat cost, the provider's own errors, no hidden second request, and a request
    that is closed when its step is cancelled. With any other client it is a plain harness.
    """

    reuses_encoding = True
    """False gives the framework the whole history, for one whose encoding depends on all of it."""
    _last: Encoded | None = None
    _agent: tuple[list[ToolSpec], StepSettings, Agent] | None = None

    @abstractmethod
    def make_agent(self, tools: Sequence[ToolSpec], settings: StepSettings) -> Agent:
        """Called again only when these change. `tools` may leave out those encoded before."""

    @abstractmethod
    async def reply(self, agent: Agent, history: Sequence[Message], emit: Emit) -> Assistant:
        """Run the agent up to its reply. `history` may leave out what was encoded before."""

    async def step(
        self,
        history: Sequence[Message],
        tools: Sequence[ToolSpec],
        settings: StepSettings,
        emit: Emit,
    ) -> Assistant:
        short = ShortRequest(history, tools, settings, self._last)
        if self._agent is None or self._agent[:2] != (list(short.tools), settings):
            self._agent = (list(short.tools), settings, self.make_agent(short.tools, settings))
        exchange = Exchange(short)
        token = current_exchange.set(exchange)
        reply = None
        try:
            reply = await self.reply(self._agent[2], short.history, emit)
        except Exception:
            if exchange.body:
                exchange.failure = exchange.body.failure
            if exchange.failure is None:
                raise
        finally:
            current_exchange.reset(token)
            if exchange.body:
                await exchange.body.release(finished=reply is not None)
        # The framework's own exception may have lost the status, the body or the headers.
        if exchange.failure:
            raise exchange.failure
        assert reply is not None
        self._last = short.encoded if self.reuses_encoding else None
        return reply
